"""SPVEC's optimiser as published: proximal SGD on the codes themselves, in batches of pairs.

With u = Bα, v = Cβ and e = σ(u·v + offset) - label, a pair's gradients are

    α: e·Bᵀv        β: e·Cᵀu        B: e·vαᵀ        C: e·uβᵀ        z: e

A batch sums them. The dictionaries take a plain step, and the codes take one and then soft(·, ηλ). Under negative
sampling the offset is zero. Under NCE it is z(w) - log(k · p_n(c | w)), with the model's odds taken relative to p_kept.

From random codes this learns next to nothing, so by default it has a dense start, as the authors' own code appears to.
Skip-gram trains v and u, which meanwhile lie at the two ends of a row's codes. Then the most frequent words become the
atoms, and each word's largest projections onto them become its code.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.config.models import SPVEC
from streamvec.errors import require
from streamvec.models.adaptive_noise import AdaptiveNoise, NoiseState, PairGroup
from streamvec.models.dictionary import SIDES, FirstDictionary, fitting_bytes
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, mean_of, merged_by
from streamvec.models.rule import Needs, ParentRun, Rotation, RoundContext, Rounds, Rule, Sampling, Slice, Workspace
from streamvec.models.sgd import SGD, RunSize
from streamvec.sparsifying.matrix import DenseMatrix, Exporter
from streamvec.sparsifying.thresholds import Sparsifier, pruned, quantile, strengths
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, spans

_TASK = 1024  # slots
_ATOM_SCALE = 6.7  # of a tight frame, which makes the first atoms about as long as the words that they come from


class Gradients(NamedTuple):
    loss: float
    alpha: Array
    beta: Array
    u: Array
    v: Array
    z: Array


def gradients(alpha: Array, beta: Array, b: Array, c: Array, offsets: Array, real: Array, noise: Array) -> Gradients:
    """Atoms and codes are rows. `real` and `noise` count the pairs of each word with each context.

    The gradients for B and C are αᵀ times that for u, and βᵀ times that for v.
    """
    u, v = alpha @ b, beta @ c
    logits = u @ v.T + offsets
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    e = (real + noise) * np.exp(logits - softplus) - real
    for_u, for_v = e @ v, e.T @ u
    loss = float(((real + noise) * softplus - real * logits).sum(dtype=np.float64))
    return Gradients(loss, for_u @ b.T, for_v @ c.T, for_u, for_v, e.sum(axis=1))


@dataclass(frozen=True)
class SPVECPaperState(State):
    atoms: Array = merged_by(mean_of)  # B, and then C
    l1: Array = merged_by(mean_of)  # λ, which a target sparsity steers
    noise: NoiseState | None = None


Space = Workspace[SPVECPaperState]


class SPVECPaperRule(Rule[SPVECPaperState], frozen=True, kw_only=True):
    TAG = "proximal-spvec"

    lr: float
    sparsity: float | None
    l1: float | None
    signed: bool
    atom_dim: int
    shared_codes: bool
    prune: float
    noise: AdaptiveNoise | None
    batch: int = 1024  # pairs
    negative_sets: int = 16  # that a batch's pairs take in turn: every distinct context costs three products with C
    last_step: float = 0.02  # of the first
    code_scale: float = 0.1  # at the start
    first_l1: float = 0.1
    dense_start: float = 0.0  # the fraction of the run that has no codes yet
    dense_decay: float = 0.0  # as in `SGD`
    biased: bool = False  # whether negative sampling has the dense start's fixed bias as its offset
    dictionary_every: int = 1  # batches, of which only the first moves the dictionaries
    hard_export: bool = False  # whether the values that pass the export's threshold stay as they were trained

    @classmethod
    def of(cls, model: SPVEC, run: RunSize) -> Self:
        fits = not model.shared_codes or model.dim >= 2 * model.atom_dim  # whether a row has room for u and v
        require(fits or not model.dense_start, "With shared codes, --dense-start needs a --dim of twice --atom-dim.")
        share = run.dense_start(model.dense_start, 0.8 if fits else 0.0)
        started: dict[str, Any] = {
            "dense_decay": run.decay(0.8),
            "first_l1": 0.02,
            "biased": True,
            "dictionary_every": 100,
            "hard_export": True,
        }
        return cls(
            **(started if share else {}),
            dense_start=share,
            **{
                name: getattr(model, name)
                for name in ("dim", "sparsity", "l1", "signed", "atom_dim", "shared_codes", "prune")
            },
            sampling=Sampling(model.window, model.negatives),
            rounds=Rounds(longest_round=160, sampled_rows=1000, hot_words=COMMON_WORDS),
            lr=run.step(1e-3 if share or run.parent_lr else 5e-5),
            noise=AdaptiveNoise(clusters=model.clusters) if model.clusters else None,
        )

    @property
    def layout(self) -> RowLayout:
        """The word's code α, then β unless it is shared, then the normaliser z."""
        codes = (RowPart(name, self.dim) for name in ("word", "context")[: 2 - self.shared_codes])
        return RowLayout(*codes, RowPart("normalizer", 1, "scalar"), padded=False)

    @property
    def _columns(self) -> tuple[slice, slice, slice]:
        """Those of α, β and z."""
        columns = self.layout.columns
        return columns("word"), columns("word" if self.shared_codes else "context"), columns("normalizer")

    @property
    def needs(self) -> Needs:
        per_token = (self.sampling.window + 1) * max(52, 32 + self.sampling.negatives)
        fitting = fitting_bytes(self.dim, self.atom_dim) * bool(self.dense_start)
        return Needs(("skipgram", "axes"), SGD.CONSTANTS, per_token, fitting_bytes=fitting, barrier=True)

    @property
    def _dense_layout(self) -> RowLayout:
        return RowLayout(*(RowPart(side, self.atom_dim) for side in SIDES))

    @property
    def _dense_sgd(self) -> SGD:
        """Its step moves u as far as the rule's own will, through atoms of their first length."""
        return SGD(step := self.lr * _ATOM_SCALE**2, step, self.dense_decay)

    def _held(self, rows: Array) -> dict[str, Array]:
        """Where these rows keep v and u during the dense start."""
        return {"word": rows[:, : self.atom_dim], "context": rows[:, self._columns[1]][:, -self.atom_dim :]}

    def _dense(self, rows: Array) -> Array:
        dense = self._dense_layout.zeros(len(rows))
        for side, held in self._held(rows).items():
            self._dense_layout.view(side, dense)[:] = held
        return dense

    def new_state(self, new: Allocate, words: int) -> SPVECPaperState:
        hot = min(words, self.rounds.hot_words or words)
        noise = self.noise.new_state(new, hot, self.atom_dim) if self.noise else None
        return SPVECPaperState(new((2, self.dim, self.atom_dim), "f4"), new((1,), "f8"), noise)

    def new_scratch(self, new: Allocate, slots: int) -> dict[str, Array]:
        dense = {"dense": new((slots, self._dense_layout.width), "f4")} if self.noise or self.dense_start else {}
        return dense | ({"clusters": new((slots,), "u2")} if self.noise else {})

    def initialize_state(self, state: SPVECPaperState, random: np.random.Generator) -> None:
        state.atoms[:] = random.standard_normal((self.dim, self.atom_dim)) / self.atom_dim**0.5
        state.l1[:] = self.first_l1 if self.l1 is None else self.l1

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        codes = (rows := self.layout.zeros(words))[:, : self._columns[1].stop]
        if self.dense_start:
            self._held(rows)["word"][:] = (random.random((words, self.atom_dim), np.float32) - 0.5) / self.atom_dim
        else:
            codes[:] = self._shrunk(self.code_scale * random.standard_normal(codes.shape, np.float32), 0)
        return rows

    def word_constants(self, counts: Array, novelty: Array | None, frequencies: Frequencies) -> Array:
        return self._dense_sgd.word_constants(counts, None, frequencies, self.sampling.negatives)

    def begin_round(self, space: Space, now: RoundContext) -> None:
        is_dense = now.fraction_done < self.dense_start
        if is_dense or self.noise:
            list(now.map(self._decode, ((space, is_dense, slice(*span)) for span in spans(len(space.rows), _TASK))))
        if self.noise and not is_dense:
            v, u = (self._dense_layout.view(side, space.scratch["dense"]) for side in SIDES)
            self.noise.begin_round(space, u, v, 1.0, now)

    def _decode(self, space: Space, is_dense: bool, slots: slice) -> None:
        (b, c), (alpha, beta, _), rows = space.state.atoms, self._columns, space.rows[slots]
        dense = self._held(rows) if is_dense else {"word": rows[:, alpha] @ b, "context": rows[:, beta] @ c}
        for side, vectors in dense.items():
            self._dense_layout.view(side, space.scratch["dense"][slots])[:] = vectors

    def end_round(self, space: Space, now: RoundContext) -> None:
        if now.fraction_done < self.dense_start:
            for side, held in self._held(space.rows).items():
                held[:] = self._dense_layout.view(side, space.scratch["dense"])

    def train(self, space: Space, work: Slice) -> tuple[float, int]:
        centres, neighbours = kernels.skipgram.pairs(work.stream)
        if work.fraction_done < self.dense_start:
            inputs = self._dense_layout.columns("word")
            p = self._dense_sgd.parameters(space.scratch["dense"], inputs, space.constants, work.fraction_done)
            return kernels.skipgram.train(p, kernels.skipgram.arrange(centres, neighbours, work.draw_negatives))
        plain = [PairGroup(centres, neighbours, space.noise, np.empty(0))]
        step, loss, batches = self.lr * (1 - (1 - self.last_step) * work.fraction_done), 0.0, count()
        with np.errstate(all="ignore"):  # the trainer reports divergence
            for number, group in enumerate(self.noise.groups(space, centres, neighbours) if self.noise else plain):
                for start, stop in spans(len(group.centres), self.batch):
                    draw = group.noise.sampler(work.key ^ (number << 32 | start), self.sampling.negatives)
                    negatives = draw(self.negative_sets)[np.arange(stop - start) % self.negative_sets]
                    contexts = np.column_stack([group.neighbours[start:stop], negatives])
                    moves_atoms = next(batches) % self.dictionary_every == 0
                    loss += self._step(space, group.centres[start:stop], contexts, group.shift, step, moves_atoms)
        return loss, len(centres)

    def _step(
        self, space: Space, centres: Array, contexts: Array, shift: Array, step: float, moves_atoms: bool
    ) -> float:
        """Train on one batch. A row of `contexts` is a centre's real context and then its negatives."""
        rows, (b, c), (alpha, beta, z) = space.rows, space.state.atoms, self._columns
        (words, word_of), (others, other_of) = (np.unique(each, return_inverse=True) for each in (centres, contexts))
        cells, shape = word_of[:, None] * len(others) + other_of, (len(words), len(others))
        counts = (np.bincount(each.ravel(), minlength=len(words) * len(others)) for each in np.hsplit(cells, [1]))
        real, noise = (each.reshape(shape).astype(np.float32) for each in counts)
        bias = space.constants[others, -1]
        offsets = rows[words, z] + bias + shift[others] if self.noise else bias * self.biased
        g = gradients(alphas := rows[words, alpha], betas := rows[others, beta], b, c, offsets, real, noise)
        if moves_atoms:
            b -= alphas.T @ (step * g.u)
            c -= betas.T @ (step * g.v)
        rows[words, z] -= step * g.z[:, None] * bool(self.noise)
        shrinking = step * space.state.l1.item()
        if self.shared_codes:  # a word on both sides takes both steps, and shrinks once
            rows[words, alpha] -= step * g.alpha
            rows[others, alpha] -= step * g.beta
            both = np.union1d(words, others)
            rows[both, alpha] = self._shrunk(rows[both, alpha], shrinking)
        else:
            rows[words, alpha] = self._shrunk(alphas - step * g.alpha, shrinking)
            rows[others, beta] = self._shrunk(betas - step * g.beta, shrinking)
        return g.loss

    def _shrunk(self, codes: Array, threshold: float) -> Array:
        return codes - np.clip(codes, -threshold if self.signed else -np.inf, threshold)

    def adjust(self, state: SPVECPaperState, rows: Array, sample: Array, now: RoundContext) -> float:
        if now.fraction_done < self.dense_start:
            return 0.0
        kept = pruned(SparseRows.from_dense(self.layout.view("word", rows[sample])), self.prune)
        zeros = 1 - len(kept.values) / (len(sample) * self.dim)
        if self.sparsity is not None:
            state.l1[:] *= 1.05 if zeros < self.sparsity else 0.7
        return zeros

    @property
    def rotation_at(self) -> float:
        return self.dense_start

    def rotation(self, matrix: DenseMatrix, provisional: bool = False) -> Rotation:
        layout, words = self._dense_layout, matrix.first(self.dim).mapped(self._dense)
        first = FirstDictionary.fitted(words, layout, self.dim, self.shared_codes, turns=2)
        sides = [slice(None)] if self.shared_codes else [layout.columns(side) for side in SIDES[::-1]]
        encoders, thresholds = np.zeros((len(sides), *first.atoms.shape), np.float32), []
        for encoder, side in zip(encoders, sides, strict=True):
            sums = (x := first.sample[:, side]) @ (atoms := first.atoms[:, side]).T
            tau = quantile(strengths(sums, self.signed), self.sparsity or SPVEC._SPARSITY)
            decoded = _ATOM_SCALE * self._shrunk(sums, tau) @ atoms  # which is to be as long as the dense vector was
            factor = self._dense_sgd.scale(self.dense_start) * np.linalg.norm(x) / (np.linalg.norm(decoded) + 1e-30)
            encoder[:, side] = factor * atoms
            thresholds.append(float(factor * tau))
        dictionaries = _ATOM_SCALE * np.stack([layout.view(side, first.atoms) for side in SIDES[::-1]])
        return Rotation(
            partial(self._coded, first.mean, matrix.share(encoders), thresholds), matrix.share(dictionaries)
        )

    def _coded(self, mean: Array, encoders: Callable[[], Array], thresholds: list[float], rows: Array) -> Array:
        dense = self._dense(rows) - mean
        codes = [self._shrunk(dense @ encoder.T, tau) for encoder, tau in zip(encoders(), thresholds, strict=True)]
        return np.hstack([*codes, self.layout.view("normalizer", rows)])

    def after_merge(self, state: SPVECPaperState, frequencies: Frequencies) -> None:
        if state.noise:
            state.noise.rebuild_tables(frequencies)

    def exporter(self, state: SPVECPaperState, matrix: DenseMatrix) -> Exporter:
        codes = Sparsifier(partial(self.layout.view, "word"), self.signed, 0.0, prune=self.prune)
        codes = replace(codes, give_back=self.dim, most_back=1.0) if self.hard_export else codes
        codes.mean_passing(matrix)
        return codes if self.sparsity is None else codes.fitted(self.sparsity, matrix)

    def snapshot_arrays(self, state: SPVECPaperState) -> dict[str, Array]:
        return {"atoms": state.atoms[0]}

    def warm_start(self, parent: ParentRun, state: SPVECPaperState) -> tuple[Self, float]:
        state.atoms[:], state.l1[:] = parent.state.atoms, parent.state.l1
        kept = {name: getattr(parent.rule, name) for name in ("biased", "dictionary_every", "hard_export")}
        return msgspec.structs.replace(self, **kept), 1.0
