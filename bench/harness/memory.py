"""Samples the memory that a program's processes hold between them, cheaply enough for a timed run.

Resident size would count shared memory once for each thread's process, and Pss walks every page table. So
this adds up three counters: resident anonymous memory, page tables, and the allocated pages of each open
memfd. Only an anonymous page that a fork left shared counts twice. Mapped files are left out, because the
page cache holds them with or without the library.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

_BLOCK_SIZE = 512
_KILOBYTES = re.compile(rb"^(?:RssAnon|VmSwap|VmPTE):\s+(\d+) kB", re.MULTILINE)


def _members(group: int) -> Iterator[Path]:
    for process in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if process.name.isdigit() and os.getpgid(int(process.name)) == group:
                yield process


def _private_bytes(process: Path) -> int:
    return 1024 * sum(map(int, _KILOBYTES.findall((process / "status").read_bytes())))


def _memfd_bytes(process: Path) -> dict[int, int]:
    """By inode, because threads share their descriptors."""
    sizes = {}
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(OSError):
            if str(descriptor.readlink()).startswith("/memfd:"):
                status = descriptor.stat()
                sizes[status.st_ino] = status.st_blocks * _BLOCK_SIZE
    return sizes


def held_by(group: int) -> int:
    """In bytes, for a process group."""
    private = 0
    memfds: dict[int, int] = {}
    for process in _members(group):
        # A process may end at any moment.
        with contextlib.suppress(OSError):
            private += _private_bytes(process)
            memfds |= _memfd_bytes(process)
    return private + sum(memfds.values())
