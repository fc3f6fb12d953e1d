"""Folders for copies to land in, cleared so that one run does not slow the next.

Ext4 without a journal passes over inodes freed in the last minute, one by one, each time it makes a file. So a
finished copy is only cut to empty files, which returns its space. The inodes go once a great many have gathered,
and then only when a benchmark ends.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import machine
from .processes import run

INODE_QUARANTINE_SECONDS = 61
MOST_FILES_KEPT = 500_000
THREADS = 16  # Under the discard mount option, freeing each file waits for the disk.


def _scratch(root: Path) -> Path:
    return root / "framewire-bench-scratch"


def _stamp(root: Path) -> Path:
    return root / "framewire-bench-last-mass-delete"


def _tally(root: Path) -> Path:
    return _scratch(root) / "emptied"


def _files(folder: Path) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]


def prepare(root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    if _stamp(root).exists() and machine.file_system(root) == "ext4":
        seconds = _stamp(root).stat().st_mtime + INODE_QUARANTINE_SECONDS - time.time()
        if seconds > 0:
            print(f"Waiting {seconds:.0f} s for ext4 to forget the last benchmark's files", file=sys.stderr)
            time.sleep(seconds)


def new_folder(root: Path) -> Path:
    _scratch(root).mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir=_scratch(root)))


def _truncate(paths: list[str]) -> None:
    for path in paths:
        os.truncate(path, 0)


def release_space(folder: Path) -> None:
    """Empties the files of a folder that new_folder made."""
    paths = _files(folder)
    with _tally(folder.parents[1]).open("a") as tally:
        print(len(paths), file=tally)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(_truncate, (paths[first::THREADS] for first in range(THREADS))))


def tidy(root: Path) -> None:
    if _tally(root).exists() and sum(map(int, _tally(root).read_text().split())) > MOST_FILES_KEPT:
        run("rm", "-rf", "--one-file-system", _scratch(root))
        os.sync()
        _stamp(root).touch()
