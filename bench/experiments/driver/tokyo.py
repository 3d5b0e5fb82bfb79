"""Tokyo Cabinet's B+tree, made durable by its own file or by a persistent heap."""

from dataclasses import replace

from experiments.driver.model import Cell, Experiment, Medium, Protocol, Row, Side, Size
from experiments.driver.sides import PRIVATE_ON_DISK, PRIVATE_ON_PMEM
from harness.plots import Axis


def _sides(ours: Side) -> list[Side]:
    medium = ours.medium
    caveat = ", though a sync flushes nothing on tmpfs" if medium is Medium.TMPFS else ""
    synced = "not atomic, since pages are rewritten in place; synced after each put" + caveat
    logged = "atomic, through a write-ahead log; synced at each commit" + caveat
    return [
        Side(f"tcbdbsync, {medium.value}", synced, "native", medium, arguments={"durability": 1}),
        Side(f"transaction, {medium.value}", logged, "native", medium, arguments={"durability": 2}),
        replace(ours, environment={**ours.environment, "NVTHREADS_PERSIST": "heap"}),
    ]


def plan(size: Size) -> Experiment:
    records = size.pick(100, 1000)
    rows = []
    for ours, updates in ((PRIVATE_ON_PMEM, 2000), (PRIVATE_ON_DISK, 200)):
        panel = ours.medium.value
        counts = {"warm_ups": size.count(updates // 4), "updates": size.count(updates)}
        for value_bytes in (64, 4096) if size is Size.SMALL else (64, 256, 1024, 4096):
            arguments = {"records": records, "value_bytes": value_bytes, **counts}
            cells = [Cell(side, "tokyo", arguments, Protocol.KILL_AND_READ) for side in _sides(ours)]
            rows.append(Row(f"{panel}, {value_bytes} bytes", cells, value_bytes, panel))
    title = f"Tokyo Cabinet's B+tree of {records:,} records"
    return Experiment(title, "µs a put", 1e6, rows, Axis("Bytes in a value", logarithmic=True))
