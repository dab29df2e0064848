"""A text's themes: the share that each dimension has of it. `kernels.themes` has the equations.

The shares depend on the text and the store alone, so they are the same whatever other texts come with it.
"""

from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamvec import kernels
from streamvec.errors import SettingError
from streamvec.store.bands import counts_at, read_batches
from streamvec.store.file import StoreFile
from streamvec.system.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DOUBT = 10.0  # tokens of the corpus's own mixture, which steady a short text
COMMONEST = 1e-3  # the least relative frequency of words such as "the" and "with"
_TURNS = 3
_HALF_WEIGHT = 1e-4  # the relative frequency of a word that counts half as much as the rarest
_BACKGROUND_WORDS = 1 << 17  # the most that are read: rarer ones add little to the corpus
_LEAST_SPARSITY = 0.25


class Background(NamedTuple):
    """What the store's own corpus is like."""

    prior: Array  # its shares of the dimensions
    mean_rarity: float  # of its tokens
    commonest: float  # the share of its tokens that the commonest words make up


class Shares(NamedTuple):
    """The themes of some texts."""

    shares: Array  # a row for each text, which adds up to 1, or is all zeros if no word of it has a vector
    weights: Array  # of each text, in mean tokens
    rates: "csr_array"  # a row for each text, and a column for each word
    squares: "csr_array"  # a row for each word
    lifts: Array  # a row for each text

    def given(self, texts: Array, dims: Array, factors: Array) -> "csr_array":
        """A row for each word, with the weight that it gave to each dimension.

        That is summed over these pairs of a text and a dimension, each with its factor.
        """
        pairs = type(self.rates)((self.lifts[texts, dims] * factors, (dims, texts)), self.lifts.T.shape)
        by_dimension = pairs @ self.rates
        return self.squares.multiply(by_dimension.T.tocsr())


_backgrounds: WeakKeyDictionary[StoreFile, Background] = WeakKeyDictionary()


def frequencies_at(file: StoreFile, ranks: Array) -> Array:
    """Words' shares of the corpus. Where a store has no counts, Zipf's law gives them from the ranks.

    Where its order says nothing either, all words have the same share.
    """
    if file.tokens:
        return counts_at(file, ranks) / file.tokens
    if not file.manifest.is_ranked:
        return np.full(len(ranks), 1 / file.manifest.words)
    return 1 / ((ranks + 1.0) * (np.log(file.manifest.words) + np.euler_gamma))


def rarity(frequencies: Array) -> Array:
    """How much a word of this relative frequency counts, from almost 0 for "the" to 1 for the rarest."""
    return _HALF_WEIGHT / (_HALF_WEIGHT + frequencies)


def background_of(file: StoreFile) -> Background:
    if file.manifest.sparsity < _LEAST_SPARSITY:
        raise SettingError(
            f"{file.path} holds dense vectors, whose dimensions are no themes. `streamvec sparsify` makes them sparse."
        )
    if file not in _backgrounds:
        _backgrounds[file] = _measure_background(file)
    return _backgrounds[file]


def _measure_background(file: StoreFile) -> Background:
    frequencies = frequencies_at(file, np.arange(min(file.manifest.words, _BACKGROUND_WORDS)))
    weights = frequencies * rarity(frequencies) / frequencies.sum()
    prior, start = np.zeros(file.manifest.dim), 0
    for batch in read_batches(file):
        squares = _squares(batch.rows.to_scipy(file.manifest.dim)[: len(weights) - start])
        stop, lengths = start + squares.shape[0], squares.sum(axis=1)
        prior += weights[start:stop] / np.where(lengths, lengths, 1) @ squares
        start = stop
        if start == len(weights):
            break
    prior = np.maximum(prior / (prior.sum() or 1), 1e-9).astype(np.float32)
    return Background(prior, float(weights.sum()), float(frequencies[frequencies >= COMMONEST].sum()))


def _squares(vectors: "csr_array") -> "csr_array":
    """The squared values. Only their ratios within a row matter, so all are first scaled into float32's range."""
    exponent = np.frexp(np.abs(vectors.data).max(initial=0))[1]
    squares = np.square(np.ldexp(vectors.data, -exponent))
    return type(vectors)((squares, vectors.indices, vectors.indptr), vectors.shape)


def shares_of(counts: "csr_array", vectors: "csr_array", frequencies: Array, background: Background) -> Shares:
    """`counts` has a row for each text and a column for each word. The next two have an item for each word."""
    rarities = (rarity(frequencies) / background.mean_rarity).astype(np.float32)
    weights, squares = np.log1p(counts.data) * rarities[counts.indices], _squares(vectors)
    dealing = kernels.themes.Dealing(
        _rows(counts, weights), _rows(squares, squares.data), background.prior, DOUBT, _TURNS
    )
    rates = counts.copy()
    found, lifts, rates.data = kernels.themes.deal(dealing)
    totals = found.sum(axis=1)
    found /= np.where(totals, totals, 1)[:, None]
    return Shares(found, totals, rates, squares, lifts)


def _rows(matrix: "csr_array", values: Array) -> "kernels.themes.Rows":
    return kernels.themes.Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), values)
