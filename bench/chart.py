"""Draws a table as bars: one panel for each case, with whiskers from the slowest round to the fastest."""

from pathlib import Path

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]

from .results import MB, Table
from .tools import FRAMEWIRE, PEERS

PANELS_ACROSS = 3


def _colour(tool: str) -> str:
    return "#d9480f" if tool in FRAMEWIRE else "#4c6a8a" if tool in PEERS else "#c3c9d0"


def draw(table: Table, caption: str, path: Path) -> None:
    rows = [row for row in table.rows if row.runs and row.runs[0].payload_bytes]
    cases = list(dict.fromkeys(row.case for row in rows))
    if not cases:
        return
    across, down = min(PANELS_ACROSS, len(cases)), -(-len(cases) // PANELS_ACROSS)
    most_bars = max(sum(row.case == case for row in rows) for case in cases)
    figure = Figure(figsize=(12, 0.8 + down * (0.7 + 0.3 * most_bars)), layout="constrained")
    figure.suptitle(f"{table.title} (MB/s)", fontweight="bold")
    figure.supxlabel(caption, fontsize=8, color="#555555")
    for index, case in enumerate(cases):
        bars = [row for row in rows if row.case == case]
        axes = figure.add_subplot(down, across, index + 1)
        # A loopback link is several times faster than any copy, and would squeeze the other bars flat.
        edge = 1.25 * max(run.rate for row in bars for run in row.runs if row.tool != "iperf3" or len(bars) == 1) / MB
        for place, row in enumerate(bars):
            rate, rates = row.rate / MB, [run.rate / MB for run in row.runs]
            label = f"{rate:.0f}" if rate >= 100 else f"{rate:.3g}"
            axes.barh(place, rate, height=0.7, color=_colour(row.tool))
            if max(rates) < 0.85 * edge:
                axes.hlines(place, min(rates), max(rates), color="black", linewidth=1)
                axes.text(max(rates) + edge / 80, place, label, va="center", fontsize=9)
            else:
                label += " →" if rate > edge else ""
                axes.text(min(rate, edge) - edge / 80, place, label, va="center", ha="right", fontsize=9)
        axes.set(title=case, xlim=(0, edge), ylim=(most_bars - 0.5, -0.5), xticks=[])
        axes.set_yticks(range(len(bars)), [row.tool for row in bars])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "framewire"}):
        figure.savefig(path, metadata={"Date": None})
