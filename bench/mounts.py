"""File systems made for one measurement."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from . import scratch
from .processes import run


@contextlib.contextmanager
def _mounted(work: Path, *what: str) -> Iterator[Path]:
    point = scratch.new_folder(work)
    run("mount", *what, point)
    try:
        yield point
    finally:
        run("umount", "--lazy", point)


def tmpfs(work: Path, size: int) -> contextlib.AbstractContextManager[Path]:
    return _mounted(work, "-t", "tmpfs", "-o", f"size={size}", "tmpfs")


@contextlib.contextmanager
def xfs_on_loop(work: Path, size: int) -> Iterator[Path]:
    image = scratch.new_folder(work) / "xfs.img"
    run("truncate", "--size", size, image)
    run("mkfs.xfs", "-q", image)
    # Direct I/O keeps the image out of the page cache, and discard makes it as sparse for each run as for the first.
    device = run("losetup", "--find", "--show", "--direct-io=on", image).strip()
    try:
        with _mounted(work, "-o", "discard", device) as point:
            yield point
    finally:
        run("losetup", "--detach", device)
        image.unlink()
