from types import SimpleNamespace

import numpy as np

from streamvec.corpus.corpus import Corpus
from streamvec.kernels import LANES
from streamvec.models.adaptive_noise import AdaptiveNoise
from streamvec.models.frequencies import Frequencies
from streamvec.models.rule import Noise, Workspace


def test_clusters_take_turns_each_with_its_own_noise():
    words, random = 12, np.random.default_rng(0)
    cluster_of = (np.arange(words) % 3).astype(np.uint16)
    state = AdaptiveNoise(clusters=3).new_state(np.zeros, words, 4)
    state.noise_alias[:] = np.arange(3)[:, None]  # so cluster c always draws its alias, the word c
    state.noise_shift[:] = random.standard_normal((3, words + 1))
    space = Workspace(
        None, None, {"clusters": cluster_of}, SimpleNamespace(noise=state), Noise(None, None, np.empty(0))
    )
    centres, neighbours = random.integers(words, size=(2, 1000), dtype=np.uint32)
    steps, shifts = AdaptiveNoise(clusters=3).steps(space, centres, neighbours, key=1, k=2)

    filled, clusters = np.arange(LANES) < steps.live[:, None], cluster_of[steps.centres[:, 0]]
    found = zip(steps.centres[filled], steps.words[:, :LANES][filled], strict=True)
    assert sorted(found) == sorted(zip(centres, neighbours, strict=True))
    assert (cluster_of[steps.centres] == clusters[:, None]).all()
    assert (steps.words[:, LANES:] == clusters[:, None]).all()
    assert (shifts == state.noise_shift[clusters[:, None], steps.words]).all()
    assert np.mean(np.diff(clusters) != 0) > 0.9


def test_two_replicas_noise_merges_into_their_geometric_mean(topics):
    frequencies, noise = Frequencies(Corpus(topics).vocabulary.spectrum(), 0), AdaptiveNoise(clusters=2)
    plain, random = frequencies.noise_table(100), np.random.default_rng(0)
    theirs = random.dirichlet(np.ones(101), size=(2, 2))
    replicas = [noise.new_state(np.ones, 100, 4) for _ in theirs]
    for replica, own in zip(replicas, theirs, strict=True):
        replica.noise_shift[:] = np.log(plain / own)
    (state := noise.new_state(np.zeros, 100, 4)).merge([replica.arrays() for replica in replicas])
    state.rebuild_tables(frequencies)
    for cluster, (a, b) in enumerate(theirs.swapaxes(0, 1)):
        chance, alias = state.noise_chance[cluster], state.noise_alias[cluster]
        drawn = (chance + np.bincount(alias, 1 - chance, 101)) / 101
        np.testing.assert_allclose(drawn, np.sqrt(a * b) / np.sqrt(a * b).sum(), rtol=1e-3)
        np.testing.assert_allclose(state.noise_shift[cluster], np.log(plain / drawn), atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(state.centroids, axis=1), 1)
