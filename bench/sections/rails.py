"""One rail and two in the lab, so slow that the wires are the limit and not the emulated processors."""

from functools import partial

from lab.pair import Lab

from .. import workloads
from ..options import Options
from ..results import Table, Verdict, at_least, rate_ratio
from ..rig import Rig
from ..trial import record
from ..workloads import PLATE2K
from .emulated import send

TITLE = "Rails (emulated): Soft-RoCE at 20 Mbit/s on each, with a 10 ms round trip"
LINK = "rate 20mbit delay 5ms"
PAYLOAD_BYTES = 89_000_000


def measure(table: Table, rig: Rig, options: Options) -> None:
    workload = PLATE2K.scaled(PAYLOAD_BYTES * options.scale / PLATE2K.total_bytes)
    source = workloads.make(workload, rig.work)
    with Lab(cables=2) as lab:
        for cable in (0, 1):
            lab.shape(LINK, cable)
        lab.a.run("cp", "-r", source, lab.a.disk)
        lab.a.run("sync")
        attempt = partial(send, lab, rig, workload, lab.a.disk / source.name, workloads.fingerprint(source))
        for _ in range(options.rounds):
            record(table.row(workload.name, "one rail"), partial(attempt, "--rail", "rxe0"))
            record(table.row(workload.name, "two rails"), attempt)


def verdicts(table: Table) -> list[Verdict]:
    rates = (table.measured(PLATE2K.name, rails) for rails in ("two rails", "one rail"))
    return [at_least("two rails, emulated: rate over one's", rate_ratio(*rates), 1.8)]
