import numba
import numpy as np

from streamvec.kernels.simd import WIDTH, load, logistic, store


@numba.njit
def apply_logistic(x, sigmoid, softplus):
    for j in range(0, len(x), WIDTH):
        first, second = logistic(load(x, j))
        store(sigmoid, j, first)
        store(softplus, j, second)


def test_logistic_is_accurate_and_keeps_nan():
    x = np.concatenate([np.linspace(-40, 40, 1597), [-1e30, 1e30, np.nan]]).astype(np.float32)
    sigmoid, softplus = np.empty((2, len(x)), np.float32)
    apply_logistic(x, sigmoid, softplus)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(sigmoid, np.exp(-np.logaddexp(0, -x)), atol=1e-5)
        np.testing.assert_allclose(softplus, np.logaddexp(0, x), atol=2e-5, rtol=1e-6)
