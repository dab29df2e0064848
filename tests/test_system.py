import os

import pytest
from support import linux_only

from streamvec import system


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "1000", "memory.max": "5000"}),
        ("4:memory:/job\n3:cpu:/other", {"memory/job/memory.limit_in_bytes": "1000", "other/memory.max": "1"}),
    ],
)
def test_the_tightest_limit_of_a_control_group_counts(tmp_path, membership, files):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert min(system._cgroup_limits(tmp_path)) == 1000


@pytest.mark.parametrize("portable", ["0", "1"])
def test_two_maps_of_shared_memory_see_each_other(monkeypatch, portable):
    monkeypatch.setenv("STREAMVEC_PORTABLE", portable)
    descriptor = system.create_shared(5_000_001)
    first, second = system.map_shared(descriptor), system.map_shared(descriptor)
    os.close(descriptor)
    system.use_huge_pages(first)
    first[-1] = 7
    assert (len(second), second[-1], second.sum()) == (5_000_001, 7, 7)


@linux_only
def test_default_workers_follow_affinity():
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        assert system.cpu_count() == 1
    finally:
        os.sched_setaffinity(0, cpus)
