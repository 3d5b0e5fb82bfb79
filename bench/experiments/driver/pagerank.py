"""PageRank, whose every iteration rewrites all of its persistent data, across thread counts."""

import os

from experiments.driver.model import Cell, Experiment, Row, Size
from experiments.driver.sides import NATIVE, PRIVATE, SHARED
from harness.plots import Axis


def plan(size: Size) -> Experiment:
    vertices = size.pick(5000, 200000)
    most_threads = size.pick(2, max(8, len(os.sched_getaffinity(0))))
    rows = []
    for threads in (2**power for power in range(7) if 2**power <= most_threads):
        arguments = {"threads": threads, "vertices": vertices, "degree": 16, "iterations": size.count(40)}
        cells = [Cell(side, "pagerank", arguments) for side in (NATIVE, PRIVATE, SHARED)]
        rows.append(Row(f"{threads} thread" + "s" * (threads > 1), cells, threads))
    title = f"PageRank on {vertices:,} vertices and {16 * vertices:,} links"
    axis = Axis("Threads", logarithmic=True)
    return Experiment(title, "ms an iteration", 1e3, rows, axis, logarithmic_times=False)
