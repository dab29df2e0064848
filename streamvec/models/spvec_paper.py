"""SPVEC's optimiser as published: proximal SGD on the codes themselves, in batches of pairs.

With u = Bα, v = Cβ and e = σ(u·v + offset) - label, a pair's gradients are

    α: e·Bᵀv        β: e·Cᵀu        B: e·vαᵀ        C: e·uβᵀ        z: e

A batch sums them. The dictionaries take a plain step, and the codes take one and then soft(·, ηλ). Under negative
sampling the offset is zero. Under NCE it is z(w) - log(k · p_n(c | w)), with the model's odds taken relative to p_kept.

From random codes this learns next to nothing, so by default it has a dense start, as the authors' own code appears to.
Skip-gram trains v and u, which meanwhile lie at the two ends of a row's codes. Then the most frequent words become the
atoms, and each word's largest projections onto them become its code.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamvec import kernels
from streamvec.models.dense import SkipGramStage
from streamvec.models.dictionary import SIDES, fit_dictionary, fitting_bytes
from streamvec.models.layout import Allocate, RowLayout, RowPart, State, array
from streamvec.models.model import RunSize
from streamvec.models.nce import AdaptiveNoise, Cluster, NoiseState
from streamvec.models.rule import ColdProblem, Moment, Needs, Rule, Stage, Workspace
from streamvec.models.sgd import SGD, Slice
from streamvec.models.spvec import SPARSITY, SPVEC
from streamvec.sparsifying.matrix import DenseMatrix, RowMap
from streamvec.sparsifying.pipeline import Pipeline
from streamvec.sparsifying.thresholds import Shrinkage, pruned, quantile, strengths
from streamvec.system.arrays import Array, spans

_TASK = 1024  # words
_BATCH = 1024  # pairs
_NEGATIVE_SETS = 16  # that a batch's pairs take in turn: every distinct context costs three products with C
_LAST_STEP = 0.02  # of the first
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
    noise: NoiseState | None
    atoms: Array = array()  # B, and then C
    l1: Array = array()  # λ, which a target sparsity steers


@dataclass(frozen=True)
class Codes:
    """A word's row: its code α, then β unless it is shared, then the normaliser z."""

    model: SPVEC

    @property
    def layout(self) -> RowLayout:
        codes = (RowPart(name, self.model.dim) for name in ("word", "context")[: 2 - self.model.shared_codes])
        return RowLayout(*codes, RowPart("normalizer", 1, "scalar"), dtype="<f4", padded=False)

    @property
    def dense_layout(self) -> RowLayout:
        return RowLayout(*(RowPart(side, self.model.atom_dim) for side in SIDES))

    @property
    def columns(self) -> tuple[slice, slice, slice]:
        """Those of α, β and z."""
        columns = self.layout.columns
        return columns("word"), columns("word" if self.model.shared_codes else "context"), columns("normalizer")

    def shrunk(self, codes: Array, threshold: Array | float) -> Array:
        return codes - np.clip(codes, -threshold if self.model.signed else -np.inf, threshold)

    def held(self, rows: Array) -> dict[str, Array]:
        """Where these rows keep v and u during the dense start."""
        size = self.model.atom_dim
        return {"word": rows[:, :size], "context": rows[:, self.columns[1]][:, -size:]}

    def dense(self, atoms: Array | None, rows: Array) -> Array:
        """Rows of v and u: decoded by these dictionaries, or with none, as the dense start holds them."""
        alpha, beta, _ = self.columns
        sides = (
            self.held(rows)
            if atoms is None
            else {"word": rows[:, alpha] @ atoms[0], "context": rows[:, beta] @ atoms[1]}
        )
        dense = self.dense_layout.zeros(len(rows))
        for side, vectors in sides.items():
            self.dense_layout.view(side, dense)[:] = vectors
        return dense

    def decode_all(self, space: Workspace, atoms: Array | None, now: Moment) -> None:
        """Fill the scratch with every word's dense row."""
        batches = (slice(*span) for span in spans(len(space.rows), _TASK))
        list(now.map(self._decode, ((atoms, space.rows[each], space.scratch["dense"][each]) for each in batches)))

    def _decode(self, atoms: Array | None, rows: Array, dense: Array) -> None:
        dense[:] = self.dense_layout.narrowed(self.dense(atoms, rows))

    def encoded(self, inverses: Array, density: float, dense: Array) -> Array:
        """Rows whose codes are the largest `density` of the vectors' coefficients, at the length that fits best."""
        rows, coded = self.layout.zeros(len(dense)), zip(self.columns[:2], SIDES[::-1], inverses, strict=True)
        for columns, side, inverse in list(coded)[: 2 - self.model.shared_codes]:
            exact = self.dense_layout.view(side, dense) @ inverse
            code = self.shrunk(
                exact, np.quantile(strengths(exact, self.model.signed), 1 - density, 1, keepdims=True).clip(0)
            )
            squares, along = (np.sum(exact * each, axis=1, keepdims=True) for each in (exact, code))
            rows[:, columns] = code * squares / (along + 1e-30)
        return rows


