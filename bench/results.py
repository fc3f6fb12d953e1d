"""Measurements, their medians, and verdicts on the targets."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

GB = 1e9
MB = 1e6


@dataclass(frozen=True)
class Run:
    seconds: float
    payload_bytes: int
    files: int
    cpu_seconds: float | None = None  # Of the whole machine, or of both.
    sender_peak_bytes: int = 0
    receiver_peak_bytes: int = 0
    transport: str = ""
    extra: dict[str, float] = field(default_factory=dict)  # A section's own columns.

    @property
    def rate(self) -> float:
        return self.payload_bytes / self.seconds


@dataclass
class Row:
    """Every round of one tool on one case."""

    case: str
    tool: str
    runs: list[Run] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def median(self, figure: Callable[[Run], float]) -> float:
        return statistics.median(map(figure, self.runs))

    @property
    def rate(self) -> float:
        return self.median(lambda run: run.rate)

    @property
    def cpu_per_gb(self) -> float:
        return self.median(lambda run: (run.cpu_seconds or 0) * GB / run.payload_bytes)


@dataclass
class Table:
    title: str
    rows: list[Row] = field(default_factory=list)
    rounds: int = 1
    stopped: str = ""  # Why it ended before its last round.

    @property
    def failed(self) -> bool:
        return bool(self.stopped) or any(row.failures for row in self.rows)

    def row(self, case: str, tool: str) -> Row:
        for row in self.rows:
            if (row.case, row.tool) == (case, tool):
                return row
        self.rows.append(Row(case, tool))
        return self.rows[-1]

    def measured(self, case: str, tool: str) -> Row | None:
        """A row that failed in any round supports no verdict."""
        return next((row for row in self.rows
                     if (row.case, row.tool) == (case, tool) and row.runs and not row.failures), None)


@dataclass(frozen=True)
class Verdict:
    claim: str
    value: float | None
    bound: float
    outcome: str


def at_least(claim: str, value: float | None, bound: float) -> Verdict:
    return Verdict(claim, value, bound, "not measured" if value is None else "met" if value >= bound else "MISSED")


def at_most(claim: str, value: float | None, bound: float) -> Verdict:
    return Verdict(claim, value, bound, "not measured" if value is None else "met" if value <= bound else "MISSED")


def rate_ratio(ours: Row | None, theirs: Row | None) -> float | None:
    return ours.rate / theirs.rate if ours and theirs else None
