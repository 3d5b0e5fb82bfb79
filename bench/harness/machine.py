"""What a reader needs to know of the machine to judge a measurement."""

import os
import platform
import re
from pathlib import Path


def _find(path: str, pattern: str) -> str:
    try:
        match = re.search(pattern, Path(path).read_text(), re.MULTILINE)
    except OSError:
        return "unknown"
    return match[1] if match else "unknown"


def file_system(path: Path) -> str:
    """The type of the file system that holds `path`, such as "ext4" or "tmpfs"."""
    path = path.resolve()
    depth, found = 0, "unknown"
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, escaped, kind, options = line.split()[:4]
        point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        # Of two mounts at one point, the later hides the earlier.
        if path.is_relative_to(point) and len(point.parts) >= depth:
            depth = len(point.parts)
            found = f"{kind} with DAX" if {"dax", "dax=always"} & set(options.split(",")) else kind
    return found


def describe() -> dict[str, str]:
    """Headings and values, in the order in which a report shows them."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    virtual = "hypervisor" in _find("/proc/cpuinfo", r"^flags\s*: (.*)").split()
    return {
        "CPU": _find("/proc/cpuinfo", r"^model name\s*: (.*)")
        + (", in a virtual machine" if virtual else ""),
        "Logical CPUs": f"{os.cpu_count()} online, {len(os.sched_getaffinity(0))} allowed",
        "Frequency governor": _find("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", r"(\S+)"),
        "Memory": f"{memory / 2**30:.1f} GiB",
        "Transparent huge pages": _find("/sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)\]"),
        "Kernel": f"{platform.system()} {platform.release()}",
        "C library": " ".join(platform.libc_ver()),
        "Load at the start": f"{os.getloadavg()[0]:.2f}",
    }
