"""What the engine asks of a model. It knows none by name."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import InitVar, dataclass
from functools import partial
from itertools import dropwhile
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, Layout
from streamvec.errors import require_whole
from streamvec.models.frequencies import Frequencies
from streamvec.store.vectors import MAX_DIM, SparseRows

if TYPE_CHECKING:
    from streamvec.kernels.sampling import Stream

M = TypeVar("M")
State = dict[str, Array]
Scan = Callable[[Callable[[Array], Any]], Iterator[Any]]  # maps a function over all rows, a band at a time
Exporter = Callable[[Array], SparseRows]  # from rows to their vectors
Map = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]  # runs task(*job) on the workers


class Workspace(NamedTuple):
    """What a round trains on. Every array is shared by all workers, and all but the state have a row for each slot."""

    rows: Array
    constants: Array
    scratch: State  # means nothing between rounds
    state: State  # goes into checkpoints
    noise: "Noise"


class Slice(NamedTuple):
    """One worker's part of a round. Its words are slots."""

    stream: "Stream"
    draw_negatives: Callable[[int], Array]  # so many sets, from the plain noise
    key: int  # for other random draws
    progress: float  # of the whole run, from 0 to 1


class Noise(NamedTuple):
    """An alias table over the hot words and one last bucket, which stands for the round's cold words."""

    chance: Array
    alias: Array
    cold: Array  # their cumulative weights

    @property
    def hot(self) -> int:
        return len(self.chance) - 1

    def drawer(self, key: int, negatives: int) -> Callable[[int], Array]:
        """The function from a number to that many sets of negatives."""
        return partial(kernels.sampling.draw_negatives, *self, key, negatives)


class Past(NamedTuple):
    """What a run that continues another knows of it."""

    recipe: "Recipe"
    state: State  # at its end
    length: float  # of its training, over that of the new run
    trained: int  # words, in the new run
    inherited: int  # words that only the old run trained
    nonzeros: int  # in the vectors of those


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """A model's way of training, with every constant that it uses. A run keeps it in its manifest."""

    KERNELS: ClassVar[tuple[str, ...]]
    CONSTANTS: ClassVar[int]  # for each word
    COPIES: ClassVar[bool] = False  # whether workers may train on copies of rows, which must be two vectors
    PAUSES: ClassVar[bool] = False  # whether `prepare`, `finish` and `adjust` need all training to have stopped

    dim: int
    window: int
    negatives: int
    lr: float
    hold: int = 1  # neighbouring positions that share a drawn radius
    rounds_per_epoch: int = 30  # at least
    longest_round: int = 1024  # blocks
    sampled_rows: int = 0  # that `adjust` sees
    hot_words: int | None = None  # for a model whose rounds cost more with each slot; otherwise the budget decides

    @property
    def width(self) -> int:
        """The floats in a word's row."""
        raise NotImplementedError

    @property
    def parts(self) -> tuple[int, ...]:
        """The bounds of a row's vectors, each of which replicas merge by itself. What lies beyond them is added up."""
        raise NotImplementedError

    @property
    def scratch_per_token(self) -> int:
        """The most bytes that `train` takes for each token of its slice."""
        return 32 + self.negatives

    def initial_rows(self, count: int, random: np.random.Generator) -> Array:
        raise NotImplementedError

    def state_layout(self, words: int) -> Layout:
        """The little that is not kept by word."""
        return {}

    def initialize_state(self, state: State, random: np.random.Generator) -> None:
        """It starts as zeros."""

    def scratch_layout(self, slots: int) -> Layout:
        return {}

    def constants(self, counts: Array, frequencies: Frequencies) -> Array:
        """Values that follow from each word's count, and so are never stored."""
        raise NotImplementedError

    def prepare(self, space: Workspace, frequencies: Frequencies, progress: float, run: Map) -> None:
        """Begin a round, once its rows are gathered."""

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        """Update the rows in place, alongside other workers. Return the summed loss and the number of predictions."""
        raise NotImplementedError

    def finish(self, space: Workspace, run: Map) -> None:
        """End a round, before its rows are scattered."""

    def adjust(self, state: State, rows: Array, sample: Array, progress: float, run: Map) -> float:
        """Set thresholds, given a `sample` of the rows from all over the vocabulary. Return the sparsity now.

        It follows `finish`, as often as the longest rounds would end: a budget's shorter ones do not pay for more.
        """
        return 0.0

    def mend(self, state: State, frequencies: Frequencies) -> None:
        """Make a valid state of the mean of several replicas'. `adjust` follows."""

    def exporter(self, state: State, scan: Scan) -> Exporter:
        raise NotImplementedError

    def extras(self, state: State) -> State:
        """Arrays that a snapshot keeps beside the vectors."""
        return {}

    # Continuing another run, whose rows are laid out alike

    def scale(self, progress: float) -> float:
        """Rows stand for this times their values."""
        return 1.0

    def conversion(self, past: Past) -> float:
        """The factor from the old run's last rows to this one's first."""
        return past.recipe.scale(1) / self.scale(0)

    def rescaled(self, factor: float, rows: Array) -> Array:
        """In place."""
        return rows

    def continuing(self, past: Past) -> Self:
        return self

    def ease(self, constants: Array, novelty: Array) -> None:
        """Adapt the constants of words that have only this share of their occurrences in the new text."""

    def inherit_state(self, state: State, past: Past) -> None:
        """Instead of `initialize_state`."""

    def growth(self, first: State, state: State, progress: float) -> float:
        """The factor that keeps a row which is not trained in proportion to the others."""
        return self.scale(0) / self.scale(progress)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def options(cls: type[M]) -> type[M]:
    """Make a frozen dataclass whose implied options are implied anew by `dataclasses.replace`.

    `replace` passes the changes first, and then copies of the other fields in their order. The first of those is the
    hidden `_implied`, so an implied option that comes after it is a copy, and is left out.
    """
    made: Any = dataclass(frozen=True, kw_only=True)(cls)
    construct, shown = made.__init__, inspect.signature(made.__init__)

    def initialize(self: M, **given: Any) -> None:
        copies = list(dropwhile(lambda name: name != "_implied", given))
        stale = set(given.pop("_implied", ())).intersection(copies)
        construct(self, **{name: value for name, value in given.items() if name not in stale})

    made.__init__ = initialize
    made.__init__.__signature__ = shown.replace(parameters=[p for p in shown.parameters.values() if p.name[0] != "_"])
    return made


@options
class Model:
    """The options that a user chooses."""

    _NAME: ClassVar[str]

    _implied: InitVar[tuple[str, ...]] = ()
    dim: int = 300
    window: int = 10
    negatives: int = 10

    def __post_init__(self, _implied: tuple[str, ...]) -> None:
        self._resolve()

    def _imply(self, name: str, default: object) -> None:
        """Fill in an option that was left out, and whose default depends on other options."""
        if getattr(self, name) is None:
            object.__setattr__(self, name, default)
            object.__setattr__(self, "_implied", (*vars(self).get("_implied", ()), name))

    def _resolve(self) -> None:
        """Check the options, and imply those that were left out."""
        require_whole("--dim", self.dim, most=MAX_DIM)
        require_whole("--window", self.window, most=1000)
        require_whole("--negatives", self.negatives, most=1000)

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        """Today's recipe for these options and a run of this length."""
        raise NotImplementedError
