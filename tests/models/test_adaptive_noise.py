import numpy as np

from streamvec.kernels import LANES
from streamvec.models.adaptive_noise import AdaptiveNoise
from streamvec.models.base import Noise, Workspace


def test_clusters_take_turns_each_with_its_own_noise():
    words, random = 12, np.random.default_rng(0)
    cluster_of = (np.arange(words) % 3).astype(np.uint16)
    state = {
        "noise_chance": np.zeros((3, words + 1), np.float32),  # so cluster c always draws its alias, the word c
        "noise_alias": np.repeat(np.arange(3, dtype=np.uint32)[:, None], words + 1, axis=1),
        "noise_shift": random.standard_normal((3, words + 1), np.float32),
    }
    space = Workspace(None, None, {"clusters": cluster_of}, state, Noise(None, None, np.empty(0)))
    centres, neighbours = random.integers(words, size=(2, 1000), dtype=np.uint32)
    steps, shifts = AdaptiveNoise(clusters=3).steps(space, centres, neighbours, key=1, k=2)

    filled, clusters = np.arange(LANES) < steps.live[:, None], cluster_of[steps.centres[:, 0]]
    found = zip(steps.centres[filled], steps.words[:, :LANES][filled], strict=True)
    assert sorted(found) == sorted(zip(centres, neighbours, strict=True))
    assert (cluster_of[steps.centres] == clusters[:, None]).all()
    assert (steps.words[:, LANES:] == clusters[:, None]).all()
    assert (shifts == state["noise_shift"][clusters[:, None], steps.words]).all()
    assert np.mean(np.diff(clusters) != 0) > 0.9
