"""What a benchmark gives the harness, and what the harness lends to each of its trials."""

import contextlib
from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import process
from harness.configurations import Configuration, Medium
from harness.progress import Progress
from harness.report import Part
from harness.results import Cell, Goal, Results, Sample, Work

HasFeature = Callable[[str | None], bool]
"""Whether the build has the feature of that name. None stands for the core."""


class Size(StrEnum):
    SMALL = "small"
    MEDIUM = "medium"
    LARGE = "large"

    def pick(self, small: int, medium: int) -> int:
        """For the amount of data, which an experiment fixes unless it is only being checked."""
        return small if self is Size.SMALL else medium

    def scaled(self, medium: int) -> int:
        """For the number of operations."""
        return {Size.SMALL: max(2, medium // 200), Size.MEDIUM: medium, Size.LARGE: medium * 10}[self]


@dataclass
class Session:
    flags: Namespace
    progress: Progress
    scratch: Path
    round: int = 0
    memo: dict[str, Any] = field(default_factory=dict)
    """For what trials share, such as a native result."""

    @contextlib.contextmanager
    def directory(self, medium: Medium) -> Iterator[Path]:
        with TemporaryDirectory(prefix="run.", dir=self.flags.media[medium]) as name:
            yield Path(name)


@dataclass(frozen=True)
class Trial(ABC):
    """How to fill one cell. A run that goes wrong raises RunError."""

    configuration: Configuration
    goal: Goal | None = field(default=None, kw_only=True)
    breaks_contract: bool = field(default=False, kw_only=True)

    @property
    def cpu_count(self) -> int | None:
        """None leaves it all the CPUs."""
        return None

    @abstractmethod
    def command(self) -> str:
        """Its first run, for a shell."""

    def prerequisites(self) -> Sequence[Path]:
        """The programs that make must have built, unless the plan has looked for them."""
        return ()

    @abstractmethod
    def sample(self, session: Session, cell: Cell) -> Sample:
        """Makes one timed run, and checks its result."""

    def launch(
        self, session: Session, arguments: Sequence[str], settings: Mapping[str, str], directory: Path
    ) -> process.Launch:
        return process.Launch(
            arguments,
            {**process.clean_environment(), **settings},
            directory,
            directory / "stdout",
            directory / "stderr",
            session.flags.topology.place(self.cpu_count).cpus,
            session.flags.timeout,
            weighed=session.round == 0,
            deadline=session.flags.deadline,
        )


@dataclass(frozen=True)
class Plan:
    title: str
    rows: Mapping[Work, Sequence[Trial]]


@dataclass(frozen=True)
class Benchmark:
    name: str
    method: str
    """For --help and the report. Its first line is a summary."""
    plan: Callable[[Namespace], Plan]
    describe: Callable[[Results], Iterable[Part]]
    add_flags: Callable[[ArgumentParser, HasFeature], None]
    repetitions: Callable[[Size], int]
    timeout: float
    feature: str | None = None
    precision: float | None = None
    """The default for --precision. With one, `repetitions` gives only the least."""