@dataclass(frozen=True)
class DenseStart(Stage):
    synchronized = True

    skipgram: SkipGramStage
    codes: Codes
    until: float

    @contextmanager
    def round(self, space: Workspace, now: Moment) -> Iterator[None]:
        self.codes.decode_all(space, None, now)
        yield
        for side, held in self.codes.held(space.rows).items():
            held[:] = self.codes.dense_layout.view(side, space.scratch["dense"])

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        return self.skipgram.train(replace(space, rows=space.scratch["dense"]), work)


@dataclass(frozen=True)
class ProximalStage(Stage):
    synchronized = True

    codes: Codes
    lr: float
    sparsity: float | None  # that λ is steered to
    noise: AdaptiveNoise | None
    began_dense: bool  # then logits keep the dense start's fixed bias, and only every 100th batch moves the atoms
    dense_scale: float  # what weight decay left of the dense start's vectors

    def begin(self, state: SPVECPaperState, matrix: DenseMatrix) -> RowMap:
        model, layout = self.codes.model, self.codes.dense_layout
        words = matrix.first(model.dim).mapped(partial(self.codes.dense, None))
        first = fit_dictionary(words, layout, model.dim, model.shared_codes, iterations=2)
        state.atoms[:] = _ATOM_SCALE * np.stack([layout.view(side, first.atoms) for side in SIDES[::-1]])
        sides = [slice(None)] if model.shared_codes else [layout.columns(side) for side in SIDES[::-1]]
        encoders, thresholds = np.zeros((len(sides), *first.atoms.shape), np.float32), []
        for encoder, side in zip(encoders, sides, strict=True):
            x, atoms = first.sample[:, side], first.atoms[:, side]
            tau = quantile(strengths(x @ atoms.T, model.signed), self.sparsity or SPARSITY)
            decoded = _ATOM_SCALE * self.codes.shrunk(x @ atoms.T, tau) @ atoms
            factor = self.dense_scale * np.linalg.norm(x) / (np.linalg.norm(decoded) + 1e-30)  # so u keeps its length
            encoder[:, side] = factor * atoms
            thresholds.append(float(factor * tau))
        return partial(self._coded, first.mean, matrix.share(encoders), thresholds)

    def _coded(self, mean: Array, encoders: Callable[[], Array], thresholds: list[float], rows: Array) -> Array:
        dense = self.codes.dense(None, rows) - mean
        codes = [self.codes.shrunk(dense @ each.T, tau) for each, tau in zip(encoders(), thresholds, strict=True)]
        return np.hstack([*codes, self.codes.layout.view("normalizer", rows)])

    @contextmanager
    def round(self, space: Workspace, now: Moment) -> Iterator[None]:
        if self.noise:
            self.codes.decode_all(space, space.state.atoms, now)
            v, u = (self.codes.dense_layout.view(side, space.scratch["dense"]) for side in SIDES)
            self.noise.prepare(space, u, v, 1.0, now)
        yield

    def train(self, space: Workspace, work: Slice) -> tuple[float, int]:
        step, loss, pairs = self.lr * (1 - (1 - _LAST_STEP) * work.fraction_done), 0.0, 0
        with np.errstate(all="ignore"):  # the trainer reports divergence
            for number, (centres, contexts, cluster) in enumerate(self._batches(space, work)):
                moves_atoms = number % 100 == 0 or not self.began_dense
                loss += self._step(space, centres, contexts, cluster, step, moves_atoms)
                pairs += len(centres)
        return loss, pairs

    def _batches(self, space: Workspace, work: Slice) -> Iterator[tuple[Array, Array, Cluster | None]]:
        """Each has its centres, a row for each with its real context and then its negatives, and any cluster."""
        pairs, k = kernels.skipgram.pairs(work.stream), self.codes.model.negatives
        groups = self.noise.groups(space, *pairs) if self.noise else [(*pairs, None)]
        for number, (centres, neighbours, cluster) in enumerate(groups):
            for start, stop in spans(len(centres), _BATCH):
                key = work.key ^ (number << 32 | start)
                sets = cluster.draw(key, k, _NEGATIVE_SETS) if cluster else space.noise.sampler(key, k)(_NEGATIVE_SETS)
                negatives = sets[np.arange(stop - start) % _NEGATIVE_SETS]
                yield centres[start:stop], np.column_stack([neighbours[start:stop], negatives]), cluster

    def _step(
        self, space: Workspace, centres: Array, contexts: Array, cluster: Cluster | None, step: float, moves_atoms: bool
    ) -> float:
        """Train on one batch."""
        rows, shrunk = space.rows, self.codes.shrunk
        b, c = space.state.atoms
        alpha, beta, z = self.codes.columns
        words, word_of = np.unique(centres, return_inverse=True)
        others, other_of = np.unique(contexts, return_inverse=True)
        cells, shape = word_of[:, None] * len(others) + other_of, (len(words), len(others))
        counts = (np.bincount(each.ravel(), minlength=len(words) * len(others)) for each in np.hsplit(cells, [1]))
        real, noise = (each.reshape(shape).astype(np.float32) for each in counts)

        bias = space.constants[others, kernels.prediction.BIAS]
        offsets = rows[words, z] + bias + cluster.shift(others) if cluster else bias * self.began_dense
        alphas, betas = rows[words, alpha], rows[others, beta]
        g = gradients(alphas, betas, b, c, offsets, real, noise)
        if moves_atoms:
            b -= alphas.T @ (step * g.u)
            c -= betas.T @ (step * g.v)
        if cluster:
            rows[words, z] -= step * g.z[:, None]
        shrinking = step * space.state.l1.item()
        if self.codes.model.shared_codes:  # a word on both sides takes both steps, and shrinks once
            rows[words, alpha] -= step * g.alpha
            rows[others, alpha] -= step * g.beta
            both = np.union1d(words, others)
            rows[both, alpha] = shrunk(rows[both, alpha], shrinking)
        else:
            rows[words, alpha] = shrunk(alphas - step * g.alpha, shrinking)
            rows[others, beta] = shrunk(betas - step * g.beta, shrinking)
        return g.loss

    def adjust(self, state: SPVECPaperState, sample: Array, now: Moment) -> float:
        model = self.codes.model
        zeros = float(np.mean(pruned(self.codes.layout.view("word", sample), model.prune) == 0))
        if self.sparsity is not None:
            state.l1[:] *= 1.05 if zeros < self.sparsity else 0.7
        return zeros


