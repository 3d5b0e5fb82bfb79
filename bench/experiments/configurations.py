"""The configurations that several experiments have, each with what it promises."""

from dataclasses import replace

from harness.configurations import Configuration, Medium


def on_pmem(name: str, durability: str, memory: str, **settings: str) -> Configuration:
    """tmpfs stands in for persistent memory: the flushes are real, and the latency is that of DRAM."""
    environment = settings | {"PMEM_IS_PMEM_FORCE": "1"}
    return Configuration(name, durability, environment, Medium.TMPFS, "libpmem on {type}", memory=memory)


_EACH_UNLOCK = {"NVTHREADS_PAGES": "private", "NVTHREADS_SYNC": "unlock"}

PRIVATE = Configuration(
    "private",
    "atomic; survives a kill at each unlock, and is synced to disk in the background and at the end",
    {"NVTHREADS_PAGES": "private"},
    memory="nvthreads",
)
SHARED = Configuration(
    "shared",
    "atomic; synced to disk by group commits in the background and at the end",
    {"NVTHREADS_PAGES": "shared"},
    memory="nvthreads",
)
PRIVATE_ON_DISK = Configuration(
    "private, disk", "atomic; synced at each unlock", _EACH_UNLOCK, memory="nvthreads"
)
PRIVATE_ON_PMEM = on_pmem("private, pmem", "atomic; flushed at each unlock", "nvthreads", **_EACH_UNLOCK)
DECLARED = replace(PRIVATE_ON_PMEM, name="declared, pmem", memory="declared")
TRACKED = PRIVATE.named("tracked").having(NVTHREADS_PAGES="tracked")
TRACKED_ON_DISK = PRIVATE_ON_DISK.named("tracked, disk").having(NVTHREADS_PAGES="tracked")
TRACKED_ON_PMEM = PRIVATE_ON_PMEM.named("tracked, pmem").having(NVTHREADS_PAGES="tracked")
SHARED_ON_PMEM = on_pmem(
    "shared, pmem", "atomic; flushed only by group commits", "nvthreads", NVTHREADS_PAGES="shared"
)
