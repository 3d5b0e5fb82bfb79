"""Filling a large store, and opening and reading it after a crash.

A program with 64 descriptors makes named objects, syncs, and kills itself. The page cache is emptied, as by a
power failure, and a second run opens the store and verifies every object. The cache is emptied again, and
`cat` reads the store's files. Beforehand, `dd` writes and syncs as many zeroes as the objects have bytes. The
default makes 8 GiB, and takes as much memory.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Case, execute, parse
from experiments.configurations import PRIVATE
from experiments.experiment import Experiment, cell_table
from harness.configurations import Configuration
from harness.plan import Plan, Session, Size
from harness.report import Table
from harness.results import Cell, Results, Row, Sample, Work

DEFAULTS = replace(PRIVATE, name="default", environment={"NVTHREADS_STORE": "store"})
OBJECTS, OBJECT_BYTES = 2**20, 8192
_PHASES = ("writing", "filling", "opening", "reading", "cat")


def _drop_cache(store: Path) -> None:
    for path in store.iterdir():
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@dataclass(frozen=True)
class Grow(Case):
    @property
    def cpu_count(self) -> None:
        return None

    def command_line(self) -> list[str]:
        return ["prlimit", "--nofile=64", *super().command_line()]

    def sample(self, session: Session, cell: Cell) -> Sample:
        """The second run checks every word itself, so no native run is needed."""
        with session.directory(self.configuration.medium) as directory:
            size = self.arguments["objects"] * self.arguments["object_bytes"]
            dd = f"dd if=/dev/zero of=plain bs=1M count={size} iflag=count_bytes conv=fsync status=none"
            _, writing = execute(self.launch(session, dd.split(), {}, directory))
            (directory / "plain").unlink()
            first, filling = execute(self.start(session, directory), killed=True)
            _drop_cache(store := directory / "store")
            second, reading = execute(self.start(session, directory, recover=1))
            _drop_cache(store)
            cat = self.launch(session, ["cat", *map(str, sorted(store.iterdir()))], {}, directory)
            _, catting = execute(replace(cat, stdout=Path(os.devnull)))
        [filled], [read] = parse(first), parse(second)
        phases = {
            "writing": writing.seconds,
            "filling": filled.seconds,
            **read.figures,
            "cat": catting.seconds,
        }
        for name, run in {"writing": writing, "filling": filling, "reading": reading, "cat": catting}.items():
            phases |= {f"{name} cpu_seconds": run.cpu_seconds, f"{name} peak_bytes": run.peak_bytes}
        return replace(filled, figures=phases)


def grow(configuration: Configuration, objects: int, object_bytes: int = OBJECT_BYTES) -> Grow:
    return Grow(configuration, "grow", {"objects": objects, "object_bytes": object_bytes})


def _plan(size: Size, objects: int | None, object_bytes: int | None) -> Plan:
    objects, object_bytes = objects or size.scaled(OBJECTS), object_bytes or OBJECT_BYTES
    rows = {
        Work(f"{count:,} objects"): [grow(DEFAULTS, count, object_bytes)]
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
