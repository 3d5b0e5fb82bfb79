"""This project's programs, which are modelled on Phoenix and PARSEC."""

import os
from pathlib import Path

from harness.errors import UsageError
from harness.input_cache import InputCache, describe, output_of, version_of
from harness.suites import parsec, phoenix
from harness.workload import Suite, Workload

_PROVENANCE = (
    "These programs were written for this project. They follow the computation and the synchronisation of "
    "the {0} programs of the same names, but they are not {0}, and their figures are not {0} results."
)
PHOENIX_LIKE = Suite(
    "phoenix-like", "Our Phoenix-like programs", _PROVENANCE.format("Phoenix"), phoenix.SUITE.programs
)
PARSEC_LIKE = Suite(
    "parsec-like", "Our PARSEC-like programs", _PROVENANCE.format("PARSEC"), parsec.SUITE.programs
)


def prepare(directory: Path, size: str, cache: InputCache, name: str) -> Workload:
    program = directory / name
    if not os.access(program, os.X_OK):
        raise UsageError(f"{program} is not built; run `make bench-suite`")
    inputs = cache.get(
        f"{name}-{size}", version_of(program), lambda into: output_of([program, "prepare", size, into])
    )
    return Workload(
        lambda threads: [str(program), "run", size, str(inputs), str(threads)],
        f"seeded, {describe(inputs)}",
        needs_shared_heap=name == "canneal",
    )
