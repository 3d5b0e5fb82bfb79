"""A program with its input, and the suites that programs belong to."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from suites.outputs import Check


@dataclass(frozen=True)
class Workload:
    command: Callable[[int], list[str]]
    """The arguments for a number of threads."""
    input_description: str
    inputs: Sequence[Path] = ()
    """Linked into the directory of each run, under their own names."""
    check: Check = field(default_factory=Check)
    needs_shared_heap: bool = False
    """It uses atomics on the heap, so nothing is promised to it under private pages."""
    repeated: Callable[[int], list[str]] | None = None
    """The further arguments that make it do its work so many times in one run."""
    writes_a_file: bool = False
    """Some programs give up with status 0, and would then agree with themselves in every configuration."""


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    provenance: str
    programs: Sequence[str]
    prepare: Callable[[Namespace, str], Workload]
    """Is given the flags and a program's name."""
