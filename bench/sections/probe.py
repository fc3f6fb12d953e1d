"""framewire probe beside ib_write_bw on the lab's shaped link, over both soft devices."""

from functools import partial

from lab.machine import DEVICES
from lab.pair import Lab

from ..options import Options
from ..results import Run, Table, Verdict, at_least, rate_ratio
from ..rig import Rig
from ..trial import record
from ..workloads import MIB
from .emulated import LINK, client, ib_write_bw, report_of, serving, volume

TITLE = "Probe (emulated): 40 Mbit/s with a 10 ms round trip"
# On Soft-iWARP ib_write_bw stops its clock with over 2 MB still in the socket, so a short run beats the wire.
MESSAGES = {"rxe": 24, "siw": 80}
DIRECTIONS = ("up", "down")


def _probe(lab: Lab, rig: Rig, direction: str, messages: int) -> Run:
    with serving(lab, rig):
        probed = client(lab, rig, "probe", volume(lab), "--direction", direction, "--lanes", 1, "--sizes", MIB,
                        "--depths", 16, "--parcels", messages, "--seconds", 300)
        [step] = report_of(probed)["steps"]
    return Run(step["seconds"], step["bytes"], 0, transport="rdma")


def measure(table: Table, rig: Rig, options: Options) -> None:
    with Lab() as lab:
        lab.shape(LINK)
        for device in DEVICES * options.rounds:
            messages = max(5, round(MESSAGES[device] * options.scale))
            lab.use_device(device)
            record(table.row(device, "ib_write_bw"), partial(ib_write_bw, lab, messages * MIB))
            for direction in DIRECTIONS:
                record(table.row(device, f"probe {direction}"), partial(_probe, lab, rig, direction, messages))


def verdicts(table: Table) -> list[Verdict]:
    return [at_least(f"probe {direction} on {device}, emulated: rate over ib_write_bw's",
                     rate_ratio(table.measured(device, f"probe {direction}"), table.measured(device, "ib_write_bw")),
                     0.95)
            for device in DEVICES for direction in DIRECTIONS]
