"""Filling a large store, and opening and reading it after a crash.

A program with 64 descriptors makes named objects, syncs, and kills itself. The page cache is emptied, as by a
power failure, and a second run opens the store and verifies every object. The cache is emptied again, and
`cat` reads the store's files. The default makes 8 GiB, and takes as much memory.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Case, execute, parse
from experiments.configurations import PRIVATE
from experiments.experiment import Experiment, cell_table
from harness.plan import Plan, Session, Size
from harness.report import Table
from harness.results import Cell, Results, Row, Sample, Work

_DEFAULTS = replace(PRIVATE, name="default", environment={"NVTHREADS_STORE": "store"})
_PHASES = ("filling", "opening", "reading", "cat")


def _drop_cache(store: Path) -> None:
    for path in store.iterdir():
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@dataclass(frozen=True)
class _Grow(Case):
    @property
    def cpu_count(self) -> None:
        return None

    def command_line(self) -> list[str]:
        return ["prlimit", "--nofile=64", *super().command_line()]

    def sample(self, session: Session, cell: Cell) -> Sample:
        """The second run checks every word itself, so no native run is needed."""
        with session.directory(self.configuration.medium) as directory:
            [filled] = parse(execute(self.start(session, directory), killed=True)[0])
            _drop_cache(store := directory / "store")
            [read] = parse(execute(self.start(session, directory, recover=1))[0])
            _drop_cache(store)
            cat = self.launch(session, ["cat", *map(str, sorted(store.iterdir()))], {}, directory)
            _, cat_seconds = execute(replace(cat, stdout=Path(os.devnull)))
        return replace(filled, figures={"filling": filled.seconds, **read.figures, "cat": cat_seconds})


def _plan(size: Size, objects: int | None, object_bytes: int | None) -> Plan:
    objects, object_bytes = objects or size.scaled(2**20), object_bytes or 8192
    rows = {
        Work(f"{count:,} objects"): [
            _Grow(_DEFAULTS, "grow", {"objects": count, "object_bytes": object_bytes})
        ]
        for count in (max(1, objects // 10), objects)
    }
    return Plan(f"Named objects of {object_bytes:,} bytes", rows)


def _phases(results: Results) -> Iterator[Table]:
    def columns(_: Row, cell: Cell) -> list[str]:
        return [f"{cell.median(phase):.3f}" for phase in _PHASES]

    yield cell_table("Median seconds", results, _PHASES, columns)


_OPTIONS = {"objects": "in the larger store (default: 1048576)", "bytes": "in each (default: 8192)"}
EXPERIMENT = Experiment(
    __doc__, _plan, "s to fill", 1, more=_phases, options=_OPTIONS, repetitions=1, timeout=3600
)
