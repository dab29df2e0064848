import numpy as np
import pytest
from support import topic_agreement

import streamvec
from streamvec.corpus.folder import CorpusFolder
from streamvec.training import plan
from streamvec.training.copies import Copy
from streamvec.training.preparation import prepare
from streamvec.training.request import Request


def test_reconciling_agrees_with_numpy():
    random = np.random.default_rng(0)
    rows = random.standard_normal((50, 64), np.float32)
    (copy := Copy(rows, 30, np.empty((20, 64), np.float32))).reset()
    before = rows.copy()
    d, o = random.standard_normal((2, 40, 32)) * (random.random((2, 40, 1)) < 0.8)
    o += random.uniform(-1, 3, (40, 1)) * d
    rows[30:] += d.reshape(20, 64)
    rows[:20] += o.reshape(20, 64)
    copy.reconcile()
    agreement = ((d + o) ** 2).sum(axis=1) / np.maximum((d**2 + o**2).sum(axis=1), 1e-30)
    expected = before[:20] + ((d + o) / np.maximum(agreement, 1)[:, None]).reshape(20, 64)
    for found in (rows[:20], rows[30:], copy.base):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert (rows[20:30] == before[20:30]).all()


@pytest.mark.parametrize("copied", [80, 2048])
def test_workers_learn_on_their_copies_across_a_stop(topics, tmp_path, monkeypatch, copied):
    monkeypatch.setattr(plan, "_FEWEST_TURNS", 0.1)
    monkeypatch.setattr(plan, "_COPIED_ROWS", copied)
    model, job = streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8), {"epochs": 8, "sample": 0, "workers": 2}
    planned = prepare(CorpusFolder(topics), tmp_path / "run", Request.of(model, **job)).plan
    assert planned.copied == min(copied, topics.words)
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(topics, tmp_path / "run", model, time_limit=1e-9, **job)
    run = streamvec.train(topics, tmp_path / "run", resume=True)
    assert topic_agreement(streamvec.export(run, tmp_path / "store")) > 0.98
