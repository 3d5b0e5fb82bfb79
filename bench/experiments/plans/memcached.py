"""The system's memcached, unmodified, with a memory view for each of its threads.

Each run starts a server with four workers, on a free port of 127.0.0.1. Eight clients store their keys,
untimed, and then make nine gets to one set. A client waits for each reply, compares every byte of it, and
connects anew now and then. The server must end with status 0 at SIGTERM, having printed nothing but an
audit's findings. Untimed audits of the same load write the policy for `views`.

The client runs natively, on the server's CPUs. Its time is part of every figure, which brings the ratios
nearer to 1 than the server's alone would be. The SMV paper's server is Apache httpd, which lost under 1%. In
the commands of --list, PORT is the number in the file `port`, and POLICY is the audited policy.
"""

import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Case, execute, parse, words
from experiments.experiment import Experiment, cell_table
from harness import process
from harness.configurations import NATIVE, NONE, VIEWS
from harness.errors import RunError, UsageError
from harness.plan import Plan, Session, Size
from harness.report import Table, entry
from harness.results import Cell, Results, Row, Sample, Work

_WORKERS = 4
# With port -1 it lets the kernel choose, and names the port in a file. Only root heeds the user option.
_SERVER = [
    "memcached",
    "--listen=127.0.0.1",
    "--port=-1",
    "--udp-port=0",
    f"--threads={_WORKERS}",
    "--user=root",
]
_PAUSE = 0.005


def _await_port(server: process.Server, announcement: Path, timeout: float) -> int:
    deadline = time.monotonic() + timeout
    while not announcement.exists():
        if server.ends_within(_PAUSE) or time.monotonic() > deadline:
            raise RunError("memcached opened no port")
    return int(announcement.read_text().split(":")[1].split()[0])


@dataclass(frozen=True)
class _Serve(Case):
    """The program is the client, and the configuration is the server's."""

    @property
    def cpu_count(self) -> int:
        return _WORKERS + 1

    def command(self) -> str:
        settings = {"MEMCACHED_PORT_FILENAME": "port", **self.configuration.environment}
        if "NVTHREADS_VIEWS" in settings:
            settings.setdefault("NVTHREADS_POLICY", "POLICY")
        return f"{shlex.join([*words(settings), *_SERVER])} & {shlex.join(self.command_line())} port=PORT"

    def natively(self) -> Case:
        return replace(self, configuration=replace(NATIVE, build=self.configuration.build))

    def measure(self, session: Session, directory: Path) -> list[Sample]:
        (home := directory / "server").mkdir()
        settings = {**self.configuration.environment, "MEMCACHED_PORT_FILENAME": str(home / "port")}
        launch = self.launch(session, _SERVER, settings, home)
        server = process.Server(launch)
        try:
            port = _await_port(server, home / "port", launch.timeout)
            return parse(execute(self.natively().start(session, directory, port=port))[0])
        finally:
            # The server's failure takes the place of the client's, since it is the cause.
            problem, messages = server.stop(), launch.error_lines()
            if problem or messages:
                raise RunError(": ".join([f"memcached {problem or 'exited'}", *messages[:1]]))


def _plan(size: Size) -> Plan:
    if not shutil.which(_SERVER[0]):
        raise UsageError("memcached is not installed: run `scripts/install-packages bench`")
    load = {
        "clients": 8,
        "keys": size.pick(100, 1000),
        "requests": size.pick(100, size.scaled(5000)),
        "session": size.pick(25, 1000),
    }
    rows = {}
    for value_bytes in (64, 4096):
        arguments = load | {"value_bytes": value_bytes}
        rows[Work(f"{value_bytes} bytes")] = [
            _Serve(each, "client", arguments) for each in (NATIVE, NONE, VIEWS)
        ]
    return Plan("memcached with memory views", rows)


def _throughput(results: Results) -> Iterator[Table]:
    def columns(row: Row, cell: Cell) -> list[str]:
        sites = "" if cell.shared_sites is None else str(len(cell.shared_sites))
        ratios = [entry(cell, row[other.name].over(cell), 3) for other in (NATIVE, NONE)]
        return [sites, cell.rate().format(0), *ratios]

    names = ["Sites shared", "Requests a second", "Over native", "Over none"]
    yield cell_table("Throughput", results, names, columns)


EXPERIMENT = Experiment(__doc__, _plan, "µs a request", 1e6, more=_throughput, feature="views")
