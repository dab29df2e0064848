import numba
import numpy as np
from support import python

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


def test_kernels_load_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    code = "from streamvec import kernels; print(kernels.cache_folder(), kernels.sampling.subsample.__name__)"
    assert python(code, env={"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}) == "None subsample\n"
