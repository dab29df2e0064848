"""DistRatio: how much farther an intruder is from a dimension's top five words than they are from each other."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from streamvec.arrays import Array
from streamvec.evaluation.sources import unit

_LEADERS, _DRAWS = 5, 10


def score_intrusion(vectors: Array) -> dict[str, Any]:
    """Sparsity alone raises the ratio, so it comes with that of the same vectors with each word's values shuffled."""
    random = np.random.default_rng(0)
    return {
        "dist_ratio": _dist_ratio(vectors, random),
        "dist_ratio_shuffled": _dist_ratio(random.permuted(vectors, axis=1), random),
        "dead_dims": int(((vectors > 0).sum(axis=0) < _LEADERS).sum()),
    }


def _dist_ratio(vectors: Array, random: np.random.Generator) -> float | None:
    """An intruder is in a dimension's bottom half, and in the top tenth of another."""
    prominent, ratios = np.zeros(len(vectors), bool), []
    for column in map(np.ascontiguousarray, vectors.T):
        prominent |= (column >= np.quantile(column, 0.9)) & (column > 0)
    for column in map(np.ascontiguousarray, vectors.T):
        intruders = np.flatnonzero(prominent & (column <= np.median(column)))
        if (column > 0).sum() >= _LEADERS and len(intruders):
            leaders = unit(vectors[np.argpartition(column, -_LEADERS)[-_LEADERS:]])
            if (within := pdist(leaders).mean()) > 1e-6:  # five equal vectors have no ratio
                ratios.append(cdist(leaders, unit(vectors[random.choice(intruders, _DRAWS)])).mean() / within)
    return float(np.mean(ratios)) if ratios else None
