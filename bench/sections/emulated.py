"""Framewire beside ib_write_bw over Soft-RoCE in the lab, on a link so slow that the wire is the limit.

This shows whether the pipeline keeps a link full. It says nothing about the speed of hardware.
"""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from lab.host import Host, Process, Word
from lab.pair import Lab

from .. import workloads
from ..options import Options
from ..processes import Failure
from ..results import Run, Table, Verdict, at_least, rate_ratio
from ..rig import Job, Rig
from ..tools import no_service
from ..trial import record
from ..workloads import MIB, PLATE2K, PROXY, Workload

TITLE = "Lab (emulated): Soft-RoCE at 40 Mbit/s with a 10 ms round trip"
LINK = "rate 40mbit delay 5ms"  # Applied in each direction.
PAYLOAD_BYTES = 140_000_000  # Half a minute of the link, so that starting an emulated process is a small part.
SHORT = workloads.frames("workflows", 12, 1024, 540)
NAMES = [SHORT.name]
PORT = 7424
PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Cargo:
    """A workload that is ready on host a's disk."""

    lab: Lab
    rig: Rig
    workload: Workload
    source: Path
    fingerprint: str


def load(lab: Lab, rig: Rig, workload: Workload, payload_bytes: float) -> Cargo:
    workload = workload.scaled(payload_bytes / workload.total_bytes)
    original = workloads.make(workload, rig.work)
    lab.a.run("cp", "-rp", original, lab.a.disk)
    lab.a.run("sync")
    return Cargo(lab, rig, workload, lab.a.disk / original.name, workloads.fingerprint(original))


def _new_folder(host: Host) -> Path:
    return Path(host.run("mktemp", "-d", "-p", host.disk).stdout.strip())


