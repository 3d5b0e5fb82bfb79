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


def _t_quantile(freedom: float) -> float:
    if freedom < len(_T):
        whole = int(freedom)
        # Its logarithm is nearly linear in 1 / freedom.
        part = (1 - whole / freedom) * (whole + 1)
        return _T[whole - 1] * math.pow(_T[whole] / _T[whole - 1], part)
    # The expansion about the normal quantile, which is within 0.003 from here on.
    return 1.96 + 2.372 / freedom + 2.823 / freedom**2


def geometric_mean(samples: Sequence[float]) -> Estimate:
    """The samples must be positive and independent."""
    return mean_of_rows([samples])


def mean_of_rows(rows: Sequence[Sequence[float]]) -> Estimate:
    """The geometric mean of the rows' own. A row has a sample for each of its rounds.

    Every row's spread adds degrees of freedom, as Satterthwaite counts them, so two rounds give a useful
    interval. Rows with one sample are charged the spread between the rows, which includes their noise.
    """
    logs = [[math.log(sample) for sample in row] for row in rows]
    means = [statistics.fmean(row) for row in logs]
    mean = statistics.fmean(means)
    # Each is a variance, and its degrees of freedom.
    terms = [(statistics.variance(row) / len(row), len(row) - 1) for row in logs if len(row) > 1]
    if singles := len(logs) - len(terms):
        if len(logs) == 1:
            return Estimate(math.exp(mean))
        terms.append((singles * statistics.variance(means), len(logs) - 1))
    total = sum(variance for variance, _ in terms)
    freedom = total**2 / sum(variance**2 / each for variance, each in terms) if total else 1
    error = math.sqrt(total) / len(logs)
    # What disturbs all rows of a round alike shows only between the rounds.
    if len(rounds := [statistics.fmean(each) for each in zip(*logs, strict=False)]) > 1:
        error = max(error, statistics.stdev(rounds) / math.sqrt(len(rounds)))
    margin = _t_quantile(max(1, freedom)) * error
    return Estimate(math.exp(mean), (math.exp(mean - margin), math.exp(mean + margin)))


def paired(samples: Sequence[float], baseline: Sequence[float]) -> list[float]:
    """Divides each sample by the baseline's from the same round, which cancels the machine's slow drift."""
    return [sample / base for sample, base in zip(samples, baseline, strict=True)]


def ratio(samples: Sequence[float], baseline: Sequence[float]) -> Estimate:
    return geometric_mean(paired(samples, baseline))
