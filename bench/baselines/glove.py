"""GloVe: Pennington, Socher and Manning, 2014. By AdaGrad, minimise

    Σ min(1, X / most)^0.75 · (w·c + b_w + b_c - log X)²

over the pairs that meet X > 0 times, and export w + c.
"""

import numba
import numpy as np
from scipy.sparse import csr_array

_MOST, _STEP = 10, 0.05  # the usual cap for a small corpus


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def _iterate(
    words: np.ndarray, contexts: np.ndarray, counts: np.ndarray, rows: np.ndarray, squares: np.ndarray
) -> None:
    """The last value of a row is its bias."""
    for n in numba.prange(len(counts)):
        w, c, w2, c2 = rows[0, words[n]], rows[1, contexts[n]], squares[0, words[n]], squares[1, contexts[n]]
        error = w[-1] + c[-1] - np.log(counts[n])
        for j in range(len(w) - 1):
            error += w[j] * c[j]
        error *= np.float32(min(1, counts[n] / _MOST) ** 0.75)
        for j in range(len(w) - 1):
            to_w, to_c = np.float32(_STEP) * error * c[j], np.float32(_STEP) * error * w[j]
            w[j] -= to_w / np.sqrt(w2[j])
            c[j] -= to_c / np.sqrt(c2[j])
            w2[j] += to_w * to_w
            c2[j] += to_c * to_c
        w[-1] -= error / np.sqrt(w2[-1])
        c[-1] -= error / np.sqrt(c2[-1])
        w2[-1] += error * error
        c2[-1] += error * error


def train(cooccurrences: csr_array, dim: int, iterations: int) -> np.ndarray:
    random, pairs = np.random.default_rng(0), cooccurrences.tocoo()
    order = random.permutation(pairs.nnz)
    shuffled = pairs.row[order], pairs.col[order], pairs.data[order]
    rows = (random.random((2, pairs.shape[0], dim + 1), np.float32) - 0.5) / dim
    squares = np.ones_like(rows)
    for _ in range(iterations):
        _iterate(*shuffled, rows, squares)
    return rows[:, :, :-1].sum(axis=0)
