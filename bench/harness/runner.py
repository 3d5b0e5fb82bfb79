"""Measures one program in every configuration, and checks each run against the first native one."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import audit, outputs, process
from harness.configurations import Configuration
from harness.memory import PeakMemory
from harness.outputs import Capture, Output
from harness.progress import Progress
from harness.results import Cell
from harness.workload import Workload

# The dynamic loader only warns, and then runs the program natively.
_NOT_PRELOADED = "from LD_PRELOAD cannot be preloaded"


@dataclass(frozen=True)
class Directories:
    scratch: Path
    store: Path
    nvm: Path
    failures: Path


def _empty(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def _link(source: Path, destination: Path) -> None:
    # ferret refuses a link to a directory.
    if source.is_dir():
        shutil.copytree(source, destination, copy_function=os.symlink)
    else:
        destination.symlink_to(source)


class Runner:
    def __init__(
        self,
        workload: Workload,
        cpus: Sequence[int],
        timeout: float,
        directories: Directories,
        progress: Progress,
    ) -> None:
        self._workload = workload
        self._cpus = cpus
        self._timeout = timeout
        self._directories = directories
        self._progress = progress
        self._capture = Capture(directories.scratch / "run")
        self._native_capture = Capture(directories.scratch / "native")
        self._native: Output | None = None
        self._abandoned: set[str] = set()

    def measure(self, columns: Sequence[tuple[Configuration, Cell]], repetitions: int) -> None:
        """Fills in the cells. The native column must be the first."""
        # The extra runs come first, because they also warm the caches.
        for configuration, cell in columns:
            if audit.is_needed(configuration.environment) and self._begin(cell, "audits"):
                self._audit(configuration, cell)
            if self._begin(cell, "statistics and memory"):
                self._observe(configuration, cell)
            if self._native is None:
                self._abandoned.update(other.configuration for _, other in columns)
        for repetition in range(repetitions):
            # Rotating the order keeps one column from always running in the wake of another.
            first = repetition % len(columns)
            for configuration, cell in [*columns[first:], *columns[:first]]:
                if self._begin(cell, f"repetition {repetition + 1}"):
                    self._time(configuration, cell)

    def _begin(self, cell: Cell, what: str) -> bool:
        wanted = cell.configuration not in self._abandoned
        self._progress.step(f"{cell.label}: {what if wanted else 'skipped'}")
        return wanted

    def _policy(self, configuration: Configuration) -> Path:
        return self._directories.scratch / f"{configuration.name}.nvpolicy"

    def _audit(self, configuration: Configuration, cell: Cell) -> None:
        cell.shared_sites = audit.write_policy(
            self._policy(configuration), lambda variables: self._run(configuration, cell, variables, None)
        )

    def _time(self, configuration: Configuration, cell: Cell) -> None:
        if outcome := self._run(configuration, cell, {}, None):
            cell.seconds.append(outcome.seconds)
            cell.cpu_seconds.append(outcome.cpu_seconds)

    def _observe(self, configuration: Configuration, cell: Cell) -> None:
        statistics = self._directories.scratch / "statistics.json"
        statistics.unlink(missing_ok=True)
        variables = {"NVTHREADS_STATS": str(statistics)} if configuration.has_statistics else {}
        memory = PeakMemory()
        if outcome := self._run(configuration, cell, variables, memory):
            cell.peak_bytes = memory.peak
            if statistics.exists():
                cell.statistics = json.loads(statistics.read_text())
                cell.statistics_cpu_seconds = outcome.cpu_seconds
            elif configuration.has_statistics:
                self._record(cell, "the library wrote no statistics; is the program linked statically?")
                self._abandoned.add(cell.configuration)

    def _run(
        self,
        configuration: Configuration,
        cell: Cell,
        variables: dict[str, str],
        observer: Callable[[int], None] | None,
    ) -> process.Outcome | None:
        """Returns None if the run's figures must not be used."""
        capture = self._capture if self._native is not None else self._native_capture
        _empty(capture.root)
        capture.directory.mkdir()
        for path in self._workload.inputs:
            _link(path, capture.directory / path.name)
        environment = self._environment(configuration) | variables
        launch = process.Launch(
            cell.command,
            environment,
            capture.directory,
            capture.stdout,
            capture.stderr,
            self._cpus,
            self._timeout,
        )
        outcome = process.run(launch, observer)

        if self._judge(outcome, capture, cell):
            return outcome
        self._abandoned.add(cell.configuration)
        return None

    def _environment(self, configuration: Configuration) -> dict[str, str]:
        store = str(
            _empty((self._directories.nvm if configuration.on_nvm else self._directories.store) / "store")
        )
        # The locale would change how much work sort does, and how numbers are printed.
        environment = process.clean_environment() | {"XDG_STATE_HOME": store, "LC_ALL": "C"}
        if configuration.library:
            environment["LD_PRELOAD"] = configuration.library
        if audit.is_needed(configuration.environment):
            environment["NVTHREADS_POLICY"] = str(self._policy(configuration))
        for name, value in configuration.environment.items():
            environment[name] = value.replace("{store}", store)
        return environment

    def _judge(self, outcome: process.Outcome, capture: Capture, cell: Cell) -> bool:
        """Records what went wrong, and returns whether the run counts."""
        errors = [line for line in capture.error_lines() if not audit.is_finding(line)]
        messages = [line for line in errors if line.startswith(outputs.LIBRARY_MESSAGE)]
        cell.messages = cell.messages or messages
        if any(_NOT_PRELOADED in line for line in errors):
            self._record(cell, "the library cannot be preloaded")
            return False
        if outcome.problem:
            self._record(cell, ": ".join([outcome.problem, *errors[-1:]]))
            # A program that rejects its own result has still done all of its work.
            return not cell.failed and outcome.exited and errors[-1:] != messages[-1:]
        if self._workload.writes_a_file and not capture.has_written_a_file():
            self._record(cell, "it exited with status 0, but wrote no result")
            return False
        output = outputs.collect(capture, self._workload.check)
        self._native = self._native or output
        if difference := outputs.difference(output, self._native, self._workload.check):
            self._record(cell, f"wrong output: {difference}")
        return not cell.failed

    def _record(self, cell: Cell, problem: str) -> None:
        cell.problem = problem
        if cell.failed:
            kept = (
                self._directories.failures
                / f"{cell.suite}-{cell.program}-{cell.configuration}-{cell.threads}"
            )
            captures = (
                [self._native_capture] if self._native is None else [self._native_capture, self._capture]
            )
            for capture in captures:
                shutil.copytree(capture.root, kept / capture.root.name, symlinks=True)
            self._progress.note(f"FAILED {cell.label}: {problem} (output kept in {kept})")
