"""The processes that a Host has started. These functions run on that host; use them through Host."""
import os
import select
import subprocess
import tempfile
from typing import IO

_children: dict[int, tuple["subprocess.Popen[bytes]", IO[bytes], IO[bytes]]] = {}


def start(command: list[bytes], environment: dict[str, str], cwd: bytes | None) -> int:
    # Files, unlike pipes, never stall a child that nobody is reading.
    stdout, stderr = tempfile.TemporaryFile("a+b"), tempfile.TemporaryFile("a+b")
    child = subprocess.Popen(
        command, env=os.environ | environment, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
    )
    _children[child.pid] = child, stdout, stderr
    return child.pid


def status(pid: int, patience_seconds: float) -> int | None:
    child = _children[pid][0]
    if child.poll() is None:
        handle = os.pidfd_open(pid)
        waiter = select.poll()
        waiter.register(handle)
        waiter.poll(patience_seconds * 1000)
        os.close(handle)
    return child.poll()


def send_signal(pid: int, number: int) -> None:
    _children[pid][0].send_signal(number)


def output(pid: int) -> tuple[str, str]:
    def text(file: IO[bytes]) -> str:
        return os.fsdecode(os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0))

    _, stdout, stderr = _children[pid]
    return text(stdout), text(stderr)


def forget(pid: int) -> None:
    for file in _children.pop(pid)[1:]:
        file.close()
