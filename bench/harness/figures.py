"""The figures that sum a measurement up, with how precise they are and what a kill would have lost."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.configurations import NATIVE
from harness.errors import RunError
from harness.results import OF_BASELINE, Cell, Row, first, mean_ratio
from harness.stats import Estimate

_GAP = "longest_gap_seconds"
# The library's clock starts after the harness's, so a gap never quite covers a run.
_NEARLY_ALL = 0.9


def logging_figures(path: Path, cell: Cell, seconds: float) -> dict[str, float]:
    """From the statistics of a run that took so long. Raises RunError if it only seemed to be durable."""
    if not path.exists():
        raise RunError("the library wrote no statistics; is the program linked statically?")
    counts = json.loads(path.read_text())
    if cell.durability == NATIVE.durability:
        return {}
    if not counts["log_bytes"]:
        raise RunError("it logged nothing, so its time says nothing about durability")
    figures = {name: counts[name] for name in ("commits", "log_bytes")}
    # A baseline may be too old to have this.
    if "longest_gap_ns" in counts:
        figures[_GAP] = counts["longest_gap_ns"] / 1e9
    if 0 < cell.work.least_seconds <= seconds <= figures.get(_GAP, 0) / _NEARLY_ALL:
        raise RunError(f"it committed nothing for {figures[_GAP]:.1f} of its {seconds:.1f} s")
    return figures


def loss(cells: Sequence[Cell]) -> str:
    """The most that a kill would have lost in any timed run of these cells, which share a configuration."""
    runs = [(sample, cell) for cell in cells for sample in cell.samples if _GAP in sample.figures]
    if not runs:
        if cells[0].durability == NATIVE.durability:
            return "everything"
        # An experiment's program makes every write inside an update.
        return "not measured" if cells[0].work.suite or cells[0].is_periodic else "the open update"
    sample, cell = max(runs, key=lambda run: run[0].figures[_GAP])
    gap = f"{sample.figures[_GAP]:.2f} s of {sample.whole_seconds:.2f}"
    gap += f" ({cell.work.label})" if len(cells) > 1 else ""
    return f"up to {gap}" if cell.is_periodic else f"unreleased writes; no commit for {gap}"


@dataclass(frozen=True)
class Figure:
    """One configuration over another, in one row or as the geometric mean of a group's."""

    rows: Sequence[Row]
    name: str
    peer: str

    @property
    def cell(self) -> Cell:
        return self.rows[0][self.name]

    @property
    def counted(self) -> list[Row]:
        return [row for row in self.rows if row[self.name].counts and row[self.peer].counts]

    def time(self) -> Estimate | None:
        return mean_ratio(self.rows, self.name, self.peer)[0]

    def worst(self) -> tuple[Estimate, str] | None:
        """Also gives its row's label."""
        ratios = [(row[self.name].over(row[self.peer]), first(row).work.label) for row in self.counted]
        known = [(ratio, label) for ratio, label in ratios if ratio]
        return max(known, key=lambda each: each[0].value) if known else None

    def cpu_time(self) -> Estimate | None:
        rows = [row for row in self.rows if row[self.name].cpu_times and row[self.peer].cpu_times]
        return mean_ratio(rows, self.name, self.peer, lambda cell: cell.cpu_times)[0]

    def memory(self) -> str | None:
        """The mean peaks. A ratio would be ruled by programs that need next to nothing."""
        peaks = [(row[self.name].peak_bytes, row[self.peer].peak_bytes) for row in self.counted]
        known = [(ours / 2**20, theirs / 2**20) for ours, theirs in peaks if ours and theirs]
        means = [f"{statistics.fmean(side):,.0f}" for side in zip(*known, strict=True)]
        return f"{' over '.join(means)} MiB" if known else None


def groups(rows: Sequence[Row]) -> list[list[Row]]:
    found: dict[object, list[Row]] = {}
    for row in rows:
        found.setdefault(first(row).work.group_key, []).append(row)
    return list(found.values())


def of_group(rows: Sequence[Row]) -> Iterator[Figure]:
    """Every configuration has one, unless the group is a single experiment's row with goals."""
    reference, *others = (cell for name, cell in rows[0].items() if not name.endswith(OF_BASELINE))
    with_goals = [] if reference.work.group else [cell for cell in others if cell.goal]
    for cell in with_goals or others:
        yield Figure(rows, cell.configuration, (cell.goal and cell.goal.against) or reference.configuration)


def wider_than(percent: float, rows: Sequence[Row]) -> Iterator[tuple[Figure, Estimate]]:
    """The figures of a group, and their ratios to any baseline, that need more rounds."""
    for figure in of_group(rows):
        old = figure.name + OF_BASELINE
        for each in [figure, Figure(rows, figure.name, old)] if old in rows[0] else [figure]:
            if (time := each.time()) and 100 * time.margin > percent:
                yield each, time
