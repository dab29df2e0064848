import numpy as np
import pytest

from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.thresholds import Shrinkage
from streamvec.system.arrays import spans


def shrunk(rows, shrinkage):
    rows = np.array(rows, np.float32)
    matrix = DenseMatrix(lambda start, stop: rows[start:stop], None, list(spans(len(rows), 7)), None)
    return np.concatenate(list(matrix.scan(shrinkage.fitted(lambda batch: batch.values, rows.shape[1], matrix))))


def test_a_weak_word_gets_a_threshold_of_its_own_and_is_shrunk_less():
    """The mean word has one value over τ."""
    shrinkage = Shrinkage(False, None, np.array([4.0]), floor=2, debias=0.75)
    found = shrunk([[9, 7, 5, 1], [3, 2, 1, -1], [1, -1, -2, -3]], shrinkage)
    assert found.tolist() == [[6, 4, 2, 0], [2.375, 1.375, 0, 0], [1, 0, 0, 0]]


def test_a_word_with_no_positive_value_keeps_its_least_negative_ones():
    found = shrunk([[-1, -2, -4, -7], [0, 0, 0, 0], [5, 5, 5, 0]], Shrinkage(False, None, np.array([4.0]), floor=2))
    assert found[:2].tolist() == [[2, 1, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("signed", [False, True])
def test_a_fitted_threshold_is_the_quantile(signed):
    dense = np.random.default_rng(0).standard_normal((160, 50))
    strength = abs(dense) if signed else dense
    expected = np.sign(dense) * np.maximum(strength - np.quantile(strength, 0.8), 0)
    np.testing.assert_allclose(shrunk(dense, Shrinkage(signed, 0.8, np.zeros(1))), expected, atol=0.01)
