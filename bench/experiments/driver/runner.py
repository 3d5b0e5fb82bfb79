"""Runs the cells, each time in an empty directory, and checks every result against a native run's."""

import json
import os
import shlex
import signal
import statistics
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from experiments.driver import server
from experiments.driver.model import Arguments, Cell, Medium, Protocol, Row, RunError
from experiments.driver.sides import NATIVE
from harness import audit, process
from harness.configurations import preloadable
from harness.memory import PeakMemory
from harness.placement import Placement, Topology
from harness.progress import Progress

_KILLED = f"killed by signal {signal.SIGKILL.value} "


@dataclass(frozen=True)
class Sample:
    # Of one operation, or under Protocol.FINISH of the whole run.
    seconds: float
    operations: int
    digest: str
    # Whatever else the program reported.
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Measurement:
    cell: Cell
    samples: list[Sample] = field(default_factory=list)
    failure: str | None = None
    # What the audits put in the policy, if there were any.
    shared_sites: list[str] | None = None

    @property
    def usable(self) -> bool:
        return self.failure is None

    @property
    def times(self) -> list[float]:
        return [sample.seconds for sample in self.samples]

    def figure(self, name: str) -> float:
        return statistics.median(sample.figures[name] for sample in self.samples)


Results = Sequence[tuple[Row, Sequence[Measurement]]]


@dataclass(frozen=True)
class _Run:
    """What a program printed, and how long it lived."""

    seconds: float
    operations: int
    digest: str
    lifetime: float
    figures: Mapping[str, float]

    def sample(self) -> Sample:
        return Sample(self.seconds / self.operations, self.operations, self.digest, self.figures)


def _parse(cell: Cell, output: str, lifetime: float) -> _Run:
    try:
        report = dict(json.loads(output.splitlines()[cell.part or 0]))
        seconds, operations, digest = (report.pop(name) for name in ("seconds", "operations", "digest"))
        return _Run(seconds, operations, digest, lifetime, report)
    except (ValueError, LookupError, TypeError):
        raise RunError(f"{cell.program} printed {output!r} instead of a report") from None


def _words(arguments: Arguments) -> list[str]:
    return [f"{name}={value}" for name, value in arguments.items()]


def _load(cell: Cell) -> dict[str, int]:
    return {name: value for name, value in cell.arguments.items() if name != "threads"}


