"""One service and many clients: the total rate, the memory, how evenly they share, and the rate caps."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from .. import trial
from ..options import Options
from ..processes import Command
from ..results import MB, Run, Table, Verdict, at_least, at_most, rate_ratio
from ..rig import Job, Plan, Rig, Tool
from ..tools import framewire
from ..trial import Case
from ..workloads import Workload

TITLE = "Service: many clients, and rate caps"

CROWD = 64
BUDGET_BYTES = 1_000_000_000
CAP_BYTES_A_SECOND = 100_000_000
SPREAD = "finish spread %"
OFF_CAP = "off the cap %"


@dataclass(frozen=True)
class Shares(Workload):
    """Equal folders, to be dealt among clients."""

    def files(self) -> Iterator[tuple[str, int]]:
        for index in range(self.count):
            yield f"{index % CROWD:02d}/{index:05d}.bin", self.file_bytes


SHARED = Shares("shared", 8 * CROWD, 8_000_000)
CAPPED = Shares("capped", CROWD, 8_000_000)
NAMES = [SHARED.name, CAPPED.name]


def _clients(job: Job, count: int, setting: str = "", flags: tuple[str, ...] = ()) -> Plan:
    plan = framewire(job, flags)
    config = job.receiver_state / "framewired.toml"
    config.write_text(f"memory = {BUDGET_BYTES}\n{setting}\n{config.read_text()}")
    *send, _, address = plan.clients[0].argv
    folders = sorted(map(str, job.source.iterdir()))
    return replace(plan, clients=[Command([*send, *folders[first::count], address + job.source.name])
                                  for first in range(min(count, len(folders)))])


def _attempt(rig: Rig, case: Case, tool: Tool) -> Run:
    outcome = trial.measure(rig, case, tool)
    seconds = [json.loads(client.stdout)["seconds"] for client in outcome.clients]
    extra = {SPREAD: 100 * (1 - min(seconds) / max(seconds))}
    if case.name == CAPPED.name:
        extra[OFF_CAP] = 100 * abs(1 - outcome.run.rate / CAP_BYTES_A_SECOND)
    return replace(outcome.run, extra=extra)


def measure(table: Table, rig: Rig, options: Options) -> None:
    crowds: dict[str, Tool] = {f"clients-{count}": partial(_clients, count=count) for count in (1, 4, CROWD)}
    caps: dict[str, Tool] = {
        "job-cap": partial(_clients, count=1, flags=("--limit-rate", str(CAP_BYTES_A_SECOND))),
        "service-cap": partial(_clients, count=4, setting=f"limit_rate = {CAP_BYTES_A_SECOND}"),
    }
    for workload, tools in ((SHARED, crowds), (CAPPED, caps)):
        if options.wants(workload.name):
            cases = [Case(workload.name, workload.scaled(options.scale))]
            trial.interleave(table, rig, cases, tools, options.rounds, _attempt)


def verdicts(table: Table) -> list[Verdict]:
    def figure(case: str, tool: str, column: str) -> float | None:
        row = table.measured(case, tool)
        return row.median(lambda run: run.extra[column]) if row else None

    crowd = table.measured("shared", f"clients-{CROWD}")
    return [
        at_least(f"{CROWD} clients: rate over one client's", rate_ratio(crowd, table.measured("shared", "clients-1")),
                 0.85),
        at_most(f"{CROWD} clients: the service's peak MB",
                max(run.receiver_peak_bytes for run in crowd.runs) / MB if crowd else None, BUDGET_BYTES / MB),
        *(at_most(f"{tool}: {SPREAD}", figure(case, tool, SPREAD), 20)
          for case, tool in (("shared", "clients-4"), ("shared", f"clients-{CROWD}"), ("capped", "service-cap"))),
        *(at_most(f"{tool}: {OFF_CAP}", figure("capped", tool, OFF_CAP), 5) for tool in ("job-cap", "service-cap")),
    ]
