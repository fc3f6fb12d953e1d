"""What understanding frames costs: checks and manifests on send, inspect on a feature, and verify beside fio."""

import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import machine, processes, trial, workloads
from ..limits import FIO, HUGE_PAGES
from ..options import Options
from ..processes import command, run
from ..results import Run, Table, Verdict, at_least, at_most, rate_ratio
from ..rig import Rig, Tool
from ..tools import framewire
from ..trial import Case
from ..workloads import PROXY, SCAN4K, Workload

TITLE = "Media: frame checks, manifests, inspect and verify"
# Two hours in one folder. The check reads only headers, so the pictures can be tiny.
FEATURE = workloads.frames("feature", 172_800, 16, 8)
NAMES = ["feature", "verify"]

SENDS: dict[str, Tool] = {
    "no checks": partial(framewire, flags=("--no-frame-checks",)),
    "default": framewire,
    # Its copy has a history that the source lacks, so the two are not compared. The verify case checks such a copy.
    "--mhl": lambda job: replace(framewire(job, ("--mhl",)), copies=False),
}


def _timed(*argv: object) -> float:
    started = time.perf_counter()
    run(*argv)
    return time.perf_counter() - started


def _inspect(table: Table, rig: Rig, workload: Workload, rounds: int) -> None:
    argv = (rig.programs / "framewire", "inspect", "--json", workloads.make(workload, rig.work))
    run(*argv)  # Warms the cache.
    for _ in range(rounds):
        trial.record(table.row("feature", "inspect"), lambda: Run(_timed(*argv), 0, workload.count))


def _read_with_fio(frames: list[Path]) -> Run:
    fio = command(*FIO, "--readonly", "--name=read", "--rw=read", "--file_service_type=sequential",
                  *(f"--filename={frame}" for frame in frames), **HUGE_PAGES)
    read = json.loads(processes.wait(processes.start(fio)).stdout)["jobs"][0]["read"]
    return Run(read["runtime"] / 1000, read["io_bytes"], len(frames))


def _verify(table: Table, rig: Rig, workload: Workload, rounds: int) -> None:
    """Both read the same copy, which a send with --mhl has just made."""
    program = rig.programs / "framewire"
    with trial.serving(rig, Case("verify", workload), SENDS["--mhl"]) as (job, plan, _):
        trial.run_clients(rig, plan)
        copy = job.landing / job.source.name
        readers = {
            "verify": lambda: Run(_timed(program, "verify", copy), workload.total_bytes, workload.count),
            "fio": lambda: _read_with_fio(sorted(copy.glob("*.dpx"))),
        }
        for round_index in range(rounds):
            for name in sorted(readers, reverse=round_index % 2 == 1):
                machine.drop_caches()
                machine.load_programs([command(program)])
                trial.record(table.row("verify", name), readers[name])


def measure(table: Table, rig: Rig, options: Options) -> None:
    cases = [Case("scan4k", SCAN4K.scaled(options.scale)),
             Case("proxy", PROXY.scaled(options.scale), tools=("no checks", "default"))]
    trial.interleave(table, rig, [case for case in cases if options.wants(case.name)], SENDS, options.rounds)
    if options.wants("feature"):
        _inspect(table, rig, FEATURE.scaled(options.scale), options.rounds)
    if options.wants("verify"):
        _verify(table, rig, SCAN4K.scaled(options.scale), options.rounds)


def verdicts(table: Table) -> list[Verdict]:
    def cost(case: str, tool: str, without: str) -> float | None:
        ratio = rate_ratio(table.measured(case, without), table.measured(case, tool))
        return None if ratio is None else ratio - 1

    inspect = table.measured("feature", "inspect")
    return [
        at_most("scan4k: time that the default checks add", cost("scan4k", "default", "no checks"), 0.03),
        at_most("proxy: time that the default checks add", cost("proxy", "default", "no checks"), 0.10),
        at_most("scan4k: time that --mhl adds", cost("scan4k", "--mhl", "default"), 0.10),
        at_most("feature: seconds to inspect, warm", inspect.median(lambda one: one.seconds) if inspect else None, 5),
        at_least("scan4k: verify's share of fio's read rate",
                 rate_ratio(table.measured("verify", "verify"), table.measured("verify", "fio")), 0.9),
    ]
