"""The options that models share, and the `Config` of a run, in which every option has its value."""

import math
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np

from streamvec.config.option import Options, default, number, option, whole
from streamvec.config.training import Resources, Schedule
from streamvec.errors import require
from streamvec.store.vectors import MAX_DIM

SPELLING_WEIGHT = 0.14
FULL_SIZE = 16e6  # tokens, from which on the sparse models' defaults no longer follow the size of the text
LEAST_SIZE = 40_000  # tokens, under which the dimensions are noise


@dataclass(frozen=True)
class RunSize:
    """What the defaults of a new run depend on, beside the model's other options."""

    epochs: int
    positions: float  # the tokens that the whole run trains on, after subsampling
    tokens: float = FULL_SIZE  # of the corpus
    lr: float | None = None  # the first step, once that is known
    is_continued: bool = False  # whether it starts from another run's vectors

    @property
    def length(self) -> float:
        """The positions, in units of five epochs over 17 million words."""
        return self.positions / 50e6

    def by_text(self, *values: float) -> float:
        """A default, from its values at FULL_SIZE and at each tenth of the size before. It is smooth between them."""
        return float(np.interp(math.log10(FULL_SIZE / self.tokens), range(len(values)), values))

    def width(self, full: int) -> int:
        """Less text tells fewer topics apart, and more dimensions than topics come out as twins."""
        share = math.exp(self.by_text(*np.log([1, 0.55, 0.15, 0.04])))
        return 4 * round(full * share / 4)

    def falling_step(self, largest: float) -> float:
        """Stability bounds the step of a short run. That of a long one falls with the square root of its length."""
        return round(largest / math.sqrt(1 + self.length / 1.2), 4)

    def decay(self, typical: float) -> float:
        """A longer run can afford to forget more of its noisy beginning."""
        return round(typical * min(max(self.length**0.3, 0.4), 2), 4)


@dataclass(frozen=True, kw_only=True)
class Model(Options):
    """The options that every model has. Each is None if it was left out, since its default may depend on the text."""

    NAME: ClassVar[str]  # as `--model` and a run's manifest call it

    dim: int = option(
        300,
        "N",
        "Dimensions. Default: 300; spvec 1024; skipgram 200. Sparse models get fewer on a small text.",
        whole(most=MAX_DIM),
    )
    window: int = option(10, "N", "Most context words on each side.", whole(most=1000))
    negatives: int = option(10, "N", "Noise words for each real one.", whole(most=1000))
    spelling: bool = option(
        lambda model, _: model.spelling_weight is not None,
        "",
        "Blend in what spelling suggests, and keep it for --guess. Default: for sparse models.",
        opposite="--no-spelling",
    )
    spelling_weight: float | None = option(
        lambda model, _: SPELLING_WEIGHT if model.spelling else None,
        "X",
        f"More gains syntactic analogies, and loses semantic ones. Default: {SPELLING_WEIGHT}.",
        number(zero=True, below=100),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        has_weight = self.spelling_weight is not None
        require(not (has_weight and self.spelling is False), "--spelling-weight does not apply with --no-spelling.")

    @property
    def is_published(self) -> bool:
        """Whether it trains by its paper's own rule."""
        return False

    @property
    def exported_sparsity(self) -> float | None:
        """The share of zeros in the exported vectors, or None if only training can tell."""
        return 0.0

    def with_steps_times(self, factor: float) -> Self:
        """A copy in which each step size that is an option of the model is multiplied."""
        return self


@dataclass(frozen=True, kw_only=True)
class SparseModel(Model):
    """The options that the two sparse models share."""

    spelling: bool = default(lambda model, _: model.spelling_weight is not None or not model.is_published)
    sparsity: float | None = option(
        None,
        "SHARE",
        "Share of zeros in the exported vectors. Default: 0.9; spvec 0.95; less on a small text.",
        number(zero=True, below=1),
    )
    l1: float | None = option(None, "LAMBDA", "The weight of the ℓ1 penalty, instead of --sparsity.", number(zero=True))
    signed: bool = option(
        lambda model, _: model.is_published,
        "",
        "Default: non-negative, but signed with --rule paper.",
        opposite="--non-negative",
    )
    rule: Literal["default", "paper"] = option(
        "default",
        "NAME",
        "paper is the slower and weaker original. spvec trains as published only with --dense-start 0 too.",
    )
    dense_start: float = option(
        0.0,
        "SHARE",
        "Share of the run that trains dense vectors. Default: 0.5, more on a small text, and 0 in a very short run; "
        "spvec 0.95.",
        number(zero=True, below=1),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.sparsity is None or self.l1 is None, "Give --sparsity or --l1, not both.")

    @property
    def is_published(self) -> bool:
        return self.rule == "paper"

    @property
    def exported_sparsity(self) -> float | None:
        return self.sparsity


@dataclass(frozen=True, kw_only=True)
class Parent:
    """What a run keeps of the finished one that it continues."""

    snapshot: str  # the fingerprint of its last snapshot
    length: float  # of its training, over that of this run
    scale: float  # what weight decay had left of its rows
    began_dense: bool
    # The rest is known once the two runs' words have been matched.
    new_words: int = 0
    inherited_words: int = 0  # which this run does not train
    sparsity: float | None = None  # the share of zeros that the inherited words leave for the trained ones
    threshold: float = 0.0  # its last τ, in this run's units


M = TypeVar("M", bound=Model, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Config(Generic[M]):
    """All that decides a run. It is resolved once, and the run's manifest holds it as it is."""

    model: M
    schedule: Schedule
    resources: Resources
    decay: float  # the whole run shrinks a row by exp(-decay)
    given: tuple[str, ...]  # the options that the user chose
    parent: Parent | None = None
    hot_density: float = 1.0  # a hot word's non-zeros, over those of the mean word, hot or cold

    @property
    def dense_start(self) -> float:
        """The fraction of the run before its dimensions get their meaning."""
        return self.model.dense_start if isinstance(self.model, SparseModel) else 0.0

    @property
    def sparsity(self) -> float | None:
        """The share of zeros that the model asks for. It is None with --l1, and for a dense model."""
        return self.model.sparsity if isinstance(self.model, SparseModel) else None

    @property
    def hot_sparsity(self) -> float | None:
        """The share of zeros that training aims at, so that all words together get the model's."""
        sparsity = self.parent.sparsity if self.parent else self.sparsity
        return None if sparsity is None else max(1 - (1 - sparsity) * self.hot_density, min(sparsity, 0.5))

    @property
    def began_dense(self) -> bool:
        """Whether it, or the first of the runs that it continues, has a dense start."""
        return self.parent.began_dense if self.parent else self.dense_start > 0

    @property
    def choices(self) -> dict[str, Any]:
        """The options that decide the vectors, by name."""
        return {"model": self.model.NAME} | asdict(self.model) | asdict(self.schedule)

    def described(self) -> dict[str, Any]:
        """The same, as `info` and a store's provenance give them."""
        return {"model": self.model.NAME, "options": asdict(self.model), "schedule": asdict(self.schedule)}
