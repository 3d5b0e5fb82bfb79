"""Has audits write the policy under which an unmodified program runs with memory views."""

from collections.abc import Callable, Mapping
from pathlib import Path

_MOST_RUNS = 8


def is_needed(settings: Mapping[str, str]) -> bool:
    return settings.get("NVTHREADS_VIEWS") == "auto" and "NVTHREADS_POLICY" not in settings


def is_finding(line: str) -> bool:
    return line.startswith("nvthreads: audit: ")


def _sites(policy: Path) -> list[str]:
    lines = policy.read_text().splitlines() if policy.exists() else []
    return sorted({line for line in lines if line and not line.startswith("#")})


def write_policy(policy: Path, run: Callable[[dict[str, str]], object]) -> list[str] | None:
    """Returns the shared sites, or None if `run`, which is given the settings to add, returned None.

    Which blocks cross between threads depends on the schedule, so it goes on until a run adds no site.
    """
    policy.unlink(missing_ok=True)
    sites = None
    for _ in range(_MOST_RUNS):
        if run({"NVTHREADS_VIEWS": "audit", "NVTHREADS_POLICY": str(policy)}) is None:
            return None
        before, sites = sites, _sites(policy)
        if sites == before:
            break
    return sites
