"""One timed copy: fresh servers, cold caches, a clock that stops when the data is on disk, and a check of the bytes."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.host import Host

from . import machine, processes, scratch, workloads
from .processes import Command, Failure, Usage
from .results import Row, Run, Table
from .rig import Job, Plan, Rig, Tool
from .workloads import Workload


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    root: Path | None = None  # Holds the source and the copy, in place of the work folder.
    warm: bool = False  # The source is in the page cache.
    again: bool = False  # Time a second, unchanged run.
    tools: tuple[str, ...] | None = None  # Only these, of the section's tools.


@dataclass(frozen=True)
class Outcome:
    """A run, and what a section needs to work out columns of its own."""

    run: Run
    clients: list[Usage]
    servers_before: list[Usage]
    servers: list[Usage]


def _start(stack: contextlib.ExitStack, host: Host, commands: list[Command]) -> list[int]:
    pids = []
    for what in commands:
        pids.append(host.call(processes.start, what))
        stack.callback(lambda pid: host.call(processes.stop, pid), pids[-1])
    return pids


@contextlib.contextmanager
def serving(rig: Rig, case: Case, tool: Tool) -> Iterator[tuple[Job, Plan, list[int]]]:
    """Lays out a job and keeps its servers running."""
    root = case.root or rig.work
    job = Job(rig, case.workload,
              source=rig.sender.call(workloads.make, case.workload, root),
              landing=rig.receiver.call(scratch.new_folder, root),
              sender_state=rig.sender.call(scratch.new_folder, rig.work),
              receiver_state=rig.receiver.call(scratch.new_folder, rig.work))
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: rig.receiver.call(scratch.release_space, job.landing))
        stack.callback(lambda: rig.receiver.call(scratch.release_space, job.receiver_state))
        stack.callback(lambda: rig.sender.call(scratch.release_space, job.sender_state))
        plan = tool(job)
        servers = _start(stack, rig.receiver, [server.command for server in plan.servers])
        for pid, server in zip(servers, plan.servers):
            rig.receiver.call(processes.await_ready, pid, server.port, server.ready)
        yield job, plan, servers


def run_clients(rig: Rig, plan: Plan) -> tuple[list[Usage], list[Usage]]:
    with contextlib.ExitStack() as stack:
        near = _start(stack, rig.sender, plan.clients)
        far = _start(stack, rig.receiver, plan.receiver_clients)
        near_usage = [rig.sender.call(processes.wait, pid) for pid in near]
        far_usage = [rig.receiver.call(processes.wait, pid) for pid in far]
    return near_usage, far_usage


def measure(rig: Rig, case: Case, tool: Tool) -> Outcome:
    machines = {host.call(machine.boot_id): host for host in (rig.sender, rig.receiver)}.values()
    with serving(rig, case, tool) as (job, plan, servers):
        expected = rig.sender.call(workloads.source_fingerprint, job.source)
        if case.again:
            run_clients(rig, plan)
        for host in machines:
            host.call(machine.drop_caches)
        rig.sender.call(machine.load_programs, plan.clients)
        rig.receiver.call(machine.load_programs, [server.command for server in plan.servers] + plan.receiver_clients)
        if case.warm:
            rig.sender.call(workloads.fingerprint, job.source)
        for host in machines:
            host.call(machine.touch_memory, 2 * case.workload.total_bytes)

        servers_before = [rig.receiver.call(processes.peek, pid) for pid in servers]
        busy_before = sum(host.call(machine.busy_seconds) for host in machines)
        started = time.perf_counter()
        near, far = run_clients(rig, plan)
        rig.receiver.call(machine.flush, job.landing)
        seconds = time.perf_counter() - started
        busy = sum(host.call(machine.busy_seconds) for host in machines) - busy_before
        served = [rig.receiver.call(processes.peek, pid) for pid in servers]

        if plan.copies:
            landed = rig.receiver.call(workloads.fingerprint, job.landing / job.source.name)
            if landed != expected:
                raise Failure(f"the copy ({landed}) differs from the source ({expected})")
    run = Run(plan.own_seconds(near + far) if plan.own_seconds else seconds,
              case.workload.total_bytes, case.workload.count, busy,
              sender_peak_bytes=sum(usage.peak_bytes for usage in near),
              receiver_peak_bytes=sum(usage.peak_bytes for usage in served + far),
              transport=plan.transport(near) if plan.transport else "")
    return Outcome(run, near, servers_before, served)


def record(row: Row, attempt: Callable[[], Run]) -> None:
    """A failure spoils one row, and the benchmark goes on."""
    try:
        row.runs.append(attempt())
        said = f"{row.runs[-1].seconds:.3f} s"
    except (RuntimeError, OSError) as failure:
        row.failures.append(str(failure))
        said = f"FAILED: {failure}"
    print(f"{row.case}, {row.tool}, round {len(row.runs) + len(row.failures)}: {said}", file=sys.stderr)


def interleave(table: Table, rig: Rig, cases: Sequence[Case], tools: Mapping[str, Tool], rounds: int,
               attempt: Callable[[Rig, Case, Tool], Run] = lambda *trial: measure(*trial).run) -> None:
    """Gives every tool a turn in each round, and rotates the order, so that drift falls on all alike."""
    for round_index in range(rounds):
        for case in cases:
            rows = [table.row(case.name, name) for name in tools if case.tools is None or name in case.tools]
            first = round_index * len(rows) // rounds
            for row in rows[first:] + rows[:first]:
                record(row, lambda: attempt(rig, case, tools[row.tool]))
