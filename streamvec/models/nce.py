"""SPVEC's noise-contrastive estimation, whose noise follows the model.

k-means puts the words' dense vectors u into clusters. A cluster's noise p_n is half the plain noise, and half what
the model predicts for a sample of its words: the mean of softmax(Vᵀu + log p_kept). Only the most frequent words are
predicted, so neither the cost nor the state grows with the vocabulary.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from streamvec import kernels
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.layout import Allocate, State, array, mean_of
from streamvec.models.rule import Moment, Noise, Workspace
from streamvec.system.arrays import Array, offsets_of, spans, unit, widened

if TYPE_CHECKING:
    from streamvec.kernels.skipgram import Steps

_EVERY = 0.05  # the fraction of the run after which the noise adapts
_MEMBERS = 32  # that are sampled from a cluster
_ITERATIONS = 5  # of k-means, which starts from the centroids before
_TASK, _BATCH = 8192, 1024  # words


def _mean_direction(replicas: Iterable[Array]) -> Array:
    return unit(mean_of(replicas))


@dataclass(frozen=True)
class NoiseState(State):
    adaptations: Array = array(warm_start="reset")  # how many there have been
    centroids: Array = array(_mean_direction, "reset")
    predicted: Array = array(warm_start="reset")  # a row for each cluster; zeros stand for the plain noise


@dataclass(frozen=True)
class Cluster:
    """The noise of the pairs whose centres lie in one cluster."""

    plain: Noise
    predicted: Noise
    shifts: Array  # log(p_noise / p_n) of each common word, and last that of every other one

    def draw(self, key: int, negatives: int, sets: int) -> Array:
        plain, predicted = self.plain.sampler(key, negatives), self.predicted.sampler(~key, negatives)
        is_predicted = np.random.default_rng(key).random((sets, negatives)) > np.exp(-self.shifts[-1])
        return np.where(is_predicted, predicted(sets), plain(sets))

    def shift(self, words: Array) -> Array:
        """What this noise adds to these words' biases."""
        return self.shifts.take(words, mode="clip")


@dataclass(frozen=True)
class AdaptiveNoise:
    clusters: int

    def new_state(self, new: Allocate, words: int, atom_dim: int) -> NoiseState:
        predicted = new((self.clusters, min(words, COMMON_WORDS)), "f4")
        return NoiseState(new((1,), "i8"), new((self.clusters, atom_dim), "f4"), predicted)

    def scratch(self, words: int) -> dict[str, tuple[tuple[int, ...], str]]:
        common = min(words, COMMON_WORDS)
        tables = {"chance": ((self.clusters, common), "f4"), "alias": ((self.clusters, common), "u4")}
        return tables | {"shifts": ((self.clusters, common + 1), "f4"), "clusters": ((words,), "u2")}

    def prepare(self, space: Workspace, u: Array, v: Array, gain: float, now: Moment) -> None:
        """Before a round, adapt if it is time, and find each word's cluster. The model's logit is gain · u·v."""
        state, clusters = space.state.noise, space.scratch["clusters"]
        common, due = state.predicted.shape[1], int(now.fraction_done / _EVERY)
        adapts = due > state.adaptations[0]
        if adapts:
            state.adaptations[0] = due
            list(now.map(_k_means, [(state.centroids, u[:common], due)]))
        list(now.map(_assign, ((state.centroids, u[a:b], clusters[a:b]) for a, b in spans(len(u), _TASK))))
        if adapts:
            model = state, u[:common], v[:common], gain, now.frequencies
            list(now.map(_predict, ((n, clusters[:common], *model) for n in range(self.clusters))))
        list(now.map(_tabulate, ((n, space, now.frequencies) for n in range(self.clusters))))

    def groups(self, space: Workspace, centres: Array, neighbours: Array) -> Iterator[tuple[Array, Array, Cluster]]:
        """The pairs of each cluster, since pairs can share their negatives only if they share their noise."""
        scratch = space.scratch
        clusters = scratch["clusters"][centres]
        order, bounds = np.argsort(clusters, kind="stable"), offsets_of(np.bincount(clusters))
        for n in np.flatnonzero(np.diff(bounds)):
            pairs, predicted = order[bounds[n] : bounds[n + 1]], Noise(scratch["chance"][n], scratch["alias"][n])
            yield centres[pairs], neighbours[pairs], Cluster(space.noise, predicted, scratch["shifts"][n])

    def steps(self, space: Workspace, centres: Array, neighbours: Array, key: int, k: int) -> tuple["Steps", Array]:
        """With k negatives, and the shift of each of their words.

        The clusters take turns. In a long run of one cluster, common contexts would drift to fit that cluster alone.
        """
        parts = []
        for number, (*pairs, cluster) in enumerate(self.groups(space, centres, neighbours)):
            steps = kernels.skipgram.arrange(pairs[0], pairs[1], partial(cluster.draw, key ^ number, k))
            times = (np.arange(len(steps.live)) + 0.5) / len(steps.live)
            parts.append((*steps, cluster.shift(steps.words), times))
        centres, words, live, shifts, times = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(times, kind="stable")
        return kernels.skipgram.Steps(centres[order], words[order], live[order]), shifts[order]


def _k_means(centroids: Array, u: Array, seed: int) -> None:
    """By cosine. A cluster with no members starts again from a word."""
    random = np.random.default_rng(seed)
    for _ in range(_ITERATIONS):
        empty = ~centroids.any(axis=1)
        centroids[empty] = unit(widened(u[random.integers(len(u), size=empty.sum())]))
        sums = np.zeros_like(centroids)
        for start, stop in spans(len(u), _BATCH):
            words = unit(widened(u[start:stop]))
            sums += ((words @ centroids.T).argmax(axis=1) == np.arange(len(centroids))[:, None]) @ words
        centroids[:] = unit(sums)


def _assign(centroids: Array, u: Array, clusters: Array) -> None:
    for start, stop in spans(len(u), _BATCH):
        clusters[start:stop] = (widened(u[start:stop]) @ centroids.T).argmax(axis=1)


def _predict(
    n: int, clusters: Array, state: NoiseState, u: Array, v: Array, gain: float, frequencies: Frequencies
) -> None:
    """Set what the model predicts for cluster n."""
    words, state.predicted[n] = np.flatnonzero(clusters == n), 0
    if not len(words):
        return
    kept = frequencies.kept(frequencies.counts(0, len(u)))
    random = np.random.default_rng([state.adaptations[0], n])
    members = gain * widened(u[random.choice(words, _MEMBERS, p=kept[words] / kept[words].sum())])
    logits = np.hstack([members @ widened(v[start:stop]).T for start, stop in spans(len(v), _BATCH)])
    logits += np.log(kept, dtype=np.float32)
    logits -= logits.max(axis=1, keepdims=True)
    odds = np.exp(logits, out=logits)
    state.predicted[n] = 1 / odds.sum(axis=1) @ odds / _MEMBERS


def _tabulate(n: int, space: Workspace, frequencies: Frequencies) -> None:
    """Set the alias table and the shifts of cluster n."""
    predicted = space.state.noise.predicted[n].astype(np.float64)
    plain = frequencies.noise(frequencies.counts(0, len(predicted)))
    kernels.sampling.fill_alias_table(predicted + 1e-30, space.scratch["chance"][n], space.scratch["alias"][n])
    space.scratch["shifts"][n] = -np.log(1 - predicted.sum() / 2 + np.append(predicted / plain, 0) / 2)
