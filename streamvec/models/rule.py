"""What the trainer asks of a model. It knows none by name.

A `Rule` is one way to train a model. It lays out a word's row, and trains the rows in one or more `Stage`s.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np

from streamvec import kernels
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import Allocate, RowLayout, State
from streamvec.models.model import Config, M, RunSize
from streamvec.models.sgd import SGD, Slice
from streamvec.sparsifying.matrix import DenseMatrix, RowMap
from streamvec.sparsifying.pipeline import Pipeline
from streamvec.system.arrays import Array
from streamvec.workers.pool import ParallelMap


class Noise(NamedTuple):
    """The distribution of negatives, as an alias table."""

    chance: Array
    alias: Array

    def sampler(self, key: int, negatives: int) -> Callable[[int], Array]:
        """The function from a number to that many sets of negatives."""
        return partial(kernels.sampling.draw, *self, key, negatives)


@dataclass(frozen=True)
class Workspace:
    """What training works on, in memory that all workers share. Each hot word has a row and constants."""

    rows: Array
    constants: Array  # from `SGD.word_constants`
    noise: Noise
    state: Any
    scratch: dict[str, Array]  # it means nothing between rounds


class Moment(NamedTuple):
    """Where a run stands between two rounds, and the workers that a stage may use then."""

    frequencies: Frequencies
    fraction_done: float
    map: ParallelMap


class Stage:
    """A part of a run that trains in one way. The trainer cuts it into rounds, and each round into slices."""

    until = 1.0  # the fraction of the run at which it ends
    synchronized = False  # whether all training must stop between its rounds

    def in_parts(self, uses: float) -> list["Stage"]:
        """The stages that take its place in a run which trains the mean hot word so many times."""
        return [self]

    def begin(self, state: Any, matrix: DenseMatrix) -> RowMap | None:
        """Take over from the stage before: fit the state to the rows, and return any change to make to each row."""
        return None

    def round(self, space: Workspace, now: Moment) -> AbstractContextManager[None]:
        """What a synchronized stage does before and after each round."""
        return nullcontext()

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        """Update the rows in place, alongside other workers. Return the summed loss and the number of predictions."""
        raise NotImplementedError

    def adjust(self, state: Any, sample: Array, now: Moment) -> float:
        """After a round, set thresholds by a sample of the rows. Return its share of zeros."""
        return 0.0


class Needs(NamedTuple):
    """What the trainer must provide for a rule."""

    kernels: tuple[str, ...]
    bytes_per_token: int  # that a stage allocates for its slice, at most
    fitting_bytes: int = 0  # that a worker allocates to fit a rotation or an estimate, at most
    scratch: Mapping[str, tuple[tuple[int, ...], str]] = {}  # the shape and the type of each array
    copies: bool = False  # whether each worker is to train on its own copy of the most frequent rows
    hold: int = 1  # neighbouring positions that share one drawn radius
    sampled_rows: int = 0  # that `Stage.adjust` sees
    longest_round: int = 1024  # blocks


def _unchanged(rows: Array) -> Array:
    return rows


@dataclass(frozen=True, kw_only=True)
class ColdProblem:
    """A rule's loss at the end of its run, in terms of dense vectors. `training/cold` fits rare words to it."""

    layout: RowLayout  # of dense rows, with the parts "word" and "context"
    decode: RowMap = _unchanged  # from the rule's rows to dense ones
    encode: RowMap = _unchanged  # and back
    averages: bool  # whether the mean of the neighbours predicts a word, as in CBOW, or the word each neighbour
    sgd: SGD
    biased: bool = True  # whether logits have the fixed bias
    thresholds: Array | float = 0.0  # τ, if the word's vector is sparse
    signed: bool = True


@dataclass(frozen=True)
class Rule(Generic[M]):
    """A subclass has `layout`, `stages` and `needs`, and the few calls below."""

    REPLICA_STEP: ClassVar[float] = 1.0  # the factor on the default steps of replicas, whose merges average their moves

    config: Config[M]

    @classmethod
    def default_steps(cls, model: Any, size: RunSize) -> tuple[float, float]:
        """The first step and the weight decay. They may depend on any option but `context_lr`."""
        raise NotImplementedError

    @property
    def model(self) -> M:
        return self.config.model

    @property
    def sgd(self) -> SGD:
        return SGD.of(self.config)

    @property
    def layout(self) -> RowLayout:
        raise NotImplementedError

    @property
    def stages(self) -> list[Stage]:
        raise NotImplementedError

    def needs(self, words: int) -> Needs:
        raise NotImplementedError

    def new_state(self, new: Allocate, words: int) -> State:
        """A state of zeros, for so many hot words."""
        return State()

    def initial_state(self, random: np.random.Generator) -> dict[str, Array]:
        """Whatever of the state does not start at zero."""
        return {}

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        raise NotImplementedError

    def cold_problem(self, state: Any, sample: Array) -> ColdProblem:
        """`sample` has some of the hot words' rows."""
        raise NotImplementedError

    def pipeline(self, state: Any, matrix: DenseMatrix) -> Pipeline:
        """How the rows of `matrix` become the vectors that users get."""
        raise NotImplementedError

    def growth(self, first: Any, state: Any, fraction_done: float) -> float:
        """The factor that keeps a row which is not trained in proportion to the others, since the `first` state."""
        return self.sgd.growth(fraction_done)
