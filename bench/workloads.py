"""Makes the inputs: incompressible, every file different, kept in the work folder for the next run."""

import functools
import hashlib
import os
import random
import shutil
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .processes import run

MIB = 1 << 20
DPX_HEADER_BYTES = 8192
SETTLING_SECONDS = 2  # Framewire does not trust the timestamps of a file that was written a moment ago.


@dataclass(frozen=True)
class Workload:
    name: str
    count: int
    file_bytes: int
    shrunk: bool = False

    def header(self) -> bytes:
        return b""

    def files(self) -> Iterator[tuple[str, int]]:
        """Each file's path and size, a thousand to a folder."""
        for index in range(self.count):
            yield f"{index // 1000:04d}/{index:07d}.bin", self.file_bytes

    def scaled(self, scale: float) -> "Workload":
        if scale == 1:
            return self
        if self.count == 1:
            return replace(self, file_bytes=max(MIB, round(self.file_bytes * scale)), shrunk=True)
        return replace(self, count=max(2, round(self.count * scale)), shrunk=True)

    @property
    def folder_name(self) -> str:
        return f"{self.name}-{self.count}x{self.file_bytes}" if self.shrunk else self.name

    @functools.cached_property
    def total_bytes(self) -> int:
        return sum(size for _, size in self.files())


@dataclass(frozen=True)
class Frames(Workload):
    """A sequence of 10-bit RGB DPX frames."""

    width: int = 0
    height: int = 0

    def header(self) -> bytes:
        header = bytearray(DPX_HEADER_BYTES)
        struct.pack_into(">4sI8s5I", header, 0, b"SDPX", DPX_HEADER_BYTES, b"V2.0", self.file_bytes, 1, 1664, 384, 0)
        struct.pack_into(">I", header, 660, 0xFFFFFFFF)  # Not encrypted.
        struct.pack_into(">2H2I", header, 768, 0, 1, self.width, self.height)
        struct.pack_into(">4B2HI", header, 800, 50, 1, 1, 10, 1, 0, DPX_HEADER_BYTES)  # RGB, filled to 32 bits.
        header[1920:1928] = b"\xff" * 8  # No timecode.
        return bytes(header)

    def files(self) -> Iterator[tuple[str, int]]:
        for frame in range(1001, 1001 + self.count):
            yield f"{self.name}.{frame:07d}.dpx", self.file_bytes


class MixedSizes(Workload):
    """Sizes spread evenly over the orders of magnitude, from 100 bytes to file_bytes."""

    def files(self) -> Iterator[tuple[str, int]]:
        chance = random.Random(1)
        for index in range(self.count):
            yield f"{index // 100:03d}/{index:05d}.bin", int(100 * (self.file_bytes / 100) ** chance.random())


class DeepTree(Workload):
    """Four files in each leaf of a binary tree of folders, twelve deep."""

    def files(self) -> Iterator[tuple[str, int]]:
        for index in range(self.count):
            yield "/".join(f"{index // 4:012b}") + f"/{index:05d}.bin", self.file_bytes


def frames(name: str, count: int, width: int, height: int) -> Frames:
    return Frames(name, count, DPX_HEADER_BYTES + 4 * width * height, width=width, height=height)


SCAN4K = frames("scan4k", 96, 4096, 2160)
PLATE2K = frames("plate2k", 384, 2048, 1080)
PROXY = frames("proxy", 20_000, 240, 135)
SEQUENCES = {workload.name: workload for workload in (SCAN4K, PLATE2K, PROXY)}


def make(workload: Workload, root: Path) -> Path:
    """Returns the workload's folder, which has its name only once it is whole."""
    folder = root / workload.folder_name
    if folder.exists():
        return folder
    unfinished = root / f"{workload.folder_name}.unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    header = workload.header()
    make_folder = functools.cache(functools.partial(os.makedirs, exist_ok=True))
    for name, size in workload.files():
        path = f"{unfinished}/{name}"  # For a million small files, pathlib takes longer than the writing.
        make_folder(os.path.dirname(path))
        with open(path, "wb") as file:
            file.write(header)
            for offset in range(len(header), size, MIB):
                file.write(os.urandom(min(MIB, size - offset)))
    time.sleep(SETTLING_SECONDS)
    return unfinished.rename(folder)


def fingerprint(folder: Path) -> str:
    """Reads every byte under a folder, and digests the names and contents. Stray files change it too."""
    # Line buffering keeps the parallel readers' lines whole.
    script = 'cd "$1" && find . -type f -print0 | xargs -0 -r -P 8 -n "$2" stdbuf -oL xxh128sum -q'
    files = sum(len(names) for _, _, names in os.walk(folder))
    lines = run("sh", "-c", script, "sh", folder, min(2000, files // 8 + 1)).splitlines()
    return f"{len(lines)} files, {hashlib.sha256(''.join(sorted(lines)).encode()).hexdigest()[:16]}"


@functools.cache
def source_fingerprint(folder: Path) -> str:
    return fingerprint(folder)
