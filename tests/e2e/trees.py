"""Make and describe folder trees. These functions run on any host, through Host.call."""
import os
import random
import stat
import zlib
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SLOT = MIB


def write(root, entries):
    """Each name maps to bytes, a size (of noise), a str (a link's target) or None (a folder).

    Every file gets an mtime of its own, with nanoseconds, long enough ago for the ledger to trust it.
    """
    for name, content in entries.items():
        path = Path(root, os.fsdecode(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = random.Random(os.fsencode(name))
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(noise.randbytes(content) if isinstance(content, int) else content)
            mtime_ns = 1_600_000_000 * 10**9 + noise.randrange(10**15)
            os.utime(path, ns=(mtime_ns, mtime_ns))


def alter(path):
    """Other bytes, with the same size and mtime, as a re-rendered frame has."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"re-rendered")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def checksum(path):
    # CRC-32 is enough against accidents, and far quicker than a hash on an emulated processor.
    value = 0
    with open(path, "rb") as file:
        while block := file.read(4 * MIB):
            value = zlib.crc32(block, value)
    return value


def describe(root):
    """Everything beneath `root` that a transfer must keep, by relative name. Empty if there is no `root`."""
    entries = {}
    for parent, folders, files in os.walk(root):
        for name in folders + files:
            path = os.path.join(parent, name)
            status = os.lstat(path)
            mode = oct(stat.S_IMODE(status.st_mode))
            if stat.S_ISREG(status.st_mode):
                entry = ("file", mode, status.st_size, status.st_mtime_ns, checksum(path))
            elif stat.S_ISLNK(status.st_mode):
                entry = ("link", os.readlink(path))
            else:
                entry = ("folder" if stat.S_ISDIR(status.st_mode) else "special", mode)
            entries[os.path.relpath(path, root)] = entry
    return entries


def is_hidden(name):
    """Whether it is the name of work in progress."""
    return os.path.basename(name).startswith(".fw-") and name.endswith(".part")


def frames(count, size, folder="shot"):
    """Entries for `write`: a sequence of frames of noise."""
    return {f"{folder}/plate.{1001 + index:07}.raw": size for index in range(count)}
