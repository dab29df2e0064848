"""How well cosines agree with people's ratings of word pairs."""

import math
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from streamvec.evaluation.sets import Pair
from streamvec.evaluation.vectors import VectorSample
from streamvec.files.arrays import Array, unit

_RELATED = 0.6  # a pair is related above this share of the scale, from 0 to the highest rating rounded up


def score_pairs(pairs: list[Pair], found: VectorSample) -> dict[str, Any]:
    covered = [pair for pair in pairs if pair.first in found.vectors and pair.second in found.vectors]
    result = {"spearman": None, "items": len(pairs), "coverage": len(covered) / len(pairs), "retrieval": None}
    if not covered:
        return result
    words = sorted({word for pair in pairs for word in pair[:2]} & found.vectors.keys())
    units = unit(np.array([found.vectors[word] for word in words]))
    ids, ratings = np.searchsorted(words, [pair[:2] for pair in covered]), np.array([pair.rating for pair in covered])
    cosines = (units[ids[:, 0]] * units[ids[:, 1]]).sum(axis=1)
    related = (ratings > _RELATED * math.ceil(max(pair.rating for pair in pairs))) & (ids[:, 0] != ids[:, 1])
    return result | {
        "spearman": 100 * float(spearmanr(cosines, ratings)[0]) if np.ptp(cosines) and np.ptp(ratings) else None,
        "retrieval": _retrieval(units, ids[related]) if related.any() else None,
    }


def _retrieval(units: Array, related: Array) -> dict[str, Any]:
    """Recall and precision at each k, averaged over words, when each word ranks the set's other words by cosine."""
    hits, recalled, queries = np.zeros(len(units) - 1), np.zeros(len(units) - 1), np.unique(related)
    for query in queries:
        cosines, right = units @ units[query], np.zeros(len(units))
        right[related[(related == query).any(axis=1)]] = 1
        order = np.argsort(-cosines, kind="stable")
        ranked = right[order[order != query]]
        hits, recalled = hits + ranked, recalled + ranked / ranked.sum()
    precision = np.cumsum(hits) / np.arange(1, len(units)) / len(queries)
    gained, steps = recalled / len(queries), hits > 0
    return {
        "area": 100 * float(precision @ gained),
        "k": (1 + np.flatnonzero(steps)).tolist(),
        "recall": np.cumsum(gained)[steps].tolist(),
        "precision": precision[steps].tolist(),
    }
