"""Runs the trials of a plan in interleaved rounds."""

import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from harness import figures, machine
from harness.configurations import Medium, preloadable
from harness.errors import RunError, UsageError
from harness.plan import Benchmark, Plan, Session, Trial
from harness.progress import Progress
from harness.results import OF_BASELINE, Cell, Results, Work

_MOST_AUDITS = 8


@dataclass
class Entry:
    trial: Trial
    cell: Cell
    abandoned: bool = False


Turn = list[Entry]
"""A configuration with this build, and then with any baseline. They run back to back."""


def _with_each_build(trial: Trial, flags: Namespace) -> Iterator[Trial]:
    ours = trial.configuration
    builds = [("", flags.build, flags.library, trial.goal)]
    if flags.baseline and (ours.preloads or ours.is_linked):
        builds.append((OF_BASELINE, flags.baseline, flags.baseline / "lib/libnvthreads.so", None))
    for suffix, build, library, goal in builds:
        preload = {"LD_PRELOAD": preloadable(library)} if ours.preloads else {}
        configuration = replace(ours, name=ours.name + suffix, build=build).having(**preload)
        yield replace(trial, configuration=configuration, goal=goal)


def lay_out(plan: Plan, flags: Namespace) -> list[list[Turn]]:
    """Gives each trial of the chosen rows its build, and an empty cell."""

    def entry(work: Work, trial: Trial) -> Entry:
        each = trial.configuration
        store = each.store.replace("{type}", machine.file_system(flags.media[each.medium]))
        placement = flags.topology.place(trial.cpu_count).description
        described = (each.name, each.durability, store, dict(each.environment), trial.command(), placement)
        return Entry(trial, Cell(work, *described, trial.goal, trial.breaks_contract))

    chosen = [work for work in plan.rows if flags.only in work.label or flags.only in work.group]
    if not chosen:
        labels = "; ".join(work.label for work in plan.rows)
        raise UsageError(f"no row's label contains {flags.only!r}; they are: {labels}")
    return [
        [
            [entry(work, each) for each in _with_each_build(trial, flags)]
            for trial in plan.rows[work]
            if flags.has_feature(trial.configuration.feature)
        ]
        for work in chosen
    ]


def entries(rows: Sequence[Sequence[Turn]]) -> list[Entry]:
    return [entry for row in rows for turn in row for entry in turn]


def _audit(entry: Entry, session: Session) -> None:
    """Writes the policy for memory views, which starts empty.

    Which blocks cross between threads depends on the schedule, so it goes on until a run adds no site.
    """
    policy = Path(mkdtemp(dir=session.scratch)) / "nvpolicy"
    enforcing = entry.trial.configuration.having(NVTHREADS_POLICY=str(policy))
    auditing = replace(entry.trial, configuration=enforcing.having(NVTHREADS_VIEWS="audit"))
    for _ in range(_MOST_AUDITS):
        auditing.sample(session, entry.cell)
        lines = policy.read_text().splitlines() if policy.exists() else []
        sites = sorted({line for line in lines if line and not line.startswith("#")})
        if sites == entry.cell.shared_sites:
            break
        entry.cell.shared_sites = sites
    entry.trial = replace(entry.trial, configuration=enforcing)


def _prepare(entry: Entry, session: Session) -> None:
    settings = entry.trial.configuration.environment
    if settings.get("NVTHREADS_VIEWS") == "auto" and "NVTHREADS_POLICY" not in settings:
        _audit(entry, session)
    entry.trial.warm_up(session, entry.cell)


def _sample(entry: Entry, session: Session) -> None:
    cell = entry.cell
    cell.samples.append(entry.trial.sample(session, cell))
    cell.status = "excused" if cell.problem else "checked"


def _attempt(step: Callable[[Entry, Session], None], entry: Entry, session: Session, what: str) -> None:
    session.progress.step(f"{entry.cell.label}: {'skipped' if entry.abandoned else what}")
    try:
        if not entry.abandoned:
            step(entry, session)
    except RunError as error:
        entry.abandoned = True
        entry.cell.problem = str(error)
        entry.cell.status = "incomplete" if entry.cell.breaks_contract else "failed"
        if entry.cell.failed:
            session.progress.note(f"FAILED {entry.cell.label}: {error}")


