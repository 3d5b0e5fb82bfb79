"""The project's goals for these suites, and whether the results meet them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness import summary
from harness.configurations import NATIVE, NONE, VIEWS
from harness.results import Results
from harness.selection import SUITES
from harness.stats import Estimate
from harness.summary import Row

_MIB = 2**20
# The goal is the touched persistent data plus a bounded amount for each thread. The native peak stands for
# the first, and this for the second.
_MIB_PER_THREAD = 16
_VIEWS_OVER_NONE = 1.01
# What the SMV paper reports for PARSEC, on its patched kernel.
_SMV_OVER_NATIVE = 1.0207


@dataclass(frozen=True)
class _Goal:
    configuration: str
    mean: float | None = None
    worst: float | None = None


_FOR_THE_14 = (
    _Goal(NONE, 1.05),
    _Goal("private", 1.25, 2.5),
    _Goal("shared", 1.10, 1.4),
    _Goal(VIEWS),
    _Goal("resume", 1.05),
)
_GROUPS = {
    "our 14 look-alikes": (("phoenix-like", "parsec-like"), _FOR_THE_14),
    "Phoenix and PARSEC": (("phoenix", "parsec"), _FOR_THE_14),
    "the tools": (("tools",), (_Goal("private", worst=1.6), _Goal("shared", worst=1.2))),
}


@dataclass(frozen=True)
class _Finding:
    goal: str
    measured: str
    met: bool
    programs: int
    within_noise: bool = False

    def verdict(self, expected_programs: int) -> str:
        text = "met" if self.met else "missed"
        if self.within_noise:
            text += ", within noise"
        if self.programs < expected_programs:
            text += f", on {self.programs} of {expected_programs}"
        return text


def _is_unsure(limit: float, ratio: Estimate) -> bool:
    return ratio.interval is not None and ratio.interval[0] <= limit <= ratio.interval[1]


def _judge(what: str, limit: float, ratio: Estimate, programs: int, whose: str = "") -> _Finding:
    measured = f"{ratio.value:.2f}× {whose}".strip()
    return _Finding(
        f"{what} ≤ {limit:.2f}×", measured, ratio.value <= limit, programs, _is_unsure(limit, ratio)
    )


def _time_findings(rows: Sequence[Row], goal: _Goal) -> Iterator[_Finding]:
    ratios = {row.native.program: ratio for row in rows if (ratio := row.ratio(goal.configuration))}
    if goal.mean and (mean := summary.mean_ratio(rows, goal.configuration)):
        yield _judge("geometric mean", goal.mean, mean, len(ratios))
    if goal.worst and ratios:
        worst = max(ratios, key=lambda program: ratios[program].value)
        yield _judge("each", goal.worst, ratios[worst], len(ratios), f"({worst})")


def _views_findings(rows: Sequence[Row]) -> Iterator[_Finding]:
    for over, limit, source in ((NONE, _VIEWS_OVER_NONE, ""), (NATIVE, _SMV_OVER_NATIVE, " (SMV's PARSEC)")):
        if mean := summary.mean_ratio(rows, VIEWS, over):
            programs = sum(row.ratios(VIEWS, over) is not None for row in rows)
            goal = f"geometric mean ≤ {limit:g}× {over}{source}"
            yield _Finding(goal, f"{mean.value:.3f}×", mean.value <= limit, programs, _is_unsure(limit, mean))


def _memory_findings(rows: Sequence[Row], configuration: str) -> Iterator[_Finding]:
    margins = []
    for row in rows:
        if (extra := row.extra_bytes(configuration)) is not None:
            allowed = (row.native.peak_bytes or 0) / _MIB + row.native.threads * _MIB_PER_THREAD
            margins.append((extra / _MIB / allowed, extra / _MIB, allowed, row.native.program))
    if margins:
        share, used, allowed, program = max(margins)
        goal = f"extra memory ≤ native + {_MIB_PER_THREAD} MiB a thread"
        yield _Finding(goal, f"{used:.0f} of {allowed:.0f} MiB ({program})", share <= 1, len(margins))


def table(results: Results, threads: int) -> list[list[str]]:
    """Empty if nothing that has a goal was measured."""
    lines = []
    for group, (suites, goals) in _GROUPS.items():
        rows = summary.rows(results, suites, threads)
        expected = sum(len(SUITES[suite].programs) for suite in suites)
        for goal in goals:
            if goal.configuration not in summary.compared(results):
                continue
            findings = list(_time_findings(rows, goal))
            if goal.configuration == VIEWS:
                findings += _views_findings(rows)
            elif goal.configuration != NONE:
                findings += _memory_findings(rows, goal.configuration)
            for each in findings:
                lines.append([group, goal.configuration, each.goal, each.measured, each.verdict(expected)])
    return [["Programs", "Configuration", "Goal", "Measured", "Verdict"], *lines] if lines else []
