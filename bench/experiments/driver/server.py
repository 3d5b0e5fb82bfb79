"""A memcached on loopback that lasts as long as one load."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from experiments.driver.model import RunError
from harness import audit, process

PROGRAM = "memcached"
_PAUSE = 0.005


def command(threads: int) -> list[str]:
    # With port -1 it lets the kernel choose, and names the port in a file. Only root heeds the user option.
    return [PROGRAM, "--listen=127.0.0.1", "--port=-1", "--udp-port=0", f"--threads={threads}", "--user=root"]


def _await_port(server: process.Server, announcement: Path, timeout: float) -> int:
    deadline = time.monotonic() + timeout
    while not announcement.exists():
        if server.ends_within(_PAUSE) or time.monotonic() > deadline:
            raise RunError(f"{PROGRAM} opened no port")
    return int(announcement.read_text().split(":")[1].split()[0])


@contextlib.contextmanager
def serving(
    threads: int, settings: Mapping[str, str], directory: Path, cpus: Sequence[int], timeout: float
) -> Iterator[int]:
    """Yields the port. The server's own failure takes the place of the client's, since it is the cause."""
    announcement = directory / "port"
    launch = process.Launch(
        command(threads),
        {**process.clean_environment(), **settings, "MEMCACHED_PORT_FILENAME": str(announcement)},
        directory,
        directory / "server.stdout",
        directory / "server.stderr",
        cpus,
        timeout,
    )
    server = process.Server(launch)
    try:
        yield _await_port(server, announcement, timeout)
    finally:
        problem = server.stop()
        lines = launch.stderr.read_text(errors="replace").splitlines()
        messages = [line for line in lines if not audit.is_finding(line)]
        if problem or messages:
            raise RunError(": ".join([f"{PROGRAM} {problem or 'exited'}", *messages[:1]]))
