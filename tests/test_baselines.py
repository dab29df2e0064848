"""The baselines of bench/papers."""

from collections import Counter

import numpy as np
import pytest
from baselines import coding, counts
from experiment import score_by_cosines
from sklearn.linear_model import Lasso
from support import ROOT, encode_lines, make_store, python, topic_agreement, topic_lines

import streamvec
from streamvec.corpus.corpus import Corpus


def test_ppmi_agrees_with_counting_by_hand(tmp_path):
    corpus = encode_lines(lines := topic_lines(300), tmp_path)
    ranks, met = {word: rank for rank, (word, _) in enumerate(corpus.vocab())}, Counter()
    for line in map(str.split, lines):
        for i, j in np.ndindex(len(line), len(line)):
            met[ranks[line[i]], ranks[line[j]]] += 1 / abs(i - j) if 0 < abs(i - j) <= counts.WINDOW else 0
    table = np.array([[met[w, c] for c in range(len(ranks))] for w in range(100)])
    expected = np.log(np.maximum(table * table.sum() / np.outer(table.sum(axis=1), table.sum(axis=0)), 1))
    np.testing.assert_allclose(counts.ppmi(Corpus(corpus), 100).toarray(), expected, atol=1e-4)


@pytest.mark.parametrize("signed", [True, False])
def test_proximal_steps_reach_the_lasso(signed):
    vectors, atoms = np.random.default_rng(0).standard_normal((2, 30, 12))
    found = coding.proximal_steps(vectors, atoms, np.zeros((30, 30)), 2, np.linalg.norm(atoms, 2) ** -2, signed, 3000)
    lasso = Lasso(2 / 12, fit_intercept=False, positive=not signed, tol=1e-10, max_iter=10**5).fit(atoms.T, vectors.T)
    np.testing.assert_allclose(found, lasso.coef_, atol=1e-3)


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    """With some lines of all topics, because GloVe learns nothing from pairs that never meet."""
    mixed = np.random.default_rng(0).permutation(" ".join(lines := topic_lines()).split()).reshape(-1, 12)
    return encode_lines([*lines, *map(" ".join, mixed)], tmp_path_factory.mktemp("topics"))


def baseline(corpus, store, method):
    python(
        "from baselines.__main__ import main; main()",
        *(corpus.path, store, *method.split(), "--words", 160, "--dim", 24),
        env={"PYTHONPATH": f"{ROOT}:{ROOT / 'bench'}", "NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
    )
    assert topic_agreement(store) > 0.9
    return streamvec.open(store).matrix().toarray()


@pytest.mark.parametrize(("method", "zeros"), [("glove --epochs 10", 0), ("nnse --sparsity 0.8 --epochs 1", 0.8)])
def test_a_baseline_finds_planted_topics(topics, tmp_path, method, zeros):
    assert (baseline(topics, tmp_path / "store", method) == 0).mean() == pytest.approx(zeros, abs=0.05)


def test_under_sgd_the_penalty_shrinks_values_but_leaves_no_zeros(topics, tmp_path):
    free, penalised = (baseline(topics, tmp_path / l1, f"sgd --epochs 30 --l1 {l1}") for l1 in ("0", "0.2"))
    assert abs(penalised).sum() < 0.9 * abs(free).sum()
    assert (penalised == 0).mean() < 0.01


def test_a_store_too_wide_for_evaluate_gets_the_same_scores(tmp_path):
    random, words = np.random.default_rng(0), [f"w{number}" for number in range(600)]
    dense = random.random((600, 8))
    dense[3::4] = dense[1::4] - dense[0::4] + dense[2::4]
    store = make_store(tmp_path / "store", dense, words).path
    (tmp_path / "fours.txt").write_text("".join(" ".join(words[at : at + 4]) + "\n" for at in range(0, 600, 4)))
    (tmp_path / "pairs.txt").write_text("".join(f"w{at} w{599 - at} {at % 7}\n" for at in range(50)))
    sets = {"analogy": [tmp_path / "fours.txt"], "similarity": [tmp_path / "pairs.txt"]}
    found, expected = score_by_cosines(store, **sets), streamvec.evaluate(store, **sets, among="all")
    assert found["analogy"]["fours"]["add"] == expected["analogy"]["fours"]["add"] > 0
    assert found["similarity"]["pairs"]["spearman"] == pytest.approx(expected["similarity"]["pairs"]["spearman"])
