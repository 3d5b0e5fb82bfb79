"""What it costs to attach and detach a pool, and how much exposure that buys off."""

from dataclasses import replace
from itertools import product

from experiments.driver.model import Cell, Experiment, Limit, Row, Size
from experiments.driver.sides import DECLARED, PRIVATE_ON_PMEM


def _attaching(size: Size) -> list[Row]:
    rows = []
    for label, keys in (("with keys", "1"), ("without keys", "0")):
        side = replace(DECLARED, environment={**DECLARED.environment, "NVTHREADS_KEYS": keys})
        cells = [
            Cell(
                replace(side, name=f"{mebibytes:,} MiB"),
                "attach",
                {"mebibytes": mebibytes, "windows": size.count(20_000)},
                limit=limit,
            )
            for mebibytes, limit in ((1, None), (size.pick(8, 4096), Limit(2)))
        ]
        rows.append(Row(f"attach and detach, {label}", cells))
    return rows


def _serving(size: Size) -> list[Row]:
    values = (64,) if size is Size.SMALL else (64, 1024)
    batches = (16,) if size is Size.SMALL else (1, 16, 64, 256, 1024)
    writes = (("nvwrite", DECLARED), ("plain stores", PRIVATE_ON_PMEM))
    rows = []
    for value_bytes, (write, side), batch in product(values, writes, batches):
        # So that the slower side takes some tenths of a second.
        guess_ns = 500 + 5 * value_bytes + 20_000 // batch + (0 if side is DECLARED else 3000)
        work = {
            "keys": size.pick(100, 10_000),
            "value_bytes": value_bytes,
            "batch": batch,
            "requests": size.count(300_000_000 // guess_ns),
        }
        cells = [
            Cell(replace(side, name=name, arguments={"detaches": detaches}), "kv", work)
            for detaches, name in enumerate(("attached throughout", "attached for each batch"))
        ]
        curve = f"{value_bytes} bytes, {write}"
        rows.append(Row(f"{curve}, batches of {batch}", cells, batch, curve))
    return rows


def plan(size: Size) -> Experiment:
    return Experiment("Pools", "µs a window or a request", 1e6, [*_attaching(size), *_serving(size)])
