"""What the models that predict a word from its context by negative sampling have in common."""

import math
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, aligned
from streamvec.models.base import Past, Recipe
from streamvec.models.frequencies import Frequencies

if TYPE_CHECKING:
    from streamvec.kernels.prediction import Parameters

HOLD = 64  # positions that share a radius in CBOW, whose kernel is fastest while the window only slides


def _length(epochs: int, frequencies: Frequencies) -> float:
    """The run's positions, in units of five epochs over 17 million words."""
    return epochs * frequencies.kept_tokens / 50e6


def default_step(largest: float, epochs: int, frequencies: Frequencies) -> float:
    """Stability bounds the step of a short run. That of a long one falls with the square root of its length."""
    return round(largest / math.sqrt(1 + _length(epochs, frequencies) / 1.2), 4)


def haste(epochs: int, frequencies: Frequencies) -> float:
    """A factor on the step: one pass over little text would otherwise end before it has learned."""
    return 1 + 0.3 * max(1 - _length(epochs, frequencies), 0) * (epochs == 1)


def default_decay(typical: float, epochs: int, frequencies: Frequencies) -> float:
    """A longer run can afford to forget more of its noisy beginning."""
    return round(typical * min(max(_length(epochs, frequencies) ** 0.3, 0.4), 2), 4)


class TwoVectors(Recipe, frozen=True, kw_only=True):
    """A row is a word's accumulator G, which starts at zero, and then its context vector c."""

    context_lr: float

    @property
    def size(self) -> int:
        """Of each of the two."""
        return self.dim

    @property
    def width(self) -> int:
        return 2 * kernels.padded(self.size)

    @property
    def parts(self) -> tuple[int, ...]:
        return 0, kernels.padded(self.size), 2 * kernels.padded(self.size)

    def initial_rows(self, count: int, random: np.random.Generator) -> Array:
        rows = np.zeros((count, self.width), np.float32)
        self.contexts(rows)[:] = (random.random((count, self.size), np.float32) - 0.5) / self.size
        return rows

    def accumulators(self, rows: Array) -> Array:
        return rows[:, : self.size]

    def contexts(self, rows: Array) -> Array:
        return rows[:, kernels.padded(self.size) :][:, : self.size]


class Tuned(TwoVectors, frozen=True, kw_only=True):
    """With a fixed bias and a rate for each word, and weight decay.

    Decay shrinks all rows alike, so it is never applied to them: they stand for `scale` times their values.
    A step in those units is the same as without decay, and only the logit needs the factor.
    """

    CONSTANTS = 3

    rate_power: float
    context_rate_power: float
    decay: float  # the whole run shrinks a row by exp(-decay)
    first_scale: float = 1.0

    def scale(self, progress: float) -> float:
        """Decay follows the step size, which falls linearly."""
        return self.first_scale * math.exp(-self.decay * progress * (2 - progress))

    def rescaled(self, factor: float, rows: Array) -> Array:
        rows[:, : 2 * kernels.padded(self.size)] *= factor
        return rows

    def continuing(self, past: Past) -> Self:
        """A little new text must not wash out much old. Both runs end at one scale, so their vectors compare."""
        decay = self.decay * min(1 / past.length, 1)
        return msgspec.structs.replace(self, decay=decay, first_scale=past.recipe.scale(1) * math.exp(decay))

    def ease(self, constants: Array, novelty: Array) -> None:
        """At the full step, a little text would overwrite what much has taught. A new word needs all of it."""
        constants[:, :2] *= novelty[:, None]

    def constants(self, counts: Array, frequencies: Frequencies) -> Array:
        rates = frequencies.commonness(counts)[:, None] ** [self.rate_power, self.context_rate_power]
        return np.column_stack([rates, frequencies.bias(counts, self.negatives)])

    def parameters(
        self, rows: Array, constants: Array, progress: float, low: Array | float = 0.0, high: Array | float = 0.0
    ) -> "Parameters":
        """For w = G - clip(G, low, high)."""
        bounds = aligned(2, kernels.padded(self.size))
        bounds[0, : self.size], bounds[1, : self.size] = low, high
        left, gain = 1 - progress, self.scale(progress) ** 2
        return kernels.prediction.Parameters(
            rows, constants, bounds[0], bounds[1], gain, self.lr * left, self.context_lr * left
        )
