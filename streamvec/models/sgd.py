"""Stochastic gradient descent on negative sampling, as every default rule does it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from streamvec import kernels
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import RowLayout
from streamvec.models.model import Config
from streamvec.system.arrays import Array, aligned

if TYPE_CHECKING:
    from streamvec.kernels.prediction import Parameters
    from streamvec.kernels.sampling import Stream

Bound = Array | float  # for each dimension, or for all

WORD_CONSTANTS = 4


class Slice(NamedTuple):
    """One worker's part of a round's text."""

    stream: "Stream"
    draw_negatives: Callable[[int], Array]
    key: int  # for other random draws
    fraction_done: float  # of the whole run


@dataclass(frozen=True)
class SGD:
    """Steps that fall linearly to zero, with a rate and a fixed bias for each word, and weight decay.

    Decay shrinks all rows alike, so it is never applied to them: they stand for `scale` times their values.
    A step in those units is the same as without decay, and only the logit needs the factor.
    """

    lr: float  # η, for the vector that is predicted
    context_lr: float  # α, for the vector that predicts
    decay: float  # the whole run shrinks a row by exp(-decay)
    first_scale: float = 1.0
    rate_power: float = -0.3
    context_rate_power: float = -0.3

    @classmethod
    def of(cls, config: Config[Any]) -> Self:
        """A run that continues another ends at its parent's scale, so that their vectors compare."""
        first_scale = config.parent.scale * math.exp(config.decay) if config.parent else 1.0
        return cls(config.schedule.lr, config.schedule.lr, config.decay, first_scale)

    def times(self, factor: float) -> Self:
        """The same, with both steps multiplied."""
        return replace(self, lr=factor * self.lr, context_lr=factor * self.context_lr)

    def scale(self, fraction_done: float) -> float:
        """What weight decay has left of a row. It follows the step size, which falls linearly."""
        return self.first_scale * math.exp(-self.decay * fraction_done * (2 - fraction_done))

    def gain(self, fraction_done: float) -> float:
        """The factor on the product of two rows."""
        return self.scale(fraction_done) ** 2

    def growth(self, fraction_done: float) -> float:
        """The factor by which stored values have grown, to make up for the decay."""
        return self.scale(0) / self.scale(fraction_done)

    def word_constants(self, counts: Array, novelty: Array | float, frequencies: Frequencies, negatives: int) -> Array:
        """Each word's two rates, its bias and 1 / count.

        After a warm start, `novelty` is the new text's share of a word's count. At the full step, a little text would
        overwrite what much has taught.
        """
        commonness = frequencies.commonness(counts)
        rates = (novelty * commonness**power for power in (self.rate_power, self.context_rate_power))
        return np.column_stack([*rates, frequencies.bias(counts, negatives), 1 / counts]).astype(np.float32)

    def parameters(
        self, rows: Array, inputs: slice, constants: Array, work: Slice, low: Bound = 0, high: Bound = 0
    ) -> "Parameters":
        """The arguments of a kernel that predicts through w = G - clip(G, low, high).

        G is the first part of a row, and `inputs` are the columns of the part that predicts.
        """
        left, bounds = 1 - work.fraction_done, kernel_bounds(inputs.stop - inputs.start, low, high)
        steps = self.gain(work.fraction_done), self.lr * left, self.context_lr * left
        return kernels.prediction.Parameters(rows.view(np.uint16), inputs.start, constants, *bounds, *steps, work.key)


def kernel_bounds(width: int, low: Bound, high: Bound) -> tuple[Array, Array]:
    """The bounds with their padding, and with the signs that `kernels.simd.shrink` needs of zeros."""
    bounds = aligned(2, width)
    for bound, values in zip(bounds, (low, high), strict=True):
        bound[: np.size(values) if np.ndim(values) else None] = np.abs(values)
    return np.negative(bounds[0], out=bounds[0]), bounds[1]


def word2vec_rows(layout: RowLayout, inputs: str, words: int, random: np.random.Generator) -> Array:
    """Rows as word2vec starts them: the part that predicts is small and random, and the rest is zero."""
    rows = layout.zeros(words)
    vectors = layout.view(inputs, rows)
    vectors[:] = (random.random(vectors.shape, np.float32) - 0.5) / vectors.shape[1]
    return rows
