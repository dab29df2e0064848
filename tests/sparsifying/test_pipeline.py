"""The streamed blends against their plain definitions."""

import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import streamvec
from streamvec.corpus.corpus import Corpus
from streamvec.sparsifying import spelling
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.pipeline import Pipeline
from streamvec.sparsifying.spelling import SpellingEstimate, fit_spelling
from streamvec.sparsifying.thresholds import Shrinkage
from streamvec.store.spelling import SpellingTable
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import spans, unit

DIM = 24


def vectors_of(rows):
    return np.maximum(rows.values[:, :DIM] - 0.5, 0)


def exported(matrix, dim, threshold, **steps):
    pipeline = Pipeline(
        dim, lambda rows: rows[:, :dim], shrinkage=Shrinkage(False, None, np.array([threshold])), **steps
    )
    return SparseRows.stack(list(matrix.scan(pipeline.fitted(matrix).vectors_of))).to_dense(dim)


def matrix_of(words, rows, folder):
    corpus = Corpus(
        streamvec.encode_texts(([word] * (len(words) - n) for n, word in enumerate(words)), folder, workers=1)
    )
    return DenseMatrix(
        lambda start, stop: rows[start:stop], corpus.vocabulary, list(spans(len(words), 37)), folder, workers=2
    )


def ngrams(word):
    return {f"<{word}>"[at : at + n] for n in (3, 4, 5, 6) for at in range(len(word) + 3 - n)}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A word's row is that of its stem and of its ending, with noise."""
    random = np.random.default_rng(0)
    stems, endings = (
        ["".join(random.choice(list("aéкλ𐐀mno"), 5)) for _ in range(30)],
        ["ing", "ness", "ly", "ers", "ed", "ish", "ism", "ful", "less", "ary"],
    )
    parts = {part: random.standard_normal(2 * DIM) for part in (*stems, *endings)}
    rows = np.array(
        [parts[a] + 0.5 * parts[b] + 0.5 * random.standard_normal(2 * DIM) for a in stems for b in endings], "f4"
    )
    words = [a + b for a in stems for b in endings]
    return words, rows, matrix_of(words, rows, tmp_path_factory.mktemp("words"))


def test_the_context_blend_agrees_with_numpy(planted):
    words, rows, matrix = planted
    own, contexts = np.maximum(rows[:, :DIM] - 0.5, 0), unit(rows[:, DIM:]) - unit(rows[:, DIM:]).mean(axis=0)
    mixed = unit(own) + 0.5 * unit(
        contexts @ np.linalg.solve(contexts.T @ contexts + 10 * np.eye(DIM), contexts.T @ unit(own))
    )
    mixed[(mixed < 0) | (np.argsort(np.argsort(-mixed)) >= np.count_nonzero(own, axis=1)[:, None])] = 0
    counts = len(words) - np.arange(len(words))
    expected = unit(mixed) * (np.linalg.norm(own, axis=1) * (counts / (counts + 300)) ** 0.3)[:, None]

    found = exported(matrix, DIM, 0.5, contexts_of=lambda rows: rows[:, DIM:], shortening=0.3)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("signed", [False, True])
def test_the_spelling_table_agrees_with_numpy(planted, tmp_path, signed):
    words, rows, matrix = planted
    units, counts = unit(np.maximum(rows[:, :DIM] - 0.5, 0)), len(words) - np.arange(len(words))
    weighted, trust, table = (
        (units - units.mean(axis=0)) * (counts / (counts + 20))[:, None],
        counts / (counts + 20),
        {},
    )
    for ngram in (each for each, uses in Counter(g for word in words for g in ngrams(word)).items() if uses >= 3):
        has = np.array([ngram in ngrams(word) for word in words])
        products, pairs = weighted[has] @ weighted[has].T, np.outer(trust[has], trust[has])
        products, pairs = products.sum() - products.trace(), pairs.sum() - pairs.trace()
        agreement = max(products - np.sqrt(2 * pairs / DIM), 0) / (pairs + 2)
        [direction] = unit(weighted[has].sum(axis=0, keepdims=True)).clip(-1 if signed else 0)
        table[ngram] = direction * (abs(direction) >= np.sort(abs(direction))[-16]) * np.sqrt(agreement)
    asked = [*words[::7], words[0][:5] + "unheard", "x", ""]
    sums = np.array([sum((table[g] for g in ngrams(word) if g in table), np.zeros(DIM)) for word in asked])

    found = SpellingTable.from_bytes(
        fit_spelling(replace(matrix, scratch=tmp_path), vectors_of, DIM, signed).to_bytes()
    )
    expected = sums / np.sqrt((sums**2).sum(axis=1, keepdims=True) + 0.36)
    np.testing.assert_allclose(found.estimates(asked), expected, atol=0.01)
    assert set(found.evidence(words[0])) == {g for g in ngrams(words[0]) if g in table and table[g].any()}


def test_the_table_is_bounded_at_any_vocabulary(planted, tmp_path, monkeypatch):
    monkeypatch.setattr(spelling, "_MOST_NGRAMS", 20)
    monkeypatch.setattr(spelling, "_MOST_WORDS", 100)
    table = fit_spelling(replace(planted[2], scratch=tmp_path), vectors_of, DIM, False)
    assert len(table.hashes) == 20
    assert table.guess(planted[0][-1][:5]) is None


@pytest.mark.parametrize(
    "spell",
    [
        "item{:05}".format,
        lambda n: f"{n * 2654435761 % 2**32:08x}",
        lambda n: chr(0x4E00 + n % 50) + chr(0x5000 + n // 50),
    ],
    ids=["ids", "hashes", "Chinese"],
)
def test_spelling_that_means_nothing_hardly_moves_a_vector(tmp_path, spell):
    rows = np.random.default_rng(0).standard_normal((1000, 300), np.float32)
    matrix, own = matrix_of(list(map(spell, range(1000))), rows, tmp_path / "words"), np.maximum(rows - 1.3, 0)
    assert (unit(exported(matrix, 300, 1.3, spelling_weight=0.15)) * unit(own)).sum(axis=1).mean() > 0.995


def test_long_words_of_a_dense_model_are_spelled_in_bounded_memory(tmp_path):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdef"), 250)) for _ in range(1200)]
    matrix = replace(matrix_of(words, random.random((1200, 64), np.float32), tmp_path), batches=[(0, 1200)])
    tracemalloc.start()
    try:
        table = fit_spelling(matrix, lambda rows: rows.values, 64, True)
        list(matrix.scan(SpellingEstimate(table.to_bytes, 0.15)))
        assert tracemalloc.get_traced_memory()[1] < 26 << 20
    finally:
        tracemalloc.stop()
