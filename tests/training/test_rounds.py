import numpy as np
import pytest

from streamvec.corpus.corpus import Corpus
from streamvec.models.rule import Sampling
from streamvec.training.loop.rounds import Assignment, CorpusSampler, plan_round
from streamvec.training.planning.budget import MemoryPlan
from streamvec.training.randomness import shuffled
from streamvec.training.run.checkpoints import Position


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 17, 1000, 4097])
def test_an_epoch_takes_each_block_once(size):
    assert sorted(shuffled(np.arange(size), size, 1, 0)) == list(range(size))


def test_the_order_is_well_mixed_and_changes_with_seed_and_epoch():
    orders = [np.arange(5000), *(shuffled(np.arange(5000), 5000, *key) for key in ((1, 0), (1, 1), (2, 0)))]
    assert np.abs(np.corrcoef([*orders, np.roll(orders[1], 1)]) - np.eye(5)).max() < 0.06


def test_rounds_fill_their_slots_and_train_each_token_once(wide):
    text = CorpusSampler(Corpus(wide).shards, np.ones(1, np.float32), wide.words, Sampling(5, 1), 1)
    plan = MemoryPlan(1, 0, wide.words, hot=500, spare=4200, round_blocks=40, adjust_blocks=50)
    sampled, position, seen = np.arange(0, wide.words, 400, dtype=np.uint32), Position(), []
    while position.epoch == 0:
        round = plan_round(position, Assignment(Position(1)), text, plan, sampled)
        words = np.concatenate([text.sample(0, round.blocks[a:b]).words for a, b in round.slices(3, taper=True)])
        counts = np.bincount(words, minlength=wide.words)
        needed = np.union1d(words, sampled[: round.adjusts * len(sampled)])
        assert np.isin(needed[needed >= plan.hot], round.cold).all()
        assert np.abs(round.occurrences - counts[round.cold]).sum() < 5
        assert round.adjusts == (round.end.block // 50 > position.block // 50 or round.end.epoch == 1)
        assert len(round.cold) <= plan.spare
        assert len(round.cold) > 0.8 * plan.spare or round.end.epoch == 1
        position = round.end
        seen.append(counts)
    missed = np.array([count for _, count in wide.vocab()]) - sum(seen)
    assert missed.min() == 0
    assert missed.sum() < 20  # a word that the edge of a block leaves with no context
