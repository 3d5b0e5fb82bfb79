"""Keeps generated and unpacked inputs from one run of the harness to the next."""

import fcntl
import shutil
import subprocess
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.errors import UsageError
from harness.process import clean_environment

# A sync also waits for everyone else's writes, which small inputs are not worth.
_MIB_WORTH_A_SYNC = 8


def version_of(path: Path) -> str:
    status = path.stat()
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def _mebibytes(path: Path) -> float:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file()) / 2**20


def describe(path: Path) -> str:
    return f"{_mebibytes(path):,.1f} MiB"


def output_of(arguments: Sequence[str | Path]) -> bytes:
    """Runs a step of preparation, which must succeed."""
    result = subprocess.run(arguments, env=clean_environment(), stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode != 0:
        message = result.stderr.decode(errors="replace").strip()
        raise UsageError(f"{arguments[0]} failed with status {result.returncode}: {message}")
    return result.stdout


def cached(flags: Namespace, name: str, version: str, fill: Callable[[Path], object]) -> Path:
    """A directory that `fill` has filled, now or for the same `version` earlier."""
    root: Path = flags.work_dir / "inputs"
    root.mkdir(parents=True, exist_ok=True)
    directory = root / name
    with (root / f"{name}.version").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != version or not directory.is_dir():
            # The stamp is written last, so that an interrupted fill is done again.
            stamp.truncate(0)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            # Writeback of the new files would otherwise fall into the timed runs.
            if _mebibytes(directory) >= _MIB_WORTH_A_SYNC:
                output_of(["sync", "--file-system", directory])
            stamp.write(version)
    return directory
