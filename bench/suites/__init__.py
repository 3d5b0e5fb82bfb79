"""Whole programs, natively and under the library.

A time is the wall time from the start to the exit of the first process, and CPU time is that of all of them.
Runs use a temporary store. They pay for logging and syncing while they run, for counting, and with shared
pages for a last group commit. A run that logs nothing fails.

`shared` and `resume` commit once a second, in runs of their own that take at least ten. Our programs then do
their work several times in one process, and the tools are given their file several times; the times are
for one such pass. A page that holds the same bytes at two commits is not logged again. The real suites need
`--long-input-set` instead.

What a kill would have lost is the largest `longest_gap_ns` of the timed runs. With a commit at each release,
that is the longest time in which no thread committed, to within 0.1 s; one thread's writes may wait longer.

The counts and the memory come from the first round. "In logging" is `log_ns`, over the CPU time of all
processes less the flusher's; it includes waiting, so it can pass 100%. "Flusher" is `keeper_ns`, the CPU time
of the background thread. Memory is the sampled peak of anonymous memory, page tables and memfd pages, over
all of the program's processes. "Extra" is that peak less the native one.

Under `views`, untimed audits of the same program and input first write a policy. "Sites shared" counts the
allocation sites in it, whose blocks all threads may use.
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from harness import cli, rival
from harness.configurations import (
    EACH_SECOND,
    INTERVAL,
    NATIVE,
    NONE,
    RESUME,
    VIEWS,
    Configuration,
    Medium,
    preloadable,
)
from harness.errors import UsageError
from harness.plan import Benchmark, HasFeature, Plan, Size
from harness.progress import Progress
from harness.results import Work
from suites import goals, own, parsec, phoenix, report, tools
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
    "heap logged and synced by a group commit each second",
    {"NVTHREADS_PERSIST": "heap", "NVTHREADS_PAGES": "shared", **EACH_SECOND},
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
    replace(
        RESUME.having(NVTHREADS_STORE="{store}/job", **EACH_SECOND),
        durability="the whole process committed and synced each second",
    ),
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
    add("--seconds", type=cli.amount("seconds"), help="the least for shared and resume (default: 10)")
    add("--phoenix", type=cli.path, metavar="DIR", help="run the real Phoenix from this built tree")
    add("--parsec", type=cli.path, metavar="DIR", help="run the real PARSEC from this built tree")
    add("--input-set", "--parsec-input", metavar="SET", help="for the real suites (default: by size)")
    add("--long-input-set", metavar="SET", help="the same, for shared and resume (default: --input-set)")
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


def least_seconds(flags: Namespace) -> float:
    return float(flags.seconds or (0 if flags.size is Size.SMALL else 10))


def _by_length(flags: Namespace) -> dict[float, list[Configuration]]:
    """Only periodic commits need long runs. Each length has native runs of its own."""
    native, *others = _configurations(flags)
    lengths: dict[float, list[Configuration]] = {}
    for each in others:
        if flags.has_feature(each.feature):
            lengths.setdefault(least_seconds(flags) if INTERVAL in each.environment else 0, [native]).append(
                each
            )
    return lengths or {0: [native]}


def _plan(flags: Namespace) -> Plan:
    """Prepares every input, so that a missing one shows at the start and not after an hour."""
    programs, lengths = _programs(flags), _by_length(flags)
    rows = {}
    with Progress(len(programs)) as progress:
        for suite, name in programs:
            progress.step(f"{suite.name}/{name}: input")
            group = goals.group_of(suite)
            for seconds, configurations in lengths.items():
                input_set = (seconds and flags.long_input_set) or flags.input_set
                workload = suite.prepare(Namespace(**vars(flags) | {"input_set": input_set}), name)
                work = Work(name, suite=suite.name, input=workload.input_description, group=group)
                for threads in flags.threads or [flags.topology.cores]:
                    rows[replace(work, threads=threads, least_seconds=seconds)] = [
                        Program(
                            each,
                            workload,
                            workload.command(threads),
                            threads,
                            goal=goals.for_the_mean(group, each.name),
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
    repetitions=lambda _: 3,
    timeout=600,
    precision=3,
)
