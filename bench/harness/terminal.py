"""The summary on standard output."""

from harness import contents, goals, summary, tables
from harness.results import Results, count_threads


def render(results: Results) -> str:
    parts = []
    for threads in results.placements:
        for suite in results.suites:
            if rows := summary.rows(results, [suite.name], threads):
                heading = f"{suite.title}: {results.size}, {count_threads(threads)}"
                parts.append(f"{heading}\n{tables.plain(contents.times(results, rows))}")
    parts.append(tables.plain(contents.durability(results), text_columns=3))
    if table := goals.table(results, threads := max(results.placements)):
        parts.append(f"Goals at {count_threads(threads)}\n{tables.plain(table, text_columns=5)}")
    return "\n\n".join([*parts, "\n".join(contents.verdict(results))])
