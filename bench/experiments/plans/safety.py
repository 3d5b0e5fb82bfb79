"""The allocator's checks, a replica and the checked build, under YCSB's mixes.

One thread uses the hash table or the B+tree of `peers`. Each record is an object of 100 bytes, and so is
allocated and checked by itself. Keys are Zipfian with YCSB's constant, 0.99, and are drawn before the clock
starts. Each operation is one region. The faults of plain stores make any other cost look smaller.

Mixes A, B and C read 50%, 95% and 100% of the time, and otherwise overwrite a record. `churn` reads 50%, and
otherwise deletes the key and frees its record, or inserts it if it is absent. One run goes through all four.
Each has a pass that reads the clock after every operation, for the latencies, and then a pass twice as long
that does not, for throughput. The replica lies on the same tmpfs as the store.

Memory is sampled in round one. The store's size is the blocks of its files after the exit, with the
replica's. Peak memory is sampled as for the suites, and includes the list of requests.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from experiments.case import Case
from experiments.configurations import DECLARED, PRIVATE_ON_PMEM
from experiments.experiment import Experiment, cell_table
from harness.plan import Plan, Size
from harness.report import Table, mebibytes
from harness.results import Cell, Goal, Results, Row, Work

_PERCENTILES = ("p50", "p99", "p99.9")


def _plan(size: Size) -> Plan:
    tables = (("hash table", "ycsb_hash"), ("B+tree", "ycsb_btree"))
    writes = (("nvwrite", DECLARED, 4), ("plain stores", PRIVATE_ON_PMEM, 80))
    rows = {}
    for (table, work), (write, ours, write_cost) in product(tables, writes):
        load = {"records": size.pick(500, 100_000), "reads": size.scaled(500_000), "write_cost": write_cost}
        levels = (
            (ours.named("base").having(NVTHREADS_CHECKS="0"), None),
            (ours.named("checks"), Goal(1.05)),
            (ours.named("replica").having(NVTHREADS_REPLICA="replica"), Goal(1.15, against="checks")),
            (
                replace(ours, name="checked build", memory=f"{ours.memory}-checked", feature="checked"),
                Goal(1.5),
            ),
        )
        for part, mix in enumerate(("A", "B", "C", "churn")):
            rows[Work(f"{table}, {write}, {mix}")] = [
                Case(each, work, load, reference="ycsb_hash", part=part, goal=goal) for each, goal in levels
            ]
    return Plan("The cost of safety", rows)


def _figures(results: Results) -> Iterator[Table]:
    def columns(_: Row, cell: Cell) -> list[str]:
        latencies = [f"{1e6 * cell.median(name):.2f}" for name in _PERCENTILES]
        return [
            f"{cell.rate().value:.0f}",
            *latencies,
            mebibytes(cell.median("store_bytes")),
            mebibytes(cell.peak_bytes),
        ]

    names = [
        "Operations a second",
        *(f"{name} (µs)" for name in _PERCENTILES),
        "Store (MiB)",
        "Peak memory (MiB)",
    ]
    yield cell_table("Throughput, median latencies and space", results, names, columns)


EXPERIMENT = Experiment(__doc__, _plan, "µs an operation", 1e6, more=_figures)
