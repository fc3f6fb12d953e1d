"""Framewire beside ib_write_bw over Soft-RoCE in the lab, on a link so slow that the wire is the limit.

This shows whether the pipeline keeps a link full. It says nothing about the speed of hardware.
"""

import contextlib
import json
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lab.host import Finished, Word
from lab.pair import Lab

from .. import workloads
from ..options import Options
from ..processes import Failure
from ..results import Run, Table, Verdict, at_least, rate_ratio
from ..rig import Rig
from ..trial import record
from ..workloads import MIB, PLATE2K, PROXY, Workload

TITLE = "Lab (emulated): Soft-RoCE at 40 Mbit/s with a 10 ms round trip"
LINK = "rate 40mbit delay 5ms"  # Applied in each direction.
PAYLOAD_BYTES = 140_000_000  # Half a minute of the link, so that starting an emulated process is a small part.
PORT = 7424
PATIENCE_SECONDS = 600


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
    state, landing = (Path(lab.b.run("mktemp", "-d", "-p", lab.b.disk).stdout.strip()) for _ in range(2))
    service, key = rig.programs / "framewired", lab.a.disk / "client.key"
    lab.b.run(service, "init", state, "--volume", f"bench={landing}", "--listen", "0.0.0.0", "--port", PORT,
              "--metrics", "off", "--allow-unencrypted")
    lab.a.call(Path.touch, key, 0o600)
    lab.a.call(Path.write_text, key, lab.b.call(Path.read_text, state / "client.key"))
    lab.a.run(rig.programs / "framewire", "--version")  # Loads the program over the slow shared folder.
    with lab.b.spawn(service, "--config", state / "framewired.toml") as server:
        server.wait_for_output("listening on")
        yield landing


def client(lab: Lab, rig: Rig, command: str, *arguments: Word) -> Finished:
    return lab.a.run(rig.programs / "framewire", command, "--json", "--transport", "rdma", "--key",
                     lab.a.disk / "client.key", *arguments, f"fw://{lab.b.address}:{PORT}/bench/",
                     timeout=PATIENCE_SECONDS)


def send(lab: Lab, rig: Rig, workload: Workload, source: Path, expected: str, *flags: str) -> Run:
    with serving(lab, rig) as landing:
        started = time.perf_counter()
        sent = client(lab, rig, "send", *rig.send_flags, *flags, source)
        seconds = time.perf_counter() - started
    if lab.b.call(workloads.fingerprint, landing / source.name) != expected:
        raise Failure("the copy differs from the source")
    report = json.loads(sent.stdout)
    return Run(seconds, workload.total_bytes, workload.count, transport=report["transport"],
               extra={"own seconds": report["seconds"]})


def measure(table: Table, rig: Rig, options: Options) -> None:
    payload_bytes = round(PAYLOAD_BYTES * options.scale)
    chosen = [workload.scaled(payload_bytes / workload.total_bytes) for workload in (PLATE2K, PROXY)
              if options.wants(workload.name) and "framewire" in options.tools]
    sources = [workloads.make(workload, rig.work) for workload in chosen]
    with Lab() as lab:
        lab.shape(LINK)
        attempts = [(table.row("link", "ib_write_bw"), partial(ib_write_bw, lab, payload_bytes // 2))]
        for workload, source in zip(chosen, sources):
            lab.a.run("cp", "-r", source, lab.a.disk)
            attempts.append((table.row(workload.name, "framewire"), partial(
                send, lab, rig, workload, lab.a.disk / source.name, workloads.fingerprint(source))))
        lab.a.run("sync")
        for row, attempt in attempts * options.rounds:
            record(row, attempt)


def verdicts(table: Table) -> list[Verdict]:
    return [at_least(f"{case}, emulated: rate over ib_write_bw's",
                     rate_ratio(table.measured(case, "framewire"), table.measured("link", "ib_write_bw")), 0.9)
            for case in ("plate2k", "proxy")]
