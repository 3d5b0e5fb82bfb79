"""Turns measurements into tables for the terminal, and into JSON, Markdown and a plot."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from experiments.driver import exposure
from experiments.driver.model import Experiment, Protocol
from experiments.driver.runner import Measurement, Results, Runner
from harness import plots, stats, tables
from harness.stats import Estimate

_METHOD = (
    "Figures are geometric means of interleaved repetitions, with 95% confidence intervals. "
    "A relative time is against the first side of its row. "
    "A figure appears only if every run's result equalled a native run's."
)


@dataclass(frozen=True)
class _Table:
    heading: str
    rows: tables.Rows
    text_columns: int


def _format(estimate: Estimate) -> str:
    """To three significant digits, since one table spans several orders of magnitude."""
    return estimate.format(max(0, 2 - math.floor(math.log10(estimate.value))))


def _absence(*measurements: Measurement) -> str | None:
    return "FAILED" if any(each.failure for each in measurements) else None


def _verdict(speed: Estimate, goal: float) -> str:
    low, high = speed.interval or (0, math.inf)
    return ("met" if speed.value >= goal else "missed") + (", within noise" if low < goal < high else "")


class Report:
    def __init__(self, experiment: Experiment, results: Results, conditions: Mapping[str, str]) -> None:
        self._experiment = experiment
        self._results = results
        self._conditions = conditions

    def _each(self) -> Iterator[tuple[str, Measurement, Measurement]]:
        """Every measurement, after its row's label and before its row's baseline."""
        for row, measurements in self._results:
            for measurement in measurements:
                yield row.label, measurement, measurements[0]

    def _time(self, measurement: Measurement) -> Estimate:
        return stats.geometric_mean([self._experiment.units_in_a_second * time for time in measurement.times])

    def _times_table(self) -> _Table:
        counts_work = any(each.cell.protocol is Protocol.FINISH for _, each, _ in self._each())
        rows = [["Work", "Side", self._experiment.unit, "Relative time", *["Iterations run"] * counts_work]]
        for label, each, baseline in self._each():
            time = _absence(each) or _format(self._time(each))
            compared = each is not baseline and not _absence(each, baseline)
            relative = _format(stats.ratio(each.times, baseline.times)) if compared else ""
            rows.append([label if each is baseline else "", each.cell.side.name, time, relative])
            if counts_work:
                rows[-1].append(", ".join(map(str, sorted({sample.operations for sample in each.samples}))))
        return _Table(self._experiment.title, rows, 2)

    def _throughput_table(self) -> _Table:
        """Each side of a server is compared with the sides before it."""
        served = [(row, sides) for row, sides in self._results if row.cells[0].protocol is Protocol.SERVE]
        baselines = [cell.side.name for cell in served[0][0].cells[:-1]] if served else []
        rows = [["Work", "Side", "Sites shared", "Requests a second", *(f"Over {n}" for n in baselines)]]
        for row, sides in served:
            for place, each in enumerate(sides):
                sites = "" if each.shared_sites is None else str(len(each.shared_sites))
                rate = _absence(each) or stats.geometric_mean([1 / time for time in each.times]).format(0)
                ratios = [
                    stats.ratio(other.times, each.times).format(3)
                    if index < place and not _absence(each, other)
                    else ""
                    for index, other in enumerate(sides[:-1])
                ]
                rows.append(["" if place else row.label, each.cell.side.name, sites, rate, *ratios])
        return _Table("Throughput", rows, 2)

    def _figures_table(self) -> _Table:
        figures = self._experiment.figures
        rows = [["Work", "Side", "Operations a second", *(figure.heading for figure in figures)]]
        for label, each, baseline in self._each():
            if figures and each.usable:
                rate = stats.geometric_mean([1 / time for time in each.times]).value
                values = (f"{figure.scale * each.figure(figure.name):.2f}" for figure in figures)
                rows.append([label if each is baseline else "", each.cell.side.name, f"{rate:.0f}", *values])
        return _Table("Throughput, and the medians of other figures", rows, 2)

    def _durability_table(self) -> _Table:
        sides = {each.cell.side.name: each.cell.side for _, each, _ in self._each()}
        rows = [[name, side.durability] for name, side in sides.items()]
        return _Table("What each side guarantees", [["Side", "Durability"], *rows], 2)

    def _goals_table(self) -> _Table:
        rows = [["Work", "Side", "Durability", "Verdict", "Times as fast", "Goal"]]
        for label, each, peer in self._each():
            if (goal := each.cell.goal) is not None:
                verdict, figure = _absence(each, peer), ""
                if verdict is None:
                    speed = stats.ratio(peer.times, each.times)
                    verdict, figure = _verdict(speed, goal), _format(speed)
                ours, theirs = each.cell.side, peer.cell.side
                rows.append([label, ours.name, ours.durability, verdict, figure, f"{goal:g}"])
                rows.append(["", f"against {theirs.name}", theirs.durability, "", "", ""])
        return _Table("Goals", rows, 4)

    def _limits_table(self) -> _Table:
        rows = [["Work", "Side", "Against", "Verdict", "Times as long", "At most"]]
        for row, sides in self._results:
            for each in sides:
                if limit := each.cell.limit:
                    other = sides[limit.against]
                    verdict, figure = _absence(each, other), ""
                    if verdict is None:
                        verdict = _verdict(stats.ratio(other.times, each.times), 1 / limit.times)
                        figure = _format(stats.ratio(each.times, other.times))
                    names = each.cell.side.name, other.cell.side.name
                    rows.append([row.label, *names, verdict, figure, f"{limit.times:g}"])
        return _Table("Limits", rows, 4)

    def _tables(self) -> list[_Table]:
        candidates = (
            self._times_table(),
            self._throughput_table(),
            self._figures_table(),
            self._durability_table(),
            self._goals_table(),
            self._limits_table(),
            _Table(exposure.HEADING, exposure.table(self._results), 2),
        )
        return [table for table in candidates if len(table.rows) > 1]

    def failures(self) -> list[str]:
        failed = ((label, each) for label, each, _ in self._each() if each.failure)
        return [f"FAILED: {label}: {each.cell.side.name}: {each.failure}" for label, each in failed]

    def text(self) -> str:
        parts = [
            f"{table.heading}\n{tables.plain(table.rows, table.text_columns)}" for table in self._tables()
        ]
        return "\n\n".join([*parts, *self.failures()])

    def write_json(self, path: Path, runner: Runner) -> None:
        cells = [
            {
                "work": label,
                "side": each.cell.side.name,
                "durability": each.cell.side.durability,
                "medium": each.cell.side.medium.value,
                "command": runner.command(each.cell),
                "placement": runner.placement(each.cell).description,
                "goal": each.cell.goal,
                "status": _absence(each) or "checked",
                "reason": each.failure,
                "shared_sites": each.shared_sites,
                "samples": [asdict(sample) for sample in each.samples],
            }
            for label, each, _ in self._each()
        ]
        document = {"title": self._experiment.title, "conditions": self._conditions, "cells": cells}
        path.write_text(json.dumps(document, indent=1) + "\n")

    def write_markdown(self, path: Path, plot: Path | None) -> None:
        times, *others = self._tables()
        parts = [
            f"# {times.heading}",
            _METHOD,
            tables.markdown(times.rows, times.text_columns),
            *self.failures(),
        ]
        if plot:
            parts.append(f"![{times.heading}]({plot.name})")
        elif not plots.available():
            parts.append(plots.HOW_TO_GET_PLOTS)
        conditions: Sequence[Sequence[str]] = [("What", "Value"), *self._conditions.items()]
        for table in (*others, _Table("Conditions", conditions, 2)):
            parts += [f"## {table.heading}", tables.markdown(table.rows, table.text_columns)]
        path.write_text("\n\n".join(parts) + "\n")

    def write_plot(self, path: Path) -> None:
        if exposure.is_measured(self._results):
            exposure.plot(path, self._results)
        elif self._experiment.x_axis is None:
            self._plot_bars(path)
        else:
            self._plot_lines(path, self._experiment.x_axis)

    def _plot_bars(self, path: Path) -> None:
        series: dict[str, dict[str, Estimate]] = {}
        for label, each, baseline in self._each():
            if each is not baseline and not _absence(each, baseline):
                series.setdefault(each.cell.side.name, {})[label] = stats.ratio(each.times, baseline.times)
        groups = [row.label for row, _ in self._results]
        plots.ratio_bars(path, self._experiment.title, "Relative time", groups, series)

    def _plot_lines(self, path: Path, x_axis: plots.Axis) -> None:
        panels: dict[str, dict[str, dict[float, Estimate]]] = {}
        for row, measurements in self._results:
            curves = panels.setdefault(row.panel, {})
            for each in measurements:
                if each.usable:
                    curves.setdefault(each.cell.side.name, {})[row.x] = self._time(each)
        y_axis = plots.Axis(self._experiment.unit, self._experiment.logarithmic_times)
        plots.lines(path, self._experiment.title, x_axis, y_axis, panels)
