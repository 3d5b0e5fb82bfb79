"""The cost of a page, by the part of it that changes.

Four threads divide the pages. In each round, a thread takes its own lock and changes every byte of the first
part of each of its pages. The figure is the time for one page in one round. With shared pages, the rounds
between two group commits are logged as one.
"""

from experiments.case import Case
from experiments.configurations import PRIVATE, SHARED, TRACKED
from experiments.experiment import Experiment
from harness.configurations import NATIVE
from harness.plan import Plan, Size
from harness.plots import Axis
from harness.results import Work


def _plan(size: Size) -> Plan:
    pages = size.pick(100, 1000)
    rows = {}
    for percent in (5, 100) if size is Size.SMALL else (5, 10, 25, 50, 75, 100):
        arguments = {"threads": 4, "pages": pages, "percent": percent, "rounds": size.scaled(100)}
        rows[Work(f"{percent}%", percent)] = [
            Case(each, "density", arguments) for each in (NATIVE, TRACKED, PRIVATE, SHARED)
        ]
    return Plan(f"4 threads change a part of each of {pages:,} pages", rows)


EXPERIMENT = Experiment(__doc__, _plan, "ns a page", 1e9, Axis("Part of each page that changes (%)"))
