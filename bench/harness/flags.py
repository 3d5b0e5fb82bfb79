"""The command line."""

import argparse
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NoReturn

from harness import configurations
from harness.errors import UsageError
from harness.selection import SUITES
from harness.workload import SIZES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see --help)")


def _names(known: Collection[str] | None = None) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if known is not None and name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return text.split(",")

    return parse


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _counts(text: str) -> list[int]:
    return sorted({_count(part) for part in text.split(",")})


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e6:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0, up to a million")
    return seconds


def _path(text: str) -> Path:
    # Each program runs in a directory of its own.
    return Path(text).absolute()


def _add_choices(parser: _Parser) -> None:
    add = parser.add_argument_group("what to measure (a LIST has commas)").add_argument
    add(
        "--suites",
        type=_names(SUITES),
        default=[],
        metavar="LIST",
        help=f"of {', '.join(SUITES)} (default: the first two, unless a real suite is given)",
    )
    add("--programs", type=_names(), default=[], metavar="LIST", help="only these programs")
    add(
        "--configs",
        type=_names(configurations.NAMES),
        default=configurations.NAMES,
        metavar="LIST",
        help=f"of {', '.join(configurations.NAMES)} (default: all; native always runs, and none with views)",
    )
    add("--rival", type=_path, action="append", default=[], metavar="FILE", help="add a library as a column")
    add("--size", choices=SIZES, default="medium", help="of the inputs (default: medium)")
    add("--threads", type=_counts, metavar="LIST", help="several counts measure scaling (default: the cores)")
    add("--repetitions", type=_count, default=5, metavar="N", help="timed runs of each (default: 5)")
    add("--timeout", type=_seconds, default=600, metavar="SECONDS", help="for one run (default: 600)")


def _add_sources(parser: _Parser, build: Path) -> None:
    add = parser.add_argument_group("programs and inputs").add_argument
    add("--build", type=_path, default=build, metavar="DIR", help="what make has built (default: build)")
    add("--library", type=_path, metavar="PATH", help="ours (default: BUILD/lib/libnvthreads.so)")
    add("--phoenix", type=_path, metavar="DIR", help="run the real Phoenix from this built tree")
    add("--parsec", type=_path, metavar="DIR", help="run the real PARSEC from this built tree")
    add("--parsec-input", metavar="SET", help="(default, by size: simsmall, simlarge or native)")
    add("--parsec-build", metavar="NAME", help="parsecmgmt's -c (default: gcc-pthreads, else gcc)")
    add("--tools-input", type=_path, metavar="FILE", help="(default: a tar of the system's files)")


def _add_destinations(parser: _Parser) -> None:
    add = parser.add_argument_group("where things go").add_argument
    add("--work-dir", type=_path, metavar="DIR", help="inputs and scratch files (default: BUILD/bench/work)")
    add("--store-dir", type=_path, metavar="DIR", help="the stores (default: the work directory)")
    add("--nvm-dir", type=_path, default="/dev/shm", metavar="DIR", help="paper's store (default: /dev/shm)")
    add("--output", type=_path, metavar="DIR", help="results and report (default: BUILD/bench/results)")
    add("--no-plots", action="store_true", help="write the report without plots")
    add("--report", type=_path, metavar="JSON", help="measure nothing; write the report beside these results")


def parse(arguments: list[str], default_build: Path) -> argparse.Namespace:
    parser = _Parser(
        prog="bench/run",
        usage="%(prog)s [FLAG...]",
        description="Times programs natively and under the library, and checks their output.",
        epilog="The status is 1 if a run failed, and 2 for wrong usage. See docs/benchmarking.md.",
        allow_abbrev=False,
    )
    _add_choices(parser)
    _add_sources(parser, default_build)
    _add_destinations(parser)
    flags = parser.parse_args(arguments)
    flags.library = flags.library or flags.build / "lib/libnvthreads.so"
    flags.work_dir = flags.work_dir or flags.build / "bench/work"
    flags.store_dir = flags.store_dir or flags.work_dir
    flags.output = flags.output or (flags.report.parent if flags.report else flags.build / "bench/results")
    return flags
