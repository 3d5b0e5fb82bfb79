"""Committing and restarting a large job, beside DMTCP and CRIU if they are on PATH.

The job has one thread. It fills its memory, and then rewrites every page, or every twentieth, as fast as it
can. It reads the time of day after each page, and its longest stall is the longest time between two readings,
from its first page on. So that includes the first commit of its memory, and the native job shows the noise.

Under NVthreads it is committed every 10 s, until two commits of the full memory are durable. The bytes are
those that its process wrote to disk for the second. A peer takes one checkpoint, 10 s after the memory is
full, since each of its checkpoints writes everything. Nothing is compressed, and neither CRIU's incremental
dumps nor DMTCP's forked checkpoints are used. A peer's image is synced as ours is, but while the job runs on.
Run time is the time for a page, from the end of the filling until the last commit is durable. What a crash
would have lost is the longest time from the taking of one commit, or the start, until the next is durable.

The job is then killed and restarted twice. For the cold restart, all that was saved is first dropped from the
page cache, as after a power failure. The warm one follows at once. Each time the job notes when it runs, and
when it has read a word of each page, and then checks every word.

The default sizes are 1 and 8 GiB. A run takes twice its size of memory, and of disk.
"""

import os
import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from experiments.case import Case, parse, words
from experiments.checkpointers import IMAGES, PEERS, Checkpointer, Commit, Criu, Native, Ours, sync_images
from experiments.experiment import Experiment, cell_table
from harness import process, stats
from harness.configurations import INTERVAL, NATIVE, RESUME, Configuration
from harness.errors import RunError
from harness.plan import Plan, Session, Size
from harness.report import ABSENT, Table, mebibytes
from harness.results import Cell, Results, Row, Sample, Work

_TRACKING, _CHECKSUMS = "resume", "resume, checksums"
_PEERS = [peer.name for peer in PEERS]
_FEW, _ALL = 5, 100
_PAUSE = 0.05
_CACHES = ("cold", "warm")


def _last_line(launch: process.Launch) -> str:
    """Only if it is complete."""
    return ["", *launch.stdout.read_text(errors="replace").split("\n")][-2]


def _failure(launch: process.Launch, outcome: process.Outcome) -> RunError:
    ending = f"{Path(launch.arguments[0]).name} {outcome.problem or 'exited'}"
    return RunError(": ".join([ending, *launch.error_lines()[-3:]]))


@dataclass
class _FirstRun:
    """Watches the job until it has its commits, and then has it report, and kills it."""

    launch: process.Launch
    system: Checkpointer
    interval: float
    started_at: float = field(default_factory=time.time)
    filled_at: float | None = None
    commits: list[Commit] = field(default_factory=list)
    has_enough: bool = False

    def run_beside(self, arguments: Sequence[str]) -> None:
        directory = self.launch.directory
        tool = replace(
            self.launch, arguments=arguments, stdout=directory / "tool.out", stderr=directory / "tool.err"
        )
        if (outcome := process.run(replace(tool, weighed=False))).problem:
            raise _failure(tool, outcome)

    def observe(self, pid: int) -> float:
        directory = self.launch.directory
        if self.has_enough:
            if _last_line(self.launch):
                os.killpg(pid, signal.SIGKILL)
            return _PAUSE
        if self.filled_at is None and Path(f"/proc/{pid}/comm").read_text() == "filled\n":
            self.filled_at = time.time()
        is_due = self.filled_at is not None and time.time() >= self.filled_at + self.interval
        commit = self.system.latest(pid, directory, is_due, self.run_beside)
        if commit and commit.taken_at > (self.commits[-1].taken_at if self.commits else self.started_at):
            self.commits.append(commit)
        full = [each for each in self.commits if self.filled_at and each.taken_at >= self.filled_at]
        self.has_enough = len(full) >= (2 if isinstance(self.system, Ours) else 1)
        if self.has_enough:
            (directory / "run").rename(directory / "report")
        return _PAUSE

    def figures(self) -> dict[str, float]:
        commits = [Commit(self.started_at, self.started_at, 0), *self.commits]
        return {
            "written": commits[-1].written - commits[-2].written,
            "loss": max(later.durable_at - earlier.taken_at for earlier, later in pairwise(commits)),
        }


