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
from experiments.configurations import DECLARED, PRIVATE_ON_DISK, PRIVATE_ON_PMEM, SHARED_ON_PMEM, on_pmem
from experiments.experiment import Experiment
from harness.configurations import NATIVE, Configuration
from harness.plan import Plan, Size
from harness.results import Goal, Work, count_threads

_PMEMOBJ = on_pmem("libpmemobj", "atomic; flushed at each commit", "pmemobj")
_LMDB = Configuration("LMDB", "atomic; synced at each commit", memory="lmdb")

_KEYS_IN_A_PAGE = 256
# So few that they are one page in LMDB too.
_HOT_PAGE = {"keys": 64, "loaded": 64}


def _case(each: Configuration, work: str, table: Arguments, updates: int, speedup: float = 0) -> Case:
    arguments = {"warm_ups": updates // 4, "updates": updates, **table}
    # All structures hold the same map, so the array checks their code as well as their memory.
    return Case(each, work, arguments, reference="array", goal=Goal(1 / speedup) if speedup else None)


def _locked_updates(size: Size) -> dict[Work, list[Case]]:
    """An array is the same after any number of updates, so each configuration gets what suits its speed."""
    mebibytes = size.pick(2, 256)
    pages = mebibytes * 256
    wide = {"keys": pages * _KEYS_IN_A_PAGE, "loaded": pages}
    # Enough for the log to reach its full size in the warm-up, and to be truncated in the timed part.
    many = size.scaled(1_000_000)
    steady = {**_HOT_PAGE, "warm_ups": many}
    hot = [
        _case(_PMEMOBJ, "array", _HOT_PAGE, size.scaled(100_000)),
        _case(PRIVATE_ON_PMEM, "array", steady, many, speedup=4),
        _case(NATIVE, "array", steady, many),
    ]
    scattered = [
        _case(_PMEMOBJ, "array", wide, size.scaled(200_000)),
        _case(SHARED_ON_PMEM, "array", wide, size.scaled(4_000_000), speedup=4),
        _case(DECLARED, "array", wide, size.scaled(200_000), speedup=1),
        # For contrast with the declared writes.
        _case(PRIVATE_ON_PMEM, "array", wide, size.scaled(4000), speedup=1),
        _case(NATIVE, "array", wide, size.scaled(200_000)),
    ]
    return {Work("hot page"): hot, Work(f"random in {mebibytes} MiB"): scattered}


def _plan(size: Size) -> Plan:
    rows = _locked_updates(size)
    for threads, speedup in ((1, 1.5), (8, 4)):
        table = {"threads": threads, **_HOT_PAGE}
        updates = max(size.scaled(400), 4 * threads)
        rows[Work(f"hot page, disk, {count_threads(threads)}")] = [
            _case(_LMDB, "btree", table, updates),
            _case(PRIVATE_ON_DISK, "array", table, updates, speedup),
        ]
    # These structures grow, so all configurations of a row do the very same updates.
    loaded = size.pick(1024, 32768)
    table = {"keys": 32 * loaded, "loaded": loaded, "shuffled": 1}
    for name, work in (("hash table", "hash"), ("B+tree", "btree")):
        for label, updates, configurations in (
            (name, 5000, (_PMEMOBJ, PRIVATE_ON_PMEM, DECLARED)),
            (f"{name}, long run", 50_000, (_PMEMOBJ, SHARED_ON_PMEM, NATIVE)),
            (f"{name}, disk", 200, (_LMDB, PRIVATE_ON_DISK)),
        ):
            rows[Work(label)] = [
                _case(each, "btree" if each is _LMDB else work, table, size.scaled(updates))
                for each in configurations
            ]
    return Plan("Beside libpmemobj and LMDB", rows)


EXPERIMENT = Experiment(__doc__, _plan, "µs an update", 1e6)
