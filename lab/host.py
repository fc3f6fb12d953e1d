"""A machine on which to call functions and run programs: this one, a lab host, or one reached by ssh."""
import os
import pickle
import shlex
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

from lab import children

REPOSITORY = Path(__file__).resolve().parent.parent
CALL_LIMIT_SECONDS = 180

Word = str | bytes | int | Path
Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Finished:
    status: int  # Minus the signal's number if one ended the program.
    stdout: str
    stderr: str


class Host:
    """This machine. `address` is where its peer reaches it, and `disk` is a folder for scratch files."""

    def __init__(self, address: str = "127.0.0.1", disk: Path = Path("/var/tmp")) -> None:
        self.address = address
        self.disk = disk

    def call(self, function: Callable[Parameters, Value], /,
             *arguments: Parameters.args, **options: Parameters.kwargs) -> Value:
        """Call there a function of the standard library or of this repository, such as Path.read_text."""
        return function(*arguments, **options)

    def spawn(self, *command: Word, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> "Process":
        words = [os.fsencode(str(word) if isinstance(word, int) else word) for word in command]
        pid = self.call(children.start, words, dict(env or {}), os.fsencode(cwd) if cwd else None)
        return Process(self, pid, shlex.join(map(os.fsdecode, words)))

    def run(self, *command: Word, env: Mapping[str, str] | None = None, cwd: Path | None = None,
            timeout: float = 120, check: bool = True) -> Finished:
        process = self.spawn(*command, env=env, cwd=cwd)
        finished = process.wait(timeout)
        if check and finished.status != 0:
            raise RuntimeError(f"{process.command} ended with status {finished.status}:\n{finished.stderr}")
        return finished


class HostLost(ConnectionError):
    pass


class RemoteHost(Host):
    """A machine on which lab.agent serves the other end of a stream."""

    def __init__(self, address: str, disk: Path) -> None:
        super().__init__(address, disk)
        self._turn = threading.Lock()

    def attach(self) -> socket.socket:
        """Start a new stream, and return the agent's end of it."""
        ours, theirs = socket.socketpair()
        with ours:
            ours.settimeout(CALL_LIMIT_SECONDS)
            self._stream = ours.makefile("rwb")
        return theirs

    def call(self, function: Callable[Parameters, Value], /,
             *arguments: Parameters.args, **options: Parameters.kwargs) -> Value:
        with self._turn:
            try:
                pickle.dump(pickle.dumps((function, arguments, options)), self._stream)
                self._stream.flush()
                value, error = pickle.load(self._stream)
            except (OSError, EOFError) as cause:
                raise HostLost(f"{self.address} does not answer. {self.last_words()}") from cause
        if error:
            raise error
        return cast(Value, value)

    def last_words(self) -> str:
        return ""


class SshHost(RemoteHost):
    """A real machine that has this repository, built, at the same path."""

    def __init__(self, destination: str, address: str, disk: Path) -> None:
        super().__init__(address, disk)
        agent = f"cd {shlex.quote(str(REPOSITORY))} && exec python3 -m lab.agent"
        with self.attach() as stream:
            self._ssh = subprocess.Popen(["ssh", "--", destination, agent], stdin=stream.fileno(),
                                         stdout=stream.fileno())


class Process:
    """A running program. As a context manager it is killed on the way out."""

    def __init__(self, host: Host, pid: int, command: str) -> None:
        self.host = host
        self.pid = pid
        self.command = command
        self._finished: Finished | None = None

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def poll(self, patience_seconds: float = 0) -> Finished | None:
        if not self._finished:
            status = self.host.call(children.status, self.pid, patience_seconds)
            if status is not None:
                self._finished = Finished(status, *self.output())
                self.host.call(children.forget, self.pid)
        return self._finished

    def output(self) -> tuple[str, str]:
        """Standard output and standard error so far."""
        if self._finished:
            return self._finished.stdout, self._finished.stderr
        return self.host.call(children.output, self.pid)

    def signal(self, number: int) -> None:
        if not self._finished:
            self.host.call(children.send_signal, self.pid, number)

    def kill(self) -> Finished:
        self.signal(signal.SIGKILL)
        finished = self.poll(60)
        if not finished:
            raise TimeoutError(f"{self.command} outlived SIGKILL")
        return finished

    def wait(self, timeout: float = 120) -> Finished:
        """Wait for the end. A program that overruns is killed, and that is an error."""
        deadline = time.monotonic() + timeout
        # In short turns, because a host serves one call at a time.
        while not (finished := self.poll(0.5)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.command} ran for over {timeout} s:\n{self.kill().stderr}")
        return finished

    def wait_for_output(self, text: str, timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while text not in (seen := "".join(self.output())):
            if self._finished or time.monotonic() > deadline:
                raise RuntimeError(f"{self.command} did not print {text!r}:\n{seen}")
            self.poll(0.02)

    def write_off(self) -> None:
        """Its host lost power, so there is nothing left to ask, and its id may be given to another."""
        self._finished = self._finished or Finished(-signal.SIGKILL, "", "")
