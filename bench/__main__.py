"""Runs the chosen sections, then prints and saves what they found."""

import contextlib
import json
import signal
import sys
from collections.abc import Iterator
from dataclasses import asdict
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
    notes = [" to ".join(ends) if len(ends) > 1 else f"One host: {ends[0]}", f"Medians of {options.rounds}"]
    if options.scale != 1:
        notes.append(f"Inputs scaled by {options.scale:g}, so the verdicts are only a guide")
    if options.send_flags:
        notes.append(f"Not the defaults: {' '.join(options.send_flags)}")
    return ". ".join(notes) + "."


def _save(options: Options, caption: str, tables: dict[str, Table]) -> None:
    from . import chart  # Slow to load, so it waits until there is something to draw.

    verdicts: list[Verdict] = [verdict for name, table in tables.items() for verdict in SECTIONS[name].verdicts(table)]
    text = "\n".join([*map(report.table_text, tables.values()), report.verdicts_text(verdicts), f"{caption}\n"])
    print(f"\n{text}", flush=True)
    (options.out / "results.md").write_text(text)
    (options.out / "results.json").write_text(json.dumps({
        "conditions": caption,
        "options": asdict(options),
        "sections": {name: asdict(table) for name, table in tables.items()},
        "verdicts": [asdict(verdict) for verdict in verdicts],
    }, indent=1, default=str) + "\n")
    for name, table in tables.items():
        chart.draw(table, caption, options.out / f"{name}.svg")
    print(f"Results and charts are in {options.out}", file=sys.stderr)


def main() -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    options = parse(SECTIONS, [*shapes.NAMES, *service.NAMES, *media.NAMES, *commands.NAMES])
    options.out.mkdir(parents=True, exist_ok=True)
    tables: dict[str, Table] = {}
    with contextlib.ExitStack() as stack:
        rig = _connect(stack, options)
        caption = _caption(rig, options)
        try:
            for name in options.sections:
                tables[name] = Table(SECTIONS[name].TITLE)
                SECTIONS[name].measure(tables[name], rig, options)
        except BaseException:
            caption += " Stopped early, so some rounds are missing."
            raise
        finally:
            _save(options, caption, tables)
    return int(any(row.failures for table in tables.values() for row in table.rows))


try:
    sys.exit(main())
except (RuntimeError, OSError) as failure:
    sys.exit(f"bench/run: {failure}")
except KeyboardInterrupt:
    sys.exit(130)
