from contextlib import suppress

import numpy as np
import pytest
import zarr
from support import final_bits, last_checkpoint, snapshot_matrix, topic_agreement

import streamvec
from streamvec import SPVEC
from streamvec.models.spvec_paper import gradients
from streamvec.system.arrays import unit


def train(corpus, folder, epochs=3, **options):
    model = SPVEC(**{"dim": 64, "atom_dim": 16} | options)
    return streamvec.train(corpus, folder, model, epochs=epochs, sample=0, workers=1)


def test_the_papers_gradients_agree_with_finite_differences():
    random = np.random.default_rng(0)
    values = {"alpha": (3, 6), "beta": (5, 6), "b": (6, 4), "c": (6, 4), "z": (3,)}
    values = {name: random.normal(0, 0.6, shape) for name, shape in values.items()}
    bias, (real, noise) = random.normal(size=5), random.integers(3, size=(2, 3, 5))

    def loss(alpha, beta, b, c, z):
        logits = (alpha @ b) @ (beta @ c).T + z[:, None] + bias
        return (real * np.logaddexp(0, -logits) + noise * np.logaddexp(0, logits)).sum()

    found = gradients(*list(values.values())[:4], values["z"][:, None] + bias, real, noise)
    assert found.loss == pytest.approx(loss(**values))
    found = found._asdict() | {"b": values["alpha"].T @ found.u, "c": values["beta"].T @ found.v}
    for name, value in values.items():
        for place, nudge in zip(np.ndindex(value.shape), 1e-6 * np.eye(value.size), strict=True):
            above, below = (loss(**values | {name: value + sign * nudge.reshape(value.shape)}) for sign in (1, -1))
            assert found[name][place] == pytest.approx((above - below) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("shared", [False, True])
def test_the_atoms_rebuild_dense_vectors_that_know_the_topics(topics, tmp_path, shared):
    run = train(topics, tmp_path, sparsity=0.8, shared_codes=shared)
    assert run.atoms().shape == run.atoms(epoch=3).shape == (64, 16)
    dense, topic = snapshot_matrix(run) @ run.atoms(), np.array([word[1] for word, _ in topics.vocab()])
    dense /= np.linalg.norm(dense, axis=1, keepdims=True)
    assert (topic[np.argsort(-dense @ dense.T)[:, :15]] == topic[:, None]).mean() > 0.98


@pytest.mark.parametrize("options", [{}, {"loss": "nce", "clusters": 4, "shared_codes": True}])
@pytest.mark.parametrize(("dense_start", "lr"), [(None, None), (0, 2e-3)])
def test_the_papers_rule_finds_topics_by_default_or_with_a_larger_step(topics, tmp_path, options, dense_start, lr):
    model = SPVEC(dim=32, atom_dim=16, window=2, sparsity=0.3, rule="paper", dense_start=dense_start, **options)
    codes = snapshot_matrix(streamvec.train(topics, tmp_path, model, epochs=3, sample=0, lr=lr, workers=1))
    codes, topic = codes / np.linalg.norm(codes, axis=1, keepdims=True), np.array([w[1] for w, _ in topics.vocab()])
    assert (topic[np.argsort(-codes @ codes.T)[:, :15]] == topic[:, None]).mean() > 0.9


@pytest.mark.parametrize("rule", ["default", "paper"])
def test_a_dense_start_resumes_bit_for_bit_and_can_be_continued(topics, tmp_path, rule):
    model, job = SPVEC(dim=32, atom_dim=8, window=2, sparsity=0.8, rule=rule), {"epochs": 1, "sample": 0, "workers": 1}
    whole, broken = streamvec.train(topics, tmp_path / "whole", model, **job), None
    while broken is None:
        with suppress(streamvec.TimeLimitReached):
            broken = streamvec.train(topics, tmp_path / "broken", model, time_limit=1e-9, resume=True, **job)
    assert final_bits(broken) == final_bits(whole)
    later = streamvec.train(topics, tmp_path / "later", init_from=whole, workers=1)
    assert np.median((unit(whole.atoms()) * unit(later.atoms())).sum(axis=1)) > 0.95
    assert topic_agreement(streamvec.export(later, tmp_path / "store")) > 0.9


def test_without_a_dense_start_no_atom_dies(topics, tmp_path):
    run = train(topics, tmp_path / "run", sparsity=0.8, dense_start=0)
    assert streamvec.info(run)["snapshots"] == [1, 2, 3]
    assert snapshot_matrix(run).any(axis=0).all()
    assert topic_agreement(streamvec.export(run, tmp_path / "store")) > 0.98


def test_other_models_have_no_atoms(topics_run):
    with pytest.raises(streamvec.StreamvecError, match="no atoms"):
        topics_run.atoms()


def test_nce_learns_normalisers_and_a_noise_for_each_cluster(topics, tmp_path):
    state = zarr.open_group(last_checkpoint(train(topics, tmp_path, sparsity=0.8, loss="nce", clusters=8)), mode="r")
    assert state["adaptations"][0] == 19
    assert state["rows"][:, 32].all()
    topic = np.array([word[1] for word, _ in topics.vocab()])
    likeliest = topic[np.argsort(-state["predicted"][:])[:, :10]]
    assert np.mean(likeliest == likeliest[:, :1]) > 0.8
    assert len(set(likeliest[:, 0])) >= 5


@pytest.mark.parametrize("rule", ["default", "paper"])
@pytest.mark.parametrize("signed", [False, True])
def test_signs_and_pruning(topics, tmp_path, rule, signed):
    options = {"epochs": 1, "sparsity": 0.7, "rule": rule, "signed": signed}
    whole, pruned = (snapshot_matrix(train(topics, tmp_path / str(p), prune=p, **options)) for p in (0, 0.3))
    assert (whole < 0).any() == signed
    assert signed or (pruned >= 0).all()
    for matrix, has_small in ((whole, True), (pruned, False)):
        small = abs(matrix) < 0.3 * abs(matrix).max(axis=1, keepdims=True)
        assert matrix[small].any() == has_small


@pytest.mark.parametrize(("rule", "penalties"), [("default", [0.1, 2, 10]), ("paper", [0.01, 0.3, 1])])
def test_a_larger_penalty_gives_more_zeros(topics, tmp_path, rule, penalties):
    zeros = [(snapshot_matrix(train(topics, tmp_path / str(l1), 1, rule=rule, l1=l1)) == 0).mean() for l1 in penalties]
    assert 0 < zeros[0] < zeros[1] < zeros[2] < 1


@pytest.mark.parametrize("options", [{"clusters": 4}, {"dim": 100}, {"prune": 1}, {"loss": "hs"}, {"atom_dim": 0}])
def test_impossible_options_are_refused(topics, tmp_path, options):
    with pytest.raises(streamvec.SettingError):
        streamvec.train(topics, tmp_path, SPVEC(**options))
