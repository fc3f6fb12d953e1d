"""Every command: on tiny frames in tmpfs, to show the programs' own work and its growth, and on large files, cold."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import machine, mounts, processes, trial, workloads
from ..options import Options
from ..processes import Failure, command, run
from ..results import Run, Table, Verdict, at_most
from ..rig import Job, Plan, Rig
from ..tools import no_service, service
from ..workloads import MIB, SCAN4K, Frames, Workload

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
NAMES = [*LAYOUTS, "movie", "host", "keys"]
MANY_KEYS = 1000


@dataclass(frozen=True)
class Step:
    name: str
    words: tuple[object, ...]
    status: int = 0
    leaves: str = ""  # A copy that no later step needs. It must hold every file.
    copies: int = 1
    program: str = "framewire"


@dataclass(frozen=True)
class Ways:
    """How to reach a case's service, and its sshd."""

    key: Path
    volume: str
    ssh_flags: tuple[str, ...]
    login: str


def _moving(job: Job, ways: Ways) -> Iterator[Step]:
    source, copy, state = job.source, job.landing / "copy" / job.source.name, job.sender_state
    volume, gaps = ways.volume, isinstance(job.workload, Gaps) and job.workload.count > 1
    (state / "list").write_text("".join(f"{source / name}\n" for name, _ in job.workload.files()))
    (state / "done").touch()
    send, there = ("send", source, f"{volume}copy"), f"{volume}copy/{source.name}"
    # Decoding costs by the pixel, so tiny frames say nothing of it.
    if job.workload.name == SCAN4K.name:
        yield Step("inspect --deep", ("inspect", source, "--deep"))
    yield from [
        Step("inspect", ("inspect", source), int(gaps)),
        Step("inspect --report", ("inspect", source, "--report", state / "report.html"), int(gaps)),
        Step("inspect --files-from", ("inspect", "--files-from", state / "list"), int(gaps)),
        Step("send --dry-run", (*send, "--dry-run")),
        Step("send", send),
        Step("send, unchanged", send),
        Step("send --checksum", (*send, "--checksum")),
        Step("send --mhl, unchanged", (*send, "--mhl")),
        Step("verify", ("verify", copy)),
        Step("get", ("get", there, job.landing / "pulled"), leaves="pulled"),
        Step("ls", ("ls", there), leaves="copy"),
        Step("send --mhl --read-back", ("send", source, f"{volume}read", "--mhl", "--read-back"), leaves="read"),
        Step("send --follow", ("send", source, f"{volume}late", "--follow", "--until", state / "done"), leaves="late"),
        Step("send --shard 1/1", ("send", source, f"{volume}shard", "--shard", "1/1"), leaves="shard"),
        Step("send --also", ("send", source, f"{volume}two/a", "--also", f"{volume}two/b"), leaves="two", copies=2),
        Step("jobs", ("jobs", volume)),
    ]
    if not isinstance(job.workload, (Shots, Gaps, Takes)):  # The login is the same for every layout.
        flags, far = ways.ssh_flags, job.landing / "ssh"
        yield Step("send through ssh", ("send", *flags, source, f"{ways.login}:{far}"), leaves=far.name)
        yield Step("get through ssh", ("get", *flags, f"{ways.login}:{source}", far), leaves=far.name)


def _checking(job: Job, ways: Ways, scale: float) -> Iterator[Step]:
    yield Step("probe, one parcel", ("probe", ways.volume, "--sizes", 64, "--depths", 1, "--parcels", 1))
    yield Step("probe", ("probe", ways.volume))
    yield Step("doctor", ("doctor",))
    yield Step("doctor FOLDER, small", ("doctor", job.landing, "--size", 16 * MIB))
    yield Step("doctor FOLDER", ("doctor", job.landing, "--size", max(16, round(1024 * scale)) * MIB))


def _keeping_keys(job: Job, _: Ways) -> Iterator[Step]:
    state, step = job.sender_state / "service", partial(Step, program="framewired")
    config = state / "framewired.toml"
    yield step("init", ("init", state, "--volume", f"bench={job.landing}", "--listen", job.rig.address))
    for count in (1, MANY_KEYS):
        with (state / "keys.toml").open("a") as keys:
            keys.writelines(f'[keys.k{number}]\nsecret = "fwkey1-{secrets.token_hex(32)}"\nread = ["bench"]\n'
                            for number in range(1, count))
        yield step(f"--check-config, keys: {count}", ("--check-config", config))
        for words in (("list",), ("add", "new", "--read", "bench"), ("remove", "new")):
            yield step(f"key {words[0]}, keys: {count}", ("--config", config, "key", *words))


def _run(job: Job, key: Path, step: Step, cold: bool) -> Run:
    what = command(job.rig.programs / step.program, *step.words, *["--json"] * (step.program == "framewire"),
                   FRAMEWIRE_KEY=str(key), XDG_STATE_HOME=str(job.sender_state))
    if cold:
        machine.drop_caches()
        machine.load_programs([what])
        machine.touch_memory(job.workload.total_bytes)
    started = time.perf_counter()
    usage = processes.wait(processes.start(what), step.status)
    seconds = time.perf_counter() - started
    if step.leaves:
        copy = job.landing / step.leaves
        landed = sum(name.endswith((".dpx", ".bin")) for _, _, names in os.walk(copy) for name in names)
        run("rm", "-rf", copy)
        if landed < step.copies * job.workload.count:
            raise Failure(f"only {landed} of {step.copies * job.workload.count} files landed")
    return Run(seconds, 0, job.workload.count, sender_peak_bytes=usage.peak_bytes)


def _round(table: Table, rig: Rig, case: trial.Case, steps: Callable[[Job, Ways], Iterator[Step]] = _moving) -> None:
    ways: list[Ways] = []

    def only_servers(job: Job) -> Plan:
        server, key, volume = service(job, job.landing)
        sshd, flags, login = no_service(job)
        ways.append(Ways(key, volume, flags, login))
        return Plan([], [server, sshd])

    with trial.serving(rig, case, only_servers) as (job, _, _):
        machine.load_programs([command(rig.programs / "framewire")])
        for step in steps(job, ways[0]):
            trial.record(table.row(case.name, step.name), partial(_run, job, ways[0].key, step, cold=not case.warm))


def measure(table: Table, rig: Rig, options: Options) -> None:
    tiny = workloads.frames("plate", 1, 16, 8)
    for layout in filter(options.wants, LAYOUTS):
        for size, count in SIZES.items():
            workload = LAYOUTS[layout](**vars(replace(tiny, count=max(1, round(count * options.scale)))))
            with mounts.tmpfs(rig.work, 8 * workload.total_bytes + (1 << 30)) as root:
                for _ in range(options.rounds):
                    _round(table, rig, trial.Case(f"{layout}, {size}", workload, root=root, warm=True))
    for large in LARGE:
        for _ in range(options.rounds if options.wants(large.name) else 0):
            _round(table, rig, trial.Case(large.name, large.scaled(options.scale)))
    for _ in range(options.rounds):
        if options.wants("host"):
            _round(table, rig, trial.Case("host", tiny, warm=True), partial(_checking, scale=options.scale))
        if options.wants("keys"):
            _round(table, rig, trial.Case("keys", tiny, warm=True), _keeping_keys)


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
