"""One suite of planted patterns for every model."""

import itertools

import numpy as np
import pytest
from support import (
    FORMS,
    THINGS,
    analogy_lines,
    encode_lines,
    final_bits,
    snapshot_matrix,
    spvec_variants,
    topic_agreement,
)

import streamvec

SPARSE = [
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8),
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8, signed=True),
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8, dense_start=0.5),
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8, dense_start=0.3, signed=True),
    *spvec_variants(dim=96, atom_dim=24, window=4, sparsity=0.8),
]
MODELS = [
    *SPARSE,
    streamvec.SparseCBOW(dim=40, window=4, l1=0.003),
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.3, rule="paper"),
    streamvec.SparseCBOW(dim=40, window=4, l1=0.003, dense_start=0.5),
    streamvec.CBOW(dim=40, window=4),
    streamvec.SkipGram(dim=40, window=4),
]


def trained(corpus, folder, model, workers=1):
    run = streamvec.train(corpus, folder / "run", model, epochs=8, sample=0, workers=workers)
    return streamvec.export(run, folder / "store")


@pytest.mark.parametrize(("model", "workers"), [*((m, 1) for m in MODELS), *((m, 2) for m in MODELS[::3])], ids=repr)
def test_neighbours_share_a_topic(topics, tmp_path, model, workers):
    assert topic_agreement(trained(topics, tmp_path, model, workers)) > 0.98


@pytest.fixture(scope="module")
def analogies(tmp_path_factory):
    return encode_lines(analogy_lines(), tmp_path_factory.mktemp("analogies"))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_analogies(analogies, tmp_path, model):
    store, right = streamvec.open(trained(analogies, tmp_path, model)), []
    for (a, b), (p, q) in itertools.product(itertools.pairwise(range(THINGS)), itertools.permutations(range(FORMS), 2)):
        [(answer, _)] = store.similar([f"x{a}y{q}", f"x{b}y{p}"], 1, negative=f"x{a}y{p}")
        right.append(answer == f"x{b}y{q}")
    assert np.mean(right) > 0.9


@pytest.mark.parametrize("model", SPARSE, ids=repr)
def test_the_target_sparsity_is_met_with_no_empty_vector(wide, tmp_path, model):
    matrix = snapshot_matrix(streamvec.train(wide, tmp_path / "run", model, epochs=1, min_count=2, workers=1))
    assert (matrix == 0).mean() == pytest.approx(model.sparsity, abs=0.002)
    assert matrix.any(axis=1).all()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_resuming_with_cold_words_gives_the_same_bits(wide, tmp_path, model):
    job = {"min_count": 3, "epochs": 1, "workers": 1, "hot_words": 2000, "resume": True}
    for _ in range(2):
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.train(wide, tmp_path / "broken", model, time_limit=1e-9, **job)
    broken, whole = (streamvec.train(wide, tmp_path / name, model, **job) for name in ("broken", "whole"))
    assert final_bits(broken) == final_bits(whole)


def test_a_dimension_stands_for_one_topic(topics_store):
    store = streamvec.open(topics_store)
    tops = [store.top_words(dim, 5) for dim in range(store.dim)]
    assert np.mean([len({word[:2] for word, _ in top}) == 1 for top in tops]) > 0.8
    assert all((vector.values > 0).all() for vector in store.values())
