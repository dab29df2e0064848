"""SPVEC: Chen, Li and Jin, "Learning Sparse Overcomplete Word Vectors without Intermediate Dense Representations".

A word is a sparse code α over a dictionary B of atoms, and a context is a code β over C. Skip-gram's loss is taken on
the dense vectors u = Bα and v = Cβ, with the penalty λ Σ (‖α‖₁ + ‖β‖₁). Shared codes have β = α.

This is the default rule. As in Sparse CBOW, it stores summed gradients and not codes. The gradient for α is Bᵀ times
that for u, so it is enough to sum the latter, in x. Then α = soft(Bᵀx̃, τ), where x̃ is x centred and scaled, and
likewise for β. A run has two stages, and each takes either loss:

1. `SkipGramStage` is plain skip-gram, in which u is x itself.
2. `CodeStage` fits the atoms to the words, as `sparsify` does. In each round it decodes the words, from x to α to u,
   runs skip-gram on u and v, and adds to x how far they moved. Then it turns the atoms, and sets τ.

The longer x is trained through its code, the more it bends to undo what decoding loses, and similar words then share
fewer atoms. So most of a run is dense. A run that continues such a one is dense throughout, and keeps the atoms.

docs/models.md gives the reason for each departure from the paper, whose own rule is in `spvec_paper.py`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from streamvec import kernels
from streamvec.config.option import default, number, option, whole
from streamvec.errors import require
from streamvec.models.dense import SkipGramStage
from streamvec.models.dictionary import SIDES, fit_dictionary, fitting_bytes
from streamvec.models.frequencies import COMMON_WORDS
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, array
from streamvec.models.model import RunSize, SparseModel
from streamvec.models.nce import AdaptiveNoise, NoiseState
from streamvec.models.rule import ColdProblem, Moment, Needs, Rule, Stage, Workspace
from streamvec.models.sgd import Slice
from streamvec.models.threshold import Threshold, tau_growth
from streamvec.sparsifying.contexts import blended_with_contexts
from streamvec.sparsifying.matrix import DenseMatrix, RowMap
from streamvec.sparsifying.pipeline import Pipeline, coding
from streamvec.sparsifying.projecting import Projection
from streamvec.sparsifying.rotation import orthonormal
from streamvec.sparsifying.thresholds import Shrinkage
from streamvec.system.arrays import Array, spans, unit, widened

SPARSITY, _ATOM_DIM = 0.95, 200
_TASK, _BATCH = 4096, 256  # words
_ITERATIONS = 16  # that fit the first atoms
_NORMALIZER_STEP = 0.1  # of the step
_CONTEXT_WEIGHT = 0.7  # in an exported code


def _default_atom_dim(model: "SPVEC", size: RunSize) -> int:
    return size.width(_ATOM_DIM)


def _default_sparsity(model: "SPVEC", size: RunSize) -> float | None:
    return round(size.by_text(SPARSITY, 0.9, 0.85), 2) if model.l1 is None else None


def _default_dense_start(model: "SPVEC", size: RunSize) -> float:
    if not model.is_published:
        return 0.95
    return 0.8 if not model.shared_codes or model.dim >= 2 * (model.atom_dim or _default_atom_dim(model, size)) else 0.0


@dataclass(frozen=True, kw_only=True)
class SPVEC(SparseModel):
    """Codes over `dim` atoms of `atom_dim` dimensions. Give `sparsity`, their share of zeros, or `l1`, the penalty λ.

    `streamvec train --help` describes every option and its default.
    """

    NAME = "spvec"

    dim: int = default(lambda model, size: max(size.width(1024), model.atom_dim or 0))
    window: int = default(8)
    negatives: int = default(8)
    sparsity: float | None = default(_default_sparsity)
    dense_start: float = default(_default_dense_start)
    atom_dim: int = option(
        _default_atom_dim,
        "N",
        f"Dimensions of an atom. Default: {_ATOM_DIM}, or fewer on a small text.",
        whole(most=4096),
    )
    loss: Literal["ns", "nce"] = option("ns", "NAME", "ns is negative sampling, and nce has adaptive noise.")
    shared_codes: bool = option(
        False, "", "One code for a word and its context role. Default: two.", opposite="--separate-codes"
    )
    clusters: int | None = option(
        lambda model, _: 32 if model.loss == "nce" else None,
        "N",
        "With nce: clusters of words, each with its own noise. Default: 32.",
        whole(most=1024),
    )
    prune: float = option(
        lambda model, _: 0.05 if model.is_published else 0.0,
        "SHARE",
        "Zero what is below this share of a code's largest value.",
        number(zero=True, below=1),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.loss != "ns" or self.clusters is None, "--clusters applies only to --loss nce.")
        if self.dim and self.atom_dim:
            too_few = f"--dim {self.dim} atoms cannot span --atom-dim {self.atom_dim} dimensions."
            require(self.atom_dim <= self.dim, f"{too_few} Give a smaller --atom-dim.")
            if self.is_published and self.shared_codes and self.dense_start:  # a row must have room for u and v
                require(
                    self.dim >= 2 * self.atom_dim, "With shared codes, --dense-start needs a --dim of twice --atom-dim."
                )

    @property
    def exported_sparsity(self) -> float | None:
        return None if self.prune else self.sparsity


@dataclass(frozen=True)
class SPVECState(State):
    noise: NoiseState | None
    atoms: Array = array()  # laid out like words' rows: C on the context's side, and B on the word's
    gradient: Array = array()  # for the atoms, from the last round
    thresholds: Array = array(warm_start="scaled")  # τ for each code and atom; the word's code is the last
    mean: Array = array(warm_start="scaled")  # x̃ = (x - mean) · factors
    factors: Array = array()

    def centred(self, rows: Array) -> Array:
        """x̃. The mean would use up the same few atoms in every word. A word with no vector keeps none."""
        x = rows[:, : len(self.mean)]
        return (x - self.mean * x.any(axis=1, keepdims=True)) * self.factors


@dataclass(frozen=True, kw_only=True)
class NCEStage(SkipGramStage):
    """Skip-gram under noise-contrastive estimation. Each word has a normaliser z, which a round keeps in 32 bits."""

    synchronized = True

    noise: AdaptiveNoise
    negatives: int

    @contextmanager
    def round(self, space: Workspace, now: Moment) -> Iterator[None]:
        v, u = (self.layout.view(side, space.rows) for side in SIDES)
        self.noise.prepare(space, u, v, self.sgd.gain(now.fraction_done), now)
        saved = self.layout.view("normalizer", space.rows)[:, 0]
        space.scratch["normalizers"][:] = saved
        yield
        saved[:] = space.scratch["normalizers"]

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        if not len(work.stream.words):
            return 0.0, 0
        p = self.sgd.parameters(space.rows, self.layout.columns("word"), space.constants, work)
        steps, shifts = self.noise.steps(space, *kernels.skipgram.pairs(work.stream), work.key, self.negatives)
        terms = kernels.skipgram.NCETerms(space.scratch["normalizers"], _NORMALIZER_STEP * p.step, shifts)
        return kernels.skipgram.train(p, steps, terms)


@dataclass(frozen=True)
class CodeStage(Stage):
    synchronized = True

    skipgram: SkipGramStage
    model: SPVEC
    threshold: Threshold
    atom_step: float

    @property
    def codes(self) -> list[slice]:
        """The columns that each code is made from."""
        context, word = (self.skipgram.layout.columns(side) for side in SIDES)
        return [slice(context.start, word.stop)] if self.model.shared_codes else [context, word]

    @property
    def absorption(self) -> float:
        """x̃ moves this many times as far as the dense vector did."""
        return 1.5 if self.model.shared_codes else 2.5

    def begin(self, state: SPVECState, matrix: DenseMatrix) -> None:
        common = matrix.first(COMMON_WORDS)
        first = fit_dictionary(common, self.skipgram.layout, self.model.dim, self.model.shared_codes, _ITERATIONS)
        state.atoms[:], state.mean[:] = first.atoms, first.mean
        for code in self.codes:
            state.factors[code] = self._lengthening(first.sample[:, code], first.atoms[:, code])

    def _lengthening(self, x: Array, atoms: Array) -> float:
        """The factor on x at which u, which the threshold now shortens, is as long as it was in the dense start."""
        factors, lengths, high = self.absorption * np.geomspace(0.25, 16, 10), [], np.empty(len(atoms), np.float32)
        projections = x @ atoms.T
        for factor in factors.tolist():
            sums = factor * projections
            self.threshold.set(high, sums, self.model.dense_start)
            lengths.append(np.linalg.norm((sums - np.clip(sums, self._low(high), high)) @ atoms))
        return float(np.interp(np.linalg.norm(x), lengths, factors))

    def _low(self, high: Array) -> Array:
        """The lower bounds in α = Bᵀx̃ - clip(Bᵀx̃, low, high)."""
        return -high if self.model.signed else np.full_like(high, -np.inf)

    @contextmanager
    def round(self, space: Workspace, now: Moment) -> Iterator[None]:
        tasks = [(space, *span) for span in spans(len(space.rows), _TASK)]
        space.state.gradient[:] = sum(now.map(self._decode, tasks))
        with self.skipgram.round(replace(space, rows=space.scratch["dense"]), now):
            yield
        list(now.map(self._absorb, tasks))

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        return self.skipgram.train(replace(space, rows=space.scratch["dense"]), work)

    def decoded(self, state: SPVECState, rows: Array, voting: int = 0, gradient: Array | None = None) -> Array:
        """The rows with v and u in place of x. The first `voting` of them add to the atoms' `gradient`."""
        dense, x = rows.copy(), state.centred(rows)
        for code, high in zip(self.codes, state.thresholds, strict=True):
            dictionary = kernels.codes.Dictionary(state.atoms, code.start, code.stop, self._low(high), high)
            kernels.codes.decode(dictionary, x, voting, dense, state.gradient if gradient is None else gradient)
        return dense

    def _decode(self, space: Workspace, start: int, stop: int) -> Array:
        """Set these words' dense vectors, and take them out of x until `_absorb`. Return their part of the gradient."""
        gradient, narrowed = np.zeros_like(space.state.atoms), self.skipgram.layout.narrowed
        for first, last in spans(stop, _BATCH, start):
            rows = widened(space.rows[first:last])
            dense = self.decoded(space.state, rows, COMMON_WORDS - first, gradient)
            space.scratch["dense"][first:last] = narrowed(dense)
            space.rows[first:last] = narrowed(rows - self._moves(space, first, last))
        return gradient

    def _absorb(self, space: Workspace, start: int, stop: int) -> None:
        for first, last in spans(stop, _BATCH, start):
            rows = widened(space.rows[first:last]) + self._moves(space, first, last)
            space.rows[first:last] = self.skipgram.layout.narrowed(rows)

    def _moves(self, space: Workspace, start: int, stop: int) -> Array:
        """These words' dense rows, in the units of x."""
        dense = widened(space.scratch["dense"][start:stop])
        dense[:, : len(space.state.factors)] *= self.absorption / space.state.factors
        return dense

    def adjust(self, state: SPVECState, sample: Array, now: Moment) -> float:
        list(now.map(self._turn_atoms, ((state, side, now.fraction_done) for side in SIDES)))
        x = state.centred(sample)
        calls = ((state, number, x[:, code], now.fraction_done) for number, code in enumerate(self.codes))
        return list(now.map(self._set_thresholds, calls))[-1]

    def _turn_atoms(self, state: SPVECState, side: str, fraction_done: float) -> None:
        """Every atom takes a step of one length, so none dies. Whitening stops them from drifting together."""
        atoms, gradient = (self.skipgram.layout.view(side, each) for each in (state.atoms, state.gradient))
        target = gradient / (np.linalg.norm(gradient, axis=1, keepdims=True) + 1e-30)
        target *= np.linalg.norm(atoms) / (np.linalg.norm(target) + 1e-30)
        atoms[:] = orthonormal(atoms + self.atom_step * (1 - fraction_done) * target)

    def _set_thresholds(self, state: SPVECState, number: int, x: Array, fraction_done: float) -> float:
        return self.threshold.set(state.thresholds[number], x @ state.atoms[:, self.codes[number]].T, fraction_done)