@dataclass(frozen=True)
class _Job(Case):
    system: Checkpointer = field(default_factory=Native)
    interval: float = 10

    @property
    def cpu_count(self) -> None:
        return None

    def command(self) -> str:
        start = [*words(self.configuration.environment), *self.system.starting(self.command_line())]
        return f"mkdir {IMAGES}; touch run; {shlex.join(start)}"

    def restart(self, first: process.Launch) -> Sample:
        directory = first.directory
        launch = replace(
            first,
            arguments=self.system.restarting(self.command_line(), directory),
            # The peers make no commit during their restarts either.
            environment={**first.environment, INTERVAL: "100000"},
            stderr=directory / "restart.err",
            continues=True,
            weighed=False,
        )
        before = _last_line(launch)
        now = time.time_ns()
        os.utime(directory / "resumed", ns=(now, now))
        outcome = process.run(launch)
        if (line := _last_line(launch)) == before or "touched" not in line:
            raise _failure(launch, outcome)
        return parse(line)[0]

    def sample(self, session: Session, cell: Cell) -> Sample:
        """The restarted job checks every word itself, so no native run is needed for that."""
        with session.directory(self.configuration.medium) as directory:
            (directory / IMAGES).mkdir()
            (directory / "run").touch()
            start = self.system.starting(self.command_line())
            launch = self.launch(session, start, self.configuration.environment, directory)
            first = _FirstRun(launch, self.system, self.interval)
            outcome = process.run(launch, first.observe)
            if not (first.has_enough and _last_line(launch)):
                raise _failure(launch, outcome)
            [sample] = parse(_last_line(launch))
            if isinstance(self.system, Native):
                return sample
            if isinstance(self.system, Ours):
                cell.messages = sorted({*cell.messages, *launch.error_lines()})
            figures = sample.figures | first.figures() | {"store_bytes": sync_images(directory, uncache=True)}
            (directory / "report").rename(directory / "resumed")
            for cache in _CACHES:
                back = self.restart(launch)
                figures |= {f"{cache} running": back.seconds, f"{cache} touched": back.figures["touched"]}
        return replace(sample, figures=figures)


