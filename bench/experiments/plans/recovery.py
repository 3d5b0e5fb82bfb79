"""Finishing a killed k-means, against starting it again.

The centres, the count and the labels are persistent. The program kills itself inside an iteration's region,
with the centres moved and the count not. The figure is the whole life of the next run: making the input,
recovering, the remaining iterations and the exit. The native run starts from nothing, and pays nothing for
logging. Tracked and private pages must recover every finished iteration. Shared pages go back to their last
group commit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Case, execute, parse
from experiments.configurations import PRIVATE, SHARED, TRACKED
from experiments.experiment import Experiment, cell_table
from harness.configurations import NATIVE
from harness.errors import RunError
from harness.plan import Plan, Session, Size
from harness.plots import Axis
from harness.report import Table
from harness.results import Cell, Results, Row, Sample, Work

_ITERATIONS = 100


@dataclass(frozen=True)
class _Finish(Case):
    def measure(self, session: Session, directory: Path) -> list[Sample]:
        if done := self.configuration.arguments.get("kill_at", 0):
            execute(self.start(session, directory), killed=True)
        second = replace(self, configuration=replace(self.configuration, arguments={}))
        output, outcome = execute(second.start(session, directory))
        sample = parse(output)[0]
        # Starting again gives the right digest too, so that alone would not show that anything survived.
        recovered = _ITERATIONS - sample.operations
        may_lose = self.configuration.environment.get("NVTHREADS_PAGES") == "shared"
        if recovered > done or (recovered < done and not may_lose):
            raise RunError(f"recovered {recovered} iterations of the {done} that were finished")
        return [replace(sample, seconds=outcome.seconds)]


def _plan(size: Size) -> Plan:
    points = size.pick(500, size.scaled(30000))
    arguments = {"threads": 4, "points": points, "iterations": _ITERATIONS}
    rows = {}
    for done in (10, 90) if size is Size.SMALL else (10, 30, 50, 70, 90):
        killed = [
            replace(each, name=f"{each.name}, recover", arguments={"kill_at": done})
            for each in (TRACKED, PRIVATE, SHARED)
        ]
        cases = [
            _Finish(each, "kmeans", arguments) for each in (NATIVE.named("native, start again"), *killed)
        ]
        rows[Work(f"killed after {done}", done)] = cases
    return Plan(f"k-means of {points:,} points, killed before the last of {_ITERATIONS} iterations", rows)


def _iterations(results: Results) -> Iterator[Table]:
    def columns(_: Row, cell: Cell) -> list[str]:
        return [", ".join(map(str, sorted({sample.operations for sample in cell.samples})))]

    yield cell_table("Work that was left", results, ["Iterations run"], columns)


_AXIS = Axis("Iterations finished before the kill")
EXPERIMENT = Experiment(__doc__, _plan, "ms to finish", 1e3, _AXIS, logarithmic_times=False, more=_iterations)
