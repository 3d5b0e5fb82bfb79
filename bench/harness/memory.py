"""Samples the memory that a program's processes hold between them.

Resident size would count shared memory once for each thread's process, and Pss would miss the pages of a
memfd that no process maps at the moment. So this adds up three things that cannot overlap: anonymous Pss,
page tables, and the allocated pages of each open memfd. Mapped files are left out, because the page cache
holds them with or without the library.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

_BLOCK_SIZE = 512
_KILOBYTES = re.compile(rb"^(?:Pss_Anon|SwapPss|VmPTE):\s+(\d+) kB", re.MULTILINE)


def _members(group: int) -> Iterator[Path]:
    for process in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if process.name.isdigit() and os.getpgid(int(process.name)) == group:
                yield process


def _private_bytes(process: Path) -> int:
    text = (process / "smaps_rollup").read_bytes() + (process / "status").read_bytes()
    return 1024 * sum(map(int, _KILOBYTES.findall(text)))


def _memfd_bytes(process: Path) -> dict[int, int]:
    """By inode, because threads share their descriptors."""
    sizes = {}
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(OSError):
            if str(descriptor.readlink()).startswith("/memfd:"):
                status = descriptor.stat()
                sizes[status.st_ino] = status.st_blocks * _BLOCK_SIZE
    return sizes


class PeakMemory:
    """An observer for process.run. `peak` stays None if the program ended before the first sample."""

    def __init__(self) -> None:
        self.peak: int | None = None

    def __call__(self, group: int) -> None:
        private = 0
        memfds: dict[int, int] = {}
        for process in _members(group):
            # A process may end at any moment.
            with contextlib.suppress(OSError):
                private += _private_bytes(process)
                memfds |= _memfd_bytes(process)
        if private:
            self.peak = max(self.peak or 0, private + sum(memfds.values()))
