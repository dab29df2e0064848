"""Stochastic gradient descent on negative sampling, as every default rule does it, and its default steps."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.config.training import Schedule
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import RowLayout
from streamvec.models.rule import Component, ParentRun
from streamvec.system.arrays import Array, aligned

if TYPE_CHECKING:
    from streamvec.kernels.prediction import Parameters

Bound = Array | float  # for each dimension, or for all

_ENOUGH_POSITIONS, _MOST_EPOCHS = 24e6, 30
HOLD = 64  # positions that share a radius in CBOW, whose kernel is fastest while the window only slides


@dataclass(frozen=True)
class RunSize:
    """What the constants of a new rule depend on, beside the model's options."""

    epochs: int
    frequencies: Frequencies
    given_lr: float | None = None
    parent_lr: float | None = None  # at a warm start, whose default step is no larger

    @property
    def positions(self) -> float:
        """The tokens that the whole run trains on, after subsampling."""
        return self.epochs * self.frequencies.kept_tokens

    @property
    def length(self) -> float:
        """The same, in units of five epochs over 17 million words."""
        return self.positions / 50e6

    def step(self, default: float) -> float:
        return self.given_lr or min(default, self.parent_lr or default)

    def falling_step(self, largest: float) -> float:
        """Stability bounds the step of a short run. That of a long one falls with the square root of its length."""
        return self.step(round(largest / math.sqrt(1 + self.length / 1.2), 4))

    def dense_start(self, given: float | None, default: float) -> float:
        """The share of the run that has no threshold. A warm start has none, since it keeps its dimensions."""
        return 0.0 if self.parent_lr else default if given is None else given

    def decay(self, typical: float) -> float:
        """A longer run can afford to forget more of its noisy beginning."""
        return round(typical * min(max(self.length**0.3, 0.4), 2), 4)


def default_epochs(frequencies: Frequencies) -> int:
    """A small corpus gets more passes, up to a limit beyond which it would only be learned by heart."""
    return int(np.clip(math.ceil(_ENOUGH_POSITIONS / frequencies.kept_tokens), Schedule.epochs, _MOST_EPOCHS))


class SGD(Component, frozen=True):
    """Steps that fall linearly to zero, with a rate and a fixed bias for each word, and weight decay.

    Decay shrinks all rows alike, so it is never applied to them: they stand for `scale` times their values.
    A step in those units is the same as without decay, and only the logit needs the factor.
    """

    CONSTANTS: ClassVar[int] = 3  # for each word: its two rates and its bias

    lr: float  # η, for the vector that is predicted
    context_lr: float  # α, for the vector that predicts
    decay: float  # the whole run shrinks a row by exp(-decay)
    rate_power: float = -0.3
    context_rate_power: float = -0.3
    first_scale: float = 1.0

    def scale(self, fraction_done: float) -> float:
        """What weight decay has left of a row. It follows the step size, which falls linearly."""
        return self.first_scale * math.exp(-self.decay * fraction_done * (2 - fraction_done))

    def growth(self, fraction_done: float) -> float:
        """The factor by which stored values have grown, to make up for the decay."""
        return self.scale(0) / self.scale(fraction_done)

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies, negatives: int) -> Array:
        rates = frequencies.commonness(counts)[:, None] ** [self.rate_power, self.context_rate_power]
        if novelty is not None:  # at the full step, a little text would overwrite what much has taught
            rates *= novelty[:, None]
        return np.column_stack([rates, frequencies.bias(counts, negatives)])

    def parameters(
        self, rows: Array, inputs: slice, constants: Array, fraction_done: float, low: Bound = 0, high: Bound = 0
    ) -> "Parameters":
        """The arguments of a kernel that predicts through w = G - clip(G, low, high).

        G is the first part of a row, and `inputs` are the columns of the part that predicts.
        """
        bounds = aligned(2, inputs.stop - inputs.start)
        for bound, values in zip(bounds, (low, high), strict=True):
            bound[: np.size(values) if np.ndim(values) else None] = values
        left, gain = 1 - fraction_done, self.scale(fraction_done) ** 2
        return kernels.prediction.Parameters(
            rows, inputs.start, constants, bounds[0], bounds[1], gain, self.lr * left, self.context_lr * left
        )

    def warm_start(self, parent: ParentRun) -> tuple[Self, float]:
        """Return the optimiser to continue with, and the factor from the parent's last rows to its first.

        A little new text must not wash out much old. Both runs end at one scale, so that their vectors compare.
        """
        decay, last_scale = self.decay * min(1 / parent.length, 1), parent.rule.sgd.scale(1)
        sgd = msgspec.structs.replace(self, decay=decay, first_scale=last_scale * math.exp(decay))
        return sgd, last_scale / sgd.scale(0)


def word2vec_rows(layout: RowLayout, inputs: str, words: int, random: np.random.Generator) -> Array:
    """Rows as word2vec starts them: the part that predicts is small and random, and the rest is zero."""
    vectors = layout.view(inputs, rows := layout.zeros(words))
    vectors[:] = (random.random(vectors.shape, np.float32) - 0.5) / vectors.shape[1]
    return rows
