"""What recovery saves: the time to finish a killed k-means, against starting it again."""

from dataclasses import replace

from experiments.driver.model import Cell, Experiment, Protocol, Row, Size
from experiments.driver.sides import NATIVE, PRIVATE, SHARED
from harness.plots import Axis

_ITERATIONS = 100


def plan(size: Size) -> Experiment:
    points = size.pick(500, size.count(30000))
    arguments = {"threads": 4, "points": points, "iterations": _ITERATIONS}
    again = Cell(replace(NATIVE, name="native, start again"), "kmeans", arguments, Protocol.FINISH)
    recovering = [replace(side, name=f"{side.name}, recover") for side in (PRIVATE, SHARED)]
    rows = []
    for done in (10, 90) if size is Size.SMALL else (10, 30, 50, 70, 90):
        cells = [Cell(side, "kmeans", arguments | {"kill_at": done}, Protocol.FINISH) for side in recovering]
        rows.append(Row(f"killed after {done}", [again, *cells], done))
    title = f"k-means of {points:,} points, killed before the last of {_ITERATIONS} iterations"
    axis = Axis("Iterations finished before the kill")
    return Experiment(title, "ms to finish", 1e3, rows, axis, logarithmic_times=False)
