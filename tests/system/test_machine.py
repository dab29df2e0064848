import os
from pathlib import Path

import pytest
from support import linux_only

from streamvec.system import machine


def write_cgroups(tmp_path, membership, files):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "1000", "memory.max": "5000"}),
        ("0::/job/step", {"job/step/memory.max": "3000", "job/step/memory.high": "max", "job/memory.high": "1000"}),
        ("0::/job", {"job/memory.max": "3000", "job/memory.high": "1000"}),
        ("4:memory:/job\n3:cpu:/other", {"memory/job/memory.limit_in_bytes": "1000", "other/memory.max": "1"}),
    ],
)
def test_the_tightest_limit_of_a_control_group_counts(tmp_path, membership, files):
    write_cgroups(tmp_path, membership, files)
    assert min(machine._memory_limits(tmp_path)) == 1000


@pytest.mark.parametrize("portable", ["0", "1"])
def test_two_maps_of_shared_memory_see_each_other(monkeypatch, portable):
    monkeypatch.setenv("STREAMVEC_PORTABLE", portable)
    descriptor = machine.create_shared(5_000_001)
    first, second = machine.map_shared(descriptor), machine.map_shared(descriptor)
    os.close(descriptor)
    machine.use_huge_pages(first)
    first[-1] = 7
    assert (len(second), second[-1], second.sum()) == (5_000_001, 7, 7)


@linux_only
def test_default_workers_follow_affinity():
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        assert machine.cpu_count() == 1
    finally:
        os.sched_setaffinity(0, cpus)


@linux_only
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}),
        (
            "3:cpu,cpuacct:/job",
            {"cpu,cpuacct/job/cpu.cfs_quota_us": "150000", "cpu,cpuacct/job/cpu.cfs_period_us": "50000"}
            | {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_default_workers_follow_a_cpu_quota(tmp_path, monkeypatch, membership, files):
    write_cgroups(tmp_path, membership, files)
    monkeypatch.setattr(machine, "Path", lambda path: tmp_path if path == "/" else Path(path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    assert machine.cpu_count() == 3


@linux_only
def test_a_sandbox_may_lack_memory_figures_and_memfd_create(tmp_path, monkeypatch):
    (tmp_path / "status").write_text("Name:\tpython\nVmRSS:\t1 kB\n")
    monkeypatch.setattr(machine, "Path", lambda path: tmp_path / Path(path).name)
    monkeypatch.setattr(machine.ctypes, "CDLL", lambda *arguments, **options: object())
    assert machine.peak_memory() >= machine.private_memory() > 10 << 20
    assert machine.cpu_features()
    descriptor = machine.create_shared(100)
    assert os.fstat(descriptor).st_size == 100
    os.close(descriptor)
