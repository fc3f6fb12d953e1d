"""Every command: on tiny frames in tmpfs, to show the programs' own work and its growth, and on large files, cold."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import machine, mounts, processes, trial, workloads
from ..options import Options
from ..processes import Failure, command
from ..results import Run, Table, Verdict, at_most
from ..rig import Job, Plan, Rig
from ..tools import service
from ..workloads import SCAN4K, Frames, Workload

TITLE = "Commands"
SIZES = {"frame": 1, "reel": 17_280, "feature": 172_800}
# Below this, starting the program is most of the time, and a ratio says nothing of growth.
SHORTEST_JUDGED_SECONDS = 0.05


class Shots(Frames):
    """Ten frames to a folder, and a hundred folders to a scene."""

    def files(self) -> Iterator[tuple[str, int]]:
        for index in range(self.count):
            yield f"sc{index // 1000:03d}/sh{index // 10:05d}/plate.{1001 + index % 10}.dpx", self.file_bytes


class Gaps(Frames):
    """One sequence that lacks every other frame."""

    def files(self) -> Iterator[tuple[str, int]]:
        for index in range(self.count):
            yield f"plate.{1001 + 2 * index:07d}.dpx", self.file_bytes


class Takes(Frames):
    """Sequences of four frames, all in one folder."""

    def files(self) -> Iterator[tuple[str, int]]:
        for index in range(self.count):
            yield f"take{index // 4:05d}_plate.{1001 + index % 4}.dpx", self.file_bytes


LAYOUTS = {"sequence": Frames, "shots": Shots, "gaps": Gaps, "takes": Takes}
LARGE = [SCAN4K, Workload("movie", 1, SCAN4K.total_bytes)]
NAMES = [*LAYOUTS, "movie"]


@dataclass(frozen=True)
class Step:
    name: str
    words: tuple[object, ...]
    status: int = 0
    leaves: str = ""  # A copy that no later step needs. It must hold every file.


def _steps(job: Job, volume: str, gaps: bool) -> list[Step]:
    source, copy, state = job.source, job.landing / "copy" / job.source.name, job.sender_state
    (state / "list").write_text("".join(f"{source / name}\n" for name, _ in job.workload.files()))
    (state / "done").touch()
    send, there = ("send", source, f"{volume}copy"), f"{volume}copy/{source.name}"
    # Decoding costs by the pixel, so tiny frames say nothing of it.
    deep = [Step("inspect --deep", ("inspect", source, "--deep"))] if job.workload.name == SCAN4K.name else []
    return [
        *deep,
        Step("inspect", ("inspect", source), int(gaps)),
        Step("inspect --report", ("inspect", source, "--report", state / "report.html"), int(gaps)),
        Step("inspect --files-from", ("inspect", "--files-from", state / "list"), int(gaps)),
        Step("send --dry-run", (*send, "--dry-run")),
        Step("send", send),
        Step("send, unchanged", send),
        Step("send --checksum", (*send, "--checksum")),
        Step("send --mhl, unchanged", (*send, "--mhl")),
        Step("verify", ("verify", copy)),
        Step("ls", ("ls", there)),
        Step("get", ("get", there, job.landing / "pulled"), leaves="pulled"),
        Step("send --mhl --read-back", ("send", source, f"{volume}read", "--mhl", "--read-back"), leaves="read"),
        Step("send --follow", ("send", source, f"{volume}late", "--follow", "--until", state / "done"), leaves="late"),
        Step("send --shard 1/1", ("send", source, f"{volume}shard", "--shard", "1/1"), leaves="shard"),
        Step("send --also", ("send", source, f"{volume}two/a", "--also", f"{volume}two/b"), leaves="two"),
        Step("jobs", ("jobs", volume)),
    ]


def _run(job: Job, key: Path, step: Step, cold: bool) -> Run:
    what = command(job.rig.programs / "framewire", *step.words, "--json", FRAMEWIRE_KEY=str(key),
                   XDG_STATE_HOME=str(job.sender_state))
    if cold:
        machine.drop_caches()
        machine.load_programs([what])
        machine.touch_memory(job.workload.total_bytes)
    started = time.perf_counter()
    usage = processes.wait(processes.start(what), step.status)
    seconds = time.perf_counter() - started
    if step.leaves:
        landed = sum(path.suffix in (".dpx", ".bin") for path in (job.landing / step.leaves).rglob("*"))
        shutil.rmtree(job.landing / step.leaves)
        if landed < job.workload.count:
            raise Failure(f"only {landed} of {job.workload.count} files landed")
    return Run(seconds, 0, job.workload.count, sender_peak_bytes=usage.peak_bytes)


def _round(table: Table, rig: Rig, case: trial.Case) -> None:
    keys: list[tuple[Path, str]] = []

    def only_service(job: Job) -> Plan:
        server, key, volume = service(job, job.landing)
        keys.append((key, volume))
        return Plan([], [server])

    with trial.serving(rig, case, only_service) as (job, _, _):
        key, volume = keys[0]
        for step in _steps(job, volume, isinstance(job.workload, Gaps) and job.workload.count > 1):
            trial.record(table.row(case.name, step.name), partial(_run, job, key, step, cold=case.root is None))


def measure(table: Table, rig: Rig, options: Options) -> None:
    tiny = workloads.frames("plate", 1, 16, 8)
    for layout in filter(options.wants, LAYOUTS):
        for size, count in SIZES.items():
            workload = LAYOUTS[layout](**vars(replace(tiny, count=max(1, round(count * options.scale)))))
            with mounts.tmpfs(rig.work, 8 * workload.total_bytes + (1 << 30)) as root:
                for _ in range(options.rounds):
                    _round(table, rig, trial.Case(f"{layout}, {size}", workload, root=root))
    for large in LARGE:
        for _ in range(options.rounds if options.wants(large.name) else 0):
            _round(table, rig, trial.Case(large.name, large.scaled(options.scale)))


def verdicts(table: Table) -> list[Verdict]:
    def seconds(layout: str, size: str, step: str) -> float | None:
        row = table.measured(f"{layout}, {size}", step)
        return row.median(lambda run: run.seconds) if row else None

    found = []
    for step in dict.fromkeys(row.tool for row in table.rows if row.case.endswith("feature")):
        pairs = [(seconds(layout, "reel", step), seconds(layout, "feature", step)) for layout in LAYOUTS]
        growth = [feature / max(reel, SHORTEST_JUDGED_SECONDS) for reel, feature in pairs if reel and feature]
        found.append(at_most(f"{step}: time for ten times the frames, worst layout", max(growth, default=None), 15))
    return found
