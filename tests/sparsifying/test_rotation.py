import numpy as np
import pytest

from streamvec import kernels
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.rotation import orthonormal, readable_axes, shortest_path
from streamvec.store.clarity import count_twins, top_ranks
from streamvec.system.arrays import spans


def matrix_of(rows, folder):
    vocabulary = Vocabulary.create(folder / "vocabulary", len(rows))
    vocabulary.counts.write(0, np.full(len(rows), 1000))
    return DenseMatrix(lambda start, stop: rows[start:stop], vocabulary, list(spans(len(rows), 100)), folder, workers=3)


@pytest.mark.parametrize("moved", [1, 2, 8])
def test_the_gradient_agrees_with_numpy(moved):
    coordinates, words, gradient = (
        np.random.default_rng(0).standard_normal(s, np.float32) for s in ((50, 9), (50, 7), (9, 7))
    )
    expected = gradient + np.maximum(coordinates - np.sort(coordinates)[:, -moved - 1, None], 0).T @ words
    kernels.axes.add_gradient(coordinates, words, moved, gradient)
    np.testing.assert_allclose(gradient, expected, atol=1e-4)


def test_planted_axes_are_found_again_under_a_random_rotation(tmp_path):
    random = np.random.default_rng(0)
    planted = orthonormal(random.standard_normal((20, 20)))
    codes = random.exponential(size=(3000, 20)) * (random.random((3000, 20)) < 0.1)
    axes = readable_axes(matrix_of((codes @ planted).astype(np.float32), tmp_path), np.asarray, 28)
    np.testing.assert_allclose(axes @ axes.T, np.eye(20), atol=1e-5)
    assert np.mean((axes @ planted.T).max(axis=0) > 0.9) >= 0.9


def test_vectors_of_low_rank_still_give_a_basis(tmp_path):
    axes = readable_axes(matrix_of(np.tile(np.eye(2, 30, dtype=np.float32), (4, 1)), tmp_path), np.asarray, 5)
    np.testing.assert_allclose(axes @ axes.T, np.eye(30), atol=1e-5)


def test_related_axes_become_neighbours():
    places = np.random.default_rng(0).random(60)
    order = shortest_path(-abs(places[:, None] - places))
    assert order.tolist() in (np.argsort(places).tolist(), np.argsort(-places).tolist())


def test_twins_share_five_of_their_top_ten_words():
    vectors = np.zeros((40, 5), np.float32)
    for dim, first in enumerate([0, 5, 11, 30]):  # the last dimension is dead
        vectors[first : first + 10, dim] = 1 + np.arange(10)
    vectors[20:29, :4] += 0.5
    tops = top_ranks(np.array_split(vectors, 7))
    assert np.sort(tops).tolist() == [list(range(first, first + 10)) for first in (0, 5, 11, 30)]
    assert count_twins(tops) == 2
