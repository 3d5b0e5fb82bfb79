"""What the allocator's checks, a replica and the checked build cost, under YCSB's mixes."""

from dataclasses import replace
from itertools import product

from experiments.driver.model import Cell, Experiment, Figure, Limit, Row, Side, Size
from experiments.driver.sides import DECLARED, PRIVATE_ON_PMEM

_MIXES = ("A", "B", "C", "churn")
_FIGURES = (
    *(Figure(name, f"{name} (µs)", 1e6) for name in ("p50", "p99", "p99.9")),
    Figure("store_bytes", "Store (MiB)", 2**-20),
    Figure("peak_bytes", "Peak memory (MiB)", 2**-20),
)


def _sides(side: Side) -> list[tuple[Side, Limit | None]]:
    def variant(name: str, **settings: str) -> Side:
        return replace(side, name=name, environment={**side.environment, **settings})

    return [
        (variant("base", NVTHREADS_CHECKS="0"), None),
        (variant("checks"), Limit(1.05)),
        (variant("replica", NVTHREADS_REPLICA="replica"), Limit(1.15, against=1)),
        (replace(side, name="checked build", memory=f"{side.memory}-checked"), Limit(1.5)),
    ]


def plan(size: Size) -> Experiment:
    tables = (("hash table", "ycsb_hash"), ("B+tree", "ycsb_btree"))
    writes = (("nvwrite", DECLARED, 4), ("plain stores", PRIVATE_ON_PMEM, 80))
    rows = []
    for (table, work), (write, ours, write_cost) in product(tables, writes):
        load = {"records": size.pick(500, 100_000), "reads": size.count(500_000), "write_cost": write_cost}
        for part, mix in enumerate(_MIXES):
            cells = [
                Cell(side, work, load, reference="ycsb_hash", limit=limit, part=part, weighed=True)
                for side, limit in _sides(ours)
            ]
            rows.append(Row(f"{table}, {write}, {mix}", cells))
    return Experiment("The cost of safety", "µs an operation", 1e6, rows, figures=_FIGURES)
