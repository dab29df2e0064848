"""The four models as a user configures them. `streamvec.models` has the rules that train them."""

import inspect
from dataclasses import InitVar, dataclass, fields
from itertools import dropwhile
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

from streamvec.errors import flag, require, require_number, require_whole

M = TypeVar("M")

SPELLING_WEIGHT = 0.14
MAX_DIM = 2**16 - 1  # a store keeps a dimension's number in 16 bits


@dataclass_transform(frozen_default=True, kw_only_default=True)
def model_options(cls: type[M]) -> type[M]:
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


@model_options
class Model:
    """The options that every model has. `_NAME` is what `--model` and a run's manifest call it.

    `spelling` blends each word with what its spelling suggests, and keeps the table for guessing unknown words. It is
    on for the sparse models' default rules, or if a `spelling_weight` is given: the blend's weight for common words.
    """

    _NAME: ClassVar[str]

    _implied: InitVar[tuple[str, ...]] = ()
    dim: int = 300
    window: int = 10
    negatives: int = 10
    spelling: bool | None = None
    spelling_weight: float | None = None

    def __post_init__(self, _implied: tuple[str, ...]) -> None:
        vars(self).update({name: plain(value) for name, value in vars(self).items()})
        self._resolve()

    def _resolve(self) -> None:
        """Check the options, and imply those that were left out."""
        require_whole("--dim", self.dim, most=MAX_DIM)
        require_whole("--window", self.window, most=1000)
        require_whole("--negatives", self.negatives, most=1000)
        require(
            self.spelling is None or isinstance(self.spelling, bool),
            f"--spelling must be True or False, not {self.spelling!r}.",
        )
        if self.spelling_weight is not None:
            require_number("--spelling-weight", self.spelling_weight, zero=True, below=100)
            require(self.spelling is not False, "--spelling-weight does not apply with --no-spelling.")

    def _imply(self, name: str, default: object) -> None:
        """Fill in an option that was left out, and whose default depends on other options."""
        if getattr(self, name) is None:
            vars(self).update({name: default, "_implied": (*vars(self).get("_implied", ()), name)})


@model_options
class CBOW(Model):
    """Sparse CBOW with no threshold."""

    _NAME = "cbow"


@model_options
class SkipGram(Model):
    """Each word predicts each of its neighbours."""

    _NAME = "skipgram"

    dim: int = 200
    window: int = 8
    negatives: int = 8


@model_options
class SparseModel(Model):
    """The options that the two sparse models share."""

    _SPARSITY: ClassVar[float]

    sparsity: float | None = None
    l1: float | None = None
    signed: bool | None = None
    rule: Literal["default", "paper"] = "default"
    dense_start: float | None = None

    def _resolve(self) -> None:
        super()._resolve()
        require(self.rule in ("default", "paper"), f"--rule must be default or paper, not {self.rule!r}.")
        require(self.sparsity is None or self.l1 is None, "Give --sparsity or --l1, not both.")
        require(self.signed in (None, True, False), f"--signed must be True or False, not {self.signed!r}.")
        self._imply("signed", self.rule == "paper")
        vars(self).update(signed=bool(self.signed))
        if self.l1 is None:
            self._imply("sparsity", self._SPARSITY)
            require_number("--sparsity", self.sparsity, zero=True, below=1)
        else:
            require_number("--l1", self.l1, zero=True)
        if self.dense_start is not None:
            require_number("--dense-start", self.dense_start, zero=True, below=1)


@model_options
class SparseCBOW(SparseModel):
    """Give `sparsity`, the share of zeros in the exported vectors (0.9 by default), or `l1`, the penalty λ.

    Vectors are non-negative unless `signed`, which is the default of `rule="paper"`. `context_lr` is the step α.
    `dense_start` is the share of the run that trains with no threshold: a half, or none if the run is too short for it.
    """

    _NAME = "sparse-cbow"
    _SPARSITY = 0.9

    context_lr: float | None = None

    def _resolve(self) -> None:
        super()._resolve()
        if self.context_lr is not None:
            require_number("--context-lr", self.context_lr)
        require(
            self.rule == "default" or not self.dense_start,
            "--dense-start does not apply to Sparse CBOW's --rule paper.",
        )


@model_options
class SPVEC(SparseModel):
    """Codes over `dim` atoms of `atom_dim` dimensions. Give `sparsity` (0.95 by default) or `l1`, the penalty λ.

    `loss` is negative sampling, or noise-contrastive estimation whose noise adapts to `clusters` of words (32).
    With `shared_codes`, a word has one code as a centre and as a context. Codes are non-negative unless `signed`,
    which is the default of `rule="paper"`. `prune` zeroes what is below that share of a code's largest magnitude.
    `dense_start` is the share of the run that trains dense vectors, to which the first atoms are fitted: 0.95, or 0.8
    under `rule="paper"`.
    """

    _NAME = "spvec"
    _SPARSITY = 0.95

    dim: int = 1024
    window: int = 8
    negatives: int = 8
    atom_dim: int = 200
    loss: Literal["ns", "nce"] = "ns"
    shared_codes: bool = False
    clusters: int | None = None
    prune: float | None = None

    def _resolve(self) -> None:
        super()._resolve()
        require_whole("--atom-dim", self.atom_dim, most=4096)
        require(
            self.atom_dim <= self.dim,
            f"--dim {self.dim} atoms cannot span --atom-dim {self.atom_dim} dimensions. Give a smaller --atom-dim.",
        )
        require(self.loss in ("ns", "nce"), f"--loss must be ns or nce, not {self.loss!r}.")
        require(self.shared_codes in (True, False), f"--shared-codes must be True or False, not {self.shared_codes!r}.")
        require(self.loss == "nce" or self.clusters is None, "--clusters applies only to --loss nce.")
        if self.loss == "nce":
            self._imply("clusters", 32)
            require_whole("--clusters", self.clusters, most=1024)
        self._imply("prune", 0.05 if self.rule == "paper" else 0.0)
        require_number("--prune", self.prune, zero=True, below=1)


MODELS: dict[str, type[Model]] = {model._NAME: model for model in (SparseCBOW, SPVEC, CBOW, SkipGram)}


def model_named(name: str, options: dict[str, Any]) -> Model:
    require(name in MODELS, f"--model must be one of {', '.join(MODELS)}, not {name!r}.")
    for option in options:
        require(
            option in {field.name for field in fields(MODELS[name])},
            f"{flag(option)} does not apply to --model {name}.",
        )
    return MODELS[name](**options)


def plain(value: Any) -> Any:
    """A sweep over np.linspace hands us NumPy's numbers, which JSON does not take."""
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
