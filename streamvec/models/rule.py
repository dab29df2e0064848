"""What the trainer asks of a model. It knows none by name.

A model's options and the size of a run give a `Rule`, which holds every constant of training. A rule is put together
from a `RowLayout`, a `State`, and `Component`s that several rules share, such as `SGD` and `Threshold`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.models.frequencies import Frequencies
from streamvec.models.layout import Allocate, RowLayout, State
from streamvec.sparsifying.matrix import DenseMatrix, Exporter
from streamvec.system.arrays import Array
from streamvec.system.workers.pool import ParallelMap

if TYPE_CHECKING:
    from streamvec.kernels.sampling import Stream

S = TypeVar("S", bound=State)


class Noise(NamedTuple):
    """The distribution of negatives: an alias table over the hot words, and a last bucket for the round's cold ones."""

    chance: Array
    alias: Array
    cold: Array  # their cumulative weights

    @property
    def hot(self) -> int:
        return len(self.chance) - 1

    def sampler(self, key: int, negatives: int) -> Callable[[int], Array]:
        """The function from a number to that many sets of negatives."""
        return partial(kernels.sampling.draw_negatives, *self, key, negatives)


@dataclass(frozen=True)
class Workspace(Generic[S]):
    """What a round trains on, in memory that all workers share. A word is known by its slot: its place in `rows`."""

    rows: Array
    constants: Array  # for each slot, from `Rule.word_constants`
    scratch: dict[str, Array]  # for each slot; it means nothing between rounds
    state: S
    noise: Noise


class Slice(NamedTuple):
    """One worker's part of a round's text."""

    stream: "Stream"
    draw_negatives: Callable[[int], Array]
    key: int  # for other random draws
    fraction_done: float  # of the whole run


class RoundContext(NamedTuple):
    """Where a run stands between two rounds, and the workers that a rule may use then."""

    frequencies: Frequencies
    fraction_done: float
    map: ParallelMap


class Needs(NamedTuple):
    """What the trainer must provide for a rule."""

    kernels: tuple[str, ...]
    constants: int  # for each word
    bytes_per_token: int  # that `train` allocates for its slice, at most
    copies: bool = False  # whether each worker is to train on its own copy of the most frequent rows
    fitting_bytes: int = 0  # that a worker allocates to fit a rotation or an estimate, at most
    barrier: bool = False  # whether all training must stop for `begin_round`, `end_round` and `adjust`


class ParentRun(NamedTuple):
    """What a warm start knows of the finished run that it continues, which had a rule of the same class."""

    rule: Any
    state: Any
    length: float  # of its training, over that of the new run
    trained: int  # words, in the new run
    inherited: int  # words that only the parent trained
    nonzeros: int  # in the vectors of those


class Rotation(NamedTuple):
    """How a dense start ends."""

    rows: Callable[[Array], Array]  # which the trainer applies once to every batch of rows
    atoms: Callable[[], Array] | None = None  # the dictionary, for a state that has one
    centring: State | None = None  # likewise

    def seed(self, state: Any) -> None:
        if self.atoms:
            state.atoms[:] = self.atoms()
        if self.centring:
            state.centring.load(self.centring.arrays())


class Component(msgspec.Struct, frozen=True):
    """Constants that belong together, with the arithmetic that uses them. Their names are keys of a run's recipe."""


class Sampling(Component, frozen=True):
    """How examples are drawn from the text."""

    window: int
    negatives: int
    hold: int = 1  # neighbouring positions that share one drawn radius


class Rounds(Component, frozen=True):
    """How an epoch is cut into rounds."""

    rounds_per_epoch: int = 30  # at least
    longest_round: int = 1024  # blocks
    sampled_rows: int = 0  # that `adjust` sees
    hot_words: int | None = None  # for a rule whose rounds cost more with each slot; otherwise the budget decides


class Blending(Component, frozen=True):
    """What the last snapshot does to the exported vectors. `sparsifying/blending.py` has the arithmetic."""

    context_weight: float = 0.0  # of the estimate from a row's part "context"
    shortening: float = 0.0
    spelling: bool = False
    spelling_weight: float | None = None


class Rule(msgspec.Struct, Generic[S], frozen=True, kw_only=True):
    """One way to train a model. Each has a class method `of(model, run_size)`, and a first step `lr` in its recipe."""

    TAG: ClassVar[str]  # its name in a run's recipe

    dim: int  # of the exported vectors
    sampling: Sampling
    rounds: Rounds = Rounds()
    blending: Blending = Blending()

    @property
    def layout(self) -> RowLayout:
        raise NotImplementedError

    @property
    def needs(self) -> Needs:
        raise NotImplementedError

    def new_state(self, new: Allocate, words: int) -> S:
        """A state of zeros, for a vocabulary of this size."""
        return cast(S, State())

    def new_scratch(self, new: Allocate, slots: int) -> dict[str, Array]:
        return {}

    def initialize_state(self, state: S, random: np.random.Generator) -> None:
        """Set whatever does not start at zero."""

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        raise NotImplementedError

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        """Values that follow from words' counts. After a warm start, `novelty` is the new text's share of each."""
        raise NotImplementedError

    def begin_round(self, space: Workspace[S], now: RoundContext) -> None:
        """Prepare for a round, whose rows are in place."""

    def train(self, space: Workspace[S], work: Slice) -> tuple[float, int]:
        """Update the rows in place, alongside other workers. Return the summed loss and the number of predictions."""
        raise NotImplementedError

    def end_round(self, space: Workspace[S], now: RoundContext) -> None:
        """Finish a round, before its cold rows leave. `now` is as it was for `begin_round`."""

    def adjust(self, state: S, rows: Array, sample: Array, now: RoundContext) -> float:
        """Set thresholds by `rows[sample]`, which are from all over the vocabulary. Return their share of zeros.

        It runs as often as the longest rounds would end, so a budget's shorter ones do not pay for more. If the rule
        needs a barrier it follows `end_round`, and otherwise it runs alongside the round's last slices.
        """
        return 0.0

    @property
    def rotation_at(self) -> float:
        """The fraction of the run at which a dense start ends, or 0 if there is none."""
        return 0.0

    def rotation(self, matrix: DenseMatrix, provisional: bool = False) -> Rotation:
        """Fit what ends the dense start. The trainer applies it, and `adjust` follows.

        A `provisional` one is rough and quick, and serves only to export a snapshot during the dense start.
        """
        raise NotImplementedError

    def among_replicas(self) -> Self:
        """On a cluster, the rule by which each of several replicas trains."""
        return self

    def after_merge(self, state: S, frequencies: Frequencies) -> None:
        """On a cluster, rebuild the fields of the state that are not merged. `adjust` follows."""

    def exporter(self, state: S, matrix: DenseMatrix) -> Exporter:
        """The function from rows to their exported vectors, fitted to the rows of `matrix`."""
        raise NotImplementedError

    def snapshot_arrays(self, state: S) -> dict[str, Array]:
        """What a snapshot keeps beside the vectors."""
        return {}

    def warm_start(self, parent: ParentRun, state: S) -> tuple[Self, float]:
        """Fill in a new state from the parent's. Return the rule to continue with, and the factor for the old rows."""
        raise NotImplementedError

    def inherited_growth(self, first: S, state: S, fraction_done: float) -> float:
        """The factor that keeps an inherited row, which is not trained, in proportion to the others."""
        return 1.0
