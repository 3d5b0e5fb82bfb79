"""This project's programs, which are modelled on Phoenix and PARSEC."""

import os
from argparse import Namespace
from functools import partial

from harness.errors import UsageError
from suites import parsec, phoenix
from suites.inputs import cached, describe, output_of, version_of
from suites.workload import Suite, Workload

_PROVENANCE = (
    "These programs were written for this project. They follow the computation and the synchronisation of "
    "the {0} programs of the same names, but they are not {0}, and their figures are not {0} results."
)


def _prepare(folder: str, flags: Namespace, name: str) -> Workload:
    program, size = flags.build / "bench" / folder / name, flags.size
    if not os.access(program, os.X_OK):
        raise UsageError(f"{program} is not built; run `make bench-suite`")
    inputs = cached(
        flags, f"{name}-{size}", version_of(program), lambda into: output_of([program, "prepare", size, into])
    )
    return Workload(
        lambda threads: [str(program), "run", size, str(inputs), str(threads)],
        f"seeded, {describe(inputs)}",
        needs_shared_heap=name == "canneal",
        repeated=lambda passes: [str(passes)],
    )


def _modelled_on(real: Suite) -> Suite:
    title, provenance = f"Our {real.title}-like programs", _PROVENANCE.format(real.title)
    return Suite(f"{real.name}-like", title, provenance, real.programs, partial(_prepare, real.name))


PHOENIX_LIKE = _modelled_on(phoenix.SUITE)
PARSEC_LIKE = _modelled_on(parsec.SUITE)