@dataclass
class _Group:
    """Rows that take their rounds together."""

    rows: list[list[Turn]] = field(default_factory=list)
    rounds: int = 0
    seconds: float = 0

    def take_round(self, session: Session) -> None:
        session.round = self.rounds
        if self.rounds >= session.flags.repetitions:
            session.progress.expect(len(entries(self.rows)))
        for row in [] if self.rounds else self.rows:
            for entry in entries([row]):
                # If the first cell fails here, there is nothing to compare the others with.
                entry.abandoned = row[0][0].abandoned
                _attempt(_prepare, entry, session, "preparing")
        began = time.monotonic()
        for row in self.rows:
            # Rotating the order keeps one configuration, or one build, from always going first.
            start = self.rounds % len(row)
            for turn in [*row[start:], *row[:start]]:
                for entry in reversed(turn) if self.rounds % 2 else turn:
                    _attempt(_sample, entry, session, f"repetition {self.rounds + 1}")
        self.seconds += time.monotonic() - began
        self.rounds += 1

    def wants_round(self, flags: Namespace, seconds_left: float) -> bool:
        if not (flags.precision and self.rounds):
            return bool(self.rounds < flags.repetitions)
        if self.seconds / self.rounds > seconds_left:
            return False
        rows = [{entry.cell.configuration: entry.cell for entry in entries([row])} for row in self.rows]
        return self.rounds < flags.repetitions or any(figures.wider_than(flags.precision, rows))


def _rounds(rows: Sequence[list[Turn]], session: Session) -> Iterator[list[Cell]]:
    """Gives the cells that have been measured, after each round of each group."""
    flags = session.flags
    deadline = time.monotonic() + 60 * flags.minutes
    groups: dict[object, _Group] = {}
    for row in rows:
        groups.setdefault(row[0][0].cell.work.group_key, _Group()).rows.append(row)

    def rank(group: _Group) -> tuple[int, float]:
        """Groups take turns until all have had the least number of rounds, and then share the time evenly."""
        return (group.rounds, 0) if group.rounds < flags.repetitions else (flags.repetitions, group.seconds)

    waiting = list(groups.values())
    while waiting:
        group = min(waiting, key=rank)
        if group.wants_round(flags, deadline - time.monotonic()):
            group.take_round(session)
            yield [entry.cell for entry in entries(rows) if groups[entry.cell.work.group_key].rounds]
        else:
            waiting = [other for other in waiting if other is not group]


def _conditions(flags: Namespace, used: set[Medium]) -> dict[str, str]:
    conditions = {
        "Date": datetime.now(UTC).isoformat(timespec="seconds"),
        "Size": flags.size,
        "Repetitions": f"until within {flags.precision:g}%" if flags.precision else str(flags.repetitions),
        "File system of inputs and outputs": machine.file_system(flags.work_dir),
    }
    for medium in sorted(used | {Medium.DISK}):
        directory = flags.media[medium]
        directory.mkdir(parents=True, exist_ok=True)
        kind = machine.file_system(directory)
        if medium is Medium.DISK and kind in ("tmpfs", "ramfs"):
            kind += ", which is NOT a disk: syncs cost nothing there"
            print(f"warning: {directory} is on {kind}; choose a directory with --disk", file=sys.stderr)
        conditions[f"File system of --{medium}"] = kind
    return conditions | machine.describe()


def measure(benchmark: Benchmark, title: str, rows: list[list[Turn]], flags: Namespace) -> Results:
    trials = [entry.trial for entry in entries(rows)]
    for program in (program for trial in trials for program in trial.prerequisites()):
        if not program.is_file():
            raise UsageError(f"{program} is not built: run `make bench-{benchmark.name}`")
    for directory in (flags.output, flags.work_dir):
        directory.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(flags.output / "failed-runs", ignore_errors=True)
    conditions = _conditions(flags, {trial.configuration.medium for trial in trials})
    results = Results(benchmark.name, title, flags.invocation, conditions, precision=flags.precision)
    with (
        Progress(len(trials) * (flags.repetitions + 1)) as progress,
        TemporaryDirectory(prefix="nvthreads-bench-", dir=flags.work_dir) as scratch,
    ):
        for cells in _rounds(rows, Session(flags, progress, Path(scratch))):
            results.cells = cells
            # An interrupted measurement keeps what it has finished.
            results.save(flags.output / "results.json")
    results.complete = True
    results.save(flags.output / "results.json")
    return results
