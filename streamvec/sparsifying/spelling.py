"""Fitting the spelling table. No n-gram is trained: its vector is the mean of its words', less the mean of all words.

It keeps its largest values, and is weighted by the root of how far its words agree: the mean dot product of two of
them, less what chance would give. So an n-gram whose words have nothing in common, as in ids, adds next to nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.corpus.vocabulary import Vocabulary
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, VectorsOf
from streamvec.sparsifying.thresholds import strengths
from streamvec.store.spelling import NGrams, SpellingTable
from streamvec.store.vectors import SparseRows, batch_words
from streamvec.system.arrays import Array, ArrayFile, offsets_of, spans, unit

_FEWEST_WORDS = 3  # that have an n-gram
_MOST_NGRAMS = 1 << 16
_MOST_WORDS, _MOST_BYTES = 200_000, 2_000_000  # that the table is fitted to, so that memory is bounded
_TASK_VALUES = 1 << 21  # of sums, which a task holds for its share of the n-grams
_CHANCE = 1.0  # standard deviations of the agreement of unrelated words, which are taken off
_TASK_BYTES = 1 << 16  # of text for each task, whose share of all n-grams is at most four times as many
_ESTIMATED_VALUES = 1 << 16  # bytes of text at once, times the values of an n-gram
_HALF_TRUSTED, _HALF_REPLACED = 20, 30  # counts


@dataclass(frozen=True)
class SpellingEstimate:
    """What each word's spelling suggests. It weighs more for a rare word, whose own vector is noisier."""

    table: Callable[[], Array]  # its bytes
    weight: float

    def __call__(self, rows: DenseRows) -> Array:
        words, table = rows.words(), SpellingTable.from_bytes(self.table())
        weights = (self.weight + _HALF_REPLACED / (_HALF_REPLACED + words.counts)).astype(np.float32)
        spelled, parts = words.decoded(), _spans_of_text(words.offsets, _ESTIMATED_VALUES // table.dims.shape[1])
        return weights[:, None] * np.concatenate([table.estimates(spelled[start:stop]) for start, stop in parts])


def _spans_of_text(offsets: Array, size: int) -> Iterator[tuple[int, int]]:
    """Cut words into runs of about so many bytes of text, since long words have many n-grams."""
    starts = np.flatnonzero(np.diff(offsets[:-1] // size, prepend=-1))
    return pairwise([*starts.tolist(), len(offsets) - 1])


@dataclass(frozen=True)
class _UnitVectors:
    """The vectors at unit length in scratch files, since every task reads them all."""

    folder: Path
    vocabulary: Vocabulary
    words: int
    typical: int  # a word's non-zeros
    mean: Array

    @staticmethod
    def files(folder: Path) -> list[ArrayFile]:
        return [
            ArrayFile(folder / f"{name}.npy", kind)
            for name, kind in (("ends", "<i8"), ("dims", "<u2"), ("values", "<f4"))
        ]

    def read(self, start: int, stop: int) -> SparseRows:
        ends, dims, values = self.files(self.folder)
        bounds = ends.read(start, stop + 1)
        return SparseRows(bounds - bounds[0], dims.read(bounds[0], bounds[-1]), values.read(bounds[0], bounds[-1]))


def fit_spelling(matrix: DenseMatrix, vectors_of: VectorsOf, dim: int, signed: bool) -> SpellingTable:
    """The table for these vectors of the most frequent words."""
    offsets = matrix.vocabulary.offsets.read(0, min(matrix.words, _MOST_WORDS) + 1)
    matrix = matrix.first(int(np.searchsorted(offsets[:-1], _MOST_BYTES)))
    ends, dims, values = _UnitVectors.files(matrix.scratch)
    total, lengths, written = np.zeros(dim), [], 0
    ends.append(np.zeros(1))
    for vectors, own_lengths, summed in matrix.scan(partial(_unit_vectors, vectors_of)):
        ends.append(vectors.indptr[1:] + written)
        dims.append(vectors.indices)
        values.append(vectors.values)
        lengths.append(own_lengths)
        total += summed
        written += len(vectors.values)

    typical, mean = max(round(len(dims) / matrix.words), 1), (total / matrix.words).astype(np.float32)
    stored = _UnitVectors(matrix.scratch, matrix.vocabulary, matrix.words, typical, mean)
    width = min(dim, 16 if typical < dim / 2 else 64)  # a dense vector is not well told by a few values
    text = int(offsets[matrix.words])
    parts = 1 + max(min(_MOST_NGRAMS, 4 * text // _FEWEST_WORDS) * dim // _TASK_VALUES, text // _TASK_BYTES)
    listed = list(
        matrix.parallel_map(partial(_list_ngrams, stored, parts), _spans_of_text(offsets[: matrix.words + 1], 1 << 14))
    )
    fitted = matrix.parallel_map(partial(_fit_part, stored, listed, width, signed), zip(range(parts)))
    hashes, *rest = map(np.concatenate, zip(*fitted, strict=True))
    order = np.argsort(hashes)
    hashes, scales, table_dims, table_values = (each[order] for each in (hashes, *rest))
    return SpellingTable(
        hashes,
        scales,
        table_dims,
        table_values,
        stored.mean,
        min(2 * typical, dim),
        float(np.median(np.concatenate(lengths))),
    )


def _unit_vectors(vectors_of: VectorsOf, rows: DenseRows) -> tuple[SparseRows, Array, Array]:
    """A batch's vectors at unit length, their former lengths, and their sum."""
    vectors = vectors_of(rows)
    units = unit(vectors)
    return SparseRows.from_dense(units), np.linalg.norm(vectors, axis=1), units.sum(axis=0)


class _Listed(NamedTuple):
    """Scratch files with every n-gram of some words. Those of one share of all hashes lie between two `bounds`."""

    words: ArrayFile
    hashes: ArrayFile
    bounds: Array


def _list_ngrams(stored: _UnitVectors, parts: int, start: int, stop: int) -> _Listed:
    ngrams = NGrams.of(stored.vocabulary.read(start, stop).decoded())
    part_of = (ngrams.hashes % np.uint64(parts)).astype(np.uint16)
    order = np.argsort(part_of, kind="stable")
    words = ArrayFile(stored.folder / f"words-{start}.npy", "<i4")
    hashes = ArrayFile(stored.folder / f"hashes-{start}.npy", "<u8")
    words.append(start + ngrams.words[order])
    hashes.append(ngrams.hashes[order])
    return _Listed(words, hashes, offsets_of(np.bincount(part_of, minlength=parts)))


def _common_ngrams(listed: list[_Listed], part: int) -> tuple[Array, Array, Array]:
    """Of one share of all hashes, those of enough words. Then each use: its word, and its n-gram."""
    parts = len(listed[0].bounds) - 1
    words = np.concatenate([each.words.read(*each.bounds[part : part + 2]) for each in listed])
    hashes = np.concatenate([each.hashes.read(*each.bounds[part : part + 2]) for each in listed])
    distinct, numbers, uses = np.unique(hashes, return_inverse=True, return_counts=True)
    most = min(np.count_nonzero(uses >= _FEWEST_WORDS), _MOST_NGRAMS // parts)
    kept = np.zeros(len(distinct), bool)
    kept[np.argsort(-uses, kind="stable")[:most]] = True
    pairs = np.sort((words * np.int64(_MOST_NGRAMS) + (np.cumsum(kept) - 1)[numbers])[kept[numbers]])
    return distinct[kept], *np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], _MOST_NGRAMS)  # each once in a word


def _fit_part(stored: _UnitVectors, listed: list[_Listed], width: int, signed: bool, part: int) -> tuple[Array, ...]:
    """The rows of the table for one share of the n-grams."""
    hashes, words, ngrams = _common_ngrams(listed, part)
    mean, count = stored.mean, len(hashes)
    sums, totals = np.zeros((count, len(mean)), np.float32), np.zeros((3, count))
    for start, stop in spans(stored.words, batch_words(stored.typical)):
        uses = slice(*np.searchsorted(words, [start, stop]))
        rows, own, theirs = stored.read(start, stop), words[uses] - start, ngrams[uses]
        counts = stored.vocabulary.counts.read(start, stop)[own]
        trust = (counts / (counts + _HALF_TRUSTED)).astype(np.float32)
        for some in starmap(slice, spans(len(own), batch_words(stored.typical))):
            picked = rows.picked(own[some])
            cells = picked.per_value(theirs[some] * len(mean)) + picked.indices
            np.add.at(sums.ravel(), cells, picked.per_value(trust[some]) * picked.values)
        cosines = np.bincount(rows.row_numbers(), rows.values * mean[rows.indices], stop - start)
        squares = ((np.diff(rows.indptr) > 0) - 2 * cosines + mean @ mean)[own]  # of each vector less the mean
        totals += [np.bincount(theirs, each, count) for each in (trust, trust**2, trust**2 * squares)]

    trust, squared_trust, own_products = totals
    scales, dims, values = np.empty(count), np.empty((count, width), np.uint16), np.empty((count, width), np.int8)
    for span in starmap(slice, spans(count, 256)):
        centred = sums[span] - trust[span, None].astype(np.float32) * mean
        products = np.einsum("ij,ij->i", centred, centred) - own_products[span]  # summed over all pairs of its words
        pairs = trust[span] ** 2 - squared_trust[span]
        agreement = (products - _CHANCE * np.sqrt(2 * pairs.clip(0) / len(mean))).clip(0) / (pairs + 2)
        directions = unit(centred) if signed else unit(centred).clip(0)
        dims[span] = np.argpartition(-strengths(centred, signed), width - 1, axis=1)[:, :width]
        largest = np.take_along_axis(directions, dims[span].astype(np.intp), axis=1)
        steps = np.maximum(abs(largest).max(axis=1), 1e-9) / 127
        scales[span], values[span] = steps * np.sqrt(agreement), np.rint(largest / steps[:, None])
    return hashes[scales > 0], scales[scales > 0], dims[scales > 0], values[scales > 0]
