"""The cores that every runtime is held to."""

import os
import platform
import re
import sys
from pathlib import Path


def _physical_core(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)


def choose_cores(count: int) -> list[int]:
    """The first `count` allowed CPUs, sharing a physical core only where they must."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < count:
        sys.exit(f"{count} cores are needed and {len(allowed)} are available: lower --cores")
    distinct = sorted({_physical_core(cpu): cpu for cpu in reversed(allowed)}.values())
    return list(dict.fromkeys(distinct + allowed))[:count]


def describe(cores: list[int]) -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = model[1] if model else platform.machine()
    return f"{name}, CPUs {','.join(map(str, cores))} of {os.cpu_count()}"
