"""Runs one program of a suite in one configuration, and checks each run against the first native one."""

import json
import math
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness import figures, process
from harness.errors import RunError
from harness.plan import Session, Trial
from harness.results import Cell, Sample
from suites import outputs
from suites.workload import Workload

# The dynamic loader only warns, and then runs the program natively.
_NOT_PRELOADED = "from LD_PRELOAD cannot be preloaded"
# Each is the folder of a run's output.
_FIRST_RUN, _LATER_RUN = "native", "run"
# Later runs may be quicker than the one that sets a row's length, and must still be long enough.
_LENGTH_TO_ACCEPT = 1.05
_LENGTH_TO_AIM_FOR = 1.15
_MOST_BYTES_KEPT = 2**24


@dataclass
class _Reference:
    """A row's first native run."""

    directory: Path
    passes: int = 1
    output: outputs.Output | None = None
    cached_in_round: int | None = None


def _reference(session: Session, cell: Cell) -> _Reference:
    directory = session.scratch / f"{_FIRST_RUN}-{len(session.memo)}"
    reference: _Reference = session.memo.setdefault(repr(cell.work), _Reference(directory))
    return reference


def _statistics(session: Session) -> Path:
    return session.scratch / "statistics.json"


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
        kept = session.flags.output / "failed-runs" / (name + ("-long" if cell.work.length else ""))
        reference = _reference(session, cell)
        shutil.copytree(reference.directory, kept / _FIRST_RUN, symlinks=True)
        if reference.output:
            shutil.copytree(session.scratch / _LATER_RUN, kept / _LATER_RUN, symlinks=True)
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

    def sample(self, session: Session, cell: Cell) -> Sample:
        """The row's first run sets its length."""
        reference = _reference(session, cell)
        if reference.cached_in_round != session.round:
            reference.cached_in_round = session.round
            self._cache_inputs()
        sets_length = reference.output is None and self.workload.repeated
        sample = self._run(session, cell)
        while sets_length and sample.whole_seconds < _LENGTH_TO_ACCEPT * cell.work.least_seconds:
            reference.passes = math.ceil(_LENGTH_TO_AIM_FOR * cell.work.least_seconds / sample.seconds)
            reference.output = None
            sample = self._run(session, cell)
        if not cell.samples:
            cell.command = shlex.join([*shlex.split(self.command()), *self._more_arguments(reference)])
            if self.configuration.preloads:
                cell.statistics = json.loads(_statistics(session).read_text())
                cell.statistics_cpu_seconds = sample.figures["cpu_seconds"] * reference.passes
        return sample

    def _cache_inputs(self) -> None:
        """Other rows may have pushed them out, and the run that goes first must not pay for that."""
        named = [word for word in self.arguments if word.startswith("/") and Path(word).exists()]
        if paths := [*named, *map(str, self.workload.inputs)]:
            read_all = ["find", "-H", *paths, "-type", "f", "-exec", "cat", "{}", "+"]
            subprocess.run(read_all, stdout=subprocess.DEVNULL, check=False)

    def _more_arguments(self, reference: _Reference) -> list[str]:
        repeated = self.workload.repeated
        return repeated(reference.passes) if repeated and reference.passes > 1 else []

    def _run(self, session: Session, cell: Cell) -> Sample:
        reference = _reference(session, cell)
        root = session.scratch / _LATER_RUN if reference.output else reference.directory
        shutil.rmtree(root, ignore_errors=True)
        (files := root / "files").mkdir(parents=True)
        for path in self.workload.inputs:
            _link(path, files / path.name)
        (statistics := _statistics(session)).unlink(missing_ok=True)
        with session.directory(self.configuration.medium) as store:
            # The locale would change how much work sort does, and how numbers are printed.
            settings = {"XDG_STATE_HOME": str(store), "LC_ALL": "C"}
            if self.configuration.preloads:
                settings["NVTHREADS_STATS"] = str(statistics)
            for name, value in self.configuration.environment.items():
                settings[name] = value.replace("{store}", str(store))
            arguments = [*self.arguments, *self._more_arguments(reference)]
            launch = replace(self.launch(session, arguments, settings, root), directory=files)
            outcome = process.run(launch)
        problem, did_its_work = self._judge(session, cell, launch, outcome)
        if problem and not (did_its_work and cell.breaks_contract):
            raise _failure(session, cell, problem)
        cell.problem = problem or cell.problem
        # Their writeback would fall into later runs.
        for path in (launch.stdout, *outputs.files_of(launch)):
            if path.stat().st_size > _MOST_BYTES_KEPT:
                path.unlink()
        found = {"cpu_seconds": outcome.cpu_seconds / reference.passes, "peak_bytes": outcome.peak_bytes}
        if self.configuration.preloads:
            try:
                found |= figures.logging_figures(statistics, cell, outcome.seconds)
            except RunError as error:
                raise _failure(session, cell, str(error)) from None
        return Sample(outcome.seconds / reference.passes, reference.passes, figures=found)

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
        reference = _reference(session, cell)
        reference.output = reference.output or output
        difference = outputs.difference(output, reference.output, self.workload.check)
        return difference and f"wrong output: {difference}", True
