"""Exposure against overhead, for rows that have a pool attached throughout and then only when needed."""

from collections.abc import Iterator
from pathlib import Path

from experiments.driver.model import Row
from experiments.driver.runner import Measurement, Results
from harness import plots, stats

_MOST_OVERHEAD = 10
_MOST_EXPOSED = 30
HEADING = f"Exposure; the goal is at most {_MOST_EXPOSED}% for an overhead of at most {_MOST_OVERHEAD}%"


def _pairs(results: Results) -> Iterator[tuple[Row, Measurement, Measurement]]:
    for row, sides in results:
        if all(each.usable and "exposed" in each.samples[0].figures for each in sides):
            yield row, sides[0], sides[1]


def _overhead(throughout: Measurement, detaching: Measurement) -> stats.Estimate:
    ratio = stats.ratio(detaching.times, throughout.times)
    interval = ratio.interval and (100 * (ratio.interval[0] - 1), 100 * (ratio.interval[1] - 1))
    return stats.Estimate(100 * (ratio.value - 1), interval)


def is_measured(results: Results) -> bool:
    return any(_pairs(results))


def table(results: Results) -> list[list[str]]:
    rows = [["Work", "Verdict", "Table's share if never detached (%)", "Exposed (%)", "Overhead (%)"]]
    for row, throughout, detaching in _pairs(results):
        overhead, exposed = _overhead(throughout, detaching), 100 * detaching.figure("exposed")
        verdict = "met" if exposed <= _MOST_EXPOSED and overhead.value <= _MOST_OVERHEAD else "missed"
        interval = overhead.interval
        if exposed <= _MOST_EXPOSED and (not interval or interval[0] < _MOST_OVERHEAD < interval[1]):
            verdict += ", within noise"
        share = 100 * throughout.figure("table")
        rows.append([row.label, verdict, f"{share:.1f}", f"{exposed:.1f}", overhead.format(1)])
    return rows


def plot(path: Path, results: Results) -> None:
    curves: dict[str, dict[str, tuple[float, float]]] = {}
    for row, throughout, detaching in _pairs(results):
        point = _overhead(throughout, detaching).value, 100 * detaching.figure("exposed")
        curves.setdefault(row.panel, {})[f"{row.x:g}"] = point
    x, y = plots.Axis("Overhead (%)", logarithmic=True), plots.Axis("Time attached (%)")
    title = "The key-value example, by requests in a batch"
    plots.trade_off(path, title, x, y, curves, (_MOST_OVERHEAD, _MOST_EXPOSED))
