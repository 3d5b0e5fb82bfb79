"""Switching between spaces, GUPS, STREAM and recovery, beside mmap and files.

One thread visits spaces in turn. A visit is a switch and then one region, which reads a word of a random
page, changes random words, or runs STREAM's four kernels. Every page is mapped before the clock starts. One
in 64 holds data, or all for STREAM. Filling takes longer than measuring, so a configuration's switch rows
come from one run, and so do its GUPS rows. Each ends with a timed sync.

`remap and populate` switches by `munmap` and `mmap` with `MAP_POPULATE`, so its cost follows the size of a
space. `remap` does not populate. It is the stronger rival when a visit touches few pages, because its cost
follows those. `none` is the bare mechanism, as in the PetaMem paper. `all mapped apart` never switches, which
is the floor for data that fits in the address space. The paper reports up to 500 times for GUPS, 1.3 times
for STREAM, and 5,000 times for recovery.

For recovery, one run fills a space, makes it durable and kills itself. The next is timed from the start of
`main` until it has read one word, and until it has read them all. Reading the file parses nothing. NVthreads
replays what the log still holds, so the first use follows the log's length, and then loads and verifies each
256 KiB at its first touch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Arguments, Case, execute, parse
from experiments.configurations import DECLARED, PRIVATE_ON_PMEM, SHARED_ON_PMEM, TRACKED_ON_PMEM
from experiments.experiment import Experiment
from harness.configurations import NONE, Configuration, Medium
from harness.plan import Plan, Session, Size
from harness.results import Goal, Sample, Work


def _native(
    name: str, mapping: int, durability: str = NONE.durability, store: str = NONE.store
) -> Configuration:
    """`mapping` is one of spaces/spaces.h."""
    return Configuration(name, durability, {}, Medium.TMPFS, store, arguments={"mapping": mapping})


_APART = _native("all mapped apart", 0)
_FILE_MAPPED = _native("map the file", 3, "not atomic", "a file on {type}")
_FILE_READ = _native("read the file", 4, "only what the program saves", "a file on {type}")
# These programs choose between plain and declared writes as they run.
_NONE = replace(NONE, preloads=False, medium=Medium.TMPFS, memory=DECLARED.memory)
_TRACKED = replace(TRACKED_ON_PMEM, memory=DECLARED.memory)
_PRIVATE = replace(PRIVATE_ON_PMEM, memory=DECLARED.memory)
_SHARED = replace(SHARED_ON_PMEM, memory=DECLARED.memory)
_SWITCHING = (_native("remap and populate", 2), _native("remap", 1), _NONE, _TRACKED, _PRIVATE, _SHARED)


@dataclass(frozen=True)
class _KillAndTime(Case):
    def measure(self, session: Session, directory: Path) -> list[Sample]:
        execute(self.start(session, directory, crash=1), killed=True)
        return parse(execute(self.start(session, directory, recover=1))[0])


def _visits(size: Size, work: Arguments, steps: Sequence[int], part: int) -> list[Case]:
    """Each configuration takes as many steps as suit its speed. Only GUPS gives a count for the floor."""
    cases = []
    for each, count in zip((*_SWITCHING, _APART), steps, strict=False):
        goal = Goal(1 / 1000) if part == 0 and each.is_linked else None
        cases.append(Case(each, "gups", {**work, "steps": size.scaled(count)}, part=part, goal=goal))
    return cases


def _plan(size: Size) -> Plan:
    rows = {}
    work = {"spaces": 2, "mebibytes": size.pick(2, 1024), "few": 1, "many": 16}
    for part, label in enumerate(("no writes", "1 store", "16 stores", "1 nvwrite", "16 nvwrites")):
        rows[Work(f"switch, {label}")] = _visits(size, work, (2, 8000, 8000, 8000, 8000, 8000), part)

    few, many = 64, size.pick(256, 4096)
    work = {"spaces": 4, "mebibytes": size.pick(1, 32), "few": few, "many": many}
    for part, label in enumerate(
        (f"{few} stores", f"{many} stores", f"{few} nvwrites", f"{many} nvwrites"), 1
    ):
        rows[Work(f"GUPS, {label}")] = _visits(
            size, work, (16, 20_000, 400_000, 100_000, 10_000, 10_000, 400_000), part
        )

    work = {"spaces": size.pick(2, 4), "mebibytes": size.pick(1, 8), "passes": size.scaled(2)}
    rows[Work("STREAM")] = [Case(each, "stream", work) for each in (*_SWITCHING, _APART)]

    work = {"mebibytes": size.pick(1, 512)}
    short_log = _PRIVATE.named("private, short log").having(NVTHREADS_LOG_SIZE="1M")
    for part, label in enumerate(("first use", "all read")):
        rows[Work(f"recovery, {label}")] = [
            _KillAndTime(each, "reload", work, part=part)
            for each in (_FILE_READ, _FILE_MAPPED, _TRACKED, _PRIVATE, short_log)
        ]
    return Plan("Spaces", rows)


EXPERIMENT = Experiment(__doc__, _plan, "µs a visit or a recovery", 1e6, feature="spaces")
