"""The tables and plots of the suites."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from harness import figures, plots
from harness.configurations import NATIVE, NONE, VIEWS
from harness.report import ABSENT, Part, Plot, Table, entry, figure_table, mean_entry, mebibytes
from harness.results import OF_BASELINE, Cell, Results, Row, count_threads, first, mean_ratio
from harness.stats import Estimate
from suites import goals
from suites.workload import Suite

_MEAN = "geometric mean"


def _compared(rows: Sequence[Row]) -> list[str]:
    """A baseline has a table of its own."""
    return [name for name in rows[0] if name != NATIVE.name and not name.endswith(OF_BASELINE)]


def _times(title: str, rows: Sequence[Row]) -> Table:
    names = _compared(rows)
    lines = [["Program", "native, s", *(f"{name}, ×" for name in names)]]
    for row in rows:
        native = first(row)
        ratios = [entry(row[name], row[name].over(native), 2) for name in names]
        lines.append([native.work.label, entry(native, native.time(), 3), *ratios])
    return Table(title, [*lines, [_MEAN, "", *(mean_entry(rows, name, NATIVE.name, 2) for name in names)]])


def _memory_views(rows: Sequence[Row]) -> Table:
    others = (NONE.name, NATIVE.name)
    lines = [["Program", "Sites shared", *(f"{VIEWS.name} over {name}, ×" for name in others)]]
    for row in rows:
        cell = row[VIEWS.name]
        sites = ABSENT if cell.shared_sites is None else str(len(cell.shared_sites))
        lines.append([cell.work.label, sites, *(entry(cell, cell.over(row[name]), 3) for name in others)])
    lines.append([_MEAN, "", *(mean_entry(rows, VIEWS.name, name, 3) for name in others)])
    return Table("Memory views", lines, terminal_columns=0)


def _logging(cell: Cell) -> list[str]:
    regions, pages, size, log_ns, flusher_ns = (
        int(cell.statistics.get(key, 0))
        for key in ("regions", "log_pages", "log_bytes", "log_ns", "keeper_ns")
    )
    threads_ns = (cell.statistics_cpu_seconds or 0) * 1e9 - flusher_ns
    if threads_ns <= 0:
        return [ABSENT] * 5
    return [
        f"{regions:,}",
        f"{pages:,}",
        mebibytes(size),
        f"{log_ns / threads_ns:.1%}",
        f"{flusher_ns / 1e6:,.0f}",
    ]


def _cpu(cell: Cell) -> str:
    return f"{geometric_mean(cell.cpu_times):.3f}" if cell.cpu_times else ABSENT


def _costs(rows: Sequence[Row]) -> Table:
    logging = ["Regions", "Pages logged", "MiB logged", "In logging", "Flusher, ms"]
    lines = [
        ["Program", "Configuration", "A kill would have lost", "Time, s", "CPU, s", "Extra MiB", *logging]
    ]
    for row in rows:
        for name, cell in list(row.items())[1:]:
            time = cell.time()
            seconds = entry(cell, time and Estimate(time.value), 3)
            extra = mebibytes(goals.extra_bytes(row, name))
            lines.append(
                [cell.work.label, name, figures.loss([cell]), seconds, _cpu(cell), extra, *_logging(cell)]
            )
    return Table("Costs", lines, 3, terminal_columns=0)


def _inputs(rows: Sequence[Row]) -> Table:
    lines = [
        [cell.work.label, cell.work.input, _cpu(cell), mebibytes(cell.peak_bytes)]
        for cell in map(first, rows)
    ]
    return Table(
        "Inputs", [["Program", "Input", "Native CPU, s", "Native peak, MiB"], *lines], 2, terminal_columns=0
    )


def _plot_overhead(title: str, rows: Sequence[Row], path: Path) -> None:
    series = {}
    for name in _compared(rows):
        ratios = {first(row).work.label: row[name].over(first(row)) for row in rows}
        ratios[_MEAN] = mean_ratio(rows, name, NATIVE.name)[0]
        series[name] = {group: ratio for group, ratio in ratios.items() if ratio}
    plots.ratio_bars(path, title, "time over native", list(ratios), series)


def _plot_scaling(title: str, rows: Sequence[Row], path: Path) -> None:
    panels: dict[str, dict[str, dict[float, Estimate]]] = {}
    for row in rows:
        work = first(row).work
        # With native last, the others have the colours that they have as bars.
        for name in (*_compared(rows), NATIVE.name):
            points = panels.setdefault(work.label, {}).setdefault(name, {})
            if time := row[name].time():
                points[work.threads] = time
    plots.lines(path, title, plots.Axis("threads", logarithmic=True), plots.Axis("seconds"), panels)


def _of_one_length(suite: Suite, measured: Sequence[Row]) -> Iterator[Part]:
    length = first(measured[0]).work.length
    stem = suite.name + ("-long" if length else "")
    counts = sorted({first(row).work.threads for row in measured})
    if len(counts) > 1:
        yield Plot(
            f"{stem}-scaling.svg", "Time against threads", partial(_plot_scaling, suite.title, measured)
        )
    for threads in counts:
        rows = [row for row in measured if first(row).work.threads == threads]
        title = f"{suite.title}, {count_threads(threads)}{length}"
        yield _times(title, rows)
        if _compared(rows):
            yield Plot(f"{stem}-{threads}.svg", "Time over native", partial(_plot_overhead, title, rows))
        if VIEWS.name in rows[0]:
            yield _memory_views(rows)
        yield from (_costs(rows), _inputs(rows))


def describe(suites: Mapping[str, Suite], results: Results) -> Iterator[Part]:
    for name in dict.fromkeys(cell.work.suite for cell in results.cells):
        suite = suites[name]
        measured = [row for row in results.rows() if first(row).work.suite == name]
        yield f"# {suite.title}\n\n{suite.provenance}"
        for length in dict.fromkeys(first(row).work.length for row in measured):
            yield from _of_one_length(suite, [row for row in measured if first(row).work.length == length])
    yield "# All suites"
    yield figure_table("Geometric means, over the peer's", results)
    yield goals.table(suites, results)
