"""The command line."""

import argparse
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from experiments.driver import (
    delay,
    density,
    memcached,
    pagerank,
    peers,
    pools,
    recovery,
    resume,
    safety,
    server,
    spaces,
    tokyo,
)
from experiments.driver.model import Medium, Protocol, Row, Size
from experiments.driver.report import Report
from experiments.driver.runner import Runner
from harness import machine, plots, process
from harness.errors import UsageError

_PLANS = {
    "density": density.plan,
    "delay": delay.plan,
    "pagerank": pagerank.plan,
    "recovery": recovery.plan,
    "resume": resume.plan,
    "tokyo": tokyo.plan,
    "peers": peers.plan,
    "memcached": memcached.plan,
    "spaces": spaces.plan,
    "pools": pools.plan,
    "safety": safety.plan,
}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Runs one experiment; see docs/experiments.md.")
    add = parser.add_argument
    add("experiment", choices=_PLANS)
    add("--size", choices=[size.value for size in Size], default="medium", help="small only checks results")
    add("--repeats", type=_positive, metavar="N", help="default: 3, or 1 at the small size")
    add("--only", default="", metavar="TEXT", help="run the rows whose label contains this")
    add("--list", action="store_true", help="print each cell's command instead of running it")
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="default: build")
    add("--output", type=Path, metavar="DIR", help="for the reports; default: BUILD/bench/results/EXPERIMENT")
    add("--disk", type=Path, metavar="DIR", help="for stores on a disk; default: the output directory")
    add("--tmpfs", type=Path, default=Path("/dev/shm"), metavar="DIR", help="for stores as on pmem")
    add("--timeout", type=_positive, default=300, metavar="SECONDS", help="for each run; default: 300")
    add("--no-plot", action="store_true", help="leave the plot out of the report")
    return parser.parse_args()


def _select(rows: Sequence[Row], text: str) -> list[Row]:
    if chosen := [row for row in rows if text in row.label]:
        return chosen
    raise UsageError(f"no row's label contains {text!r}; they are: " + "; ".join(row.label for row in rows))


def _check_programs(rows: Sequence[Row], programs: Path, experiment: str) -> None:
    for cell in (cell for row in rows for cell in row.cells):
        if not (programs / cell.program).is_file():
            raise UsageError(f"{programs / cell.program} is not built: run `make bench-{experiment}`")
        if cell.protocol is Protocol.SERVE and not shutil.which(server.PROGRAM):
            raise UsageError(f"{server.PROGRAM} is not installed: run `scripts/install-packages bench`")


def _describe_media(rows: Sequence[Row], directories: Mapping[Medium, Path]) -> dict[str, str]:
    used = {Medium.DISK} | {cell.side.medium for row in rows for cell in row.cells}
    descriptions = {}
    for medium in (medium for medium in Medium if medium in used):
        directory = directories[medium]
        if not directory.is_dir() or not os.access(directory, os.W_OK):
            raise UsageError(f"{directory} is not a writable directory: give another with --{medium.value}")
        kind = machine.file_system(directory)
        if medium is Medium.DISK and kind in ("tmpfs", "ramfs"):
            kind += ", which is NOT a disk: syncs cost nothing there"
            print(f"warning: {directory} is on {kind}; choose a directory with --disk", file=sys.stderr)
        descriptions[f"File system of --{medium.value}"] = kind
    return descriptions


def _run(options: argparse.Namespace) -> int:
    size = Size(options.size)
    experiment = _PLANS[options.experiment](size)
    rows = _select(experiment.rows, options.only)
    output: Path = options.output or options.build / "bench/results" / options.experiment
    directories = {Medium.DISK: (options.disk or output).resolve(), Medium.TMPFS: options.tmpfs.resolve()}
    runner = Runner(options.build.resolve(), directories, options.timeout)
    if options.list:
        for row in rows:
            for cell in row.cells:
                print(
                    f"# {row.label}: {cell.side.name} (on {cell.side.medium.value})\n{runner.command(cell)}"
                )
        return 0

    _check_programs(rows, runner.programs, options.experiment)
    output.mkdir(parents=True, exist_ok=True)
    repeats = options.repeats or size.pick(1, 3)
    conditions = {"Size": size.value, "Repetitions": str(repeats), **_describe_media(rows, directories)}
    conditions |= machine.describe()
    report = Report(experiment, runner.measure(rows, repeats), conditions)
    print(report.text())

    report.write_json(output / "results.json", runner)
    plot = None
    if plots.available() and not options.no_plot and not report.failures():
        plot = output / "plot.svg"
        report.write_plot(plot)
    report.write_markdown(output / "report.md", plot)
    if size is Size.SMALL:
        print("\nThe small size checks results. Its times mean little.")
    print(f"\nThe report is {output / 'report.md'}")
    return 1 if report.failures() else 0


def main() -> int:
    options = _parse()
    process.treat_termination_as_interrupt()
    try:
        return _run(options)
    except (UsageError, OSError) as error:
        print(f"{options.experiment}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
