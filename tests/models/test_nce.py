from itertools import starmap
from types import SimpleNamespace

import numpy as np
import pytest

from streamvec import kernels
from streamvec.corpus.vocabulary import CountHistogram
from streamvec.kernels import LANES
from streamvec.models.frequencies import Frequencies
from streamvec.models.nce import AdaptiveNoise
from streamvec.models.rule import Moment, Noise, Workspace

WORDS, NOISE = 12, AdaptiveNoise(clusters=3)
FREQUENCIES = Frequencies(CountHistogram.of([np.arange(WORDS) + 10]), 0)


@pytest.fixture
def space():
    """Each word is in the cluster of its number modulo 3, and cluster c predicts only the word c."""
    state, plain = NOISE.new_state(np.zeros, WORDS, 3), Noise(np.empty(WORDS, "f4"), np.empty(WORDS, "u4"))
    state.centroids[:], state.predicted[:] = np.eye(3), np.eye(3, WORDS)
    kernels.sampling.fill_alias_table(FREQUENCIES.noise_table(), *plain)
    scratch = {name: np.zeros(*kind) for name, kind in NOISE.scratch(WORDS).items()}
    space, u = Workspace(None, None, plain, SimpleNamespace(noise=state), scratch), np.eye(3, dtype="f2")[[0, 1, 2] * 4]
    NOISE.prepare(space, u, u, 1.0, Moment(FREQUENCIES, 0.0, starmap))
    return space


def test_clusters_take_turns_each_with_its_own_noise(space):
    centres, neighbours = np.random.default_rng(0).integers(WORDS, size=(2, 30_000), dtype=np.uint32)
    steps, shifts = NOISE.steps(space, centres, neighbours, key=1, k=20)

    filled, clusters = np.arange(LANES) < steps.live[:, None], steps.centres[:, 0] % 3
    found = zip(steps.centres[filled], steps.words[:, :LANES][filled], strict=True)
    assert sorted(found) == sorted(zip(centres, neighbours, strict=True))
    assert (steps.centres % 3 == clusters[:, None]).all()
    assert np.mean(np.diff(clusters) != 0) > 0.9
    plain = FREQUENCIES.noise_table()
    for cluster, expected in enumerate((plain + np.eye(3, WORDS)) / 2):
        words = steps.words[clusters == cluster]
        drawn = np.bincount(words[:, LANES:].ravel()) / words[:, LANES:].size
        np.testing.assert_allclose(drawn, expected, atol=0.01)
        np.testing.assert_allclose(shifts[clusters == cluster], np.log(plain / expected)[words], atol=1e-5)
