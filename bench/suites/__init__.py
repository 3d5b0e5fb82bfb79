"""Whole programs, natively and under the library.

A time is the wall time from the start to the exit of the first process. Timed runs gather no statistics, and
use a temporary store, which is discarded at exit. So they pay for logging and syncing while they run, but not
for a last sync or group commit.

The counts and the memory come from one untimed run, whose last group commit is included. "In logging" is
`log_ns`, over the CPU time of all processes less the flusher's; it includes waiting, so it can pass 100%.
"Flusher" is `keeper_ns`, the CPU time of the background thread. Memory is the sampled peak of anonymous Pss,
page tables and memfd pages, over all of the program's processes. "Extra" is that peak less the native one.

Under `views`, untimed audits of the same program and input first write a policy. "Sites shared" counts the
allocation sites in it, whose blocks all threads may use.
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from harness import cli, rival
from harness.configurations import NATIVE, NONE, RESUME, VIEWS, Configuration, Medium, preloadable
from harness.errors import UsageError
from harness.plan import Benchmark, HasFeature, Plan
from harness.progress import Progress
from harness.results import Work
from suites import own, parsec, phoenix, report, tools
from suites.program import Program
from suites.workload import Suite

_SUITES = {
    suite.name: suite
    for suite in (own.PHOENIX_LIKE, own.PARSEC_LIKE, tools.SUITE, phoenix.SUITE, parsec.SUITE)
}

_PRIVATE = Configuration(
    "private",
    "heap logged at each release, synced in the background",
    {"NVTHREADS_PERSIST": "heap", "NVTHREADS_PAGES": "private"},
    preloads=True,
    private_pages=True,
)
_TRACKED = replace(_PRIVATE.having(NVTHREADS_PAGES="tracked"), name="tracked", private_pages=False)
_SHARED = Configuration(
    "shared",
    "heap logged and synced by background group commits",
    {"NVTHREADS_PERSIST": "heap", "NVTHREADS_PAGES": "shared"},
    preloads=True,
)
_PAPER = replace(
    _PRIVATE.having(NVTHREADS_SYNC="unlock", NVTHREADS_NVM_DELAY_NS="1000", PMEM_IS_PMEM_FORCE="1"),
    name="paper",
    durability="heap logged at each release, flushed before each unlock returns",
    medium=Medium.TMPFS,
    store="emulated NVM: libpmem on {type}, plus 1,000 ns for each 4 KiB",
)
# Native is the first, because it is what the others are checked against and divided by.
_CONFIGURATIONS = (
    NATIVE,
    NONE,
    _TRACKED,
    _PRIVATE,
    _SHARED,
    _PAPER,
    VIEWS,
    RESUME.having(NVTHREADS_STORE="{store}/job"),
)


def _names(known: Collection[str] | None = None) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if known is not None and name not in known:
                raise ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return text.split(",")

    return parse


def _counts(text: str) -> list[int]:
    return sorted({cli.count(part) for part in text.split(",")})


def _add_flags(parser: ArgumentParser, has_feature: HasFeature) -> None:
    configs = [each.name for each in _CONFIGURATIONS if has_feature(each.feature)]
    add = parser.add_argument_group("the suites (a LIST has commas)").add_argument
    add("--suites", type=_names(_SUITES), default=[], metavar="LIST", help=f"of {', '.join(_SUITES)}")
    add("--programs", type=_names(), default=[], metavar="LIST", help="only these programs")
    add("--configs", type=_names(configs), default=configs, metavar="LIST", help=f"of {', '.join(configs)}")
    add("--rival", type=cli.path, action="append", default=[], metavar="FILE", help="add another library")
    add("--threads", type=_counts, metavar="LIST", help="several counts measure scaling (default: the cores)")
    add("--phoenix", type=cli.path, metavar="DIR", help="run the real Phoenix from this built tree")
    add("--parsec", type=cli.path, metavar="DIR", help="run the real PARSEC from this built tree")
    add("--parsec-input", metavar="SET", help="(default, by size: simsmall, simlarge or native)")
    add("--parsec-build", metavar="NAME", help="parsecmgmt's -c (default: gcc-pthreads, else gcc)")
    add("--tools-input", type=cli.path, metavar="FILE", help="(default: a tar of the system's files)")


def _programs(flags: Namespace) -> list[tuple[Suite, str]]:
    trees = {phoenix.SUITE.name: flags.phoenix, parsec.SUITE.name: flags.parsec}
    for name, tree in trees.items():
        if tree is None and name in flags.suites:
            raise UsageError(f"the suite {name} needs --{name} DIR; this project's own is {name}-like")
        if tree is not None and not tree.is_dir():
            raise UsageError(f"--{name}: {tree} is not a directory")
    real = [name for name, tree in trees.items() if tree is not None]
    names = [*flags.suites, *real] or [own.PHOENIX_LIKE.name, own.PARSEC_LIKE.name]
    # No other suite has programs of these names, so naming one is enough.
    if not flags.suites and set(flags.programs) & set(tools.SUITE.programs):
        names.append(tools.SUITE.name)
    offered = [(suite, name) for suite in _SUITES.values() if suite.name in names for name in suite.programs]
    known = dict.fromkeys(name for _, name in offered)
    for name in flags.programs:
        if name not in known:
            raise UsageError(f"unknown program '{name}'; the chosen suites have {', '.join(known)}")
    return [(suite, name) for suite, name in offered if not flags.programs or name in flags.programs]


def _configurations(flags: Namespace) -> list[Configuration]:
    # The goal for views is against the same run without them.
    wanted = {NATIVE.name, *flags.configs, *([NONE.name] if VIEWS.name in flags.configs else [])}
    chosen = [each for each in _CONFIGURATIONS if each.name in wanted]
    if len(chosen) > 1:
        preloadable(flags.library)
    for path in flags.rival:
        other = rival.load(path)
        if any(other.name == each.name for each in (*_CONFIGURATIONS, *chosen)):
            raise UsageError(f"{path}: the name '{other.name}' is taken")
        chosen.append(other)
    return chosen


def _plan(flags: Namespace) -> Plan:
    """Prepares every input, so that a missing one shows at the start and not after an hour."""
    programs, configurations = _programs(flags), _configurations(flags)
    rows = {}
    with Progress(len(programs)) as progress:
        for suite, name in programs:
            progress.step(f"{suite.name}/{name}: input")
            workload = suite.prepare(flags, name)
            for threads in flags.threads or [flags.topology.cores]:
                command = workload.command(threads)
                rows[Work(name, suite=suite.name, threads=threads, input=workload.input_description)] = [
                    Program(
                        each,
                        workload,
                        command,
                        threads,
                        breaks_contract=workload.needs_shared_heap and each.private_pages,
                    )
                    for each in configurations
                ]
    return Plan("Benchmark report", rows)


BENCHMARK = Benchmark(
    "suites",
    __doc__,
    _plan,
    partial(report.describe, _SUITES),
    _add_flags,
    repetitions=lambda _: 5,
    timeout=600,
    row_by_row=True,
)
