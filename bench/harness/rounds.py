"""Runs the trials of a plan in interleaved rounds."""

import math
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from harness import figures, machine
from harness.configurations import Medium, preloadable
from harness.errors import OutOfTimeError, RunError, UsageError
from harness.plan import Benchmark, Plan, Session, Trial
from harness.progress import Progress
from harness.results import OF_BASELINE, Cell, Results, Row, Work, first

_MOST_AUDITS = 8
_ROUNDS_FOR_AN_INTERVAL = 2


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


def _sample(entry: Entry, session: Session) -> None:
    cell, settings = entry.cell, entry.trial.configuration.environment
    session.progress.step(f"{cell.label}: {'skipped' if entry.abandoned else f'round {session.round + 1}'}")
    if entry.abandoned:
        return
    try:
        if settings.get("NVTHREADS_VIEWS") == "auto" and "NVTHREADS_POLICY" not in settings:
            _audit(entry, session)
        cell.samples.append(entry.trial.sample(session, cell))
        cell.status = "excused" if cell.problem else "checked"
    except RunError as error:
        entry.abandoned = True
        cell.problem = str(error)
        cell.status = "incomplete" if cell.breaks_contract else "failed"
        if cell.failed:
            session.progress.note(f"FAILED {cell.label}: {error}")


@dataclass
class _Row:
    turns: list[Turn]
    durations: list[float] = field(default_factory=list)
    """Of each round so far."""

    @property
    def cells(self) -> Row:
        return {entry.cell.configuration: entry.cell for entry in entries([self.turns])}

    def has_time(self, flags: Namespace) -> bool:
        # The first round also makes references, so later ones say more.
        return bool(time.monotonic() + max(self.durations[1:] or self.durations or [0]) < flags.deadline)

    def take_round(self, session: Session) -> None:
        """A round that the deadline cuts short is dropped, since a ratio needs both of its runs."""
        session.round = done = len(self.durations)
        if done >= session.flags.repetitions:
            session.progress.expect(len(self.cells))
        began = time.monotonic()
        # Rotating the order keeps one configuration, or one build, from always going first.
        start = done % len(self.turns)
        try:
            for turn in [*self.turns[start:], *self.turns[:start]]:
                for entry in reversed(turn) if done % 2 else turn:
                    # If the first cell fails, there is nothing to compare the others with.
                    entry.abandoned |= self.turns[0][0].abandoned
                    _sample(entry, session)
        except OutOfTimeError:
            for cell in self.cells.values():
                del cell.samples[done:]
                cell.status = cell.status if done or cell.failed else "incomplete"
            return
        self.durations.append(time.monotonic() - began)


def _rank(group: Sequence[_Row], flags: Namespace) -> tuple[float, float] | None:
    """The lowest takes the next round. None if these rows, which share a mean, need no more."""
    if not (able := [row for row in group if row.has_time(flags)]):
        return None
    rounds = min(len(row.durations) for row in able)
    seconds_a_row = sum(sum(row.durations) for row in group) / len(group)
    # In case time runs out, all get a figure and then all get an interval, the quickest first.
    if rounds < (min(_ROUNDS_FOR_AN_INTERVAL, flags.repetitions) if flags.precision else flags.repetitions):
        return rounds, seconds_a_row if rounds else first(group[0].cells).work.least_seconds
    if not flags.precision:
        return None
    margins = [ratio.margin for _, ratio in figures.wider_than(flags.precision, [row.cells for row in group])]
    if not margins and rounds >= flags.repetitions:
        return None
    # A margin falls as the root of the time, so their sum is least when time is shared in their proportion.
    return math.inf, seconds_a_row / max(margins, default=flags.precision / 100)


def _rounds(rows: Sequence[_Row], session: Session) -> Iterator[list[Cell]]:
    """After each round of each row, gives the cells of the groups that have begun."""
    flags = session.flags
    groups: dict[object, list[_Row]] = {}
    for row in rows:
        groups.setdefault(first(row.cells).work.group_key, []).append(row)
    ranks = {key: _rank(group, flags) for key, group in groups.items()}
    begun = set()
    while waiting := {key: rank for key, rank in ranks.items() if rank}:
        key = min(waiting, key=waiting.__getitem__)
        for row in groups[key]:
            if row.has_time(flags):
                row.take_round(session)
                begun |= {key} if row.durations else set()
                yield [cell for each in rows for cell in each.cells.values() if cell.work.group_key in begun]
        ranks[key] = _rank(groups[key], flags)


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
    measured = [_Row(turns) for turns in rows]
    with (
        Progress(len(trials) * flags.repetitions) as progress,
        TemporaryDirectory(prefix="nvthreads-bench-", dir=flags.work_dir) as scratch,
    ):
        for cells in _rounds(measured, Session(flags, progress, Path(scratch))):
            results.cells = cells
            # An interrupted measurement keeps what it has finished.
            results.save(flags.output / "results.json")
    if not any(cell.samples or cell.problem for cell in results.cells):
        raise UsageError(f"--minutes {flags.minutes:g} ended before anything was measured")
    least = 1 if flags.precision else flags.repetitions
    results.complete = all(len(row.durations) >= least for row in measured)
    results.save(flags.output / "results.json")
    return results
