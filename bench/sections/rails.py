"""One rail and two in the lab, so slow that the wires are the limit and not the emulated processors."""

from functools import partial

from lab.pair import Lab

from ..options import Options
from ..results import Table, Verdict, at_least, rate_ratio
from ..rig import Rig
from ..trial import record
from ..workloads import PLATE2K
from .emulated import load, send

TITLE = "Rails (emulated): Soft-RoCE at 20 Mbit/s on each, with a 10 ms round trip"
LINK = "rate 20mbit delay 5ms"
PAYLOAD_BYTES = 89_000_000


def measure(table: Table, rig: Rig, options: Options) -> None:
    with Lab(cables=2) as lab:
        for cable in (0, 1):
            lab.shape(LINK, cable)
        cargo = load(lab, rig, PLATE2K, PAYLOAD_BYTES * options.scale)
        for _ in range(options.rounds):
            record(table.row(PLATE2K.name, "one rail"), partial(send, cargo, ("--rail", "rxe0")))
            record(table.row(PLATE2K.name, "two rails"), partial(send, cargo))


def verdicts(table: Table) -> list[Verdict]:
    rates = (table.measured(PLATE2K.name, rails) for rails in ("two rails", "one rail"))
    return [at_least("two rails, emulated: rate over one's", rate_ratio(*rates), 1.8)]
