"""A locked update, a hash table and a B+tree, beside libpmemobj and LMDB.

An update adds to the two words of a random key, under one lock for all threads. There is one thread unless
the row says otherwise. Before the clock starts, the keys are loaded, each thread reads the whole structure,
and some updates run. The array has data in every page. The other structures start with one key in 32, so most
updates insert. Each structure's contents must equal those of a native array.

`declared` calls `nvwrite` wherever libpmemobj's program adds a range. `shared` is weaker than its peer: a
crash loses what came after the last group commit. libpmemobj has a transaction for each update, which
snapshots only the bytes that change, and each of its cheaper choices: a prefaulted pool, a volatile mutex,
offsets for pointers, and no `setjmp`. LMDB has its own B+tree, default flags, integer keys, and one descent
for each update. It has one writer at a time, and syncs inside that turn.
"""

from experiments.case import Arguments, Case
from experiments.configurations import (
    DECLARED,
    PRIVATE_ON_DISK,
    PRIVATE_ON_PMEM,
    SHARED_ON_PMEM,
    TRACKED_ON_DISK,
    TRACKED_ON_PMEM,
    on_pmem,
)
from experiments.experiment import Experiment
from harness.configurations import NATIVE, Configuration
from harness.plan import Plan, Size
from harness.results import Goal, Work, count_threads

PMEMOBJ = on_pmem("libpmemobj", "atomic; flushed at each commit", "pmemobj")
_LMDB = Configuration("LMDB", "atomic; synced at each commit", memory="lmdb")

_KEYS_IN_A_PAGE = 256
# So few that they are one page in LMDB too.
HOT_PAGE = {"keys": 64, "loaded": 64}


def case(each: Configuration, work: str, table: Arguments, updates: int, most: float | None = None) -> Case:
    """`most` is the goal for its time, over that of the row's first."""
    arguments = {"warm_ups": updates // 4, "updates": updates, **table}
    # All structures hold the same map, so the array checks their code as well as their memory.
    return Case(each, work, arguments, reference="array", goal=Goal(most) if most else None)


def wide_array(size: Size) -> dict[str, int]:
    pages = size.pick(2, 256) * 256
    return {"keys": pages * _KEYS_IN_A_PAGE, "loaded": pages}


def growing_table(size: Size) -> dict[str, int]:
    """It grows, so all configurations of a row must do the very same updates."""
    loaded = size.pick(1024, 32768)
    return {"keys": 32 * loaded, "loaded": loaded, "shuffled": 1}


def _locked_updates(size: Size) -> dict[Work, list[Case]]:
    """An array is the same after any number of updates, so each configuration gets what suits its speed."""
    wide = wide_array(size)
    # Enough for the log to reach its full size in the warm-up, and to be truncated in the timed part.
    many = size.scaled(1_000_000)
    steady = {**HOT_PAGE, "warm_ups": many}
    hot = [
        case(PMEMOBJ, "array", HOT_PAGE, size.scaled(100_000)),
        case(TRACKED_ON_PMEM, "array", steady, many),
        case(PRIVATE_ON_PMEM, "array", steady, many, 0.25),
        case(NATIVE, "array", steady, many),
    ]
    scattered = [
        case(PMEMOBJ, "array", wide, size.scaled(200_000)),
        case(SHARED_ON_PMEM, "array", wide, size.scaled(4_000_000), 0.25),
        case(TRACKED_ON_PMEM, "array", wide, many),
        case(DECLARED, "array", wide, size.scaled(200_000), 1),
        # For contrast with the declared writes.
        case(PRIVATE_ON_PMEM, "array", wide, size.scaled(4000), 1),
        case(NATIVE, "array", wide, size.scaled(200_000)),
    ]
    return {Work("hot page"): hot, Work(f"random in {size.pick(2, 256)} MiB"): scattered}


def _plan(size: Size) -> Plan:
    rows = _locked_updates(size)
    for threads, most in ((1, 1 / 1.5), (8, 0.25)):
        table = {"threads": threads, **HOT_PAGE}
        updates = max(size.scaled(400), 4 * threads)
        rows[Work(f"hot page, disk, {count_threads(threads)}")] = [
            case(_LMDB, "btree", table, updates),
            case(TRACKED_ON_DISK, "array", table, updates, most),
            case(PRIVATE_ON_DISK, "array", table, updates, most),
        ]
    table = growing_table(size)
    for name, work in (("hash table", "hash"), ("B+tree", "btree")):
        for label, updates, configurations in (
            (name, 5000, (PMEMOBJ, TRACKED_ON_PMEM, PRIVATE_ON_PMEM, DECLARED)),
            (f"{name}, long run", 50_000, (PMEMOBJ, SHARED_ON_PMEM, NATIVE)),
            (f"{name}, disk", 200, (_LMDB, TRACKED_ON_DISK, PRIVATE_ON_DISK)),
        ):
            rows[Work(label)] = [
                case(each, "btree" if each is _LMDB else work, table, size.scaled(updates))
                for each in configurations
            ]
    return Plan("Beside libpmemobj and LMDB", rows)


EXPERIMENT = Experiment(__doc__, _plan, "µs an update", 1e6)
