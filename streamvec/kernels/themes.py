"""From a document's words to its shares of the dimensions.

Each word deals its weight to its dimensions by their squared values. It then deals again, `turns` times, more to the
dimensions that the whole document uses more than the corpus does. That picks the sense in which the word is used.

    rate[w]  = weight[w] / Σ_j square[w, j] · lift[j]
    found[j] = lift[j] · Σ_w rate[w] · square[w, j]
    lift[j]  = (found[j] + doubt · prior[j]) / prior[j]          which is 1 before the first turn
"""

from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT, padded
from streamvec.kernels.compiler import Floats, Ids, Longs, Matrix, bare_kernel, inline
from streamvec.kernels.simd import load_line, prefetch, splat, store, total, zero_line
from streamvec.system.arrays import aligned

_UNPACKED = 1 << 20  # floats. A document with more is unpacked anew in each turn.


class Rows(NamedTuple):
    """A matrix in compressed sparse row form."""

    bounds: Longs
    columns: Ids
    values: Floats


class Dealing(NamedTuple):
    weights: Rows  # a row for each document, and a column for each word
    squares: Rows  # a row for each word
    prior: Floats
    doubt: float
    turns: int


@inline
def _fetch(squares: Rows, word: int) -> None:
    for n in range(squares.bounds[word], squares.bounds[word + 1], ALIGNMENT):
        prefetch(squares.columns, n)
        prefetch(squares.values, n)


@inline
def _unpack(squares: Rows, word: int, row: Floats) -> None:
    for j in range(0, len(row), ALIGNMENT):
        store(row, j, zero_line())
    for n in range(np.uint64(squares.bounds[word]), np.uint64(squares.bounds[word + 1])):
        row[squares.columns[n]] = squares.values[n]


@inline
def _add(row: Floats, weight: float, lift: Floats, sums: Floats) -> float:
    """Add one word's part to the sums, and return its rate."""
    products = zero_line()
    for j in range(0, len(row), ALIGNMENT):
        products = products + load_line(row, j) * load_line(lift, j)
    dot = total(products)
    rate = weight / dot if dot else dot
    for j in range(0, len(row), ALIGNMENT):
        store(sums, j, load_line(sums, j) + splat(rate) * load_line(row, j))
    return rate


@bare_kernel
def _deal(d: Dealing, found: Matrix, lifts: Matrix, rates: Floats, rows: Matrix, sums: Floats, lift: Floats) -> None:
    for document in range(len(found)):
        start, stop = d.weights.bounds[document], d.weights.bounds[document + 1]
        for turn in range(d.turns + 1):
            for j in range(len(d.prior)):
                lift[j] = sums[j] * lift[j] / d.prior[j] + np.float32(d.doubt) if turn else np.float32(1)
            sums[:] = 0
            fits = stop - start <= len(rows)
            for use in range(start, stop):
                row = rows[use - start if fits else 0]
                if not turn or not fits:
                    _fetch(d.squares, d.weights.columns[min(use + 2, stop - 1)])
                    _unpack(d.squares, d.weights.columns[use], row)
                rates[use] = _add(row, d.weights.values[use], lift, sums)
        for j in range(len(d.prior)):
            found[document, j], lifts[document, j] = sums[j] * lift[j], lift[j]


def deal(d: Dealing) -> tuple[Matrix, Matrix, Floats]:
    """`found` and the last `lift`, with a row for each document, and the last `rate` for each of the weights."""
    shape, width = (len(d.weights.bounds) - 1, len(d.prior)), padded(len(d.prior))
    found, lifts, rates = np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty_like(d.weights.values)
    _deal(d, found, lifts, rates, aligned(_UNPACKED // width, width), aligned(width), aligned(width))
    return found, lifts, rates
