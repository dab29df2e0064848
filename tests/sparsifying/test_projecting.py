import numpy as np

from streamvec.sparsifying.projecting import Projection
from streamvec.sparsifying.rotation import orthonormal
from streamvec.system.arrays import unit

RANDOM = np.random.default_rng(0)
ATOMS = orthonormal(RANDOM.standard_normal((256, 48), np.float32))
X = 0.4 * unit(RANDOM.standard_normal((500, 48), np.float32))


def projected(x, reliability):
    return Projection(lambda: ATOMS, 0.95)(x, np.full((len(x), 1), reliability, np.float32)) / reliability**0.25


def test_thresholded_codes_decode_closer_to_their_vectors():
    def mean_cosine(values):
        threshold = np.quantile(values, 0.9, axis=1, keepdims=True)
        return np.mean(np.sum(unit((values - 0.4 * threshold) * (values > threshold) @ ATOMS) * unit(X), axis=1))

    assert mean_cosine(projected(X, 1)) > mean_cosine(X @ ATOMS.T) + 0.02


def test_the_correction_is_at_right_angles_and_spares_unseen_words_and_empty_vectors():
    np.testing.assert_allclose(np.sum((projected(X, 1) @ ATOMS - X) * X, axis=1), 0, atol=1e-5)
    np.testing.assert_allclose(projected(X, 1e-12), X @ ATOMS.T, atol=1e-6)
    assert not projected(np.zeros((2, 48), np.float32), 1).any()
