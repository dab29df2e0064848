import numpy as np
import pytest
import zarr
from support import last_checkpoint, snapshot_matrix, warnings_of

import streamvec
from streamvec import SparseCBOW
from streamvec.training.run.run import Run


def train(corpus, folder, **options):
    return streamvec.train(corpus, folder, SparseCBOW(dim=32, **options), epochs=3, sample=0, workers=1)


@pytest.mark.parametrize(("rule", "penalties"), [("default", [0.1, 2, 10]), ("paper", [0.001, 0.05, 0.2])])
def test_a_larger_penalty_gives_more_zeros(topics, tmp_path, rule, penalties):
    zeros = [(snapshot_matrix(train(topics, tmp_path / str(l1), rule=rule, l1=l1)) == 0).mean() for l1 in penalties]
    assert 0 < zeros[0] < zeros[1] < zeros[2] < 1


@pytest.mark.parametrize("rule", ["default", "paper"])
def test_a_penalty_that_zeroes_everything_is_an_error(topics, tmp_path, rule):
    with pytest.raises(streamvec.StreamvecError, match="smaller --l1"):
        train(topics, tmp_path, rule=rule, l1=1e9)
    assert not list(tmp_path.glob("snapshots/*"))


@pytest.mark.parametrize(
    ("options", "negative"),
    [({}, False), ({"signed": True}, True), ({"rule": "paper"}, True), ({"rule": "paper", "signed": False}, False)],
)
def test_signs(topics, tmp_path, options, negative):
    matrix = snapshot_matrix(train(topics, tmp_path, sparsity=0.75, **options))
    assert (matrix < 0).any() == negative
    assert (matrix == 0).mean() == pytest.approx(0.75, abs=0.005)


def test_the_paper_rule_exports_the_published_formula(topics, tmp_path):
    run = train(topics, tmp_path, rule="paper", l1=0.05)
    rows = zarr.open_array(last_checkpoint(run) / "rows", mode="r")[:]
    summed, counts = rows[:, :32], np.array([[count] for _, count in topics.vocab()])
    t = rows[:, 64:].sum(axis=1, keepdims=True) * counts
    assert t.sum() == pytest.approx(3 * 11 * topics.tokens, rel=1e-3)  # negatives count too
    expected = run.manifest.config.schedule.lr * np.sign(summed) * np.maximum(abs(summed) - 0.05 * t / counts, 0)
    np.testing.assert_allclose(snapshot_matrix(run), expected, atol=1e-5)


def test_a_snapshot_fitted_to_some_words_is_near_the_target(wide, tmp_path):
    run = streamvec.train(
        wide, tmp_path, SparseCBOW(dim=32, sparsity=0.8, dense_start=0), min_count=1, epochs=2, workers=1
    )
    assert Run(run).snapshot(1).manifest.sparsity == pytest.approx(0.8, abs=0.01)
    assert Run(run).snapshot(2).manifest.sparsity == pytest.approx(0.8, abs=0.001)


def test_a_target_out_of_reach_is_reported(topics, tmp_path):
    events = []
    streamvec.train(topics, tmp_path, SparseCBOW(dim=32, sparsity=0.1), epochs=1, workers=1, progress=events.append)
    assert "--signed" in warnings_of(events)


def test_dimensions_stay_in_use_even_with_more_of_them_than_topics(topics, tmp_path):
    run = streamvec.train(topics, tmp_path, SparseCBOW(dim=32, sparsity=0.875), epochs=3, sample=0, workers=1)
    assert snapshot_matrix(run).any(axis=0).sum() >= 30  # of 32


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.filterwarnings("ignore:.*twins")
def test_a_long_run_keeps_its_threshold_near_enough_to_w_for_16_bits(topics, tmp_path, signed):
    model = SparseCBOW(dim=16, window=4, sparsity=0.9, signed=signed, dense_start=0.2)
    run = streamvec.train(topics, tmp_path / "run", model, epochs=40, sample=0, workers=1, keep_snapshots=1)
    saved = zarr.open_group(last_checkpoint(run), mode="r")
    sums, tau = saved["rows"][:, :16].astype(np.float32), saved["thresholds"][:]
    w = (abs(sums) if signed else sums) - tau
    assert tau.max() < 18 * np.median(w[w > 0])
    assert abs(sums).max() < 200 * np.median(w[w > 0])
