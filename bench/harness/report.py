"""The Markdown report."""

from collections.abc import Iterator
from pathlib import Path

from harness import contents, figures, goals, plots, summary, tables
from harness.configurations import VIEWS
from harness.results import Results, count_threads
from harness.workload import Suite

_METHOD = """\
A time is the wall time from start to exit. The configurations take turns, and each time is divided by the
native time of the same round. Figures are geometric means, with 95% intervals in brackets if there was more
than one repetition. Timed runs use a temporary store, which is discarded at exit: they pay for logging and
syncing while they run, but not for a last sync or group commit.

The counts and the memory come from one extra run, whose last group commit is included. "In logging" is the
time that the program's threads spent in faults, comparing, logging and waiting for the log, over their CPU
time; waiting can take it past 100%. "Keeper" is the CPU time of the background thread. Memory is the sampled
peak of anonymous Pss, page tables and memfd pages, over all of the program's processes. "Extra" is that peak
less the native one. Mapped files and the store are not counted.

Under `views`, untimed audits of the same program and input first write a policy. "Sites shared" counts the
allocation sites in it, whose blocks all threads may use."""


def _list(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _opening(results: Results) -> Iterator[str]:
    yield "# Benchmark report"
    yield f"`{results.invocation}`"
    yield f"Measured at {results.date}. Size: {results.size}. Repetitions: {results.repetitions}."
    yield _list(contents.verdict(results))
    yield "## Configurations"
    settings = [
        " ".join(f"`{name}={value}`" for name, value in each.environment.items())
        for each in results.configurations
    ]
    lines = zip(contents.durability(results), ["Settings", *settings], strict=True)
    yield tables.markdown([[*line, setting] for line, setting in lines], text_columns=4)
    if table := goals.table(results, threads := max(results.placements)):
        yield f"## Goals at {count_threads(threads)}"
        stores = {each.name: f"{each.durability}; {each.medium}" for each in results.configurations}
        lines = zip(
            table, ["Durability (native has none)", *(stores[line[1]] for line in table[1:])], strict=True
        )
        yield tables.markdown([[*line, store] for line, store in lines], text_columns=6)


def _suite(results: Results, suite: Suite, plot_directory: Path | None) -> Iterator[str]:
    measured = {threads: summary.rows(results, [suite.name], threads) for threads in results.placements}
    measured = {threads: rows for threads, rows in measured.items() if rows}
    if not measured:
        return
    yield f"## {suite.title}"
    yield suite.provenance
    if plot_directory and len(measured) > 1:
        figures.scaling(path := plot_directory / f"{suite.name}-scaling.svg", results, suite)
        yield f"![Time against threads]({path.name})"
    for threads, rows in measured.items():
        yield f"### {suite.title}, {count_threads(threads)}"
        yield tables.markdown(contents.times(results, rows))
        if summary.compared(results):
            if plot_directory:
                figures.overhead(
                    path := plot_directory / f"{suite.name}-{threads}.svg", results, suite, threads
                )
                yield f"![Time over native]({path.name})"
            if VIEWS in summary.compared(results):
                yield tables.markdown(contents.memory_views(rows))
            yield tables.markdown(contents.costs(results, rows), text_columns=2)
        yield tables.markdown(contents.inputs(rows), text_columns=2)


def _closing(results: Results) -> Iterator[str]:
    if messages := [f"{cell.label}: `{message}`" for cell in results.cells for message in cell.messages]:
        yield "## Messages from the library"
        yield _list(messages)
    yield "## Machine"
    placements = {f"Placement of {count_threads(count)}": text for count, text in results.placements.items()}
    yield tables.markdown([("What", "Value"), *(results.machine | placements).items()], text_columns=2)
    yield "## Method"
    yield _METHOD


def write(results: Results, directory: Path, wants_plots: bool) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    parts = list(_opening(results))
    if wants_plots and not plots.available():
        parts.append(f"{plots.HOW_TO_GET_PLOTS} Then `bench/run --report results.json` adds them here.")
    for suite in results.suites:
        parts += _suite(results, suite, directory if wants_plots and plots.available() else None)
    path = directory / "report.md"
    path.write_text("\n\n".join([*parts, *_closing(results)]) + "\n", encoding="utf-8")
    return path
