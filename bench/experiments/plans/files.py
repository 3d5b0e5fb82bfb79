"""Tokyo Cabinet's hash database, with and without a failure-atomic file.

Four threads update it, with its own transactions off. The figure is the whole run, with the write-back at its
end. A native process then checks that the database holds every update.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from experiments.case import execute
from experiments.configurations import PRIVATE, SHARED, TRACKED
from experiments.experiment import Experiment, cell_table
from harness.configurations import Configuration
from harness.errors import RunError
from harness.plan import Plan, Session, Size, Trial
from harness.report import Table
from harness.results import Cell, Results, Sample, Work

_THREADS = 4
_NATIVE = Configuration("native", "not atomic; synced when the program asks")


@dataclass(frozen=True)
class _Updates(Trial):
    steps: int
    options: Sequence[int]

    def prerequisites(self) -> Sequence[Path]:
        return [self.configuration.build / "tests/files/tokyo", self.configuration.build / "bin/nvthreads"]

    def _arguments(self) -> list[str]:
        program, command = map(str, self.prerequisites())
        native = [program, "work", "data", str(self.steps), *map(str, self.options)]
        if not (pages := self.configuration.environment.get("NVTHREADS_PAGES")):
            return native
        return [command, "run", "--files", "data", "--store", "store", "--pages", pages, "--", *native]

    def command(self) -> str:
        return shlex.join(self._arguments())

    def sample(self, session: Session, cell: Cell) -> Sample:
        with session.directory(self.configuration.medium) as directory:
            launch = self.launch(session, self._arguments(), {}, directory)
            _, outcome = execute(replace(launch, stdout=Path(os.devnull)))
            made, _ = execute(replace(launch, arguments=[str(self.prerequisites()[0]), "check", "data"]))
        if made.split() != [str(self.steps)] * _THREADS:
            raise RunError(f"wrong result: the threads' steps are {made.split()}, not {self.steps} each")
        return Sample(outcome.seconds)


def _plan(size: Size) -> Plan:
    rows = {}
    for label, steps, options, ours in (
        ("all mapped", size.scaled(100_000), [0], [SHARED, TRACKED]),
        ("most through pread and pwrite", size.scaled(100_000), [0, 200_000], [SHARED]),
        ("with a sync after every 50th", size.pick(50, size.scaled(5000)), [50], [SHARED, TRACKED, PRIVATE]),
    ):
        rows[Work(f"{_THREADS * steps:,} updates, {label}")] = [
            _Updates(each, steps, options) for each in (_NATIVE, *ours)
        ]
    return Plan("Tokyo Cabinet in a mapped file", rows)


def _medians(results: Results) -> Iterator[Table]:
    yield cell_table("Medians", results, ["s a run"], lambda _, cell: [f"{median(cell.times):.3f}"])


EXPERIMENT = Experiment(__doc__, _plan, "s a run", 1, more=_medians, feature="files", repetitions=5)
