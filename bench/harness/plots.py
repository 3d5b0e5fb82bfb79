"""SVG plots. matplotlib is optional, so ask available() first."""

import importlib.util
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.stats import Estimate

HOW_TO_GET_PLOTS = "Plots need matplotlib: `scripts/install-packages bench` installs it for /usr/bin/python3."

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_MARKERS = "os^Dvx+"
_PANELS_IN_A_ROW = 4

Curves = Mapping[str, Mapping[float, Estimate]]


@dataclass(frozen=True)
class Axis:
    label: str
    logarithmic: bool = False


def available() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), constrained_layout=True)


def _save(figure: Any, path: Path) -> None:
    import matplotlib

    # Without a date and random ids, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "plot", "svg.fonttype": "none"}):
        figure.savefig(path, format="svg", metadata={"Date": None})


def _error_bars(estimates: Sequence[Estimate]) -> list[list[float]]:
    spans = [(each.value, *(each.interval or (each.value, each.value))) for each in estimates]
    return [[value - low for value, low, _ in spans], [high - value for value, _, high in spans]]


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _line_style(index: int) -> dict[str, Any]:
    return {"color": _colour(index), "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4}


def ratio_bars(
    path: Path, title: str, label: str, groups: Sequence[str], series: Mapping[str, Mapping[str, Estimate]]
) -> None:
    """For each group, one bar for each series that has it. Bars start at 1, on a logarithmic scale."""
    figure = _figure(max(6.5, 2.5 + 0.2 * len(groups) * (len(series) + 1)), 4)
    axes = figure.subplots()
    width = 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        shift = (index + 0.5) * width - 0.4
        places = [groups.index(group) + shift for group in values]
        heights = [estimate.value - 1 for estimate in values.values()]
        errors = _error_bars(list(values.values())) if values else None
        style = {"color": _colour(index), "error_kw": {"linewidth": 0.8}}
        axes.bar(places, heights, width, bottom=1, yerr=errors, label=name, **style)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    # The limits follow the values, or one wide interval would flatten every bar.
    shown = [1, *(estimate.value for values in series.values() for estimate in values.values())]
    low, high = min(shown) / 1.15, max(shown) * 1.25
    steps = (1, 1.25, 1.5) if high / low < 10 else (1,)
    ticks = [step * 2.0**power for power in range(-8, 16) for step in steps]
    if high / low > 1000:
        ticks = [10.0**power for power in range(-8, 8)]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xticks(range(len(groups)), groups, rotation=30, horizontalalignment="right")
    axes.set(title=title, ylabel=label, ylim=(low, high), axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(figure, path)


def _draw_curves(axes: Any, curves: Curves, names: Sequence[str], x: Axis, y: Axis) -> None:
    for name, points in curves.items():
        if points:
            estimates = list(points.values())
            style = _line_style(names.index(name))
            values = [estimate.value for estimate in estimates]
            axes.errorbar(list(points), values, yerr=_error_bars(estimates), label=name, capsize=2, **style)
    if x.logarithmic:
        axes.set_xscale("log")
    if y.logarithmic:
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    ticks = sorted({place for points in curves.values() for place in points})
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set(xlabel=x.label, ylabel=y.label)
    axes.grid(alpha=0.3)


def lines(path: Path, title: str, x: Axis, y: Axis, panels: Mapping[str, Curves]) -> None:
    """Draws each panel under its name, which may be empty, with a line for each of its curves."""
    columns = min(len(panels), _PANELS_IN_A_ROW)
    rows = math.ceil(len(panels) / columns)
    figure = _figure(7, 4) if len(panels) == 1 else _figure(3 * columns + 1.2, 2.6 * rows + 0.4)
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    legend: dict[str, Any] = {}
    for index, (heading, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1, title=heading)
        _draw_curves(axes, curves, names, x, y)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    corner = figure.axes[columns - 1]
    corner.legend(legend.values(), legend.keys(), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.suptitle(title)
    _save(figure, path)


def trade_off(
    path: Path,
    title: str,
    x: Axis,
    y: Axis,
    curves: Mapping[str, Mapping[str, tuple[float, float]]],
    goal: tuple[float, float],
) -> None:
    """Each curve joins its labelled points. The goal is the corner of a shaded box."""
    figure = _figure(8, 4.5)
    axes = figure.subplots()
    for index, (name, points) in enumerate(curves.items()):
        axes.plot(*zip(*points.values(), strict=True), label=name, **_line_style(index))
        for label, point in points.items():
            axes.annotate(label, point, xytext=(3, 3), textcoords="offset points", fontsize=7)
    if x.logarithmic:
        # An overhead that is lost in noise may be negative.
        axes.set_xscale("symlog", linthresh=goal[0])
        axes.xaxis.set_major_formatter("{x:g}")
    left = min(0, axes.get_xlim()[0])
    axes.fill_between([left, goal[0]], 0, goal[1], color="grey", alpha=0.2, linewidth=0, label="goal")
    axes.set_xlim(left=left)
    axes.set_ylim(bottom=0)
    axes.set(title=title, xlabel=x.label, ylabel=y.label)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(figure, path)
