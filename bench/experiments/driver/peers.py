"""A locked update, a hash table and a B+tree, beside libpmemobj and LMDB."""

from experiments.driver.model import Arguments, Cell, Experiment, Medium, Row, Side, Size
from experiments.driver.sides import (
    AS_PMEM,
    DECLARED,
    NATIVE,
    PRIVATE_ON_DISK,
    PRIVATE_ON_PMEM,
    SHARED_ON_PMEM,
)

PMEMOBJ = Side("libpmemobj", "atomic; flushed at each commit", "pmemobj", Medium.TMPFS, AS_PMEM)
LMDB = Side("LMDB", "atomic; synced at each commit", "lmdb", Medium.DISK)

_KEYS_IN_A_PAGE = 256
# So few that they are one page in LMDB too.
_HOT_PAGE = {"keys": 64, "loaded": 64}


def _cell(side: Side, work: str, table: Arguments, updates: int, goal: float | None = None) -> Cell:
    arguments = {"warm_ups": updates // 4, "updates": updates, **table}
    # All structures hold the same map, so the array checks their code as well as their memory.
    return Cell(side, work, arguments, reference="array", goal=goal)


def _locked_updates(size: Size) -> list[Row]:
    """An array is the same after any number of updates, so each side gets as many as suit its speed."""
    mebibytes = size.pick(2, 256)
    pages = mebibytes * 256
    wide = {"keys": pages * _KEYS_IN_A_PAGE, "loaded": pages}
    # Enough for the log to reach its full size in the warm-up, and to be truncated in the timed part.
    many = size.count(1_000_000)
    steady = {**_HOT_PAGE, "warm_ups": many}
    hot = [
        _cell(PMEMOBJ, "array", _HOT_PAGE, size.count(100_000)),
        _cell(PRIVATE_ON_PMEM, "array", steady, many, goal=4),
        _cell(NATIVE, "array", steady, many),
    ]
    scattered = [
        _cell(PMEMOBJ, "array", wide, size.count(200_000)),
        _cell(SHARED_ON_PMEM, "array", wide, size.count(4_000_000), goal=4),
        _cell(DECLARED, "array", wide, size.count(200_000), goal=1),
        _cell(PRIVATE_ON_PMEM, "array", wide, size.count(4000), goal=1),
        _cell(NATIVE, "array", wide, size.count(200_000)),
    ]
    return [Row("hot page", hot), Row(f"random in {mebibytes} MiB", scattered)]


def _structures(size: Size) -> list[Row]:
    """These grow, so all sides of a row do the very same updates."""
    loaded = size.pick(1024, 32768)
    table = {"keys": 32 * loaded, "loaded": loaded, "shuffled": 1}
    rows = []
    for name, work in (("hash table", "hash"), ("B+tree", "btree")):
        each = [_cell(side, work, table, size.count(5000)) for side in (PMEMOBJ, PRIVATE_ON_PMEM, DECLARED)]
        long = [_cell(side, work, table, size.count(50_000)) for side in (PMEMOBJ, SHARED_ON_PMEM, NATIVE)]
        disk = [
            _cell(LMDB, "btree", table, size.count(200)),
            _cell(PRIVATE_ON_DISK, work, table, size.count(200)),
        ]
        rows += [Row(name, each), Row(f"{name}, long run", long), Row(f"{name}, disk", disk)]
    return rows


def _on_disk(size: Size) -> list[Row]:
    rows = []
    for label, threads, goal in (("1 thread", 1, 1.5), ("8 threads", 8, 4)):
        table = {"threads": threads, **_HOT_PAGE}
        updates = max(size.count(400), 4 * threads)
        cells = [_cell(LMDB, "btree", table, updates), _cell(PRIVATE_ON_DISK, "array", table, updates, goal)]
        rows.append(Row(f"hot page, disk, {label}", cells))
    return rows


def plan(size: Size) -> Experiment:
    rows = [*_locked_updates(size), *_on_disk(size), *_structures(size)]
    return Experiment("Beside libpmemobj and LMDB", "µs an update", 1e6, rows)
