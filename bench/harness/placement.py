"""Chooses the CPUs of a run with hwloc.

hwloc is asked once, beforehand. A program then inherits its CPU set, so that no wrapper is timed.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from itertools import zip_longest


@dataclass(frozen=True)
class Placement:
    cpus: list[int]
    description: str


@dataclass(frozen=True)
class _Cpu:
    number: int
    node: int
    is_sibling: bool


def _calculate(*arguments: str) -> list[int]:
    output = subprocess.run(["hwloc-calc", *arguments], check=True, capture_output=True, text=True).stdout
    return [int(index) for index in output.strip().split(",") if index]


def _cpus_in_order(allowed: set[int]) -> list[_Cpu]:
    """One hardware thread of each core, node by node; then the cores' further hardware threads."""
    cores: dict[int, list[_Cpu]] = {}
    for node in _calculate("--intersect", "numa", "all"):
        for core in _calculate("--intersect", "core", f"numa:{node}"):
            # A core is local to several nodes if some of them are only memory.
            if core not in cores:
                numbers = _calculate("--physical-output", "--intersect", "pu", f"core:{core}")
                usable = [number for number in numbers if number in allowed]
                cores[core] = [_Cpu(number, node, rank > 0) for rank, number in enumerate(usable)]
    return [cpu for rank in zip_longest(*cores.values()) for cpu in rank if cpu is not None]


class Topology:
    """The CPUs that this process may use. Without hwloc, nothing is placed, and the placement says so."""

    def __init__(self) -> None:
        self._allowed = os.sched_getaffinity(0)
        self._cpus = _cpus_in_order(self._allowed) if shutil.which("hwloc-calc") else []

    @property
    def cores(self) -> int:
        return sum(not cpu.is_sibling for cpu in self._cpus) or len(self._allowed)

    def place(self, threads: int | None) -> Placement:
        if threads is None:
            return Placement(sorted(self._allowed), "not placed")
        if not self._cpus:
            reason = "not placed, for want of hwloc-calc (`scripts/install-packages bench`)"
            return Placement(sorted(self._allowed), reason)
        chosen = self._cpus[:threads]
        numbers = sorted(cpu.number for cpu in chosen)
        nodes = ",".join(map(str, sorted({cpu.node for cpu in chosen})))
        cores = sum(not cpu.is_sibling for cpu in chosen)
        description = f"CPU {','.join(map(str, numbers))}; physical cores: {cores}; NUMA node {nodes}"
        return Placement(numbers, description + ("; more threads than CPUs" if threads > len(chosen) else ""))
