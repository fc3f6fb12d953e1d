"""Jobs that are not long frame sequences on a cold disk, with no tuning flags."""

import time
from functools import partial

from .. import machine, mounts, processes, workloads
from ..options import TOOLS, Options
from ..results import MB, Row, Run, Table, Verdict, at_least, at_most, rate_ratio
from ..rig import Rig
from ..tools import framewire
from ..trial import Case, interleave, record, run_clients, serving
from ..workloads import PLATE2K, SCAN4K, DeepTree, MixedSizes, Workload

TITLE = "Shapes"

ONE_FILE = Workload("one-file", 1, 8_000_000_000)
ONE_FRAME = workloads.frames("one-frame", 1, 240, 135)
SMALL_FILES = Workload("files-100k", 100_000, 2000)
MANY_SMALL_FILES = Workload("files-1m", 1_000_000, 2000)
MIXED = MixedSizes("mixed", 1000, 32_000_000)
DEEP = DeepTree("deep", 16_384, 16_000)
MOUNTS = {"tmpfs": mounts.tmpfs, "xfs": mounts.xfs_on_loop}
UNTUNED = ["mixed", "deep", "warm", *MOUNTS]
NAMES = ["one-file", "one-frame", "idle", "files-100k", "files-1m", "unchanged", *UNTUNED]

ALONE = ("framewire",)
BESIDE_RSYNC = ("framewire", "rsync-x4")
STARTS_PER_ROUND = 5
IDLE_SECONDS = 5


def _cases(options: Options) -> list[Case]:
    def case(workload: Workload, tools: tuple[str, ...]) -> Case:
        return Case(workload.name, workload.scaled(options.scale), tools=tools)

    cases = [
        case(ONE_FILE, ALONE), case(SMALL_FILES, ALONE), case(MANY_SMALL_FILES, ALONE),
        Case("unchanged", SMALL_FILES.scaled(options.scale), again=True, tools=("framewire", "rsync")),
        case(MIXED, BESIDE_RSYNC), case(DEEP, BESIDE_RSYNC),
        Case("warm", PLATE2K.scaled(options.scale), warm=True, tools=BESIDE_RSYNC),
    ]
    yardstick = [case(SCAN4K, ALONE)] if options.wants("one-file") else []
    return yardstick + [case for case in cases if options.wants(case.name)]


def _start_to_exit(rig: Rig) -> Run:
    """Warm, as when a script sends each frame as it is rendered. Framewire flushes before it exits."""
    with serving(rig, Case("one-frame", ONE_FRAME), framewire) as (job, plan, _):
        expected = workloads.fingerprint(job.source)
        machine.load_programs(plan.clients)
        machine.flush(job.landing)
        started = time.perf_counter()
        run_clients(rig, plan)
        seconds = time.perf_counter() - started
        if workloads.fingerprint(job.landing / job.source.name) != expected:
            raise processes.Failure("the copy differs from the source")
    return Run(seconds, 0, 1)


def _idle(rig: Rig) -> Run:
    """After a job, so that anything which a job leaves running is seen."""
    with serving(rig, Case("idle", ONE_FRAME), framewire) as (_, plan, (service,)):
        run_clients(rig, plan)
        time.sleep(1)
        before = processes.peek(service)
        time.sleep(IDLE_SECONDS)
        after = processes.peek(service)
    return Run(IDLE_SECONDS, 0, 0, receiver_peak_bytes=after.peak_bytes,
               extra={"idle CPU ms/s": 1000 * (after.cpu_seconds - before.cpu_seconds) / IDLE_SECONDS})


def measure(table: Table, rig: Rig, options: Options) -> None:
    if "framewire" in options.tools and options.wants("one-frame"):
        for _ in range(options.rounds * STARTS_PER_ROUND):
            record(table.row("one-frame", "framewire"), partial(_start_to_exit, rig))
    if "framewire" in options.tools and options.wants("idle"):
        record(table.row("idle", "framewire"), partial(_idle, rig))
    tools = options.chosen(TOOLS)
    interleave(table, rig, _cases(options), tools, options.rounds)
    plates = PLATE2K.scaled(options.scale / 2)
    for name, mount in MOUNTS.items():
        if options.wants(name):
            with mount(rig.work, 3 * plates.total_bytes + (1 << 30)) as root:
                interleave(table, rig, [Case(name, plates, root=root, tools=BESIDE_RSYNC)], tools, options.rounds)


def _memory(many: Row | None) -> list[Verdict]:
    sender = max(run.sender_peak_bytes for run in many.runs) / MB if many else None
    receiver = max(run.receiver_peak_bytes for run in many.runs) / MB if many else None
    return [at_most(f"files-1m: {end}'s peak MB, slots included", peak, 300)
            for end, peak in (("sender", sender), ("receiver", receiver))]


def verdicts(table: Table) -> list[Verdict]:
    ours = partial(table.measured, tool="framewire")
    frame, idle = ours("one-frame"), ours("idle")
    return [
        at_least("one-file: rate over scan4k's", rate_ratio(ours("one-file"), ours("scan4k")), 1),
        at_most("one-frame: ms, start to exit", frame.median(lambda run: 1000 * run.seconds) if frame else None, 50),
        at_least("files-1m: rate over that of files-100k", rate_ratio(ours("files-1m"), ours("files-100k")), 0.8),
        *_memory(ours("files-1m")),
        at_most("idle: the service's CPU ms a second", idle.runs[0].extra["idle CPU ms/s"] if idle else None, 0.1),
        *(at_least(f"{case}: rate over {peer}'s", rate_ratio(ours(case), table.measured(case, peer)), 1)
          for case, peer in [("unchanged", "rsync"), *((case, "rsync-x4") for case in UNTUNED)]),
    ]
