"""The project's goals for the suites, and whether the results meet them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.figures import Figure
from harness.report import Table
from harness.results import Goal, Results, Row, count_threads, first, mean_ratio
from suites.workload import Suite

_MIB = 2**20
# The goal is the touched persistent data plus a bounded amount for each thread. The native peak stands for
# the first, and this for the second.
_MIB_PER_THREAD = 16


@dataclass(frozen=True)
class _Goal:
    configuration: str
    mean: float
    worst: float | None = None
    over: str = "native"
    source: str = ""
    bounds_memory: bool = True


_FOR_THE_14 = (
    _Goal("none", 1.05, bounds_memory=False),
    _Goal("tracked", 1.20, 2.0),
    _Goal("private", 1.25, 2.5),
    _Goal("shared", 1.08, 1.4),
    _Goal("views", 1.01, over="none", bounds_memory=False),
    # What the SMV paper reports, on its patched kernel.
    _Goal("views", 1.0207, source=" (SMV's PARSEC)", bounds_memory=False),
    _Goal("resume", 1.05),
)
_GROUPS = {
    "our 14 look-alikes": (("phoenix-like", "parsec-like"), _FOR_THE_14),
    "Phoenix and PARSEC": (("phoenix", "parsec"), _FOR_THE_14),
    "the tools": (("tools",), (_Goal("tracked", 1.5), _Goal("private", 1.5), _Goal("shared", 1.10))),
}


def group_of(suite: Suite) -> str:
    return next(group for group, (names, _) in _GROUPS.items() if suite.name in names)


def for_the_mean(group: str, configuration: str) -> Goal | None:
    goals = (goal for goal in _GROUPS[group][1] if goal.configuration == configuration)
    return next((Goal(goal.mean, goal.over, goal.worst) for goal in goals), None)


def extra_bytes(row: Row, name: str) -> int | None:
    peak, native = row[name].peak_bytes, first(row).peak_bytes
    return None if peak is None or native is None else peak - native


def _findings(rows: Sequence[Row], goal: _Goal) -> Iterator[tuple[str, str, str, int]]:
    """The goal, what was measured, the verdict, and the number of programs behind it."""
    name = goal.configuration
    mean, count = mean_ratio(rows, name, goal.over)
    if mean:
        text = f"geometric mean ≤ {goal.mean:g}× {goal.over}{goal.source}"
        yield text, f"{mean.value:.3f}×", mean.verdict(goal.mean), count
    if goal.worst and (slowest := Figure(rows, name, goal.over).worst()):
        worst, program = slowest
        yield f"each ≤ {goal.worst:g}×", f"{worst.value:.2f}× ({program})", worst.verdict(goal.worst), count
    margins = []
    for row in rows:
        if (extra := extra_bytes(row, name)) is not None:
            native = first(row)
            allowed = (native.peak_bytes or 0) / _MIB + native.work.threads * _MIB_PER_THREAD
            margins.append((extra / _MIB / allowed, extra / _MIB, allowed, native.work.label))
    if goal.bounds_memory and margins:
        share, used, allowed, program = max(margins)
        text = f"extra memory ≤ native + {_MIB_PER_THREAD} MiB a thread"
        yield (
            text,
            f"{used:.0f} of {allowed:.0f} MiB ({program})",
            "met" if share <= 1 else "missed",
            len(margins),
        )


def table(suites: Mapping[str, Suite], results: Results) -> Table:
    threads = max(cell.work.threads for cell in results.cells)
    measured = [row for row in results.rows() if first(row).work.threads == threads]
    lines = [["Programs", "Configuration", "Goal", "Measured", "Verdict", "Durability (native has none)"]]
    for group, (names, goals) in _GROUPS.items():
        expected = sum(len(suites[name].programs) for name in names)
        for goal in goals:
            rows = [row for row in measured if first(row).work.suite in names and goal.configuration in row]
            if not rows:
                continue
            cell = rows[0][goal.configuration]
            for text, figure, verdict, count in _findings(rows, goal):
                verdict += f", on {count} of {expected}" if count < expected else ""
                lines.append(
                    [group, cell.configuration, text, figure, verdict, f"{cell.durability}; {cell.store}"]
                )
    return Table(f"Goals at {count_threads(threads)}", lines, 6, terminal_columns=5)
