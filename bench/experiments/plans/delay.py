"""The effect of slower persistent memory, beside a real disk.

Pages are private, and flushed or synced at each unlock. A commit of two words pays the delay of a whole
4 KiB. In the second row a commit is 64 whole pages, and the figure is for one of them. In the third it is one
of two threads' share of the ranks, at the barrier.
"""

from dataclasses import replace

from experiments.case import Case
from experiments.configurations import PRIVATE_ON_DISK, PRIVATE_ON_PMEM
from experiments.experiment import Experiment
from harness.configurations import Configuration
from harness.plan import Plan, Size
from harness.results import Work

_GUESS_FOR_A_DISK_NS = 300_000


def _delayed(nanoseconds: int) -> Configuration:
    if nanoseconds == 0:
        return PRIVATE_ON_PMEM
    delay = f"{nanoseconds / 1000:g} µs"
    return replace(
        PRIVATE_ON_PMEM.having(NVTHREADS_NVM_DELAY_NS=str(nanoseconds)),
        name=f"{PRIVATE_ON_PMEM.name} + {delay}",
        durability=f"{PRIVATE_ON_PMEM.durability}, which waits {delay} for each 4 KiB of log",
    )


def _two_words(configuration: Configuration, latency_ns: int, size: Size) -> Case:
    """The latencies span three orders of magnitude, so the count is one that takes about 0.2 s."""
    updates = size.scaled(200_000_000 // (1000 + latency_ns))
    return Case(configuration, "array", {"warm_ups": updates // 4, "updates": updates})


def _plan(size: Size) -> Plan:
    delays_ns = (0, 50000) if size is Size.SMALL else (0, 200, 1000, 5000, 20000, 50000)
    media = [*((_delayed(delay), delay) for delay in delays_ns), (PRIVATE_ON_DISK, _GUESS_FOR_A_DISK_NS)]
    pages = {"threads": 1, "pages": 64, "percent": 100, "rounds": size.scaled(100)}
    graph = {"threads": 2, "vertices": size.pick(2000, 50000), "iterations": size.scaled(50)}
    rows = {
        Work("two words"): [_two_words(each, latency, size) for each, latency in media],
        Work("one of 64 pages"): [Case(each, "density", pages) for each, _ in media],
        Work("PageRank iteration"): [Case(each, "pagerank", graph) for each, _ in media],
    }
    return Plan("Emulated NVM latency beside a disk", rows)


EXPERIMENT = Experiment(__doc__, _plan, "µs an operation", 1e6)
