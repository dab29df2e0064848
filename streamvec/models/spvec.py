"""SPVEC: Chen, Li and Jin, "Learning Sparse Overcomplete Word Vectors without Intermediate Dense Representations".

A word is a sparse code α over a dictionary B of atoms, and a context is a code β over C. Skip-gram's loss is taken on
the dense vectors u = Bα and v = Cβ, with the penalty λ Σ (‖α‖₁ + ‖β‖₁). Shared codes have β = α.

This is the default rule. As in Sparse CBOW, it stores summed gradients and not codes. The gradient for α is Bᵀ times
that for u, so it is enough to sum the latter, in x. Then α = soft(Bᵀx, τ), and likewise for β. A round has four steps:

1. `begin_round` decodes the round's words, from x to α to u.
2. `train` runs plain skip-gram on u and v.
3. `end_round` adds to x how far they moved.
4. `adjust` turns the atoms towards the words that use them, and sets τ.

Most of a run is a dense start, in which u is just a multiple of x. At its end the atoms are fitted to the words, as
`sparsify` fits them. The longer x is trained through its code, the more it bends to undo what decoding loses, and
similar words then share fewer atoms. So a warm start from such a run is dense throughout, and keeps the atoms.

docs/models.md gives the reason for each departure from the paper, whose own rule is in `spvec_paper.py`.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.config.models import SPVEC
from streamvec.models.adaptive_noise import AdaptiveNoise, NoiseState
from streamvec.models.dictionary import SIDES, FirstDictionary, fitting_bytes
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, mean_of, merged_by
from streamvec.models.rule import (
    Needs,
    ParentRun,
    Rotation,
    RoundContext,
    Rounds,
    Rule,
    Sampling,
    Slice,
    Workspace,
)
from streamvec.models.sgd import SGD, RunSize
from streamvec.models.threshold import Threshold, tau_growth
from streamvec.sparsifying.blending import ContextEstimate
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows, Exporter
from streamvec.sparsifying.projecting import Projection
from streamvec.sparsifying.rotation import orthonormal
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, spans, unit

_TASK, _BATCH = 4096, 256  # slots
_EXPORT = "least_use", "export_floor", "export_give_back", "export_favour"


@dataclass(frozen=True)
class Centring(State):
    """What the end of the dense start did to every x: x ← (x - mean) · factors. A warm start undoes it."""

    mean: Array = merged_by(mean_of)  # with weight decay applied, so that it holds at any time
    factors: Array = merged_by(mean_of)


@dataclass(frozen=True)
class SPVECState(State):
    atoms: Array = merged_by(mean_of)  # laid out like words' rows: C on the context's side, and B on the word's
    pull: Array = merged_by(mean_of)  # Σ α·x over the hot words: minus the penalty's gradient for the atoms
    thresholds: Array = merged_by(mean_of)  # τ for each code and atom; the word's code is the last
    noise: NoiseState | None = None
    centring: Centring | None = None


Space = Workspace[SPVECState]


class SPVECRule(Rule[SPVECState], frozen=True, kw_only=True):
    TAG = "projected-spvec"

    sgd: SGD
    threshold: Threshold
    noise: AdaptiveNoise | None  # under noise-contrastive estimation
    atom_dim: int
    shared_codes: bool
    prune: float
    absorb: float  # x moves this many times as far as the dense vector did
    first_spread: float = 0.02  # of x
    atom_step: float = 0.2
    normalizer_step: float = 0.1  # as a share of the step
    dense_start: float = 0.0  # the fraction of the run that has no codes yet
    rotation_turns: int = 16
    export_contexts: float = 0.0  # the weight of the context's side in an exported code
    stays_dense: bool = False  # in a warm start from a dense one
    # The defaults of the rest are for runs of version 0.1, whose atoms could die or become copies of a few.
    length_power: float = 0.5  # of the pull on an atom: at 0, all atoms are drawn to one length
    nearest_pulls: bool = False  # whether a word pulls only its nearest atom, which keeps atoms distinct
    keeps_centring: bool = False

    @classmethod
    def of(cls, model: SPVEC, run: RunSize) -> Self:
        lr = run.falling_step(0.045)
        is_dense = model.dense_start != 0  # If not, x bends to suit training's threshold, so that must export it.
        return cls(
            dim=model.dim,
            sampling=Sampling(model.window, model.negatives),
            rounds=Rounds(longest_round=160, sampled_rows=1000, hot_words=COMMON_WORDS),
            sgd=SGD(lr, lr, run.decay(0.8)),
            threshold=Threshold(
                model.sparsity,
                model.l1,
                bool(model.signed),
                run.epochs,
                least_use=0.0 if is_dense else 0.2,  # atoms that start at random can lose all their words
                export_floor=0.6 if is_dense else 0.3,
                export_give_back=1.0 if is_dense else 0.37,
                export_favour=0.25 * is_dense,
            ),
            noise=AdaptiveNoise(clusters=model.clusters) if model.clusters else None,
            atom_dim=model.atom_dim,
            shared_codes=model.shared_codes,
            prune=model.prune or 0.0,
            absorb=1.5 if model.shared_codes else 2.5,
            dense_start=run.dense_start(model.dense_start, 0.95),
            first_spread=0.002 if is_dense else 0.02,
            nearest_pulls=True,
            length_power=0.0,
            keeps_centring=True,
            export_contexts=0.7 if is_dense and not model.shared_codes else 0.0,
        )

    @property
    def layout(self) -> RowLayout:
        """The sums x for the context's code and for the word's, and under NCE the word's normaliser z."""
        normalizer = [RowPart("normalizer", 1, "scalar")] if self.noise else []
        return RowLayout(*(RowPart(side, self.atom_dim) for side in SIDES), *normalizer)

    @property
    def _both(self) -> slice:
        """The columns of the two sides together. Atoms and the dense vectors [v | u] have only these."""
        return slice(0, self.layout.columns("word").stop)

    @property
    def _codes(self) -> list[slice]:
        """The columns that each code is made from."""
        return [self._both] if self.shared_codes else [self.layout.columns(side) for side in SIDES]

    @property
    def needs(self) -> Needs:
        window, k = self.sampling.window, self.sampling.negatives
        per_pair = 32 + k + (20 + 2 * k) * bool(self.noise)
        names, fitting = ("skipgram", "codes", "axes"), fitting_bytes(self.dim, self.atom_dim)
        return Needs(names, SGD.CONSTANTS, (window + 1) * per_pair, fitting_bytes=fitting, barrier=True)

    def new_state(self, new: Allocate, words: int) -> SPVECState:
        atoms, pull = (new((self.dim, self._both.stop), "f4") for _ in range(2))
        hot = min(words, self.rounds.hot_words or words)
        noise = self.noise.new_state(new, hot, self.atom_dim) if self.noise else None
        centring = Centring(*(new((self._both.stop,), "f4") for _ in range(2))) if self.keeps_centring else None
        return SPVECState(atoms, pull, new((len(self._codes), self.dim), "f4"), noise, centring)

    def new_scratch(self, new: Allocate, slots: int) -> dict[str, Array]:
        nce = {"normalizers": new((slots,), "f4"), "clusters": new((slots,), "u2")} if self.noise else {}
        return {"dense": new((slots, self._both.stop), "f4"), **nce}

    def initialize_state(self, state: SPVECState, random: np.random.Generator) -> None:
        atoms = orthonormal(random.standard_normal((self.dim, self.atom_dim)))
        for side in SIDES:
            self.layout.view(side, state.atoms)[:] = atoms

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        rows = self.layout.zeros(words)
        for side in SIDES:
            self.layout.view(side, rows)[:] = self.first_spread * random.standard_normal((words, self.atom_dim), "f4")
        return rows

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        return self.sgd.word_constants(counts, novelty, frequencies, self.sampling.negatives)

    def begin_round(self, space: Space, now: RoundContext) -> None:
        calls = ((space, now.fraction_done, *span) for span in spans(len(space.rows), _TASK))
        space.state.pull[:] = sum(now.map(self._decode, calls))
        if self.noise:
            v, u = (self.layout.view(side, space.scratch["dense"]) for side in SIDES)
            gain = self.sgd.scale(now.fraction_done) ** 2
            self.noise.begin_round(space, u, v, gain, now)

    def _decode(self, space: Space, fraction_done: float, start: int, stop: int) -> Array:
        """Set the dense vectors of these slots, and return their part of the pull."""
        atoms, pull, hot = space.state.atoms, np.zeros_like(space.state.atoms), space.noise.hot
        is_dense, absorb = self._is_dense(fraction_done), self._absorbing(space.state)
        for first, last in spans(stop, _BATCH, start):
            rows, dense = space.rows[first:last], space.scratch["dense"][first:last]
            if is_dense:
                np.divide(rows[:, self._both], absorb, out=dense)
            if self.stays_dense and space.state.centring:
                dense += space.state.centring.mean / (self.absorb * self.sgd.scale(fraction_done))
            for code, high in () if is_dense else zip(self._codes, space.state.thresholds, strict=True):
                dictionary = kernels.codes.Dictionary(
                    atoms, code.start, code.stop, self._low(high), high, self.nearest_pulls
                )
                kernels.codes.decode(dictionary, _projections(atoms, code, rows), rows, hot - first, dense, pull)
            rows[:, self._both] -= absorb * dense  # `_absorb` adds it again once it has moved
        if self.noise:
            space.scratch["normalizers"][start:stop] = self.layout.view("normalizer", space.rows[start:stop])[:, 0]
        return pull

    def _is_dense(self, fraction_done: float) -> bool:
        return self.stays_dense or fraction_done < self.dense_start

    def _absorbing(self, state: SPVECState) -> Array | float:
        """How far x moves for a step of the dense vector."""
        return self.absorb * state.centring.factors if self.stays_dense and state.centring else self.absorb

    def _low(self, high: Array) -> Array:
        """The lower bounds in α = Bᵀx - clip(Bᵀx, low, high)."""
        return -high if self.threshold.signed else np.full_like(high, -np.inf)

    def train(self, space: Space, work: Slice) -> tuple[float, int]:
        p = self.sgd.parameters(
            space.scratch["dense"], self.layout.columns("word"), space.constants, work.fraction_done
        )
        pairs = kernels.skipgram.pairs(work.stream)
        if not self.noise:
            return kernels.skipgram.train(p, kernels.skipgram.arrange(*pairs, work.draw_negatives))
        if not len(pairs[0]):
            return 0.0, 0
        steps, shifts = self.noise.steps(space, *pairs, work.key, self.sampling.negatives)
        nce = kernels.skipgram.NCETerms(space.scratch["normalizers"], self.normalizer_step * p.step, shifts)
        return kernels.skipgram.train(p, steps, nce)

    def end_round(self, space: Space, now: RoundContext) -> None:
        list(now.map(self._absorb, ((space, *span) for span in spans(len(space.rows), _TASK))))

    def _absorb(self, space: Space, start: int, stop: int) -> None:
        for first, last in spans(stop, _BATCH, start):
            space.rows[first:last, self._both] += self._absorbing(space.state) * space.scratch["dense"][first:last]
        if self.noise:
            self.layout.view("normalizer", space.rows[start:stop])[:, 0] = space.scratch["normalizers"][start:stop]

    def adjust(self, state: SPVECState, rows: Array, sample: Array, now: RoundContext) -> float:
        if self._is_dense(now.fraction_done) and self.threshold.l1 is None:  # only a penalty's snapshots need τ yet
            return 0.0
        list(now.map(self._turn_atoms, ((state, side, now.fraction_done) for side in SIDES)))
        calls = ((state, rows, sample, number, now.fraction_done) for number in range(len(self._codes)))
        return list(now.map(self._set_thresholds, calls))[-1]

    def _turn_atoms(self, state: SPVECState, side: str, fraction_done: float) -> None:
        atoms, pull = self.layout.view(side, state.atoms), self.layout.view(side, state.pull)
        strength = np.linalg.norm(pull, axis=1, keepdims=True) + 1e-30
        target = pull / strength * (strength / strength.mean()) ** self.length_power
        target *= np.linalg.norm(atoms) / (np.linalg.norm(target) + 1e-30)
        # Without the whitening, the atoms would all drift to the strongest directions.
        atoms[:] = orthonormal(atoms + self.atom_step * (1 - fraction_done) * target)

    def _set_thresholds(self, state: SPVECState, rows: Array, sample: Array, code: int, fraction_done: float) -> float:
        sums = _projections(state.atoms, self._codes[code], rows[sample])
        return self.threshold.set(state.thresholds[code], sums, self.sgd, fraction_done)

    @property
    def rotation_at(self) -> float:
        return self.dense_start

    def rotation(self, matrix: DenseMatrix, provisional: bool = False) -> Rotation:
        words, turns = (COMMON_WORDS // 3, 2) if provisional else (COMMON_WORDS, self.rotation_turns)
        first = FirstDictionary.fitted(matrix.first(words), self.layout, self.dim, self.shared_codes, turns)
        factors = np.ones(self._both.stop, np.float32)
        for code in self._codes:
            factors[code] = self._lengthening(first.sample[:, code], first.atoms[:, code])
        centring = Centring(first.mean * self.sgd.scale(self.dense_start), factors)
        return Rotation(partial(self._centred, first.mean, factors), matrix.share(first.atoms), centring)

    def _lengthening(self, x: Array, atoms: Array) -> float:
        """The factor on x at which u, which the threshold now shortens, is as long as it was in the dense start."""
        factors, lengths, high = np.geomspace(0.25, 16, 10), [], np.empty(self.dim, np.float32)
        for factor in factors.tolist():
            self.threshold.set(high, sums := factor * x @ atoms.T, self.sgd, self.dense_start)
            lengths.append(np.linalg.norm((sums - np.clip(sums, self._low(high), high)) @ atoms))
        return float(np.interp(np.linalg.norm(x) / self.absorb, lengths, factors))

    def _centred(self, mean: Array, factors: Array, rows: Array) -> Array:
        return np.hstack([(rows[:, self._both] - mean) * factors, rows[:, self._both.stop :]])

    def after_merge(self, state: SPVECState, frequencies: Frequencies) -> None:
        if state.noise:
            state.noise.rebuild_tables(frequencies)

    def exporter(self, state: SPVECState, matrix: DenseMatrix) -> Exporter:
        sums_of, projection = partial(_projections, state.atoms, code := self._codes[-1]), None
        if self.threshold.export_favour and self.threshold.sparsity is not None:  # then counts alone set lengths
            contexts = self._context_estimate(matrix) if self.export_contexts else None
            sums_of = partial(_blended, code, contexts)
            projection = Projection(partial(np.asarray, state.atoms[:, code]), self.threshold.sparsity)
            if self.threshold.signed:  # the trial code has no negative values
                projection = replace(projection, step=0.0)
        return replace(self.threshold.sparsifier(sums_of, state.thresholds[-1], matrix, projection), prune=self.prune)

    def _context_estimate(self, matrix: DenseMatrix) -> ContextEstimate:
        contexts_of, word = partial(self.layout.view, "context"), self.layout.columns("word")
        words, width = partial(_dense_vectors, word), word.stop - word.start
        return ContextEstimate.fitted(matrix.first(COMMON_WORDS), contexts_of, words, width, self.export_contexts)

    def snapshot_arrays(self, state: SPVECState) -> dict[str, Array]:
        return {"atoms": self.layout.view("word", state.atoms)}

    def warm_start(self, parent: ParentRun, state: SPVECState) -> tuple[Self, float]:
        sgd, factor = self.sgd.warm_start(parent)
        state.atoms[:], state.thresholds[:] = parent.state.atoms, parent.state.thresholds * factor
        threshold = self.threshold.warm_start(parent, float(parent.state.thresholds[-1].max()) * factor)
        # Atoms that turn freely trade meanings with their neighbours, and leave the words that are not trained.
        atom_step, old = self.atom_step / 10 / (1 + parent.length), parent.rule
        if state.centring and parent.state.centring:
            state.centring.load(parent.state.centring.arrays())
        # The parent's rows suit the parent's export.
        threshold = msgspec.structs.replace(threshold, **{name: getattr(old.threshold, name) for name in _EXPORT})
        rule = msgspec.structs.replace(self, sgd=sgd, threshold=threshold, export_contexts=old.export_contexts)
        stays_dense = bool(old.dense_start or old.stays_dense) and threshold.l1 is None
        return msgspec.structs.replace(
            rule, atom_step=atom_step, stays_dense=stays_dense, first_spread=old.first_spread
        ), factor

    def inherited_growth(self, first: SPVECState, state: SPVECState, fraction_done: float) -> float:
        growth = None if self.stays_dense else tau_growth(first.thresholds[-1], state.thresholds[-1])
        return growth or self.sgd.growth(fraction_done)


def _projections(atoms: Array, code: slice, rows: Array) -> Array:
    """Bᵀx: each row's summed gradients for one code, with a value for each atom."""
    return rows[:, code] @ atoms[:, code].T


def _dense_vectors(code: slice, rows: DenseRows) -> SparseRows:
    return SparseRows.from_dense(rows.values[:, code])


def _blended(code: slice, contexts: ContextEstimate | None, rows: Array) -> Array:
    """x at unit length, after it has been blended with what the context's side predicts of it."""
    x = unit(rows[:, code])
    return unit(x + contexts.of(rows)) if contexts else x