class SPVECRule(Rule[SPVEC]):
    @classmethod
    def default_steps(cls, model: SPVEC, size: RunSize) -> tuple[float, float]:
        return size.falling_step(0.045), size.decay(0.8)

    @property
    def layout(self) -> RowLayout:
        """The sums x for the context's code and for the word's, and under NCE the word's normaliser z."""
        normalizer = [RowPart("normalizer", 1, "scalar")] if self._noise else []
        return RowLayout(*(RowPart(side, self.model.atom_dim) for side in SIDES), *normalizer)

    @property
    def _noise(self) -> AdaptiveNoise | None:
        return AdaptiveNoise(self.model.clusters) if self.model.clusters else None

    @property
    def _stays_dense(self) -> bool:
        return bool(self.config.parent) and self.config.began_dense and self.model.l1 is None

    @property
    def _coded(self) -> CodeStage:
        dense = SkipGramStage(self.sgd, self.layout, self.model.dense_start)
        if self._noise:
            dense = NCEStage(**vars(dense), noise=self._noise, negatives=self.model.negatives)
        threshold = Threshold(self.config, least_use=0.0 if self.config.began_dense else 0.2)  # random atoms can die
        # After a warm start, atoms that turned freely would trade meanings, and leave the words that are not trained.
        parent = self.config.parent
        return CodeStage(dense, self.model, threshold, atom_step=0.02 / (1 + parent.length) if parent else 0.2)

    @property
    def stages(self) -> list[Stage]:
        coded = self._coded
        return [replace(coded.skipgram, until=1.0)] if self._stays_dense else [coded.skipgram, coded]

    def needs(self, words: int) -> Needs:
        model, scratch = self.model, {"dense": ((words, self.layout.width), "f2")} if not self._stays_dense else {}
        per_pair = 32 + model.negatives + (20 + 4 * model.negatives) * bool(self._noise)
        nce = self._noise.scratch(words) | {"normalizers": ((words,), "f4")} if self._noise else {}
        return Needs(
            ("skipgram", "codes", "axes"),
            (model.window + 1) * per_pair,
            fitting_bytes(model.dim, model.atom_dim),
            {**scratch, **nce},
            sampled_rows=1000,
            longest_round=max(160, words // 200),  # since each round decodes every word
        )

    def new_state(self, new: Allocate, words: int) -> SPVECState:
        dim, width = self.model.dim, self.layout.columns("word").stop
        return SPVECState(
            noise=self._noise.new_state(new, words, self.model.atom_dim) if self._noise else None,
            atoms=new((dim, width), "f4"),
            gradient=new((dim, width), "f4"),
            thresholds=new((len(self._coded.codes), dim), "f4"),
            mean=new((width,), "f4"),
            factors=new((width,), "f4"),
        )

    def initial_state(self, random: np.random.Generator) -> dict[str, Array]:
        atoms, axes = self.layout.zeros(self.model.dim), random.standard_normal((self.model.dim, self.model.atom_dim))
        for side in SIDES:
            self.layout.view(side, atoms)[:] = orthonormal(axes)
        return {"atoms": atoms, "factors": np.full(self.layout.width, self._coded.absorption)}

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        rows, spread = self.layout.zeros(words), (0.002 if self.config.began_dense else 0.02) / self._coded.absorption
        for side in SIDES:
            self.layout.view(side, rows)[:] = spread * random.standard_normal((words, self.model.atom_dim), "f4")
        return rows

    def cold_problem(self, state: SPVECState, sample: Array) -> ColdProblem:
        problem = ColdProblem(layout=self.layout, averages=False, sgd=self.sgd)
        if self.config.began_dense:
            return problem
        decode = partial(self._coded.decoded, state)
        lengths = [np.linalg.norm(self.layout.view("word", rows)) for rows in (sample, decode(sample))]
        return replace(problem, decode=decode, encode=partial(self.layout.scaled, lengths[0] / (lengths[1] + 1e-30)))

    def pipeline(self, state: SPVECState, matrix: DenseMatrix) -> Pipeline:
        model, code = self.model, self._coded.codes[-1]
        if self.config.began_dense and model.sparsity is not None:
            pipeline = self._as_sparsify(state, matrix.first(COMMON_WORDS))
        else:  # x has bent to suit training's threshold, or a penalty has set it, so that must export it
            floor, debias = (0.6, 1.0) if self.config.began_dense else (0.3, 0.37)
            shrinkage = Shrinkage(model.signed, model.sparsity, state.thresholds[-1], floor, debias)
            pipeline = Pipeline(model.dim, partial(_projections, state, code), shrinkage=shrinkage)
        atoms = self.layout.view("word", state.atoms)
        return replace(pipeline, spelling_weight=model.spelling_weight, prune=model.prune, arrays={"atoms": atoms})

    def _as_sparsify(self, state: SPVECState, common: DenseMatrix) -> Pipeline:
        """Code each x, after it has been blended with what the context's side predicts of it."""
        code, mean = self._coded.codes[-1], common.mean(np.asarray)[: len(state.mean)]
        state = replace(state, mean=mean, noise=None)  # the mean has moved, if the run continued another
        vectors_of: RowMap = partial(_side, state, code)
        if not self.model.shared_codes:
            contexts_of = partial(_side, state, self.layout.columns("context"))
            vectors_of = blended_with_contexts(common, vectors_of, contexts_of, _CONTEXT_WEIGHT)
        projection = Projection(common.share(state.atoms[:, code]), self.model.sparsity or 0)
        if self.model.signed:
            projection = replace(projection, step=0.0)  # whose trial code is non-negative
        return coding(partial(_at_unit_length, vectors_of), projection, self.model.signed)

    def growth(self, first: SPVECState, state: SPVECState, fraction_done: float) -> float:
        growth = None if self._stays_dense else tau_growth(first.thresholds[-1], state.thresholds[-1])
        return growth or self.sgd.growth(fraction_done)


def _side(state: SPVECState, columns: slice, rows: Array) -> Array:
    return state.centred(rows)[:, columns]


def _at_unit_length(vectors_of: RowMap, rows: Array) -> Array:
    return unit(vectors_of(rows))


def _projections(state: SPVECState, code: slice, rows: Array) -> Array:
    """Bᵀx̃, with a value for each atom."""
    return _side(state, code, rows) @ state.atoms[:, code].T
