"""Results as Markdown tables, which also read well in a terminal, and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path

from .options import Options
from .results import MB, Row, Table, Verdict


def _markdown(lines: list[list[str]], text_columns: int) -> str:
    """Lays out a heading and rows, without the columns that no row fills."""
    columns = [(index < text_columns, cells) for index, cells in enumerate(zip(*lines)) if any(cells[1:])]
    padded = []
    for is_text, cells in columns:
        width = max(3, *map(len, cells))
        column = [cell.ljust(width) if is_text else cell.rjust(width) for cell in cells]
        column.insert(1, "-" * width if is_text else "-" * (width - 1) + ":")
        padded.append(column)
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*padded))


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}" if abs(value) >= 0.1 else f"{value:.3f}"


def _cells(row: Row) -> dict[str, str]:
    cells = {"case": row.case, "tool": row.tool, "failed": str(len(row.failures) or "")}
    if not row.runs:
        return cells
    first = row.runs[0]
    cells["over"] = first.transport
    cells["seconds"] = _number(row.median(lambda run: run.seconds))
    if first.payload_bytes:
        rates = [run.rate / MB for run in row.runs]
        cells["MB/s"] = _number(row.rate / MB)
        cells["spread"] = f"{_number(min(rates))}-{_number(max(rates))}" if len(rates) > 1 else ""
        cells["CPU s/GB"] = "" if first.cpu_seconds is None else _number(row.cpu_per_gb)
    for heading, peak in (("sender MB", max(run.sender_peak_bytes for run in row.runs)),
                          ("receiver MB", max(run.receiver_peak_bytes for run in row.runs))):
        cells[heading] = f"{peak / MB:.0f}" if peak else ""
    return cells | {name: _number(row.median(lambda run: run.extra[name])) for name in first.extra}


def rounds_text(table: Table) -> str:
    if table.stopped:
        return "Stopped early, so some runs are missing."
    return f"Medians of {table.rounds} rounds." if table.rounds > 1 else "One round."


def table_text(table: Table) -> str:
    rows = [_cells(row) for row in table.rows]
    usual = ["case", "tool", "over", "MB/s", "spread", "seconds", "CPU s/GB", "sender MB", "receiver MB"]
    headings = list(dict.fromkeys(usual + [name for row in rows for name in row]))
    lines = [headings] + [[row.get(name, "") for name in headings] for row in rows]
    note = f"{rounds_text(table)} {table.stopped}".strip()
    return f"## {table.title}\n\n{note}\n\n{_markdown(lines, 3)}"


def verdicts_text(verdicts: list[Verdict]) -> str:
    lines = [["target", "verdict", "measured", "bound"]]
    lines += [[verdict.claim, verdict.outcome, "" if verdict.value is None else f"{verdict.value:.3f}",
               f"{verdict.bound:g}"] for verdict in verdicts]
    return f"## Targets\n\n{_markdown(lines, 2)}"


def text(tables: dict[str, Table], verdicts: list[Verdict], caption: str) -> str:
    return "\n".join([*map(table_text, tables.values()), verdicts_text(verdicts), f"{caption}\n"])


def _replace(path: Path, content: str) -> None:
    """A full disk must not cost what was saved before."""
    fresh = path.with_name(f"{path.name}.new")
    fresh.write_text(content)
    fresh.replace(path)


def save(tables: dict[str, Table], verdicts: list[Verdict], caption: str, options: Options) -> None:
    _replace(options.out / "results.md", text(tables, verdicts, caption))
    _replace(options.out / "results.json", json.dumps({
        "conditions": caption,
        "options": {name: value for name, value in asdict(options).items() if name != "rounds"},
        "sections": {name: asdict(table) for name, table in tables.items()},
        "verdicts": [asdict(verdict) for verdict in verdicts],
    }, indent=1, default=str) + "\n")
