"""What a snapshot takes, and what readers and snapshots cost a writer.

In the first row, a program has filled a store with 8 GiB and has ended. `nvthreads snapshot` is timed as a
whole command. The copy is `cp -a` without reflinks, and then `sync` of its files, since a snapshot is durable
too. The store is filled once, and stays in the page cache if it fits, which favours the copy.

In the other rows, one thread adds to two random words under a lock, with the default settings. Its time is
the CPU time of all its processes and threads, the flusher's included, since readers take cores from it on a
small machine. Each of four readers refreshes ten times a second, and then checks a thousand pairs of words.
The command takes ten snapshots at even steps, and none is removed. Between two of them, every page
changes, so the writer keeps all of its data ten times within a few seconds. That is the worst case.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.case import Case, execute
from experiments.experiment import Experiment, cell_table
from experiments.plans.scale import DEFAULTS
from harness.plan import Plan, Session, Size
from harness.report import Table
from harness.results import Cell, Goal, Results, Row, Sample, Work

_COPY = 'cp -a --reflink=never "$0" copy && sync copy/* copy'
_SNAPSHOT = 'nvthreads snapshot "$0" "at-$$"'
_PAIRS_IN_A_MIB = 2**16


@dataclass(frozen=True)
class _WithCommand(Case):
    @property
    def cpu_count(self) -> None:
        return None

    @property
    def tool(self) -> Path:
        return self.configuration.build / "bin/nvthreads"

    @property
    def environment(self) -> dict[str, str]:
        return {**self.configuration.environment, "PATH": f"{self.tool.parent}:{os.environ['PATH']}"}

    def prerequisites(self) -> Sequence[Path]:
        return [self.program, self.tool]


@dataclass(frozen=True)
class _OnIdleStore(_WithCommand):
    script: str = ""
    """For a shell, with the store as $0."""

    def command(self) -> str:
        return f"{super().command()}; nvthreads recover store; sh -c '{self.script}' store"

    def store(self, session: Session) -> Path:
        """It goes with the session."""
        if (key := f"store of {self.program}") not in session.memo:
            kept = TemporaryDirectory(prefix="idle.", dir=session.flags.media[self.configuration.medium])
            execute(self.start(session, Path(kept.name)), killed=True)
            execute(self.launch(session, [str(self.tool), "recover", "store"], {}, Path(kept.name)))
            session.memo[key] = kept
        return Path(session.memo[key].name) / "store"

    def sample(self, session: Session, cell: Cell) -> Sample:
        arguments = ["sh", "-c", self.script, str(self.store(session))]
        with session.directory(self.configuration.medium) as directory:
            launch = self.launch(session, arguments, self.environment, directory)
            return Sample(execute(replace(launch, weighed=False))[1].seconds)


@dataclass(frozen=True)
class _Writer(_WithCommand):
    def sample(self, session: Session, cell: Cell) -> Sample:
        """The program checks its words itself, so no native run is needed."""
        with session.directory(self.configuration.medium) as directory:
            with_path = replace(self, configuration=self.configuration.having(**self.environment))
            [sample] = with_path.measure(session, directory)
        figures = sample.figures | {"elapsed": sample.seconds}
        return replace(sample, seconds=figures["cpu_seconds"], figures=figures)


def _plan(size: Size, mebibytes: int | None) -> Plan:
    mebibytes = mebibytes or size.pick(4, 8192)
    filling = {"objects": mebibytes, "object_bytes": 2**20}
    rows: dict[Work, list[Case]] = {
        Work(f"an idle store of {mebibytes:,} MiB"): [
            _OnIdleStore(DEFAULTS.named("copy"), "grow", filling, script=_COPY),
            _OnIdleStore(DEFAULTS.named("snapshot"), "grow", filling, script=_SNAPSHOT, goal=Goal(0.01)),
        ]
    }
    # The small size would never truncate the usual log, and so keep no page.
    writer = DEFAULTS.having(NVTHREADS_LOG_SIZE="256K") if size is Size.SMALL else DEFAULTS
    for data, updates in ((size.pick(1, 16), 8_000_000), (size.pick(2, 256), 4_000_000)):
        work = {"pairs": data * _PAIRS_IN_A_MIB, "warm_ups": size.scaled(500_000)}
        work["updates"] = size.scaled(updates)
        watched = work | {"readers": 4, "snapshots": 10}
        rows[Work(f"an update in {data} MiB")] = [
            _Writer(writer.named("alone"), "watched", work),
            _Writer(writer.named("4 readers, 10 snapshots"), "watched", watched, goal=Goal(1 / 0.9)),
        ]
    return Plan("Snapshots and readers", rows)


def _writers(results: Results) -> Iterator[Table]:
    def columns(row: Row, cell: Cell) -> list[str]:
        share = row["alone"].over(cell)
        return [
            f"{1 / cell.median('cpu_seconds'):,.0f}",
            share.format(None) if share else "",
            f"{1 / cell.median('elapsed'):,.0f}",
            f"{cell.median('states'):.0f}",
            f"{cell.median('store_bytes') / 2**20:,.0f}",
            "the open update",
            f"{max(sample.figures['lag'] for sample in cell.samples):.2f} s",
        ]

    names = [
        "Updates a CPU second",
        "Of its rate alone",
        "Updates a second",
        "States read",
        "Store, MiB",
        "A kill loses",
        "A power cut loses",
    ]
    writers = replace(results, cells=[cell for cell in results.cells if "update" in cell.work.label])
    if writers.cells:
        yield cell_table("The writer", writers, names, columns)


_OPTIONS = {"mebibytes": "in the idle store (default: 8192)"}
EXPERIMENT = Experiment(__doc__, _plan, "µs", 1e6, more=_writers, options=_OPTIONS, feature="readers")
