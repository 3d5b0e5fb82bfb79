"""The raw measurements, which are all that a report is made from."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

from harness.configurations import Configuration
from harness.errors import UsageError
from harness.workload import Suite

FORMAT = 1


@dataclass
class Cell:
    """One program at one number of threads in one configuration."""

    suite: str
    program: str
    threads: int
    configuration: str
    command: list[str]
    input: str
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    problem: str | None = None
    breaks_contract: bool = False
    messages: list[str] = field(default_factory=list)
    # What the audits put in the policy, if there were any.
    shared_sites: list[str] | None = None
    # From the extra run.
    peak_bytes: int | None = None
    statistics: dict[str, int | str] = field(default_factory=dict)
    statistics_cpu_seconds: float | None = None

    @property
    def failed(self) -> bool:
        return self.problem is not None and not self.breaks_contract

    @property
    def label(self) -> str:
        return f"{self.suite}/{self.program}, {self.configuration}, {count_threads(self.threads)}"


def count_threads(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


@dataclass
class Results:
    invocation: str
    date: str
    size: str
    repetitions: int
    machine: dict[str, str]
    placements: dict[int, str]
    suites: list[Suite]
    configurations: list[Configuration]
    cells: list[Cell] = field(default_factory=list)
    complete: bool = False

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1) + "\n")
        partial.replace(path)


def load(path: Path) -> Results:
    try:
        fields = json.loads(path.read_text())
        if fields.pop("format") != FORMAT:
            raise UsageError(f"{path} is not in format {FORMAT}, the one that this harness reads")
        fields["placements"] = {int(threads): text for threads, text in fields["placements"].items()}
        fields["suites"] = [Suite(**suite) for suite in fields["suites"]]
        fields["configurations"] = [Configuration(**each) for each in fields["configurations"]]
        fields["cells"] = [Cell(**cell) for cell in fields["cells"]]
        return Results(**fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} does not hold results of this harness: {error}") from error
