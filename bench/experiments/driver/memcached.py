"""The system's memcached, unmodified, with a memory view for each of its threads."""

from experiments.driver.model import Cell, Experiment, Protocol, Row, Side, Size
from experiments.driver.sides import NATIVE

_NOTHING_PERSISTS = {"NVTHREADS_PERSIST": "none"}
_NONE = Side("none", "none", "native", environment=_NOTHING_PERSISTS)
_VIEWS = Side("views", "none", "native", environment=_NOTHING_PERSISTS | {"NVTHREADS_VIEWS": "auto"})


def plan(size: Size) -> Experiment:
    load = {
        "threads": 4,
        "clients": 8,
        "keys": size.pick(100, 1000),
        "requests": size.pick(100, size.count(5000)),
        "session": size.pick(25, 1000),
    }
    rows = []
    for value_bytes in (64, 4096):
        arguments = load | {"value_bytes": value_bytes}
        cells = [Cell(side, "client", arguments, Protocol.SERVE) for side in (NATIVE, _NONE, _VIEWS)]
        rows.append(Row(f"{value_bytes} bytes", cells))
    return Experiment("memcached with memory views", "µs a request", 1e6, rows)
