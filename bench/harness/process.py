"""Runs one program, times it, and leaves none of its processes behind."""

import contextlib
import ctypes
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

_PR_SET_CHILD_SUBREAPER = 36
_SHORTEST_PAUSE = 0.002
# An observer competes with the program for the cores, so it gets a tenth of one at most.
_PAUSE_PER_OBSERVATION = 9
# Readable for good after an interrupt. Python runs handlers only between bytecodes, so a signal that comes
# just before a wait would otherwise go unheeded until that wait ends.
_INTERRUPTED, _WAKE_UP = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


Observer = Callable[[int], None]
"""Is called again and again during a run, with the id of the program's process group."""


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
    """A measured program has a session of its own, so only we can end it and remove its store."""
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
                spent = time.process_time()
                observer(pid)
                pause = max(_SHORTEST_PAUSE, _PAUSE_PER_OBSERVATION * (time.process_time() - spent))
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
            start_new_session=True,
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
    cpu_before = _children_cpu_seconds()
    leader, start = _start(launch)
    try:
        ended = _await_exit(leader.pid, start + launch.timeout, observer)
        seconds = time.perf_counter() - start
    finally:
        _end_group(leader)
    problem = _describe(leader.returncode) if ended else f"timed out after {launch.timeout:g} s"
    return Outcome(seconds, _children_cpu_seconds() - cpu_before, problem, leader.returncode >= 0)
