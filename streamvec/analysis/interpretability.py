"""Scores of the dimensions themselves.

Coherence asks whether each dimension's top ten words meet in the lines of a reference text:

    NPMI(a, b) = log(p(a, b) / p(a)p(b)) / -log p(a, b)          p is the share of lines that hold the words

A pair that never meets counts as 0, and so does a dimension with under ten positive values.
DistRatio asks how much farther an intruder is from a dimension's top five words than they are from each other.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist

from streamvec.analysis.vectors import DenseBatch
from streamvec.corpus.corpus import BLOCK, END_OF_LINE, Corpus
from streamvec.store.clarity import TOP_WORDS, count_shared, count_twins, top_ranks
from streamvec.store.vectors import batch_words
from streamvec.system.arrays import Array, spans, unit

_SAMPLED_BLOCKS, _SAMPLED_SHARDS = 4096, 8
_BLOCKS_AT_ONCE = 256
_INTRUSION_WORDS, _DRAWS = 5, 10


class Reference(NamedTuple):
    """The text that coherence is counted on: runs of a corpus's blocks, each from its start up to its stop."""

    corpus: Corpus
    blocks: list[tuple[int, int]]

    @classmethod
    def whole(cls, corpus: Corpus) -> "Reference":
        corpus.verify()
        return cls(corpus, [(0, corpus.shards.blocks)])

    @classmethod
    def sampled(cls, corpus: Corpus) -> "Reference":
        """At most 17 million tokens, from the beginnings of a few shards, of which alone the checksums are read."""
        shards, per_shard = corpus.shards, corpus.shards.shard_length // BLOCK
        if shards.blocks <= _SAMPLED_BLOCKS:
            return cls.whole(corpus)
        numbers = np.unique(
            np.linspace(0, (shards.blocks - 1) // per_shard, _SAMPLED_SHARDS).round().astype(int)
        ).tolist()
        corpus.verify([shards.file(number).path.name for number in numbers])
        size = min(_SAMPLED_BLOCKS // len(numbers), per_shard)
        return cls(corpus, [(n * per_shard, min(n * per_shard + size, shards.blocks)) for n in numbers])


def top_words(top: DenseBatch) -> Array:
    """A row for each dimension that has ten positive values, with the words of its ten largest."""
    batches = spans(len(top.words), batch_words(top.vectors.shape[1]))
    return np.array(top.words, object)[top_ranks(top.vectors[start:stop] for start, stop in batches)]


def shared_dims(tops: Array, others: Array) -> int:
    """How many dimensions have half of their `top_words` among those of one of the others."""
    numbers = np.unique(np.concatenate([tops, others]), return_inverse=True)[1].reshape(-1, TOP_WORDS)
    return count_shared(numbers[: len(tops)], numbers[len(tops) :])


def score_dimensions(top: DenseBatch, tops: Array, reference: Reference | None) -> dict[str, Any]:
    """`tops` are its `top_words`."""
    coherence = reference and _coherence(tops.ravel().tolist(), top.vectors.shape[1], reference)
    twins = count_twins(np.unique(tops, return_inverse=True)[1].reshape(-1, TOP_WORDS))
    return {"coherence": coherence, "twins": twins, **_intrusion(top.vectors)}


def _coherence(leaders: list[str], dim: int, reference: Reference) -> dict[str, Any]:
    """`leaders` are the top ten words of each dimension that has ten, one dimension after another."""
    corpus = reference.corpus
    ranks, about = _ranks_in(corpus, leaders), {"corpus": str(corpus.path)}
    if not (ranks >= 0).any():
        return {"score": None, "coverage": 0.0} | about
    wanted, columns = np.unique(ranks, return_inverse=True)
    a, b = (columns.reshape(-1, TOP_WORDS)[:, side].ravel() for side in np.triu_indices(TOP_WORDS, 1))
    alone, together, count = np.zeros(len(wanted)), np.zeros(len(a)), 0
    for lines in chain.from_iterable(_incidence(corpus, *blocks, wanted) for blocks in reference.blocks):
        count += lines.shape[0]
        meetings = (lines.T @ lines).sorted_indices()
        alone, together = alone + meetings.diagonal(), together + meetings[a, b]
    corpus.require_unchanged()
    alone, together = alone / max(count, 1), together / max(count, 1)
    met = (together > 0) & (together < 1)
    npmi = np.log(together[met] / (alone[a] * alone[b])[met]) / -np.log(together[met])
    pairs = dim * TOP_WORDS * (TOP_WORDS - 1) // 2
    return {"score": 100 * float(npmi.sum()) / pairs, "coverage": float((ranks >= 0).mean())} | about


def _ranks_in(corpus: Corpus, words: list[str]) -> Array:
    """The rank of each word in the corpus, or -1 for a word that it lacks."""
    forms = list(map(corpus.manifest.tokenizer.normalize, words))
    wanted = set(forms)
    ranks = {word: rank for rank, (word, _) in enumerate(corpus.vocab()) if word in wanted}
    return np.array([ranks.get(form, -1) for form in forms], np.int64)


def _incidence(corpus: Corpus, start: int, stop: int, wanted: Array) -> Iterator[Any]:
    """Matrices with a 1 where a line holds one of the `wanted` ranks, which ascend."""
    unfinished = np.empty(0, np.uint32)  # the distinct words of the line that goes on in the next blocks
    for span in spans(stop, _BLOCKS_AT_ONCE, start):
        ids = corpus.shards.read_blocks(np.arange(*span)).ravel()[: corpus.shards.length - span[0] * BLOCK]
        ids = np.concatenate([unfinished, ids])
        ends, present = np.flatnonzero(ids == END_OF_LINE), np.flatnonzero(np.isin(ids, wanted, kind="sort"))
        bounds = np.searchsorted(present, np.append(0, ends))
        unfinished, columns = np.unique(ids[present[bounds[-1] :]]), np.searchsorted(wanted, ids[present[: bounds[-1]]])
        lines = csr_array((np.ones(len(columns), np.int32), columns, bounds), shape=(len(ends), len(wanted)))
        lines.sum_duplicates()
        yield lines.minimum(1)


def _intrusion(vectors: Array) -> dict[str, Any]:
    """Score DistRatio. Sparsity alone raises it, so it is also scored with each word's values shuffled."""
    random = np.random.default_rng(0)
    return {
        "dist_ratio": _dist_ratio(vectors, random),
        "dist_ratio_shuffled": _dist_ratio(random.permuted(vectors, axis=1), random),
        "dead_dims": int(((vectors > 0).sum(axis=0) < _INTRUSION_WORDS).sum()),
    }


def _dist_ratio(vectors: Array, random: np.random.Generator) -> float | None:
    """The dimensions' mean DistRatio. An intruder is in a dimension's bottom half, and in the top tenth of another."""
    prominent, ratios = np.zeros(len(vectors), bool), []
    for column in map(np.ascontiguousarray, vectors.T):
        prominent |= (column >= np.quantile(column, 0.9)) & (column > 0)
    for column in map(np.ascontiguousarray, vectors.T):
        intruders = np.flatnonzero(prominent & (column <= np.median(column)))
        if (column > 0).sum() >= _INTRUSION_WORDS and len(intruders):
            leaders = unit(vectors[np.argpartition(column, -_INTRUSION_WORDS)[-_INTRUSION_WORDS:]])
            within = pdist(leaders).mean()
            if within > 1e-6:  # five equal vectors have no ratio
                ratios.append(cdist(leaders, unit(vectors[random.choice(intruders, _DRAWS)])).mean() / within)
    return float(np.mean(ratios)) if ratios else None