def ib_write_bw(lab: Lab, payload_bytes: int) -> Run:
    messages = max(5, payload_bytes // MIB)
    program = ("ib_write_bw", "-R", "-F", "--size", MIB, "--iters", messages, "--tx-depth", min(16, messages))
    with lab.b.spawn("stdbuf", "-oL", *program) as server:
        server.wait_for_output("Waiting for client")
        time.sleep(1)  # It says so just before it listens.
        client = lab.a.run(*program, "--output=bandwidth", lab.b.address, timeout=PATIENCE_SECONDS)
    mebibytes_per_second = float(client.stdout.split()[-1])
    return Run(messages / mebibytes_per_second, messages * MIB, 0, transport="rdma")


@contextlib.contextmanager
def serving(lab: Lab, rig: Rig) -> Iterator[Path]:
    """Runs a service on all of host b's cables, gives host a its key, and yields its volume."""
    state, landing = _new_folder(lab.b), _new_folder(lab.b)
    service, key = rig.programs / "framewired", lab.a.disk / "client.key"
    lab.b.run(service, "init", state, "--volume", f"bench={landing}", "--listen", "0.0.0.0", "--port", PORT,
              "--metrics", "off", "--allow-unencrypted")
    lab.a.call(Path.touch, key, 0o600)
    lab.a.call(Path.write_text, key, lab.b.call(Path.read_text, state / "client.key"))
    lab.a.run(rig.programs / "framewire", "--version")  # Loads the program over the slow shared folder.
    with lab.b.spawn(service, "--config", state / "framewired.toml") as server:
        server.wait_for_output("listening on")
        yield landing


def volume(lab: Lab) -> str:
    return f"fw://{lab.b.address}:{PORT}/bench/"


def client(lab: Lab, rig: Rig, *words: Word) -> Process:
    return lab.a.spawn(rig.programs / "framewire", *words, "--json", "--transport", "rdma",
                       env={"FRAMEWIRE_KEY": str(lab.a.disk / "client.key"), "XDG_STATE_HOME": str(lab.a.disk)})


def report_of(process: Process) -> Any:
    finished = process.wait(PATIENCE_SECONDS)
    if finished.status != 0:
        raise Failure(f"{process.command} exited with {finished.status}: {finished.stderr.strip()[-1000:]}")
    return json.loads(finished.stdout)


def _timed(cargo: Cargo, commands: Sequence[Sequence[Word]], host: Host, *landings: Path) -> Run:
    """Runs the clients together. They must use RDMA, and leave a copy in each of these folders of the host."""
    with contextlib.ExitStack() as stack:
        started = time.perf_counter()
        clients = [stack.enter_context(client(cargo.lab, cargo.rig, *words, *cargo.rig.send_flags))
                   for words in commands]
        reports = [report_of(process) for process in clients]
        seconds = time.perf_counter() - started
    transports = {job["transport"] for report in reports for job in report.get("destinations", [report])}
    if transports != {"rdma"}:
        raise Failure(f"it went over {' and '.join(sorted(transports))}")
    if any(host.call(workloads.fingerprint, landing / cargo.source.name) != cargo.fingerprint for landing in landings):
        raise Failure("the copy differs from the source")
    return Run(seconds, cargo.workload.total_bytes * len(landings), cargo.workload.count * len(landings),
               transport="rdma", extra={"own seconds": max(report["seconds"] for report in reports)})


def send(cargo: Cargo, *flags_of_each: Sequence[Word]) -> Run:
    """One client for each set of flags, or one with none."""
    lab = cargo.lab
    with serving(lab, cargo.rig) as landing:
        words: list[Word] = ["send", cargo.source, volume(lab)]
        return _timed(cargo, [[*words, *flags] for flags in flags_of_each] or [words], lab.b, landing)


def _get(cargo: Cargo) -> Run:
    lab, here = cargo.lab, _new_folder(cargo.lab.a)
    with serving(lab, cargo.rig) as there:
        lab.b.run("cp", "-rp", workloads.make(cargo.workload, cargo.rig.work), there)
        lab.b.run("sync")
        time.sleep(workloads.SETTLING_SECONDS)
        return _timed(cargo, [("get", volume(lab) + cargo.source.name, here)], lab.a, here)


def _through_ssh(cargo: Cargo) -> Run:
    a, b = cargo.lab.hosts
    job = Job(replace(cargo.rig, sender=a, receiver=b, address=b.address), cargo.workload, cargo.source,
              landing=_new_folder(b), sender_state=_new_folder(a), receiver_state=_new_folder(b))
    server, flags, login = no_service(job)
    with b.spawn(*server.command.argv) as sshd:
        sshd.wait_for_output("listening on")
        words: list[Word] = ["send", *flags, cargo.source, f"{login}:{job.landing}/"]
        report_of(client(cargo.lab, cargo.rig, *words, "--dry-run"))  # Loads what a login needs, at both ends.
        return _timed(cargo, [words], b, job.landing)


def _follow(cargo: Cargo) -> Run:
    """The frames are finished, and the marker is there."""
    marker = _new_folder(cargo.lab.a) / "done"
    cargo.lab.a.call(Path.touch, marker)
    return send(cargo, ("--follow", "--until", marker))


def _also(cargo: Cargo) -> Run:
    """Both copies cross the one link, so both count in the rate."""
    lab = cargo.lab
    with serving(lab, cargo.rig) as landing:
        words = ("send", cargo.source, f"{volume(lab)}a", "--also", f"{volume(lab)}b")
        return _timed(cargo, [words], lab.b, landing / "a", landing / "b")


def _two_shards(cargo: Cargo) -> Run:
    return send(cargo, ("--shard", "1/2"), ("--shard", "2/2"))


WORKFLOWS: dict[str, Callable[[Cargo], Run]] = {
    "get": _get, "send through ssh": _through_ssh, "send --follow": _follow, "send --also": _also,
    "two shards at once": _two_shards}


def measure(table: Table, rig: Rig, options: Options) -> None:
    payload_bytes = round(PAYLOAD_BYTES * options.scale)
    wanted = [workload for workload in (PLATE2K, PROXY, SHORT)
              if options.wants(workload.name) and "framewire" in options.tools]
    with Lab() as lab:
        lab.shape(LINK)
        attempts = [(table.row("link", "ib_write_bw"), partial(ib_write_bw, lab, payload_bytes // 2))]
        for workload in wanted:
            cargo = load(lab, rig, workload, min(payload_bytes, workload.total_bytes * options.scale))
            ways: dict[str, Callable[[Cargo], Run]] = WORKFLOWS if workload is SHORT else {"framewire": send}
            attempts += [(table.row(workload.name, name), partial(way, cargo)) for name, way in ways.items()]
        for row, attempt in attempts * options.rounds:
            record(row, attempt)


def verdicts(table: Table) -> list[Verdict]:
    return [at_least(f"{case}, emulated: rate over ib_write_bw's",
                     rate_ratio(table.measured(case, "framewire"), table.measured("link", "ib_write_bw")), 0.9)
            for case in ("plate2k", "proxy")]
