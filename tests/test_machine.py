"""Limits of control groups, read from a made-up /sys/fs/cgroup."""

import os

import pytest

from konomi import machine

MB = 1_000_000


@pytest.fixture
def limited(tmp_path, monkeypatch):
    def build(membership, files):
        for name, content in {"self": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
        monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "self")
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
        return machine.threads(), machine.free_memory()

    return build


def test_the_tightest_limit_on_the_way_to_the_root_holds(limited):
    files = {
        "slurm/cpu.max": "250000 100000",
        "slurm/memory.max": 90 * MB,
        "slurm/memory.current": 30 * MB,
        "slurm/job/cpu.max": "max 100000",
        "slurm/job/memory.max": "max",
        "slurm/job/memory.high": 50 * MB,
        "slurm/job/memory.current": 30 * MB,
        "slurm/job/memory.stat": f"anon {20 * MB}\nactive_file {4 * MB}\ninactive_file {6 * MB}",
    }
    assert limited("0::/slurm/job", files) == (3, 30 * MB)
    assert limited("0::/slurm/job", {"slurm/memory.current": 85 * MB}) == (3, 5 * MB)  # another job's use counts


@pytest.mark.parametrize("folder", ["docker/abc/", ""], ids=["host", "container"])
def test_version_1(limited, folder):
    files = {
        f"cpu/{folder}cpu.cfs_quota_us": 100_000,
        f"cpu/{folder}cpu.cfs_period_us": 100_000,
        f"memory/{folder}memory.limit_in_bytes": 50 * MB,
        f"memory/{folder}memory.usage_in_bytes": 30 * MB,
        f"memory/{folder}memory.stat": f"inactive_file 0\ntotal_inactive_file {10 * MB}",
    }
    assert limited("4:memory:/docker/abc\n1:cpu,cpuacct:/docker/abc\n0::/", files) == (1, 30 * MB)


def test_no_limit_leaves_the_machines_own(limited):
    cores, free = limited("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000})
    assert cores == 8 and free > 100 * MB
