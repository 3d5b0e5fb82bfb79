"""Runs a program that times itself, in an empty directory, and checks its result against a native run's."""

import json
import shlex
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness import process
from harness.configurations import NATIVE
from harness.errors import RunError
from harness.plan import Session, Trial
from harness.results import Cell, Sample

Arguments = Mapping[str, int]


def words(arguments: Mapping[str, object]) -> list[str]:
    return [f"{name}={value}" for name, value in arguments.items()]


def parse(output: str) -> list[Sample]:
    """Reads what report() of common/experiment.h prints: a line for each part of the program."""
    samples = []
    try:
        for line in output.splitlines() or [""]:
            figures = dict(json.loads(line))
            seconds, operations, digest = (figures.pop(name) for name in ("seconds", "operations", "digest"))
            if "cpu_seconds" in figures:
                figures["cpu_seconds"] /= max(operations, 1)
            samples.append(Sample(seconds / max(operations, 1), operations, digest, figures))
    except (ValueError, LookupError, TypeError):
        raise RunError(f"it printed {output!r} instead of a report") from None
    return samples


def execute(
    launch: process.Launch, killed: bool = False, observer: process.Observer | None = None
) -> tuple[str, process.Outcome]:
    """Also returns the standard output."""
    outcome = process.run(launch, observer)
    ending = outcome.problem or "exited"
    # Unless the library says that it resumes, a message means that something is wrong, such as a race.
    messages = "\n".join(line for line in launch.error_lines() if not line.startswith("nvthreads: resuming "))
    was_killed = ending.startswith(f"killed by signal {signal.SIGKILL.value} ")
    if messages.strip() or not (was_killed if killed else outcome.problem is None):
        raise RunError(": ".join(filter(None, [f"{Path(launch.arguments[0]).name} {ending}", messages])))
    return launch.stdout.read_text(errors="replace"), outcome


@dataclass(frozen=True)
class Case(Trial):
    """One run gives the time of an operation, and the digest. A subclass measures in another way."""

    work: str
    arguments: Arguments
    reference: str | None = None
    """The work whose native run gives the right digest, if not this one."""
    part: int | None = None
    """Which of its program's reports is this case's. Cases that differ in nothing else share a run."""

    @property
    def program(self) -> Path:
        return self.configuration.build / "bench/experiments" / f"{self.work}-{self.configuration.memory}"

    @property
    def cpu_count(self) -> int | None:
        """One more than the threads, for background work: the library's or the kernel's."""
        return self.arguments.get("threads", 1) + 1

    def prerequisites(self) -> Sequence[Path]:
        return [self.program]

    def command_line(self) -> list[str]:
        return [str(self.program), *words({**self.arguments, **self.configuration.arguments})]

    def command(self) -> str:
        settings = self.configuration.environment
        has_store = self.configuration.is_linked and settings.get("NVTHREADS_PERSIST") != "none"
        return shlex.join([*["NVTHREADS_FRESH=1"] * has_store, *words(settings), *self.command_line()])

    def start(self, session: Session, directory: Path, **more: int) -> process.Launch:
        arguments = [*self.command_line(), *words(more)]
        return self.launch(session, arguments, self.configuration.environment, directory)

    def measure(self, session: Session, directory: Path) -> list[Sample]:
        """Returns a sample for each part."""
        output, outcome = execute(self.start(session, directory))
        blocks = sum(file.stat().st_blocks for file in directory.glob("*/**/*"))
        sizes = {"peak_bytes": outcome.peak_bytes, "store_bytes": 512 * blocks}
        return [replace(sample, figures=sample.figures | sizes) for sample in parse(output)]

    def natively(self) -> "Case":
        """With the program's default threads, since no result may depend on their number."""
        arguments = {name: value for name, value in self.arguments.items() if name != "threads"}
        native = replace(NATIVE, build=self.configuration.build)
        return Case(native, self.reference or self.work, arguments, part=self.part)

    def measure_once(self, session: Session, occasion: str | None) -> Sample:
        """Reuses a run of the same command on the same occasion, if there is an occasion."""
        key = f"{occasion} {self.command()}"
        if occasion is None or key not in session.memo:
            with session.directory(self.configuration.medium) as directory:
                session.memo[key] = self.measure(session, directory)
        samples: list[Sample] = session.memo[key]
        if len(samples) <= (self.part or 0):
            raise RunError(f"{self.program.name} printed only {len(samples)} reports")
        return samples[self.part or 0]

    def sample(self, session: Session, cell: Cell) -> Sample:
        sample = self.measure_once(session, None if self.part is None else f"round {session.round}")
        expected = self.natively().measure_once(session, "reference").digest
        if sample.digest != expected:
            raise RunError(f"wrong result: the digest is {sample.digest}, and natively {expected}")
        return sample
