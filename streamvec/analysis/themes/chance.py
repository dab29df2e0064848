"""Which themes differ between groups by more than chance would give, after allowing for how many were tried.

Shares are very skewed, and a group may have only a few documents, which makes formulas for the tails wrong. So the
documents are dealt into groups of the same sizes at random, many times. A theme is beyond chance if it differs more
than the most different of all themes does in nearly every deal. This is Westfall and Young's maxT method.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr, stdtrit

from streamvec.system.arrays import Array, offsets_of

SAMPLE = 4096  # the most documents that are dealt
_DEALS = 499
_LEVEL = 0.01  # the chance that any theme is marked, if the groups do not differ


class Sample:
    """A uniform sample of a stream of documents' shares."""

    def __init__(self, dim: int) -> None:
        self.shares = np.empty((0, dim), np.float32)
        self._lots = np.empty(0)
        self._random = np.random.default_rng(0)

    def add(self, shares: Array) -> None:
        lots = self._random.random(len(shares))
        drawn = lots < (self._lots[-1] if len(self._lots) == SAMPLE else 1)
        lots = np.append(self._lots, lots[drawn])
        kept = np.argsort(lots)[:SAMPLE]
        self._lots, self.shares = lots[kept], np.concatenate([self.shares, shares[drawn]])[kept]


def information(sizes: Array, means: Array) -> Array:
    """What each theme tells of a document's group: the mean over documents of m · log(m / the mean of all groups).

    `means` has a row for each group, with its mean share m of each theme.
    """
    parts = sizes / sizes.sum()
    return parts @ rel_entr(means, parts @ means)


def beyond_chance(sizes: Array, means: Array, squares: Array, sample: Array) -> Array:
    """For each theme, whether the groups differ in it. `squares` is its mean squared share over all documents."""
    if len(sizes) < 2:
        return np.zeros(means.shape[1], bool)
    dealt = _capped(sizes, len(sample))
    bounds = offsets_of(dealt)
    # Where a group is dealt fewer documents than it has, its mean strays too far, by this factor.
    excess = np.sqrt(sizes / dealt)[:, None]
    sample = sample.astype(np.float64)
    middle, random, largest = sample.mean(axis=0), np.random.default_rng(0), []
    scale = _precision(middle, np.square(sample).mean(axis=0))
    for _ in range(_DEALS):
        members = random.permutation(len(sample))[: bounds[-1]]
        averaging = csr_array((np.repeat(1 / dealt, dealt), members, bounds), (len(sizes), len(sample)))
        by_chance = middle + (averaging @ sample - middle) / excess
        largest.append(np.max(scale * information(sizes, np.maximum(by_chance, 0))))
    threshold = sorted(largest)[-round(_LEVEL * (_DEALS + 1))]
    found = _precision(sizes @ means / sizes.sum(), squares) * information(sizes, means)
    return found > threshold * 1.001 + 1e-12  # a deal that equals the real groups differs from them by rounding alone


def _precision(mean: Array, square: Array) -> Array:
    """Mean / variance. It puts the information of all themes on one scale, that of a quasi-Poisson deviance."""
    variance = square - mean**2
    return np.divide(mean, variance, out=np.zeros(len(mean)), where=variance > 1e-6 * square)


def _capped(sizes: Array, total: int) -> Array:
    """The sizes, with the largest cut down until all add up to at most `total`."""
    cap = min(sizes.max(), total)
    while np.minimum(sizes, cap).sum() > total:
        cap -= 1
    return np.minimum(sizes, cap)


def intervals(sizes: Array, means: Array, squares: Array) -> tuple[Array, Array]:
    """95% intervals for the groups' mean shares, given their mean squares. With under two documents it is 0 to 1.

    They are Student's, on a logarithmic scale, since a skewed mean is more often too low than too high. A small group
    may still miss the few documents that have much of a theme, and then its own variance is far too low. So the upper
    end is at least that of the quasi-Poisson score interval, whose dispersion is pooled over all groups.
    """
    freedom, variances = np.maximum(sizes - 1, 1)[:, None], np.maximum(squares - means**2, 0)
    spread = np.exp(stdtrit(freedom, 0.975) * np.sqrt(variances / freedom) / np.where(means > 0, means, 1))
    dispersion = sizes @ variances / np.maximum((freedom[:, 0] * (sizes > 1)) @ means, 1e-30)
    shift = 1.96**2 * dispersion / (2 * np.maximum(sizes, 1)[:, None])
    high = np.maximum(means * spread, means + shift + np.sqrt(shift**2 + 2 * shift * means))
    several = (sizes > 1)[:, None]
    return np.where(several, means / spread, 0), np.where(several, np.minimum(high, 1), 1)
