"""Framewire beside the packaged peers and the limits of disk and link, on the three frame sequences."""

from ..options import TOOLS, Options
from ..results import Table, Verdict, at_least, at_most, rate_ratio
from ..rig import Rig
from ..tools import PEERS
from ..trial import Case, interleave
from ..workloads import SEQUENCES

TITLE = "Peers: cold caches, timed until the data is on disk"


def measure(table: Table, rig: Rig, options: Options) -> None:
    cases = [Case(name, workload.scaled(options.scale)) for name, workload in SEQUENCES.items() if options.wants(name)]
    interleave(table, rig, cases, options.chosen(TOOLS), options.rounds)


def _speed(table: Table, case: str, lead: float, share_of_disk: float | None) -> Verdict:
    ours, disk = table.measured(case, "framewire"), table.measured(case, "fio")
    peers = [row for name in PEERS if (row := table.measured(case, name))]
    if not ours or not peers:
        return at_least(f"{case}: rate over the fastest peer's", None, lead)
    best = max(peers, key=lambda row: row.rate)
    among = "" if len(peers) == len(PEERS) else f", of only {len(peers)} measured"
    if share_of_disk and disk and share_of_disk * disk.rate < lead * best.rate:
        return at_least(f"{case}: rate over fio's ({ours.rate / best.rate:.2f} times {best.tool}{among})",
                        rate_ratio(ours, disk), share_of_disk)
    return at_least(f"{case}: rate over the fastest peer's ({best.tool}{among})", rate_ratio(ours, best), lead)


def _cpu(table: Table, tool: str, bound: float) -> Verdict:
    ours, theirs = table.measured("scan4k", tool), table.measured("scan4k", "gridftp")
    ratio = ours.cpu_per_gb / theirs.cpu_per_gb if ours and theirs and ours.runs[0].transport == "tcp" else None
    return at_most(f"scan4k over TCP: CPU per GB of {tool} over GridFTP's", ratio, bound)


def verdicts(table: Table) -> list[Verdict]:
    return [_speed(table, "scan4k", 2, 0.95), _speed(table, "plate2k", 2, 0.95), _speed(table, "proxy", 2.5, None),
            _cpu(table, "framewire", 0.75), _cpu(table, "framewire-clear", 0.55)]
