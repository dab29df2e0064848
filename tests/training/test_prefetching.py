import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import job_of

from streamvec import CBOW
from streamvec.events import default_listener
from streamvec.system.workers.local import open_pool
from streamvec.training.loop.prefetching import Prefetcher
from streamvec.training.loop.rounds import Assignment, CorpusSampler
from streamvec.training.loop.working_set import WorkingSet
from streamvec.training.paging.cold import ColdInMemory, ColdOnDisk
from streamvec.training.planning.budget import MemoryPlan
from streamvec.training.run.checkpoints import Position


@pytest.mark.parametrize(
    ("workers", "on_disk", "journal", "portable"),
    [(1, False, 0, 0), (2, True, 0, 0), (2, True, 30_000, 0), (1, True, 10**6, 1)],
)
def test_every_round_gets_its_rows_as_the_rounds_before_left_them(
    wide, tmp_path, monkeypatch, workers, on_disk, journal, portable
):
    monkeypatch.setenv("STREAMVEC_PORTABLE", str(portable))
    job, hot = job_of(wide, tmp_path / "run", CBOW(dim=8), min_count=1, sample=0), 500
    job = replace(job, plan=MemoryPlan(workers, 0, wide.words, hot, 4200, 9, 50, journal_rows=journal))
    layout, text = job.rule.layout, CorpusSampler.of(job)
    expected = np.random.default_rng(0).random((wide.words - hot, layout.width), np.float32)
    cold = ColdOnDisk.create(tmp_path / "rows", len(expected), layout) if on_disk else ColdInMemory(0 * expected)
    cold.write(0, expected)
    with open_pool(workers, [], default_listener, 1 << 23) as pool, ThreadPoolExecutor(2) as threads:
        empty, position, taken = WorkingSet.allocate(job, pool.shared.allocate), Position(), 0
        while position != Position(2):
            prefetcher, held = Prefetcher(job, text, position, Assignment(Position(2)), empty, cold, pool, threads), []
            for round, working, fetched in prefetcher.rounds():
                assert (round.start, fetched) == (position, len(np.setdiff1d(round.cold, held)))
                held, position, taken = round.cold, round.end, taken + 1
                np.testing.assert_array_equal(working.space.rows[hot:], expected[round.cold - hot])
                working.space.rows[hot:] += 1
                expected[round.cold - hot] += 1
                if taken in (1, 20):  # as for a checkpoint
                    break
            prefetcher.finish()
            np.testing.assert_array_equal(cold.read(0, len(expected)), expected)
            written = sum(file.stat().st_size for file in tmp_path.glob("rows/*"))
            assert written <= job.plan.rows_on_disk * empty.staged.strides[0]
    assert expected.max() > 20
    assert (tmp_path / "rows" / "journal").exists() == bool(journal)


def test_rounds_that_are_left_halfway_hold_no_memory(wide, tmp_path):
    job = job_of(wide, tmp_path / "run", CBOW(dim=8))
    with open_pool(1, [], default_listener) as pool, ThreadPoolExecutor(2) as threads:
        working, text = WorkingSet.allocate(job, np.zeros), CorpusSampler.of(job)
        prefetcher = Prefetcher(job, text, Position(), Assignment(Position(1)), working, None, pool, threads)
        next(prefetcher.rounds())
        prefetcher.finish()
    gc.disable()
    try:
        rows = weakref.ref(working.rows)
        del prefetcher, working
        assert rows() is None
    finally:
        gc.enable()
