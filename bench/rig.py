"""The two ends of a measurement, and the interface that every measured program has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lab.host import Host

from .processes import Command, Usage
from .workloads import Workload


@dataclass(frozen=True)
class Rig:
    sender: Host
    receiver: Host
    address: str  # The only address that servers bind.
    work: Path
    programs: Path
    send_flags: list[str]


@dataclass(frozen=True)
class Job:
    """One copy: the folder `source` on the sender must appear under its own name in `landing` on the receiver."""

    rig: Rig
    workload: Workload
    source: Path
    landing: Path
    sender_state: Path
    receiver_state: Path


@dataclass(frozen=True)
class Server:
    command: Command
    port: int
    ready: str = ""  # What it prints on standard error, if listening on the port is not yet being ready.


@dataclass(frozen=True)
class Plan:
    """How one program does a job. All clients start together, once every server is ready."""

    clients: list[Command]
    servers: list[Server] = field(default_factory=list)
    receiver_clients: list[Command] = field(default_factory=list)
    copies: bool = True  # False for a limit, which leaves no bytes to check.
    own_seconds: Callable[[list[Usage]], float] | None = None  # A limit is not charged for starting up.
    transport: Callable[[list[Usage]], str] | None = None


Tool = Callable[[Job], Plan]
