from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import job_of

from streamvec import CBOW
from streamvec.events import ignore
from streamvec.run.checkpoints import Position
from streamvec.training.loop.rounds import Assignment, CorpusSampler
from streamvec.training.loop.trainer import Prefetcher
from streamvec.training.loop.working_set import WorkingSet
from streamvec.training.paging.cold import ColdInMemory, ColdOnDisk
from streamvec.training.planning.budget import MemoryPlan
from streamvec.workers.local import open_pool


@pytest.mark.parametrize(("workers", "on_disk"), [(1, False), (2, True)])
def test_every_round_gets_its_rows_as_the_rounds_before_left_them(wide, tmp_path, workers, on_disk):
    job, hot = job_of(wide, tmp_path / "run", CBOW(dim=8), min_count=1, sample=0), 500
    job = replace(job, plan=MemoryPlan(workers, 0, wide.words, hot, 4200, round_blocks=9, adjust_blocks=50))
    layout, text = job.rule.layout, CorpusSampler.of(job)
    expected = np.random.default_rng(0).random((wide.words - hot, layout.width), np.float32)
    cold = ColdOnDisk.create(tmp_path / "rows", len(expected), layout) if on_disk else ColdInMemory(0 * expected)
    cold.write(0, expected)
    with open_pool(workers, [], ignore, 1 << 23) as pool, ThreadPoolExecutor(2) as threads:
        empty, held = WorkingSet.allocate(job, pool.shared.allocate), []
        prefetcher = Prefetcher(job, text, Assignment(Position(2)), empty, cold, pool, threads)
        for round, working, fetched in prefetcher.rounds(Position()):
            assert fetched == len(np.setdiff1d(round.cold, held))
            held = round.cold
            np.testing.assert_array_equal(working.space.rows[hot:], expected[round.cold - hot])
            working.space.rows[hot:] += 1
            expected[round.cold - hot] += 1
            if round.end.block == 0:
                prefetcher.flush()
                np.testing.assert_array_equal(cold.read(0, len(expected)), expected)
    assert expected.max() > 20
