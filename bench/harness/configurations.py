"""A way to run a program: one column of a report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from harness.errors import UsageError


class Medium(StrEnum):
    DISK = "disk"
    TMPFS = "tmpfs"


@dataclass(frozen=True)
class Configuration:
    name: str
    durability: str
    environment: Mapping[str, str] = field(default_factory=dict)
    medium: Medium = Medium.DISK
    store: str = "files on {type}"
    """Where the data goes, for the report. {type} stands for the medium's file system."""
    preloads: bool = False
    """The harness adds our library to the environment."""
    memory: str = "native"
    """What an experiment's program is linked with; see experiments/memory."""
    arguments: Mapping[str, int] = field(default_factory=dict)
    private_pages: bool = False
    """Threads see each other's writes to the heap only when they synchronise."""
    feature: str | None = None
    """It is left out of a build that lacks this feature."""
    build: Path = Path()
    """The harness sets this, to --build or --baseline."""

    @property
    def is_linked(self) -> bool:
        return self.memory.startswith(("nvthreads", "declared"))

    def having(self, **settings: str) -> "Configuration":
        return replace(self, environment={**self.environment, **settings})

    def named(self, name: str) -> "Configuration":
        return replace(self, name=name)


INTERVAL = "NVTHREADS_INTERVAL"
EACH_SECOND = {INTERVAL: "1"}

NATIVE = Configuration("native", "nothing persists", store="no store")
NONE = replace(NATIVE, name="none", preloads=True).having(NVTHREADS_PERSIST="none")
VIEWS = replace(NONE, name="views", feature="views").having(NVTHREADS_VIEWS="auto")
RESUME = Configuration(
    "resume",
    "the whole process committed and synced at the default interval",
    {"NVTHREADS_RESUME": "1"},
    preloads=True,
    feature="resume",
)


def preloadable(library: Path) -> str:
    if not library.is_file():
        raise UsageError(f"the library {library} does not exist")
    path = str(library.absolute())
    if " " in path or ":" in path:
        raise UsageError(f"LD_PRELOAD cannot name {path}, which has a space or a colon")
    return path
