"""Runs one program, times it, and leaves none of its processes behind."""

import contextlib
import ctypes
import math
import os
import resource
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from harness import memory
from harness.errors import OutOfTimeError

_PR_SET_CHILD_SUBREAPER = 36
_SHORTEST_PAUSE = 0.002
# Sampling memory competes with the program for the cores, so it gets a fiftieth of one at most.
_PAUSE_PER_SAMPLE = 49
# Readable for good after an interrupt. Python runs handlers only between bytecodes, so a signal that comes
# just before a wait would otherwise go unheeded until that wait ends.
_INTERRUPTED, _WAKE_UP = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


Observer = Callable[[int], float | None]
"""Is called again and again during a run, with the id of its process group. May ask for a longer pause."""


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    environment: Mapping[str, str]
    directory: Path
    stdout: Path
    stderr: Path
    cpus: Sequence[int]
    timeout: float
    continues: bool = False
    """It adds to the standard output of an earlier run."""
    weighed: bool = False
    """Its memory is sampled, unless it has another observer."""
    deadline: float = math.inf
    """Of the whole measurement, by time.monotonic()."""

    def error_lines(self) -> list[str]:
        """What it printed on standard error, less the findings of an audit."""
        lines = self.stderr.read_text(errors="replace").splitlines()
        return [line for line in lines if not line.startswith("nvthreads: audit: ")]


@dataclass(frozen=True)
class Outcome:
    seconds: float
    cpu_seconds: float
    problem: str | None
    exited: bool
    """By itself, with whatever status."""
    peak_bytes: int = 0
    """0 unless it was weighed."""


def clean_environment() -> dict[str, str]:
    """The caller's environment, less whatever would change what is measured."""
    unwanted = ("LD_PRELOAD", "NVTHREADS_", "PMEM_")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # A program that is being started is known only to the kernel, so unwinding would not end it.
    for children in Path("/proc/self/task").glob("*/children"):
        for child in children.read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(child), signal.SIGKILL)
    raise KeyboardInterrupt


def treat_termination_as_interrupt() -> None:
    """A measured program has a process group of its own, so only we can end it and remove its store."""
    signal.set_wakeup_fd(_WAKE_UP)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


@contextlib.contextmanager
def _bound_to(cpus: Sequence[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _await_exit(pid: int, deadline: float, observer: Observer | None) -> bool:
    """Does not reap, so that the id of the group cannot be reused before the group is killed."""
    descriptor = os.pidfd_open(pid)
    try:
        while (now := time.perf_counter()) < deadline:
            pause = deadline - now
            if observer is not None:
                pause = min(pause, max(_SHORTEST_PAUSE, observer(pid) or 0))
            ready = select.select([descriptor, _INTERRUPTED], [], [], pause)[0]
            if _INTERRUPTED in ready:
                raise KeyboardInterrupt
            if ready:
                return True
        return False
    finally:
        os.close(descriptor)


def _end_group(leader: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-leader.pid, 0)


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _describe(status: int) -> str | None:
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None


def _start(launch: Launch) -> tuple[subprocess.Popen[bytes], float]:
    # Threads that are processes may outlive the first. Adopting them counts their CPU time, and keeps their
    # end out of the next run.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not launch.continues:
        launch.stdout.write_bytes(b"")
    with launch.stdout.open("ab") as stdout, launch.stderr.open("wb") as stderr, _bound_to(launch.cpus):
        start = time.perf_counter()
        leader = subprocess.Popen(
            launch.arguments,
            env=launch.environment,
            cwd=launch.directory,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            # A new session would be a new autogroup, which escapes the priority that the harness was given.
            process_group=0,
        )
    return leader, start


class Server:
    """A program that runs until it is told to stop."""

    def __init__(self, launch: Launch) -> None:
        self._timeout = launch.timeout
        self._leader, _ = _start(launch)

    def ends_within(self, seconds: float) -> bool:
        return _await_exit(self._leader.pid, time.perf_counter() + seconds, None)

    def stop(self) -> str | None:
        """Returns what was wrong with its end."""
        try:
            os.kill(self._leader.pid, signal.SIGTERM)
            ended = self.ends_within(self._timeout)
        finally:
            _end_group(self._leader)
        return _describe(self._leader.returncode) if ended else f"ignored SIGTERM for {self._timeout:g} s"


def run(launch: Launch, observer: Observer | None = None) -> Outcome:
    sizes = [0]

    def weigh(group: int) -> float:
        spent = time.process_time()
        sizes.append(memory.held_by(group))
        return _PAUSE_PER_SAMPLE * (time.process_time() - spent)

    allowed = min(launch.timeout, launch.deadline - time.monotonic())
    cpu_before = _children_cpu_seconds()
    leader, start = _start(launch)
    try:
        ended = _await_exit(leader.pid, start + allowed, observer or (weigh if launch.weighed else None))
        seconds = time.perf_counter() - start
    finally:
        _end_group(leader)
    if not ended and allowed < launch.timeout:
        raise OutOfTimeError
    problem = _describe(leader.returncode) if ended else f"timed out after {launch.timeout:g} s"
    return Outcome(seconds, _children_cpu_seconds() - cpu_before, problem, leader.returncode >= 0, max(sizes))
