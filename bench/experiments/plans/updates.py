"""Plain stores under tracked and private pages, beside libpmemobj and volatile memory.

No program calls `nvwrite`. The log is flushed before each unlock returns, as libpmemobj flushes at each
commit, so on either side a kill loses only the update that is open. The first four rows are the programs of
`peers`, whose help describes them. The map has the hash table's keys and updates, and its volatile side uses
`malloc`.

In the last rows each thread has a lock and 1 MiB of its own, and updates two words at random. The same work
is done by one thread and by several: two, four and so on, up to the physical cores. The volatile program
shows what the machine allows.

What would keep more cores from helping is counted in a further run of two threads, which take turns under
`ptrace`, one instruction at a time. A write is shared if the other thread also writes that cache line.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Case, execute, parse
from experiments.configurations import PRIVATE_ON_PMEM, TRACKED_ON_PMEM
from experiments.experiment import Experiment
from experiments.plans.peers import HOT_PAGE, PMEMOBJ, case, growing_table, wide_array
from harness.configurations import NATIVE
from harness.placement import Topology
from harness.plan import Plan, Session, Size
from harness.report import ABSENT, Table, entry
from harness.results import Cell, Goal, Results, Sample, Work, first

_COLUMNS = {"tracked": TRACKED_ON_PMEM, "private": PRIVATE_ON_PMEM, "volatile": NATIVE}
_ALONE = ", 1 thread"
_PLACES = (("instructions", 0), ("writes", 0), ("shared_writes", 3))


@dataclass(frozen=True)
class _Traced(Case):
    """Its samples also have the figures of one run under `shared_writes`."""

    counted: int = 1
    """The updates of each thread that are counted. Four times as many come before them."""

    @property
    def tracer(self) -> Path:
        return self.program.with_name("shared_writes")

    def prerequisites(self) -> Sequence[Path]:
        return [self.program, self.tracer]

    def count(self, session: Session) -> dict[str, float]:
        threads, skipped = self.arguments["threads"], 4 * self.counted
        work = {**self.arguments, "updates": threads * (skipped + self.counted), "traced": 1}
        program = replace(self, arguments=work).command_line()
        arguments = [str(self.tracer), str(threads), str(skipped), str(self.counted), *program]
        with session.directory(self.configuration.medium) as directory:
            launch = self.launch(session, arguments, self.configuration.environment, directory)
            return parse(execute(launch)[0])[-1].figures

    def sample(self, session: Session, cell: Cell) -> Sample:
        if (key := f"count {self.command()}") not in session.memo:
            session.memo[key] = self.count(session)
        sample = super().sample(session, cell)
        return replace(sample, figures=sample.figures | session.memo[key])


def _thread_counts(size: Size) -> list[int]:
    most = size.pick(2, min(max(Topology().cores, 2), 256))
    return sorted({most, *(2**power for power in range(1, most.bit_length()))})


def _apart(size: Size, threads: int) -> list[Case]:
    cases = []
    for each, count, counted in (
        (TRACKED_ON_PMEM, 500_000, 512),
        (PRIVATE_ON_PMEM, 5000, 8),
        (NATIVE, 5_000_000, 512),
    ):
        updates = threads * size.scaled(count)
        work = {"parts": threads, "keys": size.pick(512, 65536), "warm_ups": updates, "updates": updates}
        together = {**work, "threads": threads}
        alone = each.named(each.name + _ALONE)
        goal = Goal(1 / (0.9 * threads), alone.name) if each is TRACKED_ON_PMEM else None
        cases += [
            Case(alone, "apart", work),
            _Traced(each, "apart", together, goal=goal, counted=size.pick(counted // 32 + 1, counted))
            if threads == 2
            else Case(each, "apart", together, goal=goal),
        ]
    return cases


def _plan(size: Size) -> Plan:
    # Enough for the log to reach its full size in the warm-up, and to be truncated in the timed part.
    many = size.scaled(1_000_000)
    wide, steady = wide_array(size), {"warm_ups": many}
    rows = {
        Work(f"two random words in {size.pick(2, 256)} MiB"): [
            case(PMEMOBJ, "array", wide, size.scaled(200_000)),
            case(TRACKED_ON_PMEM, "array", wide | steady, many, 0.5),
            case(PRIVATE_ON_PMEM, "array", wide, size.scaled(4000)),
        ]
    }
    for label, work, peer, most in (
        ("hash table", "hash", PMEMOBJ, 0.7),
        ("B+tree", "btree", PMEMOBJ, 0.7),
        ("nv::map", "map", NATIVE.named("volatile std::map"), 2),
    ):
        rows[Work(label)] = [
            case(each, work, growing_table(size), size.scaled(20_000), goal)
            for each, goal in ((peer, None), (TRACKED_ON_PMEM, most), (PRIVATE_ON_PMEM, None))
        ]
    rows[Work("hot page")] = [
        case(PMEMOBJ, "array", HOT_PAGE, size.scaled(200_000)),
        case(TRACKED_ON_PMEM, "array", HOT_PAGE | steady, many, 0.3),
        case(PRIVATE_ON_PMEM, "array", HOT_PAGE | steady, many),
    ]
    for threads in _thread_counts(size):
        rows[Work(f"{threads} threads on separate data")] = _apart(size, threads)
    return Plan("Updates by plain stores", rows)


def _side_by_side(results: Results) -> Iterator[Table]:
    lines = [["Work", "Figure", "Goal", "Verdict for tracked", *_COLUMNS]]
    for row in results.rows():
        ours, peer = row[TRACKED_ON_PMEM.name], first(row)
        assert ours.goal
        is_rate = ours.goal.against is not None
        figures = []
        for name in (each.name for each in _COLUMNS.values()):
            if name not in row:
                figures.append(ABSENT)
                continue
            ratio = row[name + _ALONE].over(row[name]) if is_rate else row[name].over(peer)
            figures.append(entry(row[name], ratio))
        ratio = ours.over(peer)
        figure = "rate over one thread's" if is_rate else f"time over {peer.configuration}'s"
        goal = f"≥ {1 / ours.goal.times:g}" if is_rate else f"≤ {ours.goal.times:g}"
        verdict = ratio.verdict(ours.goal.times) if ratio else "FAILED"
        lines.append([ours.work.label, figure, goal, verdict, *figures])
    yield Table("Flushed at each unlock: a kill loses only the open update, as under libpmemobj", lines, 4)
    counts = [
        [cell.configuration, *(f"{cell.samples[0].figures[name]:.{places}f}" for name, places in _PLACES)]
        for cell in results.cells
        if cell.samples and "shared_writes" in cell.samples[0].figures
    ]
    if counts:
        heading = ["Configuration", "Instructions", "Writes", "Shared writes"]
        yield Table("Counted for each update of two threads on separate data", [heading, *counts], 1)


EXPERIMENT = Experiment(
    __doc__, _plan, "µs an update", 1e6, more=_side_by_side, repetitions=4, lists_goals=False
)
