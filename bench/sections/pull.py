"""get beside send, on the three frame sequences."""

import json

from ..options import Options
from ..processes import command
from ..results import Table, Verdict, at_least, rate_ratio
from ..rig import Job, Plan, Rig
from ..tools import framewire, service
from ..trial import Case, interleave
from ..workloads import SEQUENCES

TITLE = "Get beside send: cold caches, timed until the data is on disk"


def _get(job: Job) -> Plan:
    """On one host, where the service can read the source and the client can write the copy."""
    server, key, volume = service(job, job.source)
    client = command(job.rig.programs / "framewire", "get", "--json", "--key", key, *job.rig.send_flags, f"{volume}.",
                     job.landing / job.source.name, XDG_STATE_HOME=str(job.sender_state))
    return Plan([client], [server], transport=lambda clients: str(json.loads(clients[0].stdout)["transport"]))


def measure(table: Table, rig: Rig, options: Options) -> None:
    cases = [Case(name, workload.scaled(options.scale)) for name, workload in SEQUENCES.items() if options.wants(name)]
    interleave(table, rig, cases, {"send": framewire, "get": _get}, options.rounds)


def verdicts(table: Table) -> list[Verdict]:
    return [at_least(f"{case}: get's rate over send's",
                     rate_ratio(table.measured(case, "get"), table.measured(case, "send")), 0.9) for case in SEQUENCES]
