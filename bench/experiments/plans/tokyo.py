"""Tokyo Cabinet's B+tree, made durable by its own file or by a persistent heap.

One thread replaces the values of random records. Every configuration calls `tcbdbput` in the same unmodified
library, with its lock on and a cache that holds the whole tree. Tokyo Cabinet has no B+tree without a file
(`TCNDB` is a splay tree), but that cache lies on the heap, and reaches the file only by eviction or a sync.
So with no sync it is the same tree in memory, and `NVTHREADS_PERSIST=heap` makes it durable.

A sync for each put is the paper's comparison. A transaction (`BDBOTSYNC`) promises as much as NVthreads. On
tmpfs Tokyo Cabinet's syncs flush nothing, while NVthreads flushes its log, which favours Tokyo Cabinet.

Each timed run ends with SIGKILL, and a second process reads what is left. Under NVthreads it finds the tree
by a named pointer, and sets its comparison function again. To go on writing, it would also have to replace
the tree's handle on its file, or copy the records to a new tree.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Case, execute, parse
from experiments.configurations import PRIVATE_ON_DISK, PRIVATE_ON_PMEM
from experiments.experiment import Experiment
from harness.configurations import Configuration, Medium
from harness.plan import Plan, Session, Size
from harness.plots import Axis
from harness.results import Sample, Work


@dataclass(frozen=True)
class _KillAndRead(Case):
    def measure(self, session: Session, directory: Path) -> list[Sample]:
        timed, _ = execute(self.start(session, directory, crash=1), killed=True)
        left, _ = execute(self.start(session, directory, recover=1))
        return [replace(parse(timed)[0], digest=parse(left)[0].digest)]


def _beside(ours: Configuration) -> list[Configuration]:
    medium = ours.medium
    caveat = ", though a sync flushes nothing on tmpfs" if medium is Medium.TMPFS else ""
    synced = "not atomic, since pages are rewritten in place; synced after each put" + caveat
    logged = "atomic, through a write-ahead log; synced at each commit" + caveat
    return [
        Configuration(f"tcbdbsync, {medium}", synced, medium=medium, arguments={"durability": 1}),
        Configuration(f"transaction, {medium}", logged, medium=medium, arguments={"durability": 2}),
        ours.having(NVTHREADS_PERSIST="heap"),
    ]


def _plan(size: Size) -> Plan:
    records = size.pick(100, 1000)
    rows = {}
    for ours, updates in ((PRIVATE_ON_PMEM, 2000), (PRIVATE_ON_DISK, 200)):
        counts = {"warm_ups": size.scaled(updates // 4), "updates": size.scaled(updates)}
        for value_bytes in (64, 4096) if size is Size.SMALL else (64, 256, 1024, 4096):
            arguments = {"records": records, "value_bytes": value_bytes, **counts}
            work = Work(f"{ours.medium}, {value_bytes} bytes", value_bytes, ours.medium)
            rows[work] = [_KillAndRead(each, "tokyo", arguments) for each in _beside(ours)]
    return Plan(f"Tokyo Cabinet's B+tree of {records:,} records", rows)


EXPERIMENT = Experiment(__doc__, _plan, "µs a put", 1e6, Axis("Bytes in a value", logarithmic=True))
