"""The cores and memory that this process may use, container limits included."""

import math
import os
from pathlib import Path

from konomi.errors import KonomiError

_CGROUP = Path("/sys/fs/cgroup")


def threads(cap: int | None = None) -> int:
    """The number of threads to run: one per usable core, and at most `cap`."""
    if cap is not None and (not isinstance(cap, int) or cap < 1):
        raise KonomiError(f"threads must be a whole number, 1 or more; got {cap!r}.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    match _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers("cpu/cpu.cfs_period_us"):
        case [quota, period]:
            cores = min(cores, math.ceil(quota / period))
    return min(cores, cap or cores)


def free_memory() -> int:
    """The bytes that can still be allocated."""
    import psutil

    free = psutil.virtual_memory().available
    for limit in _numbers("memory.max") + _numbers("memory/memory.limit_in_bytes"):
        free = min(free, limit - psutil.Process().memory_info().rss)
    return max(free, 0)


def _numbers(name: str) -> list[int]:
    """The numbers in a control-group file (version 2 or 1). `max`, -1 and a missing file all mean no limit."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split() if word.isdigit()]
    except OSError:
        return []
