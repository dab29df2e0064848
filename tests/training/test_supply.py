from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from streamvec import CBOW
from streamvec.corpus.folder import CorpusFolder
from streamvec.events import ignore
from streamvec.models.frequencies import Frequencies
from streamvec.run.checkpoints import Position
from streamvec.training.cold import ColdInMemory, ColdOnDisk
from streamvec.training.plan import Plan
from streamvec.training.rounds import Share
from streamvec.training.staging import Staging
from streamvec.training.supply import Supply
from streamvec.training.text import Text
from streamvec.training.working_set import WorkingSet
from streamvec.workers.local import open_pool


@pytest.mark.parametrize(("workers", "on_disk"), [(1, False), (2, True)])
def test_every_round_gets_its_rows_as_the_rounds_before_left_them(wide, tmp_path, workers, on_disk):
    frequencies = Frequencies(CorpusFolder(wide).vocabulary.spectrum(), 0)
    recipe, hot = CBOW(dim=8)._recipe(None, 2, frequencies), 500
    plan = Plan(workers, 0, wide.words, 4 * recipe.width, hot, 4200, round_blocks=9, adjust_blocks=50, hot_tokens=0)
    job = SimpleNamespace(recipe=recipe, plan=plan, frequencies=frequencies, sampled_words=np.empty(0, np.uint32))
    job.constants = lambda words: 0
    text = Text(CorpusFolder(wide).shards, np.ones(1, np.float32), wide.words, 5, 1, 1)
    expected = np.random.default_rng(0).random((wide.words - hot, recipe.width), np.float32)
    cold = ColdOnDisk.create(tmp_path / "rows", *expected.shape) if on_disk else ColdInMemory(0 * expected)
    cold.write(0, expected)
    with open_pool(workers, [], ignore, 1 << 23) as pool, ThreadPoolExecutor(2) as threads:
        empty, held = WorkingSet.allocate(plan, recipe, pool.shared), []
        supply = Supply(job, text, Share(Position(2)), empty, Staging(empty, cold), pool, threads)
        for round, working, fetched in supply.rounds(Position()):
            assert fetched == len(np.setdiff1d(round.cold, held))
            held = round.cold
            np.testing.assert_array_equal(working.space.rows[hot:], expected[round.cold - hot])
            working.space.rows[hot:] += 1
            expected[round.cold - hot] += 1
            if round.end.block == 0:
                supply.flush()
                np.testing.assert_array_equal(cold.read(0, len(expected)), expected)
    assert expected.max() > 20
