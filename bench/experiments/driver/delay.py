"""How slow persistent memory can be before it matters, and where a disk lies on that scale."""

from dataclasses import replace

from experiments.driver.model import Cell, Experiment, Row, Side, Size
from experiments.driver.sides import PRIVATE_ON_DISK, PRIVATE_ON_PMEM

_GUESS_FOR_A_DISK_NS = 300_000


def _delayed(nanoseconds: int) -> Side:
    if nanoseconds == 0:
        return PRIVATE_ON_PMEM
    delay = f"{nanoseconds / 1000:g} µs"
    return replace(
        PRIVATE_ON_PMEM,
        name=f"{PRIVATE_ON_PMEM.name} + {delay}",
        durability=f"{PRIVATE_ON_PMEM.durability}, which waits {delay} for each 4 KiB of log",
        environment={**PRIVATE_ON_PMEM.environment, "NVTHREADS_NVM_DELAY_NS": str(nanoseconds)},
    )


def _two_words(side: Side, latency_ns: int, size: Size) -> Cell:
    """The latencies span three orders of magnitude, so the count is one that takes about 0.2 s."""
    updates = size.count(200_000_000 // (1000 + latency_ns))
    return Cell(side, "array", {"warm_ups": updates // 4, "updates": updates})


def plan(size: Size) -> Experiment:
    delays_ns = (0, 50000) if size is Size.SMALL else (0, 200, 1000, 5000, 20000, 50000)
    sides = [*((_delayed(delay), delay) for delay in delays_ns), (PRIVATE_ON_DISK, _GUESS_FOR_A_DISK_NS)]
    pages = {"threads": 1, "pages": 64, "percent": 100, "rounds": size.count(100)}
    graph = {"threads": 2, "vertices": size.pick(2000, 50000), "iterations": size.count(50)}
    rows = [
        Row("two words", [_two_words(side, latency, size) for side, latency in sides]),
        Row("one of 64 pages", [Cell(side, "density", pages) for side, _ in sides]),
        Row("PageRank iteration", [Cell(side, "pagerank", graph) for side, _ in sides]),
    ]
    return Experiment("Emulated NVM latency beside a disk", "µs an operation", 1e6, rows)
