"""Turns the flags into the programs and the configurations to measure."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from harness import configurations, machine, rival
from harness.configurations import NATIVE, NONE, VIEWS, Configuration
from harness.errors import UsageError
from harness.input_cache import InputCache
from harness.suites import own, parsec, phoenix, tools
from harness.workload import Suite, Workload

SUITES = {
    suite.name: suite
    for suite in (own.PHOENIX_LIKE, own.PARSEC_LIKE, tools.SUITE, phoenix.SUITE, parsec.SUITE)
}


@dataclass(frozen=True)
class Program:
    suite: Suite
    name: str
    prepare: Callable[[], Workload]


def _suites(flags: Namespace) -> list[Suite]:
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
    return [suite for suite in SUITES.values() if suite.name in names]


def programs(flags: Namespace) -> list[Program]:
    cache = InputCache(flags.work_dir / "inputs")
    input_set = flags.parsec_input or parsec.INPUT_SETS[flags.size]
    preparers: dict[str, Callable[[str], Workload]] = {
        own.PHOENIX_LIKE.name: partial(own.prepare, flags.build / "bench/phoenix", flags.size, cache),
        own.PARSEC_LIKE.name: partial(own.prepare, flags.build / "bench/parsec", flags.size, cache),
        tools.SUITE.name: partial(tools.prepare, flags.tools_input, flags.size, cache),
        phoenix.SUITE.name: partial(phoenix.prepare, flags.phoenix, flags.size, cache),
        parsec.SUITE.name: partial(parsec.prepare, flags.parsec, input_set, flags.parsec_build, cache),
    }
    offered = [
        Program(suite, name, partial(preparers[suite.name], name))
        for suite in _suites(flags)
        for name in suite.programs
    ]
    known = dict.fromkeys(program.name for program in offered)
    for name in flags.programs:
        if name not in known:
            raise UsageError(f"unknown program '{name}'; the chosen suites have {', '.join(known)}")
    return [program for program in offered if not flags.programs or program.name in flags.programs]


def columns(flags: Namespace) -> list[Configuration]:
    """Native is always the first, because it is what the others are checked against and divided by."""
    store_medium = f"files on {machine.file_system(flags.store_dir)}"
    nvm_medium = f"libpmem on {machine.file_system(flags.nvm_dir)}"
    # The goal for views is against the same run without them.
    wanted = {NATIVE, *flags.configs, *([NONE] if VIEWS in flags.configs else [])}
    chosen = [
        configurations.built_in(name, flags.library, store_medium, nvm_medium)
        for name in configurations.NAMES
        if name in wanted
    ]
    for path in flags.rival:
        column = rival.load(path, store_medium)
        if column.name in (*configurations.NAMES, *(other.name for other in chosen)):
            raise UsageError(f"{path}: the name '{column.name}' is taken")
        chosen.append(column)
    return chosen
