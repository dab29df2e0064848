import numpy as np

from streamvec.kernels.sampling import fill_alias_table, subsample
from streamvec.models.rule import Noise

END = 2**32 - 1
ALL = np.ones(1, np.float32)


def test_windows_stay_inside_lines_and_blocks():
    blocks = np.array([[1, 2, 99, 3, END, 4, END, 99, 5, END, 6, 7], [8, 9, *[END] * 10]], np.uint32)
    stream = subsample(blocks, np.array([1, 2]), ALL, 50, 10**6, 1, END)
    assert stream.words.tolist() == [1, 2, 3, 6, 7, 8, 9]  # not the unknown word, nor words left alone
    assert stream.before.tolist() == [0, 1, 2, 0, 1, 0, 1]
    assert stream.after.tolist() == [2, 1, 0, 1, 0, 1, 0]


def test_tokens_and_radii_have_their_chances():
    blocks = np.tile(np.arange(4, dtype=np.uint32), (1, 50_000))
    stream = subsample(blocks, np.array([7]), np.array([0.1, 0.6, 1], np.float32), 4, 5, 1, END)
    np.testing.assert_allclose(np.bincount(stream.words) / 50_000, [0.1, 0.6, 1, 1], atol=0.01)
    np.testing.assert_allclose(np.bincount(stream.after) / len(stream.after), [0, *[0.2] * 5], atol=0.01)
    assert (stream.before == stream.after)[5:-5].all()


def test_a_held_radius_keeps_its_chances():
    radii = subsample(np.zeros((1, 200_000), np.uint32), np.array([7]), ALL, 1, 5, 8, END).after.reshape(-1, 8)[:-1]
    assert (radii == radii[:, :1]).all()
    np.testing.assert_allclose(np.bincount(radii[:, 0]) / len(radii), [0, *[0.2] * 5], atol=0.01)


def test_a_block_depends_on_its_key_alone():
    blocks, keep = np.zeros((2, 100), np.uint32) + np.arange(100, dtype=np.uint32), np.full(100, 0.5, np.float32)
    both = subsample(blocks, np.array([1, 2]), keep, 100, 5, 1, END)
    first, second = (subsample(blocks[:1], np.array([key]), keep, 100, 5, 1, END) for key in (1, 2))
    assert both.words.tolist() == first.words.tolist() + second.words.tolist()
    assert first.words.tolist() != second.words.tolist()


def test_negatives_have_their_chances():
    weights, noise = np.array([50.0, 20, 9, 0, 1, 20]), Noise(np.empty(6, np.float32), np.empty(6, np.uint32))
    fill_alias_table(weights, *noise)
    drawn = noise.sampler(3, 10)(40_000)
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / drawn.size, weights / 100, atol=0.003)
