import shutil

import numpy as np
import pytest
from support import job_of

from streamvec.corpus.corpus import Corpus
from streamvec.training.randomness import shuffled
from streamvec.training.rounds import Assignment, CachedShards, CorpusSampler, Round
from streamvec.training.run.checkpoints import Position


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 17, 1000, 4097])
def test_an_epoch_takes_each_block_once(size):
    assert sorted(shuffled(np.arange(size), size, 1)) == list(range(size))


def test_the_order_is_well_mixed_and_changes_with_the_seed():
    orders = [np.arange(5000), *(shuffled(np.arange(5000), 5000, seed) for seed in (1, 2, 3))]
    assert np.abs(np.corrcoef([*orders, np.roll(orders[1], 1)]) - np.eye(5)).max() < 0.06


def test_an_epochs_rounds_train_each_hot_token_once(wide, tmp_path):
    job = job_of(wide, tmp_path / "run", sample=0, min_count=1, hot_words=5000, workers=1)
    text, position, counts = CorpusSampler.of(job), Position(), np.zeros(5000, int)
    while position.epoch == 0:
        round = Round.at(position, Assignment(Position(1)), job)
        for blocks, _ in round.slices(3, taper=True):
            counts += np.bincount(text.sample(0, blocks).words, minlength=5000)
        position = round.end
    missed = np.array([count for _, count in wide.vocab(top=5000)]) - counts
    assert missed.min() == 0
    assert missed.sum() < 20  # a word that the edge of a block leaves with no context


def test_a_cached_block_is_read_from_the_shards_once(wide, tmp_path):
    corpus, blocks = Corpus(shutil.copytree(wide, tmp_path / "corpus")), np.array([7, wide.shards.blocks - 1, 0])
    CachedShards.in_folder(corpus.shards, tmp_path / "scratch").read_blocks(blocks)
    shutil.rmtree(corpus.path / "shards")
    found = CachedShards.in_folder(corpus.shards, tmp_path / "scratch").read_blocks(blocks[::-1])
    np.testing.assert_array_equal(found, wide.shards.read_blocks(blocks[::-1]))
