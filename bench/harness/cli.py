"""The command line."""

import argparse
import math
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from harness import process, report, results, rounds
from harness.configurations import Medium, preloadable
from harness.errors import UsageError
from harness.placement import Topology
from harness.plan import Benchmark, HasFeature, Size

# Of --minutes. The rest is for removing the last store and writing the report.
_SHARE_FOR_MEASURING = 0.99


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see --help)")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def amount(unit: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not 0 < number <= 1e6:
            raise argparse.ArgumentTypeError(f"'{text}' is not a number of {unit} above 0, up to a million")
        return number

    return parse


def path(text: str) -> Path:
    # Each program runs in a directory of its own.
    return Path(text).absolute()


def _add_flags(parser: _Parser, benchmark: Benchmark) -> None:
    add = parser.add_argument
    add("--size", type=Size, choices=list(Size), default=Size.MEDIUM, help="small only checks results")
    usual = (
        f"until within {benchmark.precision:g}%%"
        if benchmark.precision
        else benchmark.repetitions(Size.MEDIUM)
    )
    add("--repetitions", "--repeats", type=count, metavar="N", help=f"timed runs of each (default: {usual})")
    add(
        "--precision", type=amount("percent"), metavar="PERCENT", help="repeat until intervals are this close"
    )
    add("--minutes", type=amount("minutes"), default=120, help="for the whole command (default: %(default)s)")
    add(
        "--timeout",
        type=amount("seconds"),
        default=benchmark.timeout,
        help="seconds for a run (default: %(default)s)",
    )
    add("--only", default="", metavar="TEXT", help="run the rows whose label or group has this")
    add("--list", action="store_true", help="print each cell's command instead of running it")
    add("--baseline", type=path, metavar="DIR", help="another build, to run side by side with this one")
    add("--library", type=path, metavar="PATH", help="to preload (default: BUILD/lib/libnvthreads.so)")
    add("--work-dir", type=path, metavar="DIR", help="for inputs and scratch files")
    add("--disk", "--store-dir", type=path, metavar="DIR", help="for stores (default: the work directory)")
    add("--tmpfs", "--nvm-dir", type=path, default="/dev/shm", metavar="DIR", help="for stores as on pmem")
    add("--output", type=path, metavar="DIR", help="for the results and the report")
    add("--no-plots", "--no-plot", action="store_true", help="write the report without plots")
    add("--report", type=path, metavar="JSON", help="measure nothing; write the report beside these results")


def _features_of(build: Path) -> HasFeature:
    """Make writes the list. Without one nothing is built yet, and a later message says what to build."""
    listed = build / "bench/features"
    return {None, *listed.read_text().split()}.__contains__ if listed.exists() else lambda _: True


def _parse(
    arguments: list[str], benchmarks: Sequence[Benchmark], build: Path
) -> tuple[Benchmark, argparse.Namespace]:
    """The first benchmark is the default."""
    early = _Parser(add_help=False, allow_abbrev=False)
    early.add_argument("--build", type=path, default=build, metavar="DIR", help="what make has built")
    has_feature = _features_of(early.parse_known_args(arguments)[0].build)
    offered = {each.name: each for each in benchmarks if has_feature(each.feature)}
    is_named = bool(arguments) and not arguments[0].startswith("-")
    if is_named and arguments[0] not in offered:
        raise UsageError(f"'{arguments[0]}' is not one of {', '.join(offered)}")
    benchmark = offered[arguments[0]] if is_named else benchmarks[0]

    summaries = "".join(f"  {name:<10} {each.method.splitlines()[0]}\n" for name, each in offered.items())
    parser = _Parser(
        prog="bench/run",
        usage="%(prog)s [BENCHMARK] [FLAG...]",
        description=benchmark.method,
        epilog=f"benchmarks:\n{summaries}\nThe status is 1 if a run failed, and 2 for wrong usage.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        parents=[early],
        allow_abbrev=False,
    )
    _add_flags(parser, benchmark)
    benchmark.add_flags(parser, has_feature)
    flags = parser.parse_args(arguments[1:] if is_named else arguments)

    is_default = benchmark is benchmarks[0]
    usual_output = flags.build / "bench/results" / ("" if is_default else benchmark.name)
    flags.output = flags.output or (flags.report.parent if flags.report else usual_output)
    has_inputs = "suites" in flags
    flags.work_dir = flags.work_dir or (flags.build / "bench/work" if has_inputs else flags.output)
    flags.media = {Medium.DISK: flags.disk or flags.work_dir, Medium.TMPFS: flags.tmpfs}
    flags.library = flags.library or flags.build / "lib/libnvthreads.so"
    if not (flags.precision or flags.repetitions or flags.size is Size.SMALL):
        flags.precision = benchmark.precision
    flags.repetitions = flags.repetitions or benchmark.repetitions(flags.size)
    flags.invocation = shlex.join(["bench/run", *arguments])
    flags.has_feature = has_feature
    flags.deadline = time.monotonic() + 60 * flags.minutes * _SHARE_FOR_MEASURING
    if flags.baseline:
        preloadable(flags.baseline / "lib/libnvthreads.so")
    return benchmark, flags


def _run(arguments: list[str], benchmarks: Sequence[Benchmark], build: Path) -> int:
    benchmark, flags = _parse(arguments, benchmarks, build)
    if flags.report:
        measured = results.load(flags.report)
        benchmark = next((each for each in benchmarks if each.name == measured.benchmark), benchmark)
    else:
        flags.topology = Topology()
        plan = benchmark.plan(flags)
        rows = rounds.lay_out(plan, flags)
        if flags.list:
            for entry in rounds.entries(rows):
                print(f"# {entry.cell.label} (on {entry.trial.configuration.medium})\n{entry.cell.command}")
            return 0
        measured = rounds.measure(benchmark, plan.title, rows, flags)
    print(
        report.write(measured, benchmark.describe(measured), benchmark.method, flags.output, flags.no_plots)
    )
    return 1 if any(cell.failed for cell in measured.cells) else 0


def main(arguments: list[str], benchmarks: Sequence[Benchmark], default_build: Path) -> int:
    process.treat_termination_as_interrupt()
    try:
        return _run(arguments, benchmarks, default_build)
    except (UsageError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bench/run: interrupted; --report shows any rounds that had finished", file=sys.stderr)
        return 130
