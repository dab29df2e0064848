"""The spelling table, which has a short sparse vector for each character n-gram. docs/formats.md gives its layout.

A word's estimate is the sum of its n-grams' vectors. `sparsifying/spelling.py` fits the table.
"""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamvec.system.arrays import Array, offsets_of

SIZES = range(3, 7)  # of n-grams, in characters. The start and the end of a word each count as one.

_HEADER = struct.Struct("<IIIf")
_START, _END = 0x110000, 0x110001  # beyond Unicode, so that no word holds them
_ODD = np.uint64(0x9E3779B97F4A7C15)
_DOUBT = 0.6  # a sum of this length gives an estimate of length 0.7
_LEAST_EVIDENCE = 0.5  # an estimate that is shorter says nothing


class NGrams(NamedTuple):
    """Every n-gram of some words: the word's number, the place in it with the start as 0, the size and the hash."""

    words: Array
    places: Array
    sizes: Array
    hashes: Array

    @classmethod
    def of(cls, words: Sequence[str]) -> Self:
        lengths = np.array([len(word) + 2 for word in words], np.int64)
        bounds = offsets_of(lengths)
        points = np.frombuffer(f" {'  '.join(words)} ".encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
        points[bounds[:-1]], points[bounds[1:] - 1] = _START, _END
        owners = np.repeat(np.arange(len(words)), lengths)
        room = bounds[1:][owners] - np.arange(len(points))
        hashes = np.zeros_like(points)
        found = []
        for size in range(1, SIZES.stop):
            hashes = (hashes[: len(points[size - 1 :])] ^ points[size - 1 :]) * _ODD
            hashes ^= hashes >> np.uint64(32)
            if size in SIZES:
                at = np.flatnonzero(room >= size)
                found.append((at, np.full(len(at), size), hashes[at]))
        starts, sizes, hashes = map(np.concatenate, zip(*found, strict=True))
        return cls(owners[starts], starts - bounds[owners[starts]], sizes, hashes)


class SpellingTable(NamedTuple):
    hashes: Array  # of the n-grams, ascending
    scales: Array  # an n-gram's vector is its scale times its `values`, in its `dims`
    dims: Array
    values: Array
    mean: Array  # of the words at unit length, which the n-grams' vectors leave out
    guess_size: int  # the non-zeros of a guessed vector
    guess_length: float

    def to_bytes(self) -> bytes:
        arrays = zip(self[:5], ("<u8", "<f4", "<u2", "i1", "<f4"), strict=True)
        header = _HEADER.pack(*self.dims.shape, self.guess_size, self.guess_length)
        return b"".join([header, *(values.astype(dtype).tobytes() for values, dtype in arrays)])

    @classmethod
    def from_bytes(cls, content: Any) -> Self:
        """The arrays are views of `content`."""
        count, width, guess_size, guess_length = _HEADER.unpack_from(content)
        at = _HEADER.size + count * np.array([0, 8, 12, 12 + 2 * width, 12 + 3 * width])
        hashes, scales = np.frombuffer(content, "<u8", count, at[0]), np.frombuffer(content, "<f4", count, at[1])
        dims = np.frombuffer(content, "<u2", count * width, at[2]).reshape(count, width)
        values = np.frombuffer(content, "i1", count * width, at[3]).reshape(count, width)
        return cls(hashes, scales, dims, values, np.frombuffer(content, "<f4", -1, at[4]), guess_size, guess_length)

    def _find(self, ngrams: NGrams) -> tuple[Array, Array]:
        """Which of the n-grams the table has, each once in a word, and their rows."""
        if not len(self.hashes):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        rows = np.searchsorted(self.hashes, ngrams.hashes).clip(max=len(self.hashes) - 1)
        known = np.flatnonzero(self.hashes[rows] == ngrams.hashes)
        known = known[np.unique(ngrams.words[known] * len(self.hashes) + rows[known], return_index=True)[1]]
        return known, rows[known]

    def estimates(self, words: Sequence[str]) -> Array:
        """A dense row for each word: nearly of length 1 if its spelling says much, and short if it says little."""
        ngrams = NGrams.of(words)
        known, rows = self._find(ngrams)
        dim = len(self.mean)
        cells = ngrams.words[known, None] * dim + self.dims[rows]
        values = self.values[rows] * self.scales[rows, None]
        sums = np.bincount(cells.ravel(), values.ravel(), len(words) * dim).astype(np.float32).reshape(len(words), dim)
        return sums / np.sqrt(np.einsum("ij,ij->i", sums, sums) + np.float32(_DOUBT**2))[:, None]

    def guess(self, word: str) -> Array | None:
        """A vector for a word that was never trained, or None if its spelling says nothing."""
        [estimate] = self.estimates([word])
        if np.linalg.norm(estimate) < _LEAST_EVIDENCE:
            return None
        estimate += self.mean
        estimate[np.argsort(-abs(estimate), kind="stable")[self.guess_size :]] = 0
        return estimate * np.float32(self.guess_length / np.linalg.norm(estimate))

    def evidence(self, word: str) -> list[str]:
        """The word's n-grams that the table has, weightiest first, with < and > for its start and its end."""
        ngrams = NGrams.of([word])
        known, rows = self._find(ngrams)
        order = known[np.argsort(-self.scales[rows] * np.linalg.norm(self.values[rows], axis=1), kind="stable")]
        return [f"<{word}>"[at : at + size] for at, size in zip(ngrams.places[order], ngrams.sizes[order], strict=True)]
