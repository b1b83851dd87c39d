"""The cores and memory that this process may use, under the limits of a container, systemd or Slurm."""

import math
import os
from pathlib import Path, PurePosixPath

from konomi.errors import KonomiError

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def threads(cap: int | None = None) -> int:
    """The number of threads to run: one per usable core, and at most `cap`."""
    if cap is not None and (not isinstance(cap, int) or cap < 1):
        raise KonomiError(f"threads must be a whole number, 1 or more; got {cap!r}.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _groups("cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    return min(cores, cap or cores)


def free_memory() -> int:
    """The bytes that can still be allocated."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        # Past memory.high nothing is killed, but the group is slowed to a crawl.
        if limits := _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes"):
            free = min(free, min(limits) - _memory_in_use(group))
    return max(free, 0)


def _groups(controller: str) -> list[Path]:
    """The folders of this process's control group (version 2 or 1) and of those above it, whose limits hold too.

    In a container the inner ones may not exist, and the top folder is then the container's own group.
    """
    folders = []
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, group = _CGROUPS / controller if controllers else _CGROUPS, PurePosixPath(name.lstrip("/"))
            folders += [top / each for each in (group, *group.parents)]
    return folders


def _memory_in_use(group: Path) -> int:
    """Of all the group's processes, without the cached files that the kernel would drop to make room."""
    stat = dict(line.split() for line in _text(group / "memory.stat").splitlines())
    cached = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in ("active_file", "inactive_file"))
    return max(sum(_numbers(group, "memory.current", "memory.usage_in_bytes")) - cached, 0)


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in these files. `max`, -1 and a missing file all mean no limit, and give none."""
    return [int(word) for name in names for word in _text(group / name).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
