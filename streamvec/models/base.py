"""What the engine asks of a model. It knows none by name."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from streamvec.arrays import Array
from streamvec.errors import require_whole
from streamvec.models.frequencies import Frequencies
from streamvec.store.records import MAX_DIM

if TYPE_CHECKING:
    from streamvec.kernels.sampling import Stream

State = dict[str, Array]
Scan = Callable[[Callable[[Array], Any]], Iterator[Any]]  # maps a function over all rows, a band at a time


class Slice(NamedTuple):
    """One worker's part of a round. Its words are slots of the working set."""

    rows: Array
    constants: Array
    stream: "Stream"
    draw_negatives: Callable[[int], Array]  # that many sets of them
    progress: float  # of the whole run, from 0 to 1


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """A model's way of training, with every constant that it uses. A run keeps it in its manifest."""

    KERNELS: ClassVar[tuple[str, ...]]
    CONSTANTS: ClassVar[int]  # for each word

    dim: int
    window: int
    negatives: int
    lr: float
    rounds_per_epoch: int = 30  # at least
    sampled_rows: int = 0  # that `finish` sees

    @property
    def width(self) -> int:
        """The floats in a word's row."""
        raise NotImplementedError

    @property
    def scratch_per_token(self) -> int:
        """The most bytes that `train` takes for each token of its slice."""
        return 32 + self.negatives

    def initial_rows(self, count: int, random: np.random.Generator) -> Array:
        raise NotImplementedError

    def initial_state(self) -> State:
        """The little that is not kept by word."""
        return {}

    def constants(self, counts: Array, frequencies: Frequencies) -> Array:
        """Values that follow from each word's count, and so are never stored."""
        raise NotImplementedError

    def train(self, work: Slice, state: State) -> tuple[float, int]:
        """Update the rows in place, alongside other workers. Return the summed loss and the number of predictions."""
        raise NotImplementedError

    def finish(self, sample: Array, state: State, progress: float) -> tuple[State, float]:
        """End a round, given rows from all over the vocabulary. Return the next state, and the sparsity now."""
        return state, 0.0

    def exporter(self, state: State, scan: Scan) -> Callable[[Array], Array]:
        """The function from rows to their exported vectors."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Model:
    """The options that a user chooses."""

    NAME: ClassVar[str]

    dim: int = 300
    window: int = 10
    negatives: int = 10

    def __post_init__(self) -> None:
        require_whole("--dim", self.dim, most=MAX_DIM)
        require_whole("--window", self.window, most=1000)
        require_whole("--negatives", self.negatives, most=1000)

    def _recipe(self, lr: float | None, epochs: int, frequencies: Frequencies) -> Recipe:
        """Today's recipe for these options and a run of this length."""
        raise NotImplementedError
