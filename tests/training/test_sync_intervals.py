import numpy as np
import pytest
from support import job_of

from streamvec import kernels
from streamvec.corpus.corpus import CorpusFolder
from streamvec.run.checkpoints import Position
from streamvec.training.cluster.trainer import plan_interval
from streamvec.training.loop.rounds import CorpusSampler, plan_round


@pytest.mark.parametrize("replicas", [1, 3, 16, 500])
def test_replicas_take_each_block_once_after_a_start_on_one(wide, tmp_path, replicas):
    job = job_of(wide, tmp_path / "run", epochs=2, workers=1)
    text = CorpusSampler.of(job)
    start, taken, counts = Position(), [[], []], []
    while start != job.settings.end:
        counts.append(len(shares := plan_interval(start, job, replicas)))
        for share in shares:
            position = start
            while position != share.end:
                round = plan_round(position, share, text, job.plan, job.sampled_words)
                taken[start.epoch] += round.blocks.tolist()
                position = round.end
        start = share.end
    assert [sorted(epoch) for epoch in taken] == [list(range(CorpusFolder(wide).shards.blocks))] * 2
    assert counts[0] == 1
    assert max(counts) == min(replicas, CorpusFolder(wide).shards.blocks)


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
    kernels.merging.apply(merged, sums, squares, parts)

    expected = moves.sum(axis=0)
    for part in (slice(0, 32), slice(32, 53)):
        agreement = (expected[:, part] ** 2).sum(axis=1) / np.maximum((moves[..., part] ** 2).sum(axis=(0, 2)), 1e-30)
        expected[:, part] /= np.maximum(agreement, 1)[:, None]
    np.testing.assert_allclose(merged - base, expected, rtol=1e-4, atol=1e-5)
