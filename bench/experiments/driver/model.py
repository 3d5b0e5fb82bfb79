"""An experiment is rows of cells. A row's cells do the same work on different sides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from harness.plots import Axis

Arguments = Mapping[str, int]


class RunError(Exception):
    """A run that failed, or whose result is wrong."""


class Size(Enum):
    SMALL = "small"
    MEDIUM = "medium"
    LARGE = "large"

    def pick(self, small: int, medium: int) -> int:
        """For the amount of data, which the experiment fixes unless it is only being checked."""
        return small if self is Size.SMALL else medium

    def count(self, medium: int) -> int:
        """For the number of operations."""
        return {Size.SMALL: max(2, medium // 200), Size.MEDIUM: medium, Size.LARGE: medium * 10}[self]


class Medium(Enum):
    TMPFS = "tmpfs"
    DISK = "disk"


class Protocol(Enum):
    # One run gives the time of an operation, and the digest.
    ONCE = auto()
    # One run gives the time and is killed. A second gives the digest of what is left.
    KILL_AND_READ = auto()
    # One run is killed. A second gives the time and the digest.
    KILL_AND_TIME = auto()
    # The whole time of a run, after a killed one if the arguments have kill_at.
    FINISH = auto()
    # The whole time of a run that is killed from outside once it has printed kill_at lines, and of the next.
    BOTH_RUNS = auto()
    # As ONCE, for a client of memcached. The threads and the side's environment are the server's.
    SERVE = auto()


@dataclass(frozen=True)
class Side:
    name: str
    durability: str
    memory: str
    medium: Medium = Medium.DISK
    environment: Mapping[str, str] = field(default_factory=dict)
    arguments: Arguments = field(default_factory=dict)


@dataclass(frozen=True)
class Limit:
    """A cell should take at most `times` as long as the cell of its row that has the index `against`."""

    times: float
    against: int = 0


@dataclass(frozen=True)
class Cell:
    side: Side
    work: str
    arguments: Arguments
    protocol: Protocol = Protocol.ONCE
    # The work whose native run gives the right digest, if not the cell's own.
    reference: str | None = None
    # How many times faster than the row's first cell this one should be.
    goal: float | None = None
    limit: Limit | None = None
    # Which of its program's reports is this cell's. Cells that differ in nothing else share a run.
    part: int | None = None
    # Whether an untimed run adds the figures store_bytes and peak_bytes.
    weighed: bool = False

    @property
    def program(self) -> str:
        return f"{self.work}-{self.side.memory}"

    @property
    def threads(self) -> int:
        return self.arguments.get("threads", 1)


@dataclass(frozen=True)
class Row:
    """The first cell is the baseline. `x` and `panel` place the row in a plot of lines."""

    label: str
    cells: Sequence[Cell]
    x: float = 0
    panel: str = ""


@dataclass(frozen=True)
class Figure:
    """A column of the report, for one of the further figures that every sample has."""

    name: str
    heading: str
    scale: float


@dataclass(frozen=True)
class Experiment:
    title: str
    unit: str
    units_in_a_second: float
    rows: Sequence[Row]
    # Without an axis, the plot has bars.
    x_axis: Axis | None = None
    logarithmic_times: bool = True
    figures: Sequence[Figure] = ()
