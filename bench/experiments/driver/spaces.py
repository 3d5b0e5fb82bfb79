"""Switching between spaces, and getting one back, beside what mmap and files offer."""

from collections.abc import Sequence
from dataclasses import replace

from experiments.driver.model import Arguments, Cell, Experiment, Medium, Protocol, Row, Side, Size
from experiments.driver.sides import DECLARED, PRIVATE_ON_PMEM, SHARED_ON_PMEM


def _native(name: str, mapping: int, durability: str = "none") -> Side:
    """`mapping` is one of spaces/spaces.h."""
    return Side(name, durability, "native", Medium.TMPFS, arguments={"mapping": mapping})


_APART = _native("all mapped apart", 0)
_REMAPPED = _native("remap", 1)
_POPULATED = _native("remap and populate", 2)
_FILE_MAPPED = _native("map the file", 3, "not atomic")
_FILE_READ = _native("read the file", 4, "only what the program saves")
_NONE = replace(DECLARED, name="none", durability="none", environment={"NVTHREADS_PERSIST": "none"})
# These programs choose between plain and declared writes as they run.
_PRIVATE = replace(PRIVATE_ON_PMEM, memory="declared")
_SHARED = replace(SHARED_ON_PMEM, memory="declared")
_SWITCHING = (_POPULATED, _REMAPPED, _NONE, _PRIVATE, _SHARED)


def _visits(work: Arguments, sides: Sequence[Side], steps: Sequence[int], part: int) -> list[Cell]:
    """Each side takes as many steps as suit its speed."""
    pairs = zip(sides, steps, strict=True)
    return [Cell(side, "gups", {**work, "steps": count}, part=part) for side, count in pairs]


def _switches(size: Size) -> list[Row]:
    work = {"spaces": 2, "mebibytes": size.pick(2, 1024), "few": 1, "many": 16}
    steps = [size.count(count) for count in (2, 8000, 8000, 8000, 8000)]
    writes = ("no writes", "1 store", "16 stores", "1 nvwrite", "16 nvwrites")
    rows = []
    for part, label in enumerate(writes):
        cells = _visits(work, _SWITCHING, steps, part)
        if part == 0:
            cells = [replace(cell, goal=None if cell.side.memory == "native" else 1000) for cell in cells]
        rows.append(Row(f"switch, {label}", cells))
    return rows


def _gups(size: Size) -> list[Row]:
    few, many = 64, size.pick(256, 4096)
    work = {"spaces": 4, "mebibytes": size.pick(1, 32), "few": few, "many": many}
    steps = [size.count(count) for count in (16, 20_000, 400_000, 10_000, 10_000, 400_000)]
    writes = (f"{few} stores", f"{many} stores", f"{few} nvwrites", f"{many} nvwrites")
    sides = (*_SWITCHING, _APART)
    return [Row(f"GUPS, {label}", _visits(work, sides, steps, part)) for part, label in enumerate(writes, 1)]


def _stream(size: Size) -> Row:
    work = {"spaces": size.pick(2, 4), "mebibytes": size.pick(1, 8), "passes": size.count(2)}
    return Row("STREAM", [Cell(side, "stream", work) for side in (*_SWITCHING, _APART)])


def _recovery(size: Size) -> list[Row]:
    work = {"mebibytes": size.pick(1, 512)}
    short_log = {**_PRIVATE.environment, "NVTHREADS_LOG_SIZE": "1M"}
    sides = (
        _FILE_READ,
        _FILE_MAPPED,
        _PRIVATE,
        replace(_PRIVATE, name="private, short log", environment=short_log),
    )
    return [
        Row(
            f"recovery, {label}",
            [Cell(side, "reload", work, Protocol.KILL_AND_TIME, part=part) for side in sides],
        )
        for part, label in enumerate(("first use", "all read"))
    ]


def plan(size: Size) -> Experiment:
    rows = [*_switches(size), *_gups(size), _stream(size), *_recovery(size)]
    return Experiment("Spaces", "µs a visit or a recovery", 1e6, rows)
