"""Makes a benchmark of an experiment's plan, with the tables and the plot that all experiments have."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import cli, plots
from harness.plan import Benchmark, HasFeature, Plan
from harness.report import ABSENT, Part, Plot, Table, entry
from harness.results import Cell, Results, Row, first
from harness.stats import Estimate


def cell_table(
    heading: str, results: Results, names: Sequence[str], columns: Callable[[Row, Cell], Sequence[str]]
) -> Table:
    """A line for each cell. `columns` is asked only about those that have figures."""
    lines = [["Work", "Configuration", *names]]
    for row in results.rows():
        for name, cell in row.items():
            figures = columns(row, cell) if cell.usable else [entry(cell, None)] * len(names)
            lines.append([cell.work.label if cell is first(row) else "", name, *figures])
    return Table(heading, lines, 2)


def _goals(results: Results) -> Table:
    lines = [["Work", "Configuration", "Against", "Verdict", "Measured", "Goal", "Durability", "The other's"]]
    for row in results.rows():
        for name, cell in row.items():
            if goal := cell.goal:
                other = row[goal.against] if goal.against else first(row)
                ratio = cell.over(other)
                verdict = ratio.verdict(goal.times) if ratio else "FAILED"
                wanted = f"{goal.times:g}× as long"
                if goal.times <= 1:
                    ratio, wanted = other.over(cell), f"{1 / goal.times:g}× as fast"
                figures = verdict, ratio.format(None) if ratio else ABSENT, wanted
                durabilities = cell.durability, other.durability
                lines.append([cell.work.label, name, other.configuration, *figures, *durabilities])
    return Table("Goals", lines, 8, terminal_columns=6)


@dataclass(frozen=True)
class Experiment:
    method: str
    plan: Callable[..., Plan]
    """Is given the size, and then the values of `options`."""
    unit: str
    units_in_a_second: float
    x_axis: plots.Axis | None = None
    """Without one, the plot has bars."""
    logarithmic_times: bool = True
    more: Callable[[Results], Iterable[Part]] = lambda _: ()
    """Further parts of the report. A plot among them replaces the usual one."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The names and the help of numbers that may follow the experiment's name."""
    feature: str | None = None
    repetitions: int = 3
    timeout: float = 300
    lists_goals: bool = True
    """False if `more` gives the verdicts."""

    def benchmark(self, name: str) -> Benchmark:
        return Benchmark(
            name,
            self.method,
            self._plan,
            self._describe,
            self._add_flags,
            lambda size: size.pick(1, self.repetitions),
            self.timeout,
            self.feature,
        )

    def _add_flags(self, parser: ArgumentParser, _: HasFeature) -> None:
        for name, text in self.options.items():
            parser.add_argument(name, nargs="?", type=cli.count, help=text)

    def _plan(self, flags: Namespace) -> Plan:
        return self.plan(flags.size, *(getattr(flags, name) for name in self.options))

    def _times(self, row: Row, cell: Cell) -> list[str]:
        relative = "" if cell is first(row) else entry(cell, cell.over(first(row)))
        return [entry(cell, cell.time(self.units_in_a_second)), relative]

    def _describe(self, results: Results) -> Iterator[Part]:
        yield cell_table(results.title, results, [self.unit, "Relative time"], self._times)
        more = list(self.more(results))
        yield from more
        compares = len(results.cells) > len(results.rows()) and all(cell.usable for cell in results.cells)
        if compares and not any(isinstance(part, Plot) for part in more):
            yield Plot("plot.svg", results.title, partial(self._plot, results))
        if self.lists_goals:
            yield _goals(results)

    def _plot(self, results: Results, path: Path) -> None:
        series: dict[str, dict[str, Estimate]] = {}
        panels: dict[str, dict[str, dict[float, Estimate]]] = {}
        for row in results.rows():
            for name, cell in row.items():
                if cell is not first(row) and (ratio := cell.over(first(row))):
                    series.setdefault(name, {})[cell.work.label] = ratio
                if time := cell.time(self.units_in_a_second):
                    panels.setdefault(cell.work.panel, {}).setdefault(name, {})[cell.work.x] = time
        if self.x_axis:
            plots.lines(
                path, results.title, self.x_axis, plots.Axis(self.unit, self.logarithmic_times), panels
            )
        else:
            groups = [first(row).work.label for row in results.rows()]
            plots.ratio_bars(path, results.title, "Relative time", groups, series)
