"""Plain stores under tracked and private pages, beside libpmemobj and volatile memory.

No program calls `nvwrite`. The log is flushed before each unlock returns, as libpmemobj flushes at each
commit, so on either side a kill loses only the update that is open. The first four rows are the programs of
`peers`, whose help describes them. The map has the hash table's keys and updates, and its volatile side uses
`malloc`.

In the last row each thread has a lock and 1 MiB of its own, and updates two words at random. The same work is
done by one thread and by two. The volatile program shows what the machine allows.
"""

from collections.abc import Iterator

from experiments.case import Case
from experiments.configurations import PRIVATE_ON_PMEM, TRACKED_ON_PMEM
from experiments.experiment import Experiment
from experiments.plans.peers import HOT_PAGE, PMEMOBJ, case, growing_table, wide_array
from harness.configurations import NATIVE
from harness.plan import Plan, Size
from harness.report import ABSENT, Table, entry
from harness.results import Goal, Results, Work, first

_COLUMNS = {"tracked": TRACKED_ON_PMEM, "private": PRIVATE_ON_PMEM, "volatile": NATIVE}
_ALONE = ", 1 thread"


def _two_threads(size: Size) -> list[Case]:
    cases = []
    for each, count in ((TRACKED_ON_PMEM, 1_000_000), (PRIVATE_ON_PMEM, 10_000), (NATIVE, 10_000_000)):
        work = {"keys": size.pick(512, 65536), "warm_ups": size.scaled(count), "updates": size.scaled(count)}
        alone = each.named(each.name + _ALONE)
        goal = Goal(1 / 1.8, alone.name) if each is TRACKED_ON_PMEM else None
        cases += [Case(alone, "apart", work), Case(each, "apart", {**work, "threads": 2}, goal=goal)]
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
    rows[Work("two threads on separate data")] = _two_threads(size)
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


EXPERIMENT = Experiment(
    __doc__, _plan, "µs an update", 1e6, more=_side_by_side, repetitions=4, lists_goals=False
)
