"""The sides that several experiments have, each with what it promises."""

from dataclasses import replace

from experiments.driver.model import Medium, Side

# On tmpfs this stands in for persistent memory: the flushes are real, and the latency is that of DRAM.
AS_PMEM = {"PMEM_IS_PMEM_FORCE": "1"}
EACH_UNLOCK = {"NVTHREADS_PAGES": "private", "NVTHREADS_SYNC": "unlock"}

NATIVE = Side("native", "none", "native")
PRIVATE = Side(
    "private",
    "atomic; survives a kill at each unlock, and is synced to disk in the background and at the end",
    "nvthreads",
    environment={"NVTHREADS_PAGES": "private"},
)
SHARED = Side(
    "shared",
    "atomic; synced to disk by group commits in the background and at the end",
    "nvthreads",
    environment={"NVTHREADS_PAGES": "shared"},
)
PRIVATE_ON_PMEM = Side(
    "private, pmem", "atomic; flushed at each unlock", "nvthreads", Medium.TMPFS, EACH_UNLOCK | AS_PMEM
)
PRIVATE_ON_DISK = Side(
    "private, disk", "atomic; synced at each unlock", "nvthreads", Medium.DISK, EACH_UNLOCK
)
DECLARED = replace(PRIVATE_ON_PMEM, name="declared, pmem", memory="declared")
SHARED_ON_PMEM = Side(
    "shared, pmem",
    "atomic; flushed only by group commits",
    "nvthreads",
    Medium.TMPFS,
    {"NVTHREADS_PAGES": "shared"} | AS_PMEM,
)
