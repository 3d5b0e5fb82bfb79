"""Runs one program of a suite in one configuration, and checks each run against the first native one."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness import process
from harness.errors import RunError
from harness.memory import PeakMemory
from harness.plan import Session, Trial
from harness.results import Cell, Sample
from suites import outputs
from suites.workload import Workload

# The dynamic loader only warns, and then runs the program natively.
_NOT_PRELOADED = "from LD_PRELOAD cannot be preloaded"
# Each is the folder of a run's output. The first is also the key of its digests in the session's memo.
_FIRST_RUN, _LATER_RUN = "native", "run"


def _link(source: Path, destination: Path) -> None:
    # ferret refuses a link to a directory.
    if source.is_dir():
        shutil.copytree(source, destination, copy_function=os.symlink)
    else:
        destination.symlink_to(source)


def _failure(session: Session, cell: Cell, problem: str) -> RunError:
    """Keeps the output of the run, beside the first native run's."""
    if not cell.breaks_contract:
        name = f"{cell.work.suite}-{cell.work.label}-{cell.configuration}-{cell.work.threads}"
        kept = session.flags.output / "failed-runs" / name
        for run in (_FIRST_RUN, _LATER_RUN) if _FIRST_RUN in session.memo else (_FIRST_RUN,):
            shutil.copytree(session.scratch / run, kept / run, symlinks=True)
        session.progress.note(f"The output of a failed run is kept in {kept}")
    return RunError(problem)


@dataclass(frozen=True)
class Program(Trial):
    workload: Workload
    arguments: Sequence[str]
    threads: int

    @property
    def cpu_count(self) -> int:
        return self.threads

    def command(self) -> str:
        settings = [f"{name}={value}" for name, value in self.configuration.environment.items()]
        return shlex.join([*settings, *self.arguments])

    def warm_up(self, session: Session, cell: Cell) -> None:
        """Gathers statistics and memory, and also warms the caches."""
        statistics = session.scratch / "statistics.json"
        statistics.unlink(missing_ok=True)
        settings = {"NVTHREADS_STATS": str(statistics)} if self.configuration.preloads else {}
        memory = PeakMemory()
        outcome = self._run(session, cell, settings, memory)
        cell.peak_bytes = memory.peak
        if statistics.exists():
            cell.statistics = json.loads(statistics.read_text())
            cell.statistics_cpu_seconds = outcome.cpu_seconds
        elif settings:
            raise _failure(
                session, cell, "the library wrote no statistics; is the program linked statically?"
            )

    def sample(self, session: Session, cell: Cell) -> Sample:
        outcome = self._run(session, cell, {}, None)
        return Sample(outcome.seconds, figures={"cpu_seconds": outcome.cpu_seconds})

    def _run(
        self, session: Session, cell: Cell, more: Mapping[str, str], observer: process.Observer | None
    ) -> process.Outcome:
        root = session.scratch / (_LATER_RUN if _FIRST_RUN in session.memo else _FIRST_RUN)
        shutil.rmtree(root, ignore_errors=True)
        (files := root / "files").mkdir(parents=True)
        for path in self.workload.inputs:
            _link(path, files / path.name)
        with session.directory(self.configuration.medium) as store:
            # The locale would change how much work sort does, and how numbers are printed.
            settings = {"XDG_STATE_HOME": str(store), "LC_ALL": "C", **more}
            for name, value in self.configuration.environment.items():
                settings[name] = value.replace("{store}", str(store))
            launch = replace(self.launch(session, self.arguments, settings, root), directory=files)
            outcome = process.run(launch, observer)
        problem, did_its_work = self._judge(session, cell, launch, outcome)
        if problem and not (did_its_work and cell.breaks_contract):
            raise _failure(session, cell, problem)
        cell.problem = problem or cell.problem
        return outcome

    def _judge(
        self, session: Session, cell: Cell, launch: process.Launch, outcome: process.Outcome
    ) -> tuple[str | None, bool]:
        """Returns what went wrong, and whether the program still did all of its work."""
        errors = launch.error_lines()
        messages = [line for line in errors if line.startswith(outputs.LIBRARY_MESSAGE)]
        cell.messages = cell.messages or messages
        if any(_NOT_PRELOADED in line for line in errors):
            return "the library cannot be preloaded", False
        if outcome.problem:
            rejects_its_result = outcome.exited and errors[-1:] != messages[-1:]
            return ": ".join([outcome.problem, *errors[-1:]]), rejects_its_result
        if self.workload.writes_a_file and not any(file.stat().st_size for file in outputs.files_of(launch)):
            return "it exited with status 0, but wrote no result", False
        output = outputs.collect(launch, self.workload.check)
        difference = outputs.difference(
            output, session.memo.setdefault(_FIRST_RUN, output), self.workload.check
        )
        return difference and f"wrong output: {difference}", True
