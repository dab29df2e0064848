import numpy as np
import pytest
from support import job_of

from streamvec import kernels
from streamvec.corpus.corpus import Corpus
from streamvec.training.cluster.tasks import among_replicas
from streamvec.training.cluster.trainer import plan_interval
from streamvec.training.rounds import Round
from streamvec.training.run.checkpoints import Position


@pytest.mark.parametrize("replicas", [1, 3, 16, 500])
def test_replicas_take_each_block_once_after_a_start_on_one(wide, tmp_path, replicas):
    job = job_of(wide, tmp_path / "run", epochs=2, workers=1)
    start, taken, counts = Position(), [[], []], []
    while start != job.settings.end:
        counts.append(len(shares := plan_interval(start, job, replicas)))
        for share in shares:
            position = start
            while position != share.end:
                round = Round.at(position, share, job)
                taken[start.epoch] += round.blocks.tolist()
                position = round.end
        start = share.end
    assert [sorted(epoch) for epoch in taken] == [list(range(Corpus(wide).shards.blocks))] * 2
    assert counts[0] == 1
    assert max(counts) == min(replicas, Corpus(wide).shards.blocks)


def test_the_merge_agrees_with_numpy():
    random, parts = np.random.default_rng(0), np.array([0, 32, 53])
    base = random.standard_normal((40, 55), np.float32)
    moves = random.standard_normal((5, 40, 55)) + random.uniform(0, 3, (40, 1)) * random.standard_normal((40, 55))
    moves *= random.random((5, 40, 1)) < 0.5
    merged, sums, squares = base.copy(), np.zeros_like(base), np.zeros((40, 2), np.float32)
    for move in moves:
        moved, deltas = kernels.merging.difference((base + move).astype(np.float32), base)
        assert (moved == np.flatnonzero(move.any(axis=1))).all()
        kernels.merging.accumulate(sums, squares, parts, moved, deltas)
    kernels.merging.apply(merged, sums, squares, parts, 5)

    expected = moves.sum(axis=0)
    for part in (slice(0, 32), slice(32, 53)):
        agreement = (expected[:, part] ** 2).sum(axis=1) / np.maximum((moves[..., part] ** 2).sum(axis=(0, 2)), 1e-30)
        expected[:, part] /= np.clip(2 * agreement - 1, 1, 5)[:, None]
    np.testing.assert_allclose(merged - base, expected, rtol=1e-4, atol=1e-5)


def test_merges_come_more_often_as_a_run_goes_on(wide, tmp_path):
    job, start, merges = job_of(wide, tmp_path / "run", epochs=5, workers=1), Position(), [0] * 5
    while start != job.settings.end:
        merges[start.epoch] += 1
        start = plan_interval(start, job, 4)[0].end
    assert merges == sorted(merges)
    assert merges[-1] >= 2 * merges[0]
    assert sum(merges) == pytest.approx(37, abs=3)


def test_replicas_take_larger_steps_unless_a_step_was_given(wide, tmp_path):
    default, given = (job_of(wide, tmp_path / "run", workers=1, lr=lr) for lr in (None, 0.1))
    assert among_replicas(default).rule.sgd.lr == pytest.approx(1.3 * default.rule.sgd.lr)
    assert among_replicas(given).rule.sgd.lr == 0.1


def test_a_cluster_has_only_the_hot_words_that_pay(wide, tmp_path):
    def hot(**options):
        return job_of(wide, tmp_path / "run", dim=300, min_count=1, dask="local", workers=4, **options).hot

    assert hot() == 30_000
    assert hot(hot_words=35_000) == 35_000
    assert 30_000 < hot(epochs=4000) < hot(epochs=30_000) == 40_000
