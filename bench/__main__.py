"""Runs the chosen sections, then prints and saves what they found."""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import lab.host

from . import machine, report, scratch
from .options import Options, parse
from .processes import run
from .results import Table, Verdict
from .rig import Rig
from .sections import commands, emulated, ends, media, peers, probe, pull, rails, service, shapes

SECTIONS = {"peers": peers, "get": pull, "shapes": shapes, "ends": ends, "lab": emulated, "probe": probe,
            "rails": rails, "service": service, "media": media, "commands": commands}
REMOTE_CALL_SECONDS = 3600  # One call can be a slow peer's whole copy.


@contextlib.contextmanager
def _scratch_on(host: lab.host.Host, work: Path) -> Iterator[None]:
    host.call(scratch.prepare, work)
    try:
        yield
    finally:
        host.call(scratch.tidy, work)


def _connect(stack: contextlib.ExitStack, options: Options) -> Rig:
    lab.host.CALL_LIMIT_SECONDS = REMOTE_CALL_SECONDS
    here = lab.host.Host()
    sender, receiver = (lab.host.SshHost(name, options.address, options.work) if name else here
                        for name in (options.sender, options.receiver))
    for host in dict.fromkeys((sender, receiver)):
        if host is not here:
            host.call(run, lab.host.REPOSITORY / "bench/run", "--install")
        stack.enter_context(_scratch_on(host, options.work))
    return Rig(sender, receiver, options.address, options.work, options.build / "bin", options.send_flags)


def _caption(rig: Rig, options: Options) -> str:
    ends = [host.call(machine.describe, rig.work) for host in dict.fromkeys((rig.sender, rig.receiver))]
    notes = [" to ".join(ends) if len(ends) > 1 else f"One host: {ends[0]}"]
    if options.scale != 1:
        notes.append(f"Inputs scaled by {options.scale:g}, so the verdicts are only a guide")
    if options.send_flags:
        notes.append(f"Not the defaults: {' '.join(options.send_flags)}")
    return ". ".join(notes) + "."


def _verdicts(tables: dict[str, Table]) -> list[Verdict]:
    return [verdict for name, table in tables.items() for verdict in SECTIONS[name].verdicts(table)]


def _measure(name: str, table: Table, rig: Rig, options: Options) -> None:
    """A failure spoils one section, and the benchmark goes on."""
    started = time.monotonic()
    table.stopped = "Interrupted."
    try:
        SECTIONS[name].measure(table, rig, options)
        table.stopped = ""
    except (RuntimeError, OSError) as failure:
        table.stopped = str(failure) or repr(failure)
    outcome = f"FAILED: {table.stopped}" if table.stopped else "done"
    print(f"{name}, after {time.monotonic() - started:.0f} s: {outcome}", file=sys.stderr)


def _show(tables: dict[str, Table], caption: str, out: Path) -> None:
    from . import chart  # Large and slow to load, so it waits until nothing more is to be measured.

    print(f"\n{report.text(tables, _verdicts(tables), caption)}", flush=True)
    for name, table in tables.items():
        chart.draw(table, f"{caption} {report.rounds_text(table)}", out / f"{name}.svg")
    print(f"Results and charts are in {out}", file=sys.stderr)


def main() -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    chosen = parse(SECTIONS, [*shapes.NAMES, *emulated.NAMES, *service.NAMES, *media.NAMES, *commands.NAMES])
    options = next(iter(chosen.values()))  # They differ only in their rounds.
    options.out.mkdir(parents=True, exist_ok=True)
    tables: dict[str, Table] = {}
    with contextlib.ExitStack() as stack:
        rig = _connect(stack, options)
        caption = _caption(rig, options)
        stack.callback(_show, tables, caption, options.out)
        for name, its_options in chosen.items():
            tables[name] = Table(SECTIONS[name].TITLE, rounds=its_options.rounds)
            try:
                _measure(name, tables[name], rig, its_options)
            finally:
                report.save(tables, _verdicts(tables), caption, options)
    return int(any(table.failed for table in tables.values()))


try:
    sys.exit(main())
except (RuntimeError, OSError) as failure:
    sys.exit(f"bench/run: {failure}")
except KeyboardInterrupt:
    sys.exit(130)
