import numba
import numpy as np

from streamvec.kernels.prediction import Parameters, Scores, luck
from streamvec.kernels.simd import WIDTH, load, logistic, rounded, store


@numba.njit
def apply_logistic(x, sigmoid, softplus):
    for j in range(0, len(x), WIDTH):
        first, second = logistic(load(x, j))
        store(sigmoid, j, first)
        store(softplus, j, second)


@numba.njit
def step_to_and_fro(p, scores, values, step, times):
    for counter in range(times):
        store(values, 0, rounded(load(values, 0) + (step if counter % 2 else -step), luck(p, scores, counter)))


def test_steps_that_cancel_leave_no_drift_however_many_are_rounded():
    scores, spacing = Scores.of(1, 16), 2.0**-10
    for step in (0.002, 0.01, 0.05):
        values, times = np.full(WIDTH, 1.5, np.float32), round(400 / step)
        step_to_and_fro(Parameters(*[0] * len(Parameters._fields)), scores, values, np.float32(step * spacing), times)
        assert abs(values.mean() - 1.5) < 20 * spacing  # by chance, each value strays about so far


def test_logistic_is_accurate_and_keeps_nan():
    x = np.concatenate([np.linspace(-40, 40, 1597), [-1e30, 1e30, np.nan]]).astype(np.float32)
    sigmoid, softplus = np.empty((2, len(x)), np.float32)
    apply_logistic(x, sigmoid, softplus)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(sigmoid, np.exp(-np.logaddexp(0, -x)), atol=1e-5)
        np.testing.assert_allclose(softplus, np.logaddexp(0, x), atol=2e-5, rtol=1e-6)
