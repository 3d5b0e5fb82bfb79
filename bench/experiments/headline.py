"""Every headline figure beside its peer and its goal, from one measurement.

It has the whole programs and the tools, the times of `updates`, and rows of `peers`, `spaces` and `scale`.
The help of each gives its method. With `--phoenix` or `--parsec`, the real programs replace our own.

The group commit is `peers`' random update under shared pages, at one commit a second for at least ten.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import suites
from experiments.case import Case
from experiments.configurations import SHARED_ON_PMEM
from experiments.plans import peers, scale, spaces, updates
from harness import figures, report
from harness.configurations import EACH_SECOND, Configuration
from harness.plan import Benchmark, HasFeature, Plan, Session, Size, Trial
from harness.results import Cell, Goal, Results, Sample, Work

Rows = Mapping[Work, Sequence[Trial]]

_UPDATES = "updates"
# Each runs only where it has a goal, unless --configs names it.
_CONFIGURATIONS = ("tracked", "private", "shared", "resume")


@dataclass(frozen=True)
class _Periodic(Case):
    """Its statistics say what a kill would have lost."""

    def sample(self, session: Session, cell: Cell) -> Sample:
        path = session.scratch / "statistics.json"
        path.unlink(missing_ok=True)
        counting = replace(self, configuration=self.configuration.having(NVTHREADS_STATS=str(path)))
        sample = Case.sample(counting, session, cell)
        logged = figures.logging_figures(path, cell, sample.whole_seconds)
        return replace(sample, figures=sample.figures | logged)


@dataclass(frozen=True)
class _Phases(Trial):
    """Some phases of a run of `scale`. The cells of one round share that run."""

    objects: int
    phases: Sequence[str]

    def _grow(self) -> scale.Grow:
        return scale.grow(replace(scale.DEFAULTS, build=self.configuration.build), self.objects)

    def command(self) -> str:
        return self._grow().command()

    def prerequisites(self) -> Sequence[Path]:
        return self._grow().prerequisites()

    def sample(self, session: Session, cell: Cell) -> Sample:
        if (key := f"round {session.round} {self.command()}") not in session.memo:
            session.memo[key] = self._grow().sample(session, cell)
        found = session.memo[key].figures
        costs = {name: found[f"{self.phases[-1]} {name}"] for name in ("cpu_seconds", "peak_bytes")}
        return Sample(sum(found[phase] for phase in self.phases), figures=costs)


def _whole_programs(flags: Namespace) -> Rows:
    if not flags.suites:
        own = [] if flags.phoenix or flags.parsec else ["phoenix-like", "parsec-like"]
        flags.suites = [*own, "tools"]
    rows = suites.BENCHMARK.plan(flags).rows
    if flags.configs is not _CONFIGURATIONS:
        return rows
    return {
        work: [native, *(each for each in others if each.goal)] for work, (native, *others) in rows.items()
    }


def _beside_other_stores(size: Size, least_seconds: float) -> Rows:
    wide = peers.wide_array(size)
    # A machine that needs under 0.1 µs for an update is told that its run was too short.
    count = max(1000, int(least_seconds * 1e7))
    ours = SHARED_ON_PMEM.having(**EACH_SECOND)
    periodic = _Periodic(ours, "array", {**wide, "warm_ups": count // 20, "updates": count}, goal=Goal(0.25))
    rows = peers.EXPERIMENT.plan(size).rows
    return {
        Work("a random update with group commit", least_seconds=least_seconds): [
            peers.case(peers.PMEMOBJ, "array", wide, size.scaled(200_000)),
            periodic,
        ],
        Work("one thread syncing to a disk"): rows[Work("hot page, disk, 1 thread")],
    }


def _visits(size: Size) -> Rows:
    goals = {"remap": None, "tracked, pmem": Goal(1), "private, pmem": Goal(1)}
    return {
        Work(f"a visit to a space: {work.label}"): [
            replace(trial, goal=goals[trial.configuration.name])
            for trial in trials
            if trial.configuration.name in goals
        ]
        for work, trials in spaces.EXPERIMENT.plan(size).rows.items()
        if work.label.endswith(("store", "stores"))
    }


def _plain_stores(size: Size) -> Rows:
    """Without the count of shared writes, which is slow and needs no idle machine."""
    return {
        replace(work, panel=_UPDATES): [
            Case(each.configuration, each.work, each.arguments, each.reference, goal=each.goal)
            for each in trials
            if isinstance(each, Case)
        ]
        for work, trials in updates.EXPERIMENT.plan(size).rows.items()
    }


def _large_store(size: Size) -> Rows:
    objects = size.scaled(scale.OBJECTS)
    amount = f"{objects * scale.OBJECT_BYTES / 2**30:.2g} GiB of objects"
    return {
        Work(label): [
            _Phases(Configuration(peer, "not atomic"), objects, [phase]),
            _Phases(scale.DEFAULTS, objects, phases, goal=Goal(most)),
        ]
        for label, peer, phase, phases, most in (
            (f"filling {amount}", "dd", "writing", ["filling"], 3),
            (f"reading {amount} after a crash", "cat", "cat", ["opening", "reading"], 1.5),
        )
    }


def _plan(flags: Namespace) -> Plan:
    rows = {
        **_whole_programs(flags),
        **_beside_other_stores(flags.size, suites.least_seconds(flags)),
        **(_visits(flags.size) if flags.has_feature("spaces") else {}),
        **_plain_stores(flags.size),
        **_large_store(flags.size),
    }
    return Plan("Headline figures", rows)


def _describe(results: Results) -> Iterator[report.Part]:
    plain = [cell for cell in results.cells if cell.work.panel == _UPDATES]
    yield report.figure_table("Time over the peer's", results, with_goals=True)
    yield from updates.EXPERIMENT.more(replace(results, cells=plain))
    if programs := [cell for cell in results.cells if cell.work.suite]:
        for part in suites.BENCHMARK.describe(replace(results, cells=programs)):
            yield replace(part, terminal_columns=0) if isinstance(part, report.Table) else part


def _add_flags(parser: ArgumentParser, has_feature: HasFeature) -> None:
    suites.BENCHMARK.add_flags(parser, has_feature)
    parser.set_defaults(configs=_CONFIGURATIONS)


BENCHMARK = Benchmark(
    "headline",
    __doc__,
    _plan,
    _describe,
    _add_flags,
    repetitions=lambda size: size.pick(1, 3),
    timeout=scale.EXPERIMENT.timeout,
    precision=suites.BENCHMARK.precision,
)
