import numpy as np
import pytest
from scipy.sparse import csr_array

from streamvec import kernels
from streamvec.store.shares import Background, rarity, shares_of


def reference(vectors, weights, prior):
    lift = np.ones(len(prior))
    for _ in range(4):
        parts = vectors**2 * lift
        found = weights @ (parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-300))
        lift = (found + 10 * prior) / (found.sum() + 10) / prior
    return found / (found.sum() or 1)


@pytest.mark.parametrize(("unpacked", "scale"), [(1 << 20, 1), (100, 1e25)])
def test_shares_are_those_of_plain_numpy(unpacked, scale, monkeypatch):
    monkeypatch.setattr(kernels.themes, "_UNPACKED", unpacked)
    random = np.random.default_rng(0)
    vectors = scale * random.normal(size=(50, 21)) * (random.random((50, 21)) < 0.2)
    counts = random.poisson(0.4, (6, 50))
    vectors[0] = counts[2] = 0
    frequencies, prior = random.random(50) / 1000, random.dirichlet(np.ones(21)).astype(np.float32)
    matrices = (csr_array(each.astype(np.float32)) for each in (counts, vectors))
    found = shares_of(*matrices, frequencies, Background(prior, 0.4, 0))
    expected = [reference(vectors, np.log1p(row) * rarity(frequencies) / 0.4, prior) for row in counts]
    assert found.shares == pytest.approx(np.array(expected), abs=1e-5)
    assert found.given(*found.shares.nonzero(), 1).sum(axis=0) == pytest.approx(found.weights @ found.shares, abs=1e-4)