def _plan(size: Size, only_mebibytes: int | None, seconds: int | None) -> Plan:
    interval = seconds or (0.1 if size is Size.SMALL else 10)
    promise = f"the whole process, synced every {interval:g} s"
    ours = replace(RESUME, durability=promise).having(NVTHREADS_STORE=IMAGES, **{INTERVAL: str(interval)})
    systems: list[tuple[Configuration, Checkpointer]] = [
        (NATIVE, Native()),
        (ours.named(_TRACKING), Ours()),
        (ours.named(_CHECKSUMS).having(NVTHREADS_TRACKING="checksums"), Ours()),
    ]
    title = f"A job that is committed every {interval:g} s, killed and restarted"
    for peer in PEERS:
        if absence := peer.absence():
            title += f"; {peer.name} is missing ({absence})"
        else:
            systems.append((Configuration(peer.name, promise), peer))
    sizes = [only_mebibytes] if only_mebibytes else [8] if size is Size.SMALL else [1024, 8192]
    rows = {
        Work(f"{amount} MiB, {percent}% changing", percent): [
            _Job(each, "churn", {"mebibytes": amount, "stride": 100 // percent}, None, None, system, interval)
            for each, system in systems
        ]
        for amount in sizes
        for percent in (_FEW, _ALL)
    }
    return Plan(title, rows)


@dataclass(frozen=True)
class _Goal:
    label: str
    figure: str | None
    """None is the time for a page."""
    against: Sequence[str]
    """The best of these counts."""
    most: float | None
    percents: Sequence[int] = (_FEW, _ALL)
    configurations: Sequence[str] = (_TRACKING, _CHECKSUMS)

    def values(self, cell: Cell) -> list[float]:
        return [each.figures[self.figure] for each in cell.samples] if self.figure else cell.times

    def judge(self, row: Row, cell: Cell) -> list[str]:
        """Gives the other's name, the verdict and the ratio."""
        others = [row[name] for name in self.against if name in row and row[name].usable]
        if not (others and cell.usable):
            return [ABSENT, "FAILED" if cell.failed else "no peer", ABSENT]
        best = min(others, key=lambda other: sum(self.values(other)))
        # The kernel counts no writes to tmpfs.
        if not all(self.values(cell) + self.values(best)):
            return [best.configuration, "not measured", ABSENT]
        ratio = stats.ratio(self.values(cell), self.values(best))
        return [best.configuration, ratio.verdict(self.most) if self.most else ABSENT, ratio.format(None)]


_GOALS = (
    _Goal("longest stall", "stall", _PEERS, 0.01, [_FEW], [_TRACKING]),
    _Goal("longest stall", "stall", _PEERS, 0.1, [_FEW], [_CHECKSUMS]),
    _Goal("longest stall", "stall", _PEERS, 0.1, [_ALL]),
    *(_Goal(f"until it runs, {cache}", f"{cache} running", [Criu.name], 0.3) for cache in _CACHES),
    *(_Goal(f"until all is touched, {cache}", f"{cache} touched", [Criu.name], None) for cache in _CACHES),
    _Goal("run time", None, [NATIVE.name], 1.03),
    _Goal("bytes written", "written", _PEERS, 0.1, [_FEW]),
)


def _loss(cell: Cell) -> str:
    if not cell.usable:
        return ABSENT
    losses = [each.figures["loss"] for each in cell.samples if "loss" in each.figures]
    return f"{max(losses):.1f} s" if losses else "everything"


def _tables(results: Results) -> Iterator[Table]:
    def committing(_: Row, cell: Cell) -> list[str]:
        has_store = cell.configuration != NATIVE.name
        sizes = [mebibytes(cell.median(name) if has_store else None) for name in ("written", "store_bytes")]
        return [f"{1000 * cell.median('stall'):,.1f}", *sizes, _loss(cell)]

    def restarting(_: Row, cell: Cell) -> list[str]:
        names = [f"{cache} {event}" for cache in _CACHES for event in ("running", "touched")]
        return [ABSENT if cell.configuration == NATIVE.name else f"{cell.median(each):.3f}" for each in names]

    names = ["Longest stall (ms)", "Last commit (MiB)", "On disk (MiB)", "A crash would have lost"]
    yield cell_table("Committing, medians", results, names, committing)
    names = [f"{cache.title()}: {event}" for cache in _CACHES for event in ("runs", "all touched")]
    yield cell_table("Restarting, median seconds", results, names, restarting)
    heading = ["Work", "Configuration", "Figure", "Over", "Verdict", "Measured", "Goal"]
    lines = [[*heading, "A crash would have lost", "The other's"]]
    for row in results.rows():
        for name, cell in row.items():
            for goal in _GOALS:
                if name not in goal.configurations or cell.work.x not in goal.percents:
                    continue
                other, *verdict = goal.judge(row, cell)
                wanted = f"{goal.most:g}" if goal.most else ABSENT
                losses = _loss(cell), _loss(row[other]) if other in row else ABSENT
                lines.append([cell.work.label, name, goal.label, other, *verdict, wanted, *losses])
    yield Table("Goals", lines, 5)


EXPERIMENT = Experiment(
    __doc__,
    _plan,
    "µs a page",
    1e6,
    more=_tables,
    options={
        "mebibytes": "of the job's memory (default: 1024, and then 8192)",
        "seconds": "between commits (default: 10, which the goals assume)",
    },
    feature="resume",
    repetitions=1,
    timeout=900,
    lists_goals=False,
)