class SPVECPaperRule(Rule[SPVEC]):
    @classmethod
    def default_steps(cls, model: SPVEC, size: RunSize) -> tuple[float, float]:
        if model.dense_start:
            return 1e-3, size.decay(0.8)
        return 1e-3 if size.is_continued else 5e-5, 0.0

    @property
    def sgd(self) -> SGD:
        """The dense start's. Its step moves u as far as the rule's own will, through atoms of their first length."""
        step = self.config.schedule.lr * _ATOM_SCALE**2
        return SGD(step, step, self.config.decay)

    @property
    def _codes(self) -> Codes:
        return Codes(self.model)

    @property
    def _noise(self) -> AdaptiveNoise | None:
        return AdaptiveNoise(self.model.clusters) if self.model.clusters else None

    @property
    def layout(self) -> RowLayout:
        return self._codes.layout

    @property
    def stages(self) -> list[Stage]:
        config, start, codes = self.config, self.model.dense_start, self._codes
        return [
            DenseStart(SkipGramStage(self.sgd, codes.dense_layout), codes, until=start),
            ProximalStage(
                codes, config.schedule.lr, config.hot_sparsity, self._noise, config.began_dense, self.sgd.scale(start)
            ),
        ]

    def needs(self, words: int) -> Needs:
        model, noise = self.model, self._noise
        dense = {"dense": ((words, self._codes.dense_layout.width), "f2")} if noise or model.dense_start else {}
        return Needs(
            ("skipgram", "axes"),
            (model.window + 1) * max(52, 32 + model.negatives),
            fitting_bytes(model.dim, model.atom_dim) * bool(model.dense_start),
            {**dense, **(noise.scratch(words) if noise else {})},
            sampled_rows=1000,
            longest_round=max(160, words // 200),
        )

    def new_state(self, new: Allocate, words: int) -> SPVECPaperState:
        noise = self._noise.new_state(new, words, self.model.atom_dim) if self._noise else None
        return SPVECPaperState(noise, new((2, self.model.dim, self.model.atom_dim), "f4"), new((1,), "f8"))

    def initial_state(self, random: np.random.Generator) -> dict[str, Array]:
        model = self.model
        first_l1 = 0.02 if model.dense_start else 0.1
        atoms = random.standard_normal((model.dim, model.atom_dim)) / model.atom_dim**0.5
        return {"atoms": atoms, "l1": np.array([first_l1 if model.l1 is None else model.l1])}

    def initial_rows(self, words: int, random: np.random.Generator) -> Array:
        rows, size = self.layout.zeros(words), self.model.atom_dim
        if self.model.dense_start:
            self._codes.held(rows)["word"][:] = (random.random((words, size), np.float32) - 0.5) / size
        else:
            rows[:, :-1] = self._codes.shrunk(0.1 * random.standard_normal((words, rows.shape[1] - 1), np.float32), 0)
        return rows

    def cold_problem(self, state: SPVECPaperState, sample: Array) -> ColdProblem:
        codes, density = self._codes, float(np.mean(self.layout.view("word", sample) != 0))
        return ColdProblem(
            layout=codes.dense_layout,
            decode=partial(codes.dense, state.atoms),
            encode=partial(codes.encoded, np.linalg.pinv(state.atoms), density),
            averages=False,
            sgd=replace(self.sgd, decay=0),
            biased=self.config.began_dense or bool(self._noise),
        )

    def pipeline(self, state: SPVECPaperState, matrix: DenseMatrix) -> Pipeline:
        """After a dense start, the values that pass the export's threshold stay as they were trained."""
        model = self.model
        return Pipeline(
            model.dim,
            partial(self.layout.view, "word"),
            shrinkage=Shrinkage(model.signed, model.sparsity, np.zeros(1), is_hard=self.config.began_dense),
            spelling_weight=model.spelling_weight,
            prune=model.prune,
            arrays={"atoms": state.atoms[0]},
        )
