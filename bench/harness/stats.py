"""Geometric means with 95% confidence intervals.

Times and ratios are averaged as logarithms, so that twice as slow and twice as fast cancel.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# Student's t at 97.5%, from one degree of freedom up.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True)
class Estimate:
    """A value, and its interval unless there was only one sample."""

    value: float
    interval: tuple[float, float] | None = None

    @property
    def margin(self) -> float:
        """How far the interval reaches above the value, as a part of it."""
        return self.interval[1] / self.value - 1 if self.interval else math.inf

    def map(self, rising: Callable[[float], float]) -> "Estimate":
        interval = self.interval and (rising(self.interval[0]), rising(self.interval[1]))
        return Estimate(rising(self.value), interval)

    def verdict(self, most: float) -> str:
        verdict = "met" if self.value <= most else "missed"
        if self.interval is None:
            return f"{verdict}, from one run"
        return verdict + (", within noise" if self.interval[0] <= most <= self.interval[1] else "")

    def format(self, digits: int | None = 2) -> str:
        """None gives three significant digits, for a table that spans several orders of magnitude."""
        if digits is None:
            digits = max(0, 2 - math.floor(math.log10(self.value)))
        text = f"{self.value:.{digits}f}"
        if self.interval is None:
            return text
        low, high = self.interval
        return f"{text} [{low:.{digits}f}, {high:.{digits}f}]"


def _t_quantile(freedom: int) -> float:
    if freedom <= len(_T):
        return _T[freedom - 1]
    # The expansion about the normal quantile, which is within 0.003 from here on.
    return 1.96 + 2.372 / freedom + 2.823 / freedom**2


def geometric_mean(samples: Sequence[float]) -> Estimate:
    """The samples must be positive and independent."""
    logs = [math.log(sample) for sample in samples]
    mean = statistics.fmean(logs)
    if len(logs) < 2:
        return Estimate(math.exp(mean))
    margin = _t_quantile(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return Estimate(math.exp(mean), (math.exp(mean - margin), math.exp(mean + margin)))


def ratio(samples: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """Divides each sample by the baseline's from the same round, which cancels the machine's slow drift."""
    return geometric_mean([sample / base for sample, base in zip(samples, baseline, strict=True)])
