"""What resuming saves: both runs of a killed, unmodified k-means, against starting again."""

from dataclasses import replace

from experiments.driver.model import Cell, Experiment, Protocol, Row, Side, Size
from experiments.driver.sides import NATIVE
from harness.plots import Axis

_ITERATIONS = 200
_GOAL = 1.9
_AGAIN = replace(NATIVE, name="native, start again")
_RESUME = Side(
    "resume",
    "the whole process; committed and synced at the default interval",
    "native",
    environment={"NVTHREADS_RESUME": "1"},
)


def plan(size: Size) -> Experiment:
    points = size.pick(20000, size.count(400000))
    arguments = {"threads": 2, "points": points, "iterations": _ITERATIONS, "progress": 1}
    shares = (50,) if size is Size.SMALL else (10, 30, 50, 70, 90, 99)
    rows = []
    for share in shares:
        killed = arguments | {"kill_at": share * _ITERATIONS // 100}
        again = Cell(_AGAIN, "kmeans", killed, Protocol.BOTH_RUNS)
        resumed = replace(again, side=_RESUME, goal=_GOAL if share == 99 else None)
        rows.append(Row(f"killed at {share}%", [again, resumed], share))
    title = f"k-means of {points:,} points, killed once in {_ITERATIONS} iterations"
    axis = Axis("Work done before the kill (%)")
    return Experiment(title, "s for both runs", 1, rows, axis, logarithmic_times=False)
