"""The command line."""

import argparse
import ipaddress
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lab.host import REPOSITORY

from .limits import LIMITS
from .rig import Tool
from .tools import FRAMEWIRE, PEERS
from .workloads import SEQUENCES

TOOLS = FRAMEWIRE | PEERS | LIMITS
ROUNDS = 3
ONE_ROUND_SECTIONS = ("lab", "probe", "rails", "commands")  # A round of these takes minutes.


@dataclass(frozen=True)
class Options:
    tools: list[str]
    workloads: list[str] | None
    rounds: int
    scale: float
    work: Path
    out: Path
    build: Path
    send_flags: list[str]
    sender: str | None
    receiver: str | None
    address: str

    def chosen(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        return {name: tool for name, tool in tools.items() if name in self.tools}

    def wants(self, workload: str) -> bool:
        return self.workloads is None or workload in self.workloads


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.replace(",", " ").split()
        if not names or not set(names) <= set(known):
            raise argparse.ArgumentTypeError(f"{text!r}: choose from {', '.join(known)}")
        return names
    return parse


def _absolute(text: str) -> Path:
    return Path(text).resolve()


def parse(sections: Collection[str], shapes: Collection[str]) -> dict[str, Options]:
    """The chosen sections, and the options of each."""
    parser = argparse.ArgumentParser(prog="bench/run", description="Measures Framewire beside its peers.")
    add = parser.add_argument
    workloads = [*SEQUENCES, *shapes]
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(sections)} or all (default: peers)")
    add("--tools", type=_some_of(TOOLS), default=list(TOOLS), metavar="A,B", help=", ".join(TOOLS))
    add("--workloads", type=_some_of(workloads), metavar="A,B", help=", ".join(workloads))
    add("--rounds", type=int, help=f"runs of each tool on each workload (default: {ROUNDS}, "
                                   f"or 1 in {', '.join(ONE_ROUND_SECTIONS)})")
    add("--scale", type=float, default=1, help="shrink the inputs by this factor, to try the harness")
    add("--work", type=_absolute, default="/var/tmp/framewire-bench",
        help="folder on the disk to measure; keeps the workloads (default: %(default)s)")
    add("--out", type=_absolute, default=REPOSITORY / "build/bench", help="folder for results (default: build/bench)")
    add("--build", type=_absolute, default=REPOSITORY / "build", help="the build to measure (default: build)")
    add("--send-flags", type=shlex.split, default=[], metavar="FLAGS", help="as in --send-flags='--lanes 4'")
    hosts = parser.add_argument_group("two hosts", "For the peers section. Each needs this checkout at this path.")
    add = hosts.add_argument
    add("--sender", metavar="root@HOST", help="default: this host")
    add("--receiver", metavar="root@HOST", help="default: this host")
    add("--address", type=ipaddress.IPv4Address, help="the receiver's IPv4 address on the network to measure")
    given = parser.parse_intermixed_args()

    if not set(given.sections) <= {*sections, "all"}:
        parser.error(f"the sections are {', '.join(sections)} and all")
    chosen = list(sections) if "all" in given.sections else given.sections or ["peers"]
    del given.sections
    if given.rounds is not None and given.rounds < 1 or not 0 < given.scale <= 100:
        parser.error("--rounds must be at least 1, and --scale above 0 and at most 100")
    if given.sender or given.receiver:
        if chosen != ["peers"] or not given.address:
            parser.error("--sender and --receiver go with the peers section alone, and need --address")
    elif given.address:
        parser.error("--address needs --sender or --receiver: on one host, servers bind 127.0.0.1")
    given.address = str(given.address or "127.0.0.1")
    options = Options(**vars(given))
    return {name: replace(options, rounds=given.rounds or (1 if name in ONE_ROUND_SECTIONS else ROUNDS))
            for name in chosen}
