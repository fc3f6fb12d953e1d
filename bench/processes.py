"""Starts, watches and stops the programs under test, on the host that runs this module."""

import atexit
import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

SAMPLE_SECONDS = 0.1
READY_SECONDS = 20


class Failure(RuntimeError):
    """A measurement could not be made, or its bytes were wrong."""


@dataclass(frozen=True)
class Command:
    argv: list[str]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Usage:
    """What a process has used and printed so far."""

    cpu_seconds: float
    peak_bytes: int
    stdout: str
    stderr: str


def command(*argv: object, **environment: str) -> Command:
    return Command([str(word) for word in argv], environment)


def run(*argv: object) -> str:
    """Runs a helper to its end and returns what it printed."""
    words = command(*argv).argv
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(f"{shlex.join(words)} exited with {done.returncode}: {done.stderr.strip()[-1000:]}")
    return done.stdout


def _family_peak_bytes(pid: int) -> int:
    """Sums the resident high-water marks of a process and its living descendants."""
    total = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                total += int(line.split()[1]) * 1024
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            total += _family_peak_bytes(int(child))
    return total


class _Child:
    def __init__(self, what: Command) -> None:
        self.name = Path(what.argv[0]).name
        self.stdout = tempfile.NamedTemporaryFile("ab")
        self.stderr = tempfile.NamedTemporaryFile("ab")
        self.process = subprocess.Popen(
            what.argv, env=os.environ | what.environment, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=self.stdout, stderr=self.stderr)
        self.peak_bytes = 0
        self.ended = threading.Event()
        threading.Thread(target=self._watch_memory, daemon=True).start()

    def _watch_memory(self) -> None:
        # ru_maxrss will not do: it starts from this interpreter's size, and does not add up forked workers.
        while not self.ended.wait(SAMPLE_SECONDS):
            self.sample()

    def sample(self) -> None:
        self.peak_bytes = max(self.peak_bytes, _family_peak_bytes(self.process.pid))

    def usage(self, cpu_seconds: float) -> Usage:
        stdout, stderr = (Path(log.name).read_text(errors="replace") for log in (self.stdout, self.stderr))
        return Usage(cpu_seconds, self.peak_bytes, stdout, stderr)


_children: dict[int, _Child] = {}


def start(what: Command) -> int:
    child = _Child(what)
    _children[child.process.pid] = child
    return child.process.pid


def await_ready(pid: int, port: int, text: str) -> None:
    """Waits until a server listens and has printed the text. Connecting to find out would upset some."""
    child = _children[pid]
    deadline = time.monotonic() + READY_SECONDS
    while True:
        printed = child.usage(0)
        if text in printed.stderr and run("ss", "-Hltn", f"sport = :{port}"):
            return
        if child.process.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{child.name} did not start: {(printed.stdout + printed.stderr).strip()[-1000:]}")
        time.sleep(0.01)


def peek(pid: int) -> Usage:
    """Reads a running server's usage. The CPU time covers all its threads, and no children."""
    child = _children[pid]
    if child.process.poll() is not None:
        raise Failure(f"{child.name} died with {child.process.returncode}: {child.usage(0).stderr.strip()[-1000:]}")
    child.sample()
    process_cpu_clock = (~pid << 3) | 2  # What clock_getcpuclockid(3) returns; Python has no binding for it.
    return child.usage(time.clock_gettime(process_cpu_clock))


def wait(pid: int, expected_status: int = 0) -> Usage:
    """Waits for a client, which must end as expected."""
    _, status, resources = os.wait4(pid, 0)
    child = _children.pop(pid)
    child.ended.set()
    child.process.returncode = os.waitstatus_to_exitcode(status)
    usage = child.usage(resources.ru_utime + resources.ru_stime)
    if child.process.returncode != expected_status:
        said = (usage.stderr.strip() or usage.stdout.strip())[-1000:]
        raise Failure(f"{child.name} exited with {child.process.returncode}: {said}")
    return usage


def stop(pid: int) -> None:
    """Ends a process and its group, unless it has been waited for."""
    child = _children.pop(pid, None)
    if child is None:
        return
    child.ended.set()
    for request in (signal.SIGTERM, signal.SIGKILL):
        if child.process.poll() is None:
            os.killpg(pid, request)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(10)


@atexit.register
def _stop_all() -> None:
    for pid in list(_children):
        stop(pid)
