"""The CPU that each end needs when the lane costs nothing, as with an RDMA card.

Both programs run their real RDMA code over the tests' simulated device. It copies on threads of its own and reports
their CPU time, which is taken off each process.
"""

from dataclasses import replace
from pathlib import Path

from .. import scratch, trial
from ..options import Options
from ..processes import Command, Failure
from ..results import GB, Run, Table, Verdict, at_most
from ..rig import Job, Plan, Rig, Tool
from ..tools import FRAMEWIRE
from ..trial import Case
from ..workloads import SEQUENCES

TITLE = "Ends: CPU seconds per GB over a simulated card"
BOUNDS = {"framewire": 0.25, "framewire-clear": 0.15}


def _device(rig: Rig) -> Path:
    return rig.programs.parent / "tests/libsim_verbs.so"


def _card_seconds(report: Path) -> float:
    return sum(map(float, report.read_text().split()))


def _over_simulated_card(rig: Rig, case: Case, tool: Tool) -> Run:
    reports = scratch.new_folder(rig.work)

    def with_card(what: Command, end: str) -> Command:
        return Command(what.argv, {"LD_PRELOAD": str(_device(rig)), "FRAMEWIRE_SIM_CPU_FILE": str(reports / end)})

    def simulated(job: Job) -> Plan:
        plan = tool(job)
        return replace(plan, clients=[with_card(client, "sender") for client in plan.clients],
                       servers=[replace(each, command=with_card(each.command, "receiver")) for each in plan.servers])

    outcome = trial.measure(replace(rig, send_flags=["--transport", "rdma", *rig.send_flags]), case, simulated)
    sender = outcome.clients[0].cpu_seconds
    receiver = outcome.servers[0].cpu_seconds - outcome.servers_before[0].cpu_seconds
    sender_card, receiver_card = _card_seconds(reports / "sender"), _card_seconds(reports / "receiver")
    seconds = {
        "sender": sender - sender_card,
        "receiver": receiver - receiver_card,
        "card": sender_card + receiver_card,
        "uncharged": (outcome.run.cpu_seconds or 0) - sender - receiver,
    }
    return replace(outcome.run, extra={part: used * GB / outcome.run.payload_bytes for part, used in seconds.items()})


def measure(table: Table, rig: Rig, options: Options) -> None:
    if not _device(rig).exists():
        raise Failure(f"{_device(rig)} is missing: configure with -DFRAMEWIRE_TESTS=ON and build the target sim_verbs")
    cases = [Case(name, workload.scaled(options.scale)) for name, workload in SEQUENCES.items()
             if name in (options.workloads or ["scan4k"])]
    tools = options.chosen({name: FRAMEWIRE[name] for name in ("framewire", "framewire-clear")})
    trial.interleave(table, rig, cases, tools, options.rounds, _over_simulated_card)


def verdicts(table: Table) -> list[Verdict]:
    return [at_most(f"scan4k, simulated card: CPU s/GB of the {end} of {tool}",
                    row.median(lambda run: run.extra[end]) if (row := table.measured("scan4k", tool)) else None, bound)
            for tool, bound in BOUNDS.items() for end in ("sender", "receiver")]
