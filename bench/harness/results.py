"""The raw measurements, which are all that a report is made from, and the ratios between them."""

import dataclasses
import json
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import stats
from harness.configurations import INTERVAL
from harness.errors import UsageError
from harness.stats import Estimate

FORMAT = 3
OF_BASELINE = "@baseline"
"""Ends the name of a configuration that ran with the other build."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    """Of one operation if the program times itself, and otherwise of one pass through its work."""
    operations: int = 1
    digest: str = ""
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def whole_seconds(self) -> float:
        return self.seconds * self.operations


@dataclass(frozen=True)
class Goal:
    """At most so many times as long as another configuration of the row, by default its first."""

    times: float
    against: str | None = None
    worst: float | None = None
    """In a group, `times` is for the geometric mean, and this for each row."""


@dataclass(frozen=True)
class Work:
    """What the cells of a row have in common. `x` and `panel` place it in a plot of lines."""

    label: str
    x: float = 0
    panel: str = ""
    suite: str = ""
    threads: int = 0
    input: str = ""
    group: str = ""
    """The rows of a group have one geometric mean, and take their rounds together."""
    least_seconds: float = 0
    """Runs that are shorter on average take too few periodic commits for their time to count."""

    @property
    def group_key(self) -> object:
        return (self.group, self.threads, self.least_seconds) if self.group else self

    @property
    def length(self) -> str:
        """Tells a program's two rows apart."""
        return f", {self.least_seconds:g} s or more" if self.suite and self.least_seconds else ""


@dataclass
class Cell:
    """One piece of work in one configuration."""

    work: Work
    configuration: str
    durability: str
    store: str
    settings: dict[str, str]
    command: str
    placement: str
    goal: Goal | None
    breaks_contract: bool
    """Nothing is promised to this program here, so a problem is reported without being a failure."""
    status: str = "incomplete"
    """Ends as "checked", "excused" or "failed", unless an excused or a skipped cell lacks samples."""
    problem: str | None = None
    samples: list[Sample] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    shared_sites: list[str] | None = None
    # From the first round.
    statistics: dict[str, int | str] = field(default_factory=dict)
    statistics_cpu_seconds: float | None = None

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def usable(self) -> bool:
        return self.status in ("checked", "excused")

    @property
    def is_periodic(self) -> bool:
        return INTERVAL in self.settings

    @property
    def too_short(self) -> bool:
        seconds = sum(sample.whole_seconds for sample in self.samples)
        return self.is_periodic and seconds < len(self.samples) * self.work.least_seconds

    @property
    def counts(self) -> bool:
        """Towards a mean or a goal."""
        return self.usable and not self.too_short

    @property
    def label(self) -> str:
        if not self.work.suite:
            return f"{self.work.label}: {self.configuration}"
        work = self.work
        return f"{work.suite}/{work.label}, {self.configuration}, {count_threads(work.threads)}{work.length}"

    @property
    def peak_bytes(self) -> int | None:
        """Only the first round samples memory."""
        return (int(self.samples[0].figures.get("peak_bytes", 0)) or None) if self.samples else None

    @property
    def times(self) -> list[float]:
        return [sample.seconds for sample in self.samples]

    @property
    def cpu_times(self) -> list[float]:
        """For the same amount of work as `times`. Some experiments have none."""
        return [each.figures["cpu_seconds"] for each in self.samples if "cpu_seconds" in each.figures]

    def time(self, units_in_a_second: float = 1) -> Estimate | None:
        return (
            stats.geometric_mean([units_in_a_second * time for time in self.times]) if self.usable else None
        )

    def rate(self) -> Estimate:
        return stats.geometric_mean([1 / time for time in self.times])

    def over(self, other: "Cell") -> Estimate | None:
        return stats.ratio(self.times, other.times) if self.usable and other.usable else None

    def median(self, figure: str) -> float:
        return statistics.median(sample.figures[figure] for sample in self.samples)


Row = dict[str, Cell]
"""By configuration. The first is what the others are compared with."""


def first(row: Row) -> Cell:
    return next(iter(row.values()))


def count_threads(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def mean_ratio(
    rows: Sequence[Row], name: str, over: str, of: Callable[[Cell], list[float]] = lambda cell: cell.times
) -> tuple[Estimate | None, int]:
    """Also returns how many rows have a ratio."""
    rows = [row for row in rows if name in row and row[name].counts and row[over].counts]
    ratios = [stats.paired(of(row[name]), of(row[over])) for row in rows]
    return stats.mean_of_rows(ratios) if rows else None, len(rows)


@dataclass
class Results:
    benchmark: str
    title: str
    invocation: str
    conditions: dict[str, str]
    cells: list[Cell] = field(default_factory=list)
    complete: bool = False
    precision: float | None = None
    """The percentage that the intervals were to be within."""

    def rows(self) -> list[Row]:
        rows: dict[Work, Row] = {}
        for cell in self.cells:
            rows.setdefault(cell.work, {})[cell.configuration] = cell
        return list(rows.values())

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1) + "\n")
        partial.replace(path)


def load(path: Path) -> Results:
    try:
        fields = json.loads(path.read_text())
        if fields.pop("format") != FORMAT:
            raise UsageError(f"{path} is not in format {FORMAT}, the one that this harness reads")
        for cell in fields["cells"]:
            cell["work"] = Work(**cell["work"])
            cell["goal"] = cell["goal"] and Goal(**cell["goal"])
            cell["samples"] = [Sample(**sample) for sample in cell["samples"]]
        return Results(**fields | {"cells": [Cell(**cell) for cell in fields["cells"]]})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} does not hold results of this harness: {error}") from error
