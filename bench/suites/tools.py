"""Installed multi-threaded tools, working on real files."""

import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

from harness.errors import UsageError
from suites.inputs import cached, describe
from suites.workload import Suite, Workload

_MIB = 2**20
_SOURCES = ("/usr/include", "/usr/share", "/usr/lib")
_MEDIUM_MIB = {"pigz": 64, "lbzip2": 32, "xz": 32, "zstd": 256, "sort": 128}
_SCALES = {"small": 1 / 16, "medium": 1, "large": 4}
_ARGUMENTS = {
    "pigz": "-p {threads} -n -c",
    "lbzip2": "-n {threads} -c",
    # xz's default blocks are so large that these inputs would occupy only one or two threads.
    "xz": "-T {threads} -2 --block-size=1MiB -c",
    "zstd": "-T{threads} -q -c",
    "sort": "--parallel={threads} -o sorted",
}


def _write_archive(path: Path, size: int) -> None:
    """The first `size` bytes of a tar of the system's files, or all of it if it is shorter."""
    arguments = ["tar", "--sort=name", "--ignore-failed-read", "-cf", "-", *_SOURCES]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tar:
        assert tar.stdout is not None
        with path.open("wb") as file:
            while block := tar.stdout.read(min(_MIB, size - file.tell())):
                file.write(block)
        tar.kill()


def _prepare(flags: Namespace, name: str) -> Workload:
    given = flags.tools_input
    if shutil.which(name) is None:
        raise UsageError(f"{name} is not installed; run `scripts/install-packages bench`")
    if given is None:
        length = int(_MEDIUM_MIB[name] * _SCALES[flags.size]) * _MIB
        directory = cached(
            flags, f"tar-{length}", str(_SOURCES), lambda into: _write_archive(into / "files", length)
        )
        file, origin = directory / "files", f"the start of a tar of {', '.join(_SOURCES)}"
    elif given.is_file():
        file, origin = given, given.name
    else:
        raise UsageError(f"--tools-input: {given} is not a file")
    return Workload(
        lambda threads: [name, *_ARGUMENTS[name].format(threads=threads).split(), str(file)],
        f"{origin}, {describe(file)}",
        repeated=lambda passes: [str(file)] * (passes - 1),
    )


SUITE = Suite(
    "tools",
    "Installed tools",
    "These are the machine's own programs. Each writes its output to a file.",
    tuple(_ARGUMENTS),
    _prepare,
)