class Runner:
    def __init__(self, build: Path, directories: Mapping[Medium, Path], timeout: float) -> None:
        self.programs = build / "bench/experiments"
        self._library = build / "lib/libnvthreads.so"
        self.directories = directories
        self._timeout = timeout
        self._topology = Topology()
        self._references: dict[tuple[str, ...], str] = {}
        self._shared_runs: dict[str, tuple[str, float]] = {}
        self._weights: dict[str, dict[str, float]] = {}

    def placement(self, cell: Cell) -> Placement:
        """Every side gets one more CPU than it has threads, for its background work or the kernel's."""
        return self._topology.place(cell.threads + 1)

    def command(self, cell: Cell) -> str:
        """The cell's first run, for a shell in a directory on the cell's medium."""
        if cell.protocol is Protocol.SERVE:
            return self._server_commands(cell)
        persists = cell.side.environment.get("NVTHREADS_PERSIST") != "none"
        has_store = persists and cell.side.memory.startswith(("nvthreads", "declared"))
        fresh = {"NVTHREADS_FRESH": "1"} if has_store else {}
        settings = [f"{name}={value}" for name, value in {**fresh, **cell.side.environment}.items()]
        arguments = _words({**cell.arguments, **cell.side.arguments})
        return shlex.join([*settings, str(self.programs / cell.program), *arguments])

    def _server_commands(self, cell: Cell) -> str:
        settings = dict(cell.side.environment)
        if audit.is_needed(settings):
            settings["NVTHREADS_POLICY"] = "POLICY"
        if settings:
            settings["LD_PRELOAD"] = str(self._library)
        serve = [*(f"{name}={value}" for name, value in settings.items()), *server.command(cell.threads)]
        load = [str(self.programs / cell.program), *_words(_load(cell)), "port=PORT"]
        return f"MEMCACHED_PORT_FILENAME=port {shlex.join(serve)} & {shlex.join(load)}"

    def measure(self, rows: Sequence[Row], repeats: int) -> Results:
        """Each round runs every cell once. A row's cells take turns at going first."""
        results = [(row, [Measurement(cell) for cell in row.cells]) for row in rows]
        progress = Progress(repeats * sum(len(row.cells) for row in rows))
        for repeat in range(repeats):
            self._shared_runs.clear()
            for row, measurements in results:
                first = repeat % len(measurements)
                for measurement in measurements[first:] + measurements[:first]:
                    progress.step(f"{row.label}: {measurement.cell.side.name}")
                    if measurement.usable:
                        self._add_sample(measurement)
        progress.finish()
        return results

    def _add_sample(self, measurement: Measurement) -> None:
        cell = measurement.cell
        try:
            if audit.is_needed(cell.side.environment):
                measurement.samples.append(self._sample_with_policy(measurement))
            else:
                measurement.samples.append(self._checked_sample(cell, {}))
        except RunError as error:
            measurement.failure = str(error)

    def _sample_with_policy(self, measurement: Measurement) -> Sample:
        """Audits come before the first sample, and all samples have the policy that they wrote."""
        cell = measurement.cell
        with self._directory(Medium.DISK) as directory:
            policy = Path(directory) / "policy"
            if measurement.shared_sites is None:
                measurement.shared_sites = audit.write_policy(policy, partial(self._checked_sample, cell))
            policy.write_text("".join(f"{site}\n" for site in measurement.shared_sites or []))
            return self._checked_sample(cell, {"NVTHREADS_POLICY": str(policy)})

    def _checked_sample(self, cell: Cell, settings: Mapping[str, str]) -> Sample:
        side = replace(cell.side, environment={**cell.side.environment, **settings})
        with self._directory(side.medium) as directory:
            sample = self._sample(replace(cell, side=side), Path(directory))
        if sample.digest != (expected := self._reference(cell)):
            raise RunError(f"wrong result: the digest is {sample.digest}, and natively {expected}")
        return replace(sample, figures={**sample.figures, **self._weigh(cell)}) if cell.weighed else sample

    def _weigh(self, cell: Cell) -> Mapping[str, float]:
        """Once, in a run of its own, because watching a program's memory slows it."""
        if (key := self.command(cell)) not in self._weights:
            memory = PeakMemory()
            with self._directory(cell.side.medium) as name:
                self._execute(cell, {**cell.arguments, **cell.side.arguments}, Path(name), False, memory)
                blocks = sum(file.stat().st_blocks for file in Path(name).glob("*/**/*"))
            self._weights[key] = {"store_bytes": 512 * blocks, "peak_bytes": memory.peak or 0}
        return self._weights[key]

    def _directory(self, medium: Medium) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="run.", dir=self.directories[medium])

    def _sample(self, cell: Cell, directory: Path) -> Sample:
        arguments = {**cell.arguments, **cell.side.arguments}
        match cell.protocol:
            case Protocol.ONCE:
                return self._run(cell, arguments, directory).sample()
            case Protocol.KILL_AND_READ:
                run = self._run(cell, arguments | {"crash": 1}, directory, killed=True)
                left = self._run(cell, arguments | {"recover": 1}, directory)
                return replace(run.sample(), digest=left.digest)
            case Protocol.KILL_AND_TIME:
                self._launch(cell, arguments | {"crash": 1}, directory, killed=True)
                return self._run(cell, arguments | {"recover": 1}, directory).sample()
            case Protocol.FINISH:
                return self._finish(cell, arguments, directory)
            case Protocol.BOTH_RUNS:
                return self._both_runs(cell, arguments, directory)
            case Protocol.SERVE:
                return self._serve(cell, directory)

    def _serve(self, cell: Cell, directory: Path) -> Sample:
        settings = dict(cell.side.environment)
        if settings:
            settings["LD_PRELOAD"] = preloadable(self._library)
        cpus = self.placement(cell).cpus
        with server.serving(cell.threads, settings, directory, cpus, self._timeout) as port:
            run = self._run(replace(cell, side=NATIVE), _load(cell) | {"port": port}, directory)
        return run.sample()

    def _finish(self, cell: Cell, arguments: dict[str, int], directory: Path) -> Sample:
        if "kill_at" in arguments:
            self._launch(cell, arguments, directory, killed=True)
        done = arguments.pop("kill_at", 0)
        run = self._run(cell, arguments, directory)
        # Starting again gives the right digest too, so that alone would not show that anything survived.
        recovered = arguments["iterations"] - run.operations
        may_lose = cell.side.environment.get("NVTHREADS_PAGES") == "shared"
        if recovered > done or (recovered < done and not may_lose):
            raise RunError(f"recovered {recovered} iterations of the {done} that were finished")
        return Sample(run.lifetime, run.operations, run.digest)

    def _both_runs(self, cell: Cell, arguments: dict[str, int], directory: Path) -> Sample:
        lines = arguments.pop("kill_at")
        resumes = "NVTHREADS_RESUME" in cell.side.environment
        if resumes:
            preloaded = {**cell.side.environment, "LD_PRELOAD": preloadable(self._library)}
            cell = replace(cell, side=replace(cell.side, environment=preloaded))

        def kill_when_due(group: int) -> None:
            if (directory / "stdout").read_bytes().count(b"\n") >= lines:
                os.killpg(group, signal.SIGKILL)

        _, first = self._execute(cell, arguments, directory, True, kill_when_due)
        output, second = self._execute(cell, arguments, directory, False, continues=resumes)
        if output.splitlines()[:-1] != [str(done + 1) for done in range(arguments["iterations"])]:
            raise RunError("its output has lost or doubled an iteration")
        run = _parse(cell, output.splitlines()[-1], first + second)
        return Sample(run.lifetime, run.operations, run.digest)

    def _reference(self, cell: Cell) -> str:
        """With the programs' default threads, since no result may depend on their number."""
        ignored = ("threads", "kill_at", "progress")
        arguments = {name: n for name, n in cell.arguments.items() if name not in ignored}
        protocol = Protocol.SERVE if cell.protocol is Protocol.SERVE else Protocol.ONCE
        native = Cell(NATIVE, cell.reference or cell.work, arguments, protocol, part=cell.part)
        key = (native.program, str(cell.part), *_words(arguments))
        if key not in self._references:
            with self._directory(Medium.DISK) as directory:
                self._references[key] = self._sample(native, Path(directory)).digest
        return self._references[key]

    def _run(self, cell: Cell, arguments: Arguments, directory: Path, killed: bool = False) -> _Run:
        return _parse(cell, *self._launch(cell, arguments, directory, killed))

    def _launch(self, cell: Cell, arguments: Arguments, directory: Path, killed: bool) -> tuple[str, float]:
        if cell.part is None:
            return self._execute(cell, arguments, directory, killed)
        key = repr((cell.work, cell.side, arguments))
        if key not in self._shared_runs:
            self._shared_runs[key] = self._execute(cell, arguments, directory, killed)
        return self._shared_runs[key]

    def _execute(
        self,
        cell: Cell,
        arguments: Arguments,
        directory: Path,
        killed: bool,
        observer: Callable[[int], None] | None = None,
        continues: bool = False,
    ) -> tuple[str, float]:
        launch = process.Launch(
            arguments=[str(self.programs / cell.program), *_words(arguments)],
            environment={**process.clean_environment(), **cell.side.environment},
            directory=directory,
            stdout=directory / "stdout",
            stderr=directory / "stderr",
            cpus=self.placement(cell).cpus,
            timeout=self._timeout,
            continues=continues,
        )
        outcome = process.run(launch, observer)
        ending = outcome.problem or "exited"
        # Unless the library says that it resumes, a message means that something is wrong, such as a race.
        lines = launch.stderr.read_text(errors="replace").splitlines()
        messages = "\n".join(line for line in lines if not line.startswith("nvthreads: resuming ")).strip()
        if messages or not (ending.startswith(_KILLED) if killed else outcome.problem is None):
            raise RunError(f"{cell.program} {ending}" + (f": {messages}" if messages else ""))
        return launch.stdout.read_text(errors="replace"), outcome.seconds
