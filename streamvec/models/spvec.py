"""SPVEC: Chen, Li and Jin, "Learning Sparse Overcomplete Word Vectors without Intermediate Dense Representations".

A word is a sparse code α over a dictionary B of atoms, and a context is a code β over C. Skip-gram's loss is taken on
the dense vectors u = Bα and v = Cβ, with the penalty λ Σ (‖α‖₁ + ‖β‖₁). Shared codes have β = α.

This is the default rule. As in Sparse CBOW, it stores summed gradients and not codes. The gradient for α is Bᵀ times
that for u, so it is enough to sum the latter, in x. Then α = soft(Bᵀx, τ), and likewise for β. A round has four steps:

1. `begin_round` decodes the round's words, from x to α to u.
2. `train` runs plain skip-gram on u and v.
3. `end_round` adds to x how far they moved.
4. `adjust` turns the atoms towards the words that use them, and sets τ.

docs/models.md gives the reason for each departure from the paper, whose own rule is in `spvec_paper.py`.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.files.arrays import Array, spans
from streamvec.models.adaptive_noise import AdaptiveNoise, NoiseState
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, mean_of, merged_by
from streamvec.models.rule import Needs, ParentRun, RoundContext, Rounds, Rule, Sampling, Slice, Workspace
from streamvec.models.sgd import SGD, RunSize
from streamvec.models.threshold import Threshold, tau_growth
from streamvec.options.models import SPVEC
from streamvec.sparsifying.matrix import DenseMatrix, Exporter

_TASK, _BATCH = 4096, 256  # slots
_SIDES = "context", "word"


@dataclass(frozen=True)
class SPVECState(State):
    atoms: Array = merged_by(mean_of)  # laid out like words' rows: C on the context's side, and B on the word's
    pull: Array = merged_by(mean_of)  # Σ α·x over the hot words: minus the penalty's gradient for the atoms
    thresholds: Array = merged_by(mean_of)  # τ for each code and atom; the word's code is the last
    noise: NoiseState | None = None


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
    length_power: float = 0.5  # of the pull on an atom: at 0, all atoms are drawn to one length
    normalizer_step: float = 0.1  # as a share of the step

    @classmethod
    def of(cls, model: SPVEC, run: RunSize) -> Self:
        lr = run.falling_step(0.045)
        return cls(
            dim=model.dim,
            sampling=Sampling(model.window, model.negatives),
            rounds=Rounds(longest_round=160, sampled_rows=1000, hot_words=COMMON_WORDS),
            sgd=SGD(lr, lr, run.decay(0.8)),
            threshold=Threshold(
                model.sparsity, model.l1, bool(model.signed), run.epochs, least_use=0.0, export_floor=0.3
            ),
            noise=AdaptiveNoise(clusters=model.clusters) if model.clusters else None,
            atom_dim=model.atom_dim,
            shared_codes=model.shared_codes,
            prune=model.prune or 0.0,
            absorb=1.5 if model.shared_codes else 2.5,
        )

    @property
    def layout(self) -> RowLayout:
        """The sums x for the context's code and for the word's, and under NCE the word's normaliser z."""
        normalizer = [RowPart("normalizer", 1, "scalar")] if self.noise else []
        return RowLayout(*(RowPart(side, self.atom_dim) for side in _SIDES), *normalizer)

    @property
    def _both(self) -> slice:
        """The columns of the two sides together. Atoms and the dense vectors [v | u] have only these."""
        return slice(0, self.layout.columns("word").stop)

    @property
    def _codes(self) -> list[slice]:
        """The columns that each code is made from."""
        return [self._both] if self.shared_codes else [self.layout.columns(side) for side in _SIDES]

    @property
    def needs(self) -> Needs:
        window, k = self.sampling.window, self.sampling.negatives
        per_pair = 32 + k + (20 + 2 * k) * bool(self.noise)
        return Needs(("skipgram", "codes"), SGD.CONSTANTS, (window + 1) * per_pair, barrier=True)

    def new_state(self, new: Allocate, words: int) -> SPVECState:
        atoms, pull = (new((self.dim, self._both.stop), "f4") for _ in range(2))
        hot = min(words, self.rounds.hot_words or words)
        noise = self.noise.new_state(new, hot, self.atom_dim) if self.noise else None
        return SPVECState(atoms, pull, new((len(self._codes), self.dim), "f4"), noise)

    def new_scratch(self, new: Allocate, slots: int) -> dict[str, Array]:
        nce = {"normalizers": new((slots,), "f4"), "clusters": new((slots,), "u2")} if self.noise else {}
        return {"dense": new((slots, self._both.stop), "f4"), **nce}

    def initialize_state(self, state: SPVECState, random: np.random.Generator) -> None:
        atoms = _whitened(random.standard_normal((self.dim, self.atom_dim)))
        for side in _SIDES:
            self.layout.view(side, state.atoms)[:] = atoms

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        rows = self.layout.zeros(words)
        for side in _SIDES:
            self.layout.view(side, rows)[:] = self.first_spread * random.standard_normal((words, self.atom_dim), "f4")
        return rows

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        return self.sgd.word_constants(counts, novelty, frequencies, self.sampling.negatives)

    def begin_round(self, space: Space, now: RoundContext) -> None:
        space.state.pull[:] = sum(now.map(self._decode, ((space, *span) for span in spans(len(space.rows), _TASK))))
        if self.noise:
            v, u = (self.layout.view(side, space.scratch["dense"]) for side in _SIDES)
            gain = self.sgd.scale(now.fraction_done) ** 2
            self.noise.begin_round(space, u, v, gain, now)

    def _decode(self, space: Space, start: int, stop: int) -> Array:
        """Set the dense vectors of these slots, and return their part of the pull."""
        atoms, pull, hot = space.state.atoms, np.zeros_like(space.state.atoms), space.noise.hot
        for first, last in spans(stop, _BATCH, start):
            rows, dense = space.rows[first:last], space.scratch["dense"][first:last]
            for code, high in zip(self._codes, space.state.thresholds, strict=True):
                low = -high if self.threshold.signed else np.full_like(high, -np.inf)
                dictionary = kernels.codes.Dictionary(atoms, code.start, code.stop, low, high)
                kernels.codes.decode(dictionary, _projections(atoms, code, rows), rows, hot - first, dense, pull)
            rows[:, self._both] -= self.absorb * dense  # `_absorb` adds it again once it has moved
        if self.noise:
            space.scratch["normalizers"][start:stop] = self.layout.view("normalizer", space.rows[start:stop])[:, 0]
        return pull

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
            space.rows[first:last, self._both] += self.absorb * space.scratch["dense"][first:last]
        if self.noise:
            self.layout.view("normalizer", space.rows[start:stop])[:, 0] = space.scratch["normalizers"][start:stop]

    def adjust(self, state: SPVECState, rows: Array, sample: Array, now: RoundContext) -> float:
        list(now.map(self._turn_atoms, ((state, side, now.fraction_done) for side in _SIDES)))
        calls = ((state, rows, sample, number, now.fraction_done) for number in range(len(self._codes)))
        return list(now.map(self._set_thresholds, calls))[-1]

    def _turn_atoms(self, state: SPVECState, side: str, fraction_done: float) -> None:
        atoms, pull = self.layout.view(side, state.atoms), self.layout.view(side, state.pull)
        strength = np.linalg.norm(pull, axis=1, keepdims=True) + 1e-30
        target = pull / strength * (strength / strength.mean()) ** self.length_power
        target *= np.linalg.norm(atoms) / (np.linalg.norm(target) + 1e-30)
        atoms[:] = _whitened(atoms + self.atom_step * (1 - fraction_done) * target)

    def _set_thresholds(self, state: SPVECState, rows: Array, sample: Array, code: int, fraction_done: float) -> float:
        sums = _projections(state.atoms, self._codes[code], rows[sample])
        return self.threshold.set(state.thresholds[code], sums, self.sgd, fraction_done)

    def after_merge(self, state: SPVECState, frequencies: Frequencies) -> None:
        if state.noise:
            state.noise.rebuild_tables(frequencies)

    def exporter(self, state: SPVECState, matrix: DenseMatrix) -> Exporter:
        sums_of = partial(_projections, state.atoms, self._codes[-1])
        return replace(self.threshold.sparsifier(sums_of, state.thresholds[-1], matrix), prune=self.prune)

    def snapshot_arrays(self, state: SPVECState) -> dict[str, Array]:
        return {"atoms": self.layout.view("word", state.atoms)}

    def warm_start(self, parent: ParentRun, state: SPVECState) -> tuple[Self, float]:
        sgd, factor = self.sgd.warm_start(parent)
        state.atoms[:], state.thresholds[:] = parent.state.atoms, parent.state.thresholds * factor
        threshold = self.threshold.warm_start(parent, float(parent.state.thresholds[-1].max()) * factor)
        # Atoms that turn freely trade meanings with their neighbours, and leave the words that are not trained.
        atom_step = self.atom_step / 10 / (1 + parent.length)
        return msgspec.structs.replace(self, sgd=sgd, threshold=threshold, atom_step=atom_step), factor

    def inherited_growth(self, first: SPVECState, state: SPVECState, fraction_done: float) -> float:
        return tau_growth(first.thresholds[-1], state.thresholds[-1]) or self.sgd.growth(fraction_done)


def _projections(atoms: Array, code: slice, rows: Array) -> Array:
    """Bᵀx: each row's summed gradients for one code, with a value for each atom."""
    return rows[:, code] @ atoms[:, code].T


def _whitened(atoms: Array) -> Array:
    """The nearest dictionary with BBᵀ = I. Without this, the atoms all drift to the strongest directions."""
    values, vectors = np.linalg.eigh((atoms.T @ atoms).astype(np.float64))
    return atoms @ ((vectors / np.sqrt(values)) @ vectors.T).astype(atoms.dtype)
