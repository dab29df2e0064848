"""Which dimensions are related: those whose strongest words also use the same other dimensions."""

from itertools import groupby

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array

from streamvec.system.arrays import unit

_MOST_GROUPED = 4096  # dimensions, since grouping them takes a square matrix
_GROUP_SIZE, _RELATED = 6, 3


def group_dimensions(units: csr_array) -> dict[str, list[list[int]]]:
    """The dimensions in `groups`, and the most `related` of each. `units` has a unit vector for each word."""
    dim = units.shape[1]
    if not 2 < dim <= _MOST_GROUPED:
        return {"groups": [list(range(dim))], "related": []}
    profiles = (units.maximum(0).power(4).T @ units).toarray()  # the power leaves mostly a dimension's top words
    np.fill_diagonal(profiles, 0)
    profiles = unit(profiles)
    profiles = unit(profiles + np.eye(dim) * np.abs(profiles).max(axis=1))  # itself counts as its strongest other
    cosines = profiles @ profiles.T
    tree = hierarchy.ward(np.sqrt(np.maximum(1 - cosines[np.triu_indices(dim, 1)], 0)))
    labels = hierarchy.fcluster(tree, max(dim // _GROUP_SIZE, 1), "maxclust")
    np.fill_diagonal(cosines, 0)
    return {
        "groups": [list(group) for _, group in groupby(hierarchy.leaves_list(tree).tolist(), labels.item)],
        "related": [[other for other in np.argsort(-row)[:_RELATED].tolist() if row[other] > 0] for row in cosines],
    }
