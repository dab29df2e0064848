import numpy as np
import pytest
from support import job_of, topic_agreement

import streamvec
from streamvec import kernels
from streamvec.training import budget


def test_reconciling_agrees_with_numpy():
    random = np.random.default_rng(0)
    before = random.standard_normal((20, 64)).astype(np.float16)
    d, o = random.standard_normal((2, 40, 32)) * (random.random((2, 40, 1)) < 0.8)
    o += random.uniform(-1, 3, (40, 1)) * d
    shared, own, base = ((before + move.reshape(20, 64)).astype(np.float16) for move in (o, d, 0 * d))
    kernels.merging.reconcile(*(each.view(np.uint16) for each in (shared, own, base)), np.array([0, 32, 64]))
    agreement = ((d + o) ** 2).sum(axis=1) / np.maximum((d**2 + o**2).sum(axis=1), 1e-30)
    expected = before + ((d + o) / np.maximum(agreement, 1)[:, None]).reshape(20, 64)
    for found in (shared, own, base):
        np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("copied", [80, 2048])
def test_workers_learn_on_their_copies_across_a_stop(topics, tmp_path, monkeypatch, copied):
    monkeypatch.setattr(budget, "_FEWEST_SLICES", 0.1)
    monkeypatch.setattr(budget, "_COPIED_ROWS", copied)
    model, job = streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8), {"epochs": 8, "sample": 0, "workers": 2}
    planned = job_of(topics, tmp_path / "run", model, **job).plan
    assert planned.copied == min(copied, topics.words)
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(topics, tmp_path / "run", model, time_limit=1e-9, **job)
    run = streamvec.train(topics, tmp_path / "run", resume=True)
    assert topic_agreement(streamvec.export(run, tmp_path / "store")) > 0.98
