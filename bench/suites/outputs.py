"""Reduces what a run wrote to something that can be compared with the native run."""

import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path

from harness.process import Launch

LIBRARY_MESSAGE = "nvthreads: "


@dataclass(frozen=True)
class Check:
    """What may differ between two correct runs. By default, nothing on standard output or in a file may."""

    timing_lines: str | None = None
    """Lines that match are left out."""
    any_order: bool = False
    """Threads write lines as they finish."""
    results_on_stderr: bool = False
    approximate: str | None = None
    """In a line that matches, the number in the pattern's group need only be near the native one."""
    tolerance: float = 0.0


@dataclass(frozen=True)
class Output:
    digests: dict[str, str]
    numbers: list[float]


def _digest(path: Path, check: Check, numbers: list[float]) -> str:
    if check == Check():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    lines = []
    # Latin-1 gives every byte a character of its own.
    for line in path.read_bytes().decode("latin-1").split("\n"):
        if line.startswith(LIBRARY_MESSAGE) or (check.timing_lines and re.search(check.timing_lines, line)):
            continue
        if check.approximate and (match := re.search(check.approximate, line)):
            numbers.append(float(match[1]))
            line = line[: match.start(1)] + line[match.end(1) :]
        lines.append(line)
    if check.any_order:
        lines.sort()
    return hashlib.sha256("\n".join(lines).encode("latin-1")).hexdigest()


def files_of(launch: Launch) -> list[Path]:
    """Inputs are symbolic links, so every real file is output."""
    return sorted(path for path in launch.directory.rglob("*") if path.is_file() and not path.is_symlink())


def collect(launch: Launch, check: Check) -> Output:
    files = {"standard output": launch.stdout}
    if check.results_on_stderr:
        files["standard error"] = launch.stderr
    files |= {str(path.relative_to(launch.directory)): path for path in files_of(launch)}
    numbers: list[float] = []
    return Output({name: _digest(path, check, numbers) for name, path in files.items()}, numbers)


def difference(output: Output, native: Output, check: Check) -> str | None:
    for name in native.digests | output.digests:
        if name not in output.digests:
            return f"{name} is missing"
        if output.digests[name] != native.digests.get(name):
            return f"{name} differs from the first native run's"
    if len(output.numbers) != len(native.numbers):
        return "the result is missing"
    for number, expected in zip(output.numbers, native.numbers, strict=True):
        if not math.isclose(number, expected, rel_tol=check.tolerance):
            return f"the result {number:g} is not within {check.tolerance:.0%} of the native {expected:g}"
    return None
