"""The tables and notes that the terminal and the report share."""

from collections.abc import Sequence

from harness import summary
from harness.configurations import NATIVE, NONE, VIEWS
from harness.results import Results
from harness.stats import Estimate
from harness.summary import Row

_ABSENT = "–"
_BREACH = "†"


def _mebibytes(count: int | None) -> str:
    return _ABSENT if count is None else f"{count / 2**20:,.1f}"


def _entry(row: Row, configuration: str, estimate: Estimate | None, digits: int) -> str:
    cell = row.cells[configuration]
    text = "FAILED" if cell.failed else estimate.format(digits) if estimate else _ABSENT
    return text + (_BREACH if cell.breaks_contract else "")


def _mean(rows: Sequence[Row], configuration: str, over: str = NATIVE, digits: int = 2) -> str:
    mean = summary.mean_ratio(rows, configuration, over)
    count = sum(row.ratios(configuration, over) is not None for row in rows)
    return _ABSENT if mean is None else mean.format(digits) + (f" of {count}" if count < len(rows) else "")


def times(results: Results, rows: Sequence[Row]) -> list[list[str]]:
    names = summary.compared(results)
    table = [["Program", "native, s", *(f"{name}, ×" for name in names)]]
    for row in rows:
        ratios = [_entry(row, name, row.ratio(name), 2) for name in names]
        table.append([row.native.program, _entry(row, NATIVE, row.seconds(NATIVE), 3), *ratios])
    return [*table, ["geometric mean", "", *(_mean(rows, name) for name in names)]]


def memory_views(rows: Sequence[Row]) -> list[list[str]]:
    baselines = (NONE, NATIVE)
    table = [["Program", "Sites shared", *(f"{VIEWS} over {name}, ×" for name in baselines)]]
    for row in rows:
        sites = row.cells[VIEWS].shared_sites
        ratios = [_entry(row, VIEWS, row.ratio(VIEWS, name), 3) for name in baselines]
        table.append([row.native.program, _ABSENT if sites is None else str(len(sites)), *ratios])
    return [*table, ["geometric mean", "", *(_mean(rows, VIEWS, name, 3) for name in baselines)]]


def costs(results: Results, rows: Sequence[Row]) -> list[list[str]]:
    logging = ["Regions", "Pages logged", "MiB logged", "In logging", "Keeper, ms"]
    table = [["Program", "Configuration", "Time, s", *logging, "Extra MiB"]]
    for row in rows:
        for name in summary.compared(results):
            cell, seconds = row.cells[name], row.seconds(name)
            figures = [_ABSENT] * len(logging)
            if (share := summary.logging_share(cell)) is not None:
                regions, pages, size, keeper = (
                    int(cell.statistics.get(key, 0))
                    for key in ("regions", "log_pages", "log_bytes", "keeper_ns")
                )
                figures = [
                    f"{regions:,}",
                    f"{pages:,}",
                    _mebibytes(size),
                    f"{share:.1%}",
                    f"{keeper / 1e6:,.0f}",
                ]
            time = _entry(row, name, seconds and Estimate(seconds.value), 3)
            table.append([cell.program, name, time, *figures, _mebibytes(row.extra_bytes(name))])
    return table


def inputs(rows: Sequence[Row]) -> list[list[str]]:
    lines = [[row.native.program, row.native.input, _mebibytes(row.native.peak_bytes)] for row in rows]
    return [["Program", "Input", "Native peak, MiB"], *lines]


def durability(results: Results) -> list[list[str]]:
    lines = [[each.name, each.durability, each.medium] for each in results.configurations]
    return [["Configuration", "Durability", "Store"], *lines]


def verdict(results: Results) -> list[str]:
    """What the checks of the output found, a sentence to a line."""
    notes = [f"FAILED {cell.label}: {cell.problem}" for cell in results.cells if cell.failed]
    breaches = [cell for cell in results.cells if cell.breaks_contract]
    excused = [f"{_BREACH} {cell.label}: {cell.problem}" for cell in breaches if cell.problem]
    if not notes:
        notes.append(
            f"Every run's output agreed with the native run's{', except as below' if excused else ''}."
        )
    if breaches:
        notes.append(
            f"{_BREACH} canneal has no fixed answer, and uses compare-and-swap on the heap, which breaks the "
            "contract of private pages. What goes wrong there is reported, but is not a failure."
        )
    if not results.complete:
        notes.append("The measurement was interrupted, so some programs are missing.")
    return notes + excused
