"""The real PARSEC, from a tree that parsecmgmt has built. Nothing in the tree is changed."""

import os
from argparse import Namespace
from pathlib import Path

from harness.errors import UsageError
from suites.inputs import cached, describe, output_of, version_of
from suites.outputs import Check
from suites.workload import Suite, Workload

_INPUT_SETS = {"small": "simsmall", "medium": "simlarge", "large": "native"}

_CHECKS = {
    # It has no fixed answer.
    "canneal": Check(approximate=r"^Final routing is: (\d+\.?\d*(?:e[+-]\d+)?)", tolerance=0.02),
    "ferret": Check(timing_lines=r"TIME", any_order=True),
    "swaptions": Check(results_on_stderr=True),
}
# A .runconf is a shell script, whose arguments parsecmgmt evaluates once more.
_READ_RUNCONF = r"""
PARSECDIR=$1 NTHREADS=$3
source "$2" >&2
: "${run_exec:?is not set in $2}"
eval "set -- $run_args"
printf '%s\0' "$run_exec" "$@"
"""


def _package(tree: Path, name: str) -> Path:
    for package in sorted(tree.glob(f"pkgs/*/{name}")):
        return package
    raise UsageError(f"{tree} has no pkgs/*/{name}; give the top of a PARSEC tree, or choose with --programs")


def _installation(package: Path, build: str | None) -> Path:
    for candidate in [build] if build else ["gcc-pthreads", "gcc"]:
        for installation in sorted(package.glob(f"inst/*.{candidate}")):
            return installation
    raise UsageError(
        f"{package} is not built; run `parsecmgmt -a build -c {build or 'gcc-pthreads'} -p {package.name}`"
    )


def _prepare(flags: Namespace, name: str) -> Workload:
    tree, input_set = flags.parsec, flags.input_set or _INPUT_SETS[flags.size]
    package = _package(tree, name)
    installation = _installation(package, flags.parsec_build)
    runconf = package / "parsec" / f"{input_set}.runconf"
    if not runconf.is_file():
        known = ", ".join(sorted(path.stem for path in package.glob("parsec/*.runconf")))
        raise UsageError(f"{runconf} does not exist; the input sets are {known}")

    def command(threads: int) -> list[str]:
        words = output_of(["bash", "-c", _READ_RUNCONF, "runconf", tree, runconf, str(threads)])
        program, *arguments = os.fsdecode(words).split("\0")[:-1]
        return [str(installation / program), *arguments]

    if not os.access(program := command(1)[0], os.X_OK):
        raise UsageError(f"{program}, which {runconf} names, is not an executable")

    archive = package / "inputs" / f"input_{input_set}.tar"
    description, inputs = f"{input_set}, made by the program", []
    if archive.is_file():
        unpacked = cached(
            flags,
            f"parsec-{name}-{input_set}",
            version_of(archive),
            lambda into: output_of(["tar", "--no-same-owner", "-xf", archive, "-C", into]),
        )
        description, inputs = f"{archive.name}, {describe(unpacked)}", sorted(unpacked.iterdir())
    elif name not in ("streamcluster", "swaptions"):
        raise UsageError(f"{archive} does not exist; add it, or choose another set with --input-set")
    return Workload(
        command,
        description,
        inputs,
        _CHECKS.get(name, Check()),
        needs_shared_heap=name == "canneal",
        writes_a_file=name not in ("canneal", "swaptions"),
    )


SUITE = Suite(
    "parsec",
    "PARSEC",
    "These are the programs in the tree given with `--parsec`, run as its `.runconf` files say, on the input "
    "archives found there.",
    ("blackscholes", "canneal", "dedup", "ferret", "streamcluster", "swaptions"),
    _prepare,
)
