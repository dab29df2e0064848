"""The weighted sum of the vectors x of each word's neighbours, within its line:

    sums[word at t] += Σ (1 - (|d| - 1) / window) · x[t + d],  for 1 ≤ |d| ≤ window

With a tip added at d = 0, those weights form a triangle. Its sum's second difference from one position to the next has
only three terms, so the cost does not depend on the window.
"""

import numpy as np

from streamvec.kernels.compiler import Doubles, Longs, Matrix, bare_kernel


@bare_kernel
def add_sums(
    rows: Longs, targets: Longs, ends: Longs, window: int, x: Matrix, slope: Doubles, level: Doubles, sums: Matrix
) -> None:
    """Each position has a row of x, whose last row is zero, and a row of `sums` or -1. Lines end at the places `ends`.

    `slope` and `level` are scratch, as long as a row.
    """
    first, nothing = 0, len(x) - 1
    for end in ends:
        slope[:], level[:] = 0, 0
        own = x[nothing]
        for t in range(first - window, end):
            entering = x[rows[t + window] if t + window < end else nothing]
            leaving = x[rows[t - window - 2] if t - window - 2 >= first else nothing]
            for j in range(len(level)):
                slope[j] += (np.float64(entering[j]) + np.float64(leaving[j])) - 2 * np.float64(own[j])
                level[j] += slope[j]
            own = x[rows[t] if t >= first else nothing]
            if t >= first and targets[t] >= 0:
                total, scale = sums[targets[t]], 1 / window
                for j in range(len(level)):
                    total[j] += level[j] * scale - (1 + scale) * own[j]
        first = end + 1
