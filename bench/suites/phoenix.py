"""The real Phoenix's pthreads programs, from a tree that is built. Nothing in the tree is changed."""

import os
import random
from argparse import Namespace
from array import array
from pathlib import Path

from harness.errors import UsageError
from harness.plan import Size
from suites.inputs import cached, describe
from suites.outputs import Check
from suites.workload import Suite, Workload

# For each size. reverse_index has one data set, which is its whole directory.
_KEY_FILES = ("key_file_50MB.txt", "key_file_100MB.txt", "key_file_500MB.txt")
_DATA_FILES = {
    "histogram": ("small.bmp", "med.bmp", "large.bmp"),
    "linear_regression": _KEY_FILES,
    "reverse_index": ("", "", ""),
    "string_match": _KEY_FILES,
    "word_count": ("word_10MB.txt", "word_50MB.txt", "word_100MB.txt"),
}
_ARGUMENTS = {
    "kmeans": (
        "-d 3 -c 20 -p 10000 -s 1000",
        "-d 3 -c 100 -p 50000 -s 1000",
        "-d 3 -c 100 -p 200000 -s 1000",
    ),
    "matrix_multiply": ("300", "1000", "2000"),
    "pca": ("-r 300 -c 300 -s 100", "-r 1500 -c 1500 -s 100", "-r 4000 -c 4000 -s 100"),
}
_TIMED = Check(timing_lines=r"Completed (time = )?\d+$")
_CHECKS = {
    "matrix_multiply": _TIMED,
    "string_match": Check(timing_lines=_TIMED.timing_lines, any_order=True),
    "word_count": _TIMED,
}


def _program(tree: Path, name: str) -> Path:
    # Phoenix 2 dropped reverse_index, which survives among the first version's sample applications.
    file_name = "reverseindex-pthread" if name == "reverse_index" else f"{name}-pthread"
    for parent in ("tests", "phoenix-2.0/tests", "sample_apps"):
        if os.access(program := tree / parent / name / file_name, os.X_OK):
            return program
    raise UsageError(
        f"{tree} has no {name}/{file_name} under tests, phoenix-2.0/tests or sample_apps; build it, or "
        "choose with --programs"
    )


def _data(tree: Path, program: Path, name: str, file_name: str) -> Path:
    directories = (
        program.parent / f"{name}_datafiles",
        program.parent / "datafiles",
        tree / f"{name}_datafiles",
    )
    for directory in directories:
        if (directory / file_name).exists():
            return directory / file_name
    raise UsageError(
        f"{directories[0] / file_name} does not exist; unpack Phoenix's data set for {name} there"
    )


def _write_matrices(directory: Path, side: int) -> None:
    """The program can write these itself, but seeds them with the time."""
    for name in "AB":
        values = random.Random(name).choices(range(11), k=side * side)
        (directory / f"matrix_file_{name}.txt").write_bytes(array("i", values).tobytes())


def _arguments(flags: Namespace, program: Path, name: str) -> tuple[list[str], str]:
    """Also describes them. Phoenix has no input sets, so a program without the chosen one goes by size."""
    directory, index = program.parent / f"{name}_datafiles", list(Size).index(flags.size)
    if flags.input_set and (listed := directory / f"{flags.input_set}.args").is_file():
        words = listed.read_text().split()
        files = {word: directory / word for word in words if (directory / word).exists()}
        description = ", ".join([f"`{' '.join(words)}`", *map(describe, files.values())])
        return [str(files.get(word, word)) for word in words], description
    if name in _DATA_FILES:
        data = _data(flags.phoenix, program, name, _DATA_FILES[name][index])
        return [str(data)], f"{data.name}, {describe(data)}"
    return _ARGUMENTS[name][index].split(), f"`{_ARGUMENTS[name][index]}`"


def _prepare(flags: Namespace, name: str) -> Workload:
    program = _program(flags.phoenix, name)
    arguments, description = _arguments(flags, program, name)
    inputs = []
    if name == "matrix_multiply":
        if len(arguments) != 1 or not (side := arguments[0]).isdecimal():
            raise UsageError(f"matrix_multiply takes only the side of its matrices, not {description}")
        matrices = cached(
            flags, f"phoenix-matrices-{side}", side, lambda into: _write_matrices(into, int(side))
        )
        description, inputs = f"seeded, side {side}", sorted(matrices.iterdir())
    return Workload(lambda _: [str(program), *arguments], description, inputs, _CHECKS.get(name, Check()))


SUITE = Suite(
    "phoenix",
    "Phoenix",
    "These are the pthreads programs in the tree given with `--phoenix`, on the data files found there. They "
    "start a thread for each online CPU, so the number of threads sets only the CPUs that they may use. "
    "reverse_index prints no index, so only its status and its count of files are checked.",
    sorted([*_DATA_FILES, *_ARGUMENTS]),
    _prepare,
)
