"""PageRank across thread counts.

The graph is drawn from a seed, so that degrees follow a power law with the exponent 2.5. The ranks are
persistent and the graph is not. Each iteration rewrites them all, and ends at a barrier. They must add up to
1, and be the same to the last bit in every run. Thread counts double from 1 to 8, or to the number of CPUs if
that is more, up to 64.
"""

import os

from experiments.case import Case
from experiments.configurations import PRIVATE, SHARED, TRACKED
from experiments.experiment import Experiment
from harness.configurations import NATIVE
from harness.plan import Plan, Size
from harness.plots import Axis
from harness.results import Work, count_threads


def _plan(size: Size) -> Plan:
    vertices = size.pick(5000, 200000)
    most_threads = size.pick(2, max(8, len(os.sched_getaffinity(0))))
    rows = {}
    for threads in (2**power for power in range(7) if 2**power <= most_threads):
        arguments = {"threads": threads, "vertices": vertices, "degree": 16, "iterations": size.scaled(40)}
        cases = [Case(each, "pagerank", arguments) for each in (NATIVE, TRACKED, PRIVATE, SHARED)]
        rows[Work(count_threads(threads), threads)] = cases
    return Plan(f"PageRank on {vertices:,} vertices and {16 * vertices:,} links", rows)


EXPERIMENT = Experiment(
    __doc__, _plan, "ms an iteration", 1e3, Axis("Threads", logarithmic=True), logarithmic_times=False
)
