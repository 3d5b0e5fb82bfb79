"""The ways to run a program: the columns of a report."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UsageError

NATIVE = "native"
NONE = "none"
VIEWS = "views"
NAMES = (NATIVE, NONE, "private", "shared", "paper", VIEWS, "resume")


@dataclass(frozen=True)
class Configuration:
    name: str
    durability: str
    medium: str
    library: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    """In a value, {store} stands for an empty directory."""
    private_pages: bool = False
    on_nvm: bool = False
    has_statistics: bool = False


def preloadable(library: Path) -> str:
    if not library.is_file():
        raise UsageError(f"the library {library} does not exist")
    path = str(library.absolute())
    if " " in path or ":" in path:
        raise UsageError(f"LD_PRELOAD cannot name {path}, which has a space or a colon")
    return path


def built_in(name: str, library: Path, store_medium: str, nvm_medium: str) -> Configuration:
    if name == NATIVE:
        return Configuration(name, "nothing persists", "no store")
    private = {"NVTHREADS_PERSIST": "heap", "NVTHREADS_PAGES": "private"}
    environment, durability, medium = {
        NONE: ({"NVTHREADS_PERSIST": "none"}, "nothing persists", "no store"),
        "private": (private, "heap logged at each release, synced in the background", store_medium),
        "shared": (
            {"NVTHREADS_PERSIST": "heap", "NVTHREADS_PAGES": "shared"},
            "heap logged and synced by background group commits",
            store_medium,
        ),
        "paper": (
            {
                **private,
                "NVTHREADS_SYNC": "unlock",
                "NVTHREADS_NVM_DELAY_NS": "1000",
                "PMEM_IS_PMEM_FORCE": "1",
            },
            "heap logged at each release, flushed before each unlock returns",
            f"emulated NVM: {nvm_medium}, plus 1,000 ns for each 4 KiB",
        ),
        VIEWS: (
            {"NVTHREADS_PERSIST": "none", "NVTHREADS_VIEWS": "auto"},
            "nothing persists",
            "no store",
        ),
        "resume": (
            {"NVTHREADS_RESUME": "1", "NVTHREADS_STORE": "{store}/job"},
            "the whole process committed and synced at the default interval",
            store_medium,
        ),
    }[name]
    return Configuration(
        name,
        durability,
        medium,
        preloadable(library),
        environment,
        private_pages=environment.get("NVTHREADS_PAGES") == "private",
        on_nvm=name == "paper",
        has_statistics=True,
    )
