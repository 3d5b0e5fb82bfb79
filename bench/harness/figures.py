"""The report's plots of one suite."""

from pathlib import Path

from harness import plots, summary
from harness.results import Results, count_threads
from harness.stats import Estimate
from harness.workload import Suite

_MEAN = "geometric mean"


def overhead(path: Path, results: Results, suite: Suite, threads: int) -> None:
    rows = summary.rows(results, [suite.name], threads)
    series = {}
    for name in summary.compared(results):
        ratios = {row.native.program: row.ratio(name) for row in rows} | {
            _MEAN: summary.mean_ratio(rows, name)
        }
        series[name] = {group: ratio for group, ratio in ratios.items() if ratio}
    groups = [*(row.native.program for row in rows), _MEAN]
    plots.ratio_bars(path, f"{suite.title}, {count_threads(threads)}", "time over native", groups, series)


def scaling(path: Path, results: Results, suite: Suite) -> None:
    # With native last, the others have the colours that they have as bars.
    names = [*summary.compared(results), results.configurations[0].name]
    panels: dict[str, dict[str, dict[float, Estimate]]] = {}
    for threads in results.placements:
        for row in summary.rows(results, [suite.name], threads):
            curves = panels.setdefault(row.native.program, {name: {} for name in names})
            for name in names:
                if seconds := row.seconds(name):
                    curves[name][threads] = seconds
    plots.lines(path, suite.title, plots.Axis("threads", logarithmic=True), plots.Axis("seconds"), panels)
