"""The figures that follow from the raw results, at one number of threads."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness import stats
from harness.configurations import NATIVE
from harness.results import Cell, Results
from harness.stats import Estimate


@dataclass(frozen=True)
class Row:
    """One program in all its configurations."""

    cells: dict[str, Cell]
    repetitions: int

    @property
    def native(self) -> Cell:
        return self.cells[NATIVE]

    def samples(self, configuration: str) -> list[float] | None:
        """None unless every repetition gave a time that can be used."""
        cell = self.cells[configuration]
        return cell.seconds if len(cell.seconds) == self.repetitions and not cell.failed else None

    def seconds(self, configuration: str) -> Estimate | None:
        samples = self.samples(configuration)
        return stats.geometric_mean(samples) if samples else None

    def ratios(self, configuration: str, over: str = NATIVE) -> list[float] | None:
        samples, baseline = self.samples(configuration), self.samples(over)
        return stats.paired_ratios(samples, baseline) if samples and baseline else None

    def ratio(self, configuration: str, over: str = NATIVE) -> Estimate | None:
        ratios = self.ratios(configuration, over)
        return stats.geometric_mean(ratios) if ratios else None

    def extra_bytes(self, configuration: str) -> int | None:
        peak, baseline = self.cells[configuration].peak_bytes, self.native.peak_bytes
        return None if peak is None or baseline is None else peak - baseline


def rows(results: Results, suites: Sequence[str], threads: int) -> list[Row]:
    programs: dict[tuple[str, str], dict[str, Cell]] = {}
    for cell in results.cells:
        if cell.suite in suites and cell.threads == threads:
            programs.setdefault((cell.suite, cell.program), {})[cell.configuration] = cell
    return [Row(cells, results.repetitions) for cells in programs.values()]


def compared(results: Results) -> list[str]:
    return [each.name for each in results.configurations if each.name != NATIVE]


def mean_ratio(programs: Sequence[Row], configuration: str, over: str = NATIVE) -> Estimate | None:
    """Over the programs that have a ratio. Each repetition gives one sample of the mean."""
    series = [ratios for row in programs if (ratios := row.ratios(configuration, over))]
    if not series:
        return None
    return stats.geometric_mean([statistics.geometric_mean(each) for each in zip(*series, strict=True)])


def logging_share(cell: Cell) -> float | None:
    if cell.statistics_cpu_seconds is None:
        return None
    threads_ns = cell.statistics_cpu_seconds * 1e9 - int(cell.statistics.get("keeper_ns", 0))
    return int(cell.statistics.get("log_ns", 0)) / threads_ns if threads_ns > 0 else None
