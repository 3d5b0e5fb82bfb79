"""How each system that saves a whole job starts one, commits it and restarts it."""

import os
import shutil
import struct
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

IMAGES = "images"
"""The folder, in the job's directory, that holds all that a system saves."""

Run = Callable[[Sequence[str]], None]
"""Runs a command in the job's directory."""


@dataclass(frozen=True)
class Commit:
    """Its times are times of day."""

    taken_at: float
    durable_at: float
    written: int
    """Bytes, by this commit and all before it."""


def sync_images(directory: Path, uncache: bool = False) -> int:
    """Returns the space that they take."""
    images = directory / IMAGES
    paths = [path for path in images.rglob("*") if path.is_file() or path.is_dir()]
    for path in [*paths, images]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if uncache:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            os.close(descriptor)
    return sum(512 * path.stat().st_blocks for path in paths)


class Checkpointer(ABC):
    def starting(self, program: Sequence[str]) -> list[str]:
        return list(program)

    def restarting(self, program: Sequence[str], _directory: Path) -> list[str]:
        return list(program)

    @abstractmethod
    def latest(self, pid: int, directory: Path, is_due: bool, run: Run) -> Commit | None:
        """The last durable commit, if it knows of one. A system without a timer makes one if it is due."""


class Native(Checkpointer):
    """Saves nothing, but lets the job run for as long as the peers do."""

    def latest(self, _pid: int, _directory: Path, is_due: bool, _run: Run) -> Commit | None:
        return Commit(time.time(), time.time(), 0) if is_due else None


class Ours(Checkpointer):
    def latest(self, pid: int, directory: Path, _is_due: bool, _run: Run) -> Commit | None:
        # See status_record.h. Starting `nvthreads status` so often would disturb the job.
        status = directory / IMAGES / "job.status"
        head = status.read_bytes()[:16] if status.exists() else b""
        if len(head) < 16:
            return None
        counts = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
        return Commit(struct.unpack("<Qq", head)[1] / 1e9, time.time(), int(counts["write_bytes"]))


class Peer(Checkpointer):
    name: str
    programs: Sequence[str]

    def absence(self) -> str | None:
        """Why it cannot be measured."""
        return next((f"no {each} on PATH" for each in self.programs if not shutil.which(each)), None)

    @abstractmethod
    def saving(self, pid: int, directory: Path) -> list[str]:
        """The command that writes a whole image, and leaves the job running."""

    def latest(self, pid: int, directory: Path, is_due: bool, run: Run) -> Commit | None:
        if not is_due:
            return None
        taken_at = time.time()
        run(self.saving(pid, directory))
        written = sync_images(directory)
        return Commit(taken_at, time.time(), written)


class Dmtcp(Peer):
    name = "DMTCP"
    programs = ("dmtcp_launch", "dmtcp_command", "dmtcp_restart")
    _HOST = ("--coord-host", "127.0.0.1")
    # The coordinator ends with the job.
    _OWN_COORDINATOR = ("--new-coordinator", *_HOST, "--coord-port", "0", "--tmpdir", ".", "--quiet")

    def starting(self, program: Sequence[str]) -> list[str]:
        files = ["--port-file", "port", "--ckptdir", IMAGES]
        return ["dmtcp_launch", *self._OWN_COORDINATOR, "--no-gzip", *files, *program]

    def saving(self, _pid: int, directory: Path) -> list[str]:
        port = (directory / "port").read_text().strip()
        return ["dmtcp_command", *self._HOST, "--coord-port", port, "--bcheckpoint"]

    def restarting(self, _program: Sequence[str], directory: Path) -> list[str]:
        return ["dmtcp_restart", *self._OWN_COORDINATOR, *map(str, (directory / IMAGES).glob("*.dmtcp"))]


class Criu(Peer):
    name = "CRIU"
    programs = ("criu",)
    _COMMON = ("--images-dir", IMAGES, "--shell-job", "--no-default-config")

    def absence(self) -> str | None:
        if missing := super().absence():
            return missing
        check = subprocess.run(["criu", "check"], capture_output=True, text=True, check=False)
        return f"`criu check` says: {' '.join(check.stderr.split())[:200]}" if check.returncode else None

    def saving(self, pid: int, _directory: Path) -> list[str]:
        return ["criu", "dump", "--tree", str(pid), "--leave-running", *self._COMMON]

    def restarting(self, _program: Sequence[str], _directory: Path) -> list[str]:
        return ["criu", "restore", *self._COMMON]


PEERS = (Dmtcp(), Criu())
