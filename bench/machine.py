"""Whole-machine state: caches, CPU time, ports and a description."""

import mmap
import os
import socket
import subprocess
from pathlib import Path

from .processes import Command, Failure, run

MADV_POPULATE_WRITE = 23


def drop_caches() -> None:
    os.sync()
    try:
        Path("/proc/sys/vm/drop_caches").write_text("3")
    except OSError as error:
        raise Failure(f"cannot drop the caches ({error.strerror}): run as root, outside a container") from error


def touch_memory(size: int) -> None:
    """Touches and frees the memory that the page cache is about to take.

    A virtual machine hands idle memory back to its host, and pays to fault it in again. That can halve the rate of a
    buffered copy, and would do so only when the run before it had not used the same memory.
    """
    free = os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE
    with mmap.mmap(-1, min(size + (256 << 20), free // 2), flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory.madvise(MADV_POPULATE_WRITE)


def load_programs(commands: list[Command]) -> None:
    """Brings programs and their libraries back into the cache: only the data is meant to be cold."""
    for program in {"sync"} | {what.argv[0] for what in commands}:
        subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=False)


def flush(folder: Path) -> None:
    run("sync", "--file-system", folder)


def busy_seconds() -> float:
    """CPU time of every process, kernel thread and interrupt since boot."""
    with open("/proc/stat") as stat:
        user, nice, system, _idle, _iowait, irq, softirq = map(int, stat.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()


def free_port(address: str) -> int:
    with socket.create_server((address, 0)) as listener:
        return int(listener.getsockname()[1])


def file_system(folder: Path) -> str:
    return run("findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", folder).strip()


def describe(work: Path) -> str:
    models = [line.partition(":")[2].strip() for line in Path("/proc/cpuinfo").read_text().splitlines()
              if line.startswith("model name")]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (f"{os.cpu_count()} x {models[0] if models else os.uname().machine}, {memory / 2**30:.0f} GiB, "
            f"Linux {os.uname().release}, {file_system(work)}")
