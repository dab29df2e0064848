import numpy as np
from support import encode_lines, topic_agreement

import streamvec
from streamvec.corpus.vocabulary import CountHistogram
from streamvec.models.frequencies import Frequencies


def test_formulas_match_their_plain_forms():
    counts = np.array([9000, 500, 500, 40, 3, 3, 3])
    frequencies = Frequencies(CountHistogram.of([counts]), 0.01)
    f = counts / counts.sum()
    kept, noise = counts * np.minimum(1, np.sqrt(0.01 / f) + 0.01 / f), counts**0.75 / (counts**0.75).sum()
    np.testing.assert_allclose(frequencies.bias(counts, 5), np.log(kept / kept.sum() / (5 * noise)))
    np.testing.assert_allclose(frequencies.commonness(counts), kept / kept.mean())
    assert frequencies.subsampled_words == 3
    assert Frequencies(frequencies.histogram, 0).kept_tokens == counts.sum()


def test_a_tiny_vocabulary_over_much_text_does_not_diverge(tmp_path):
    random = np.random.default_rng(0)
    lines = [" ".join(f"t{n % 2}w{w}" for w in random.integers(20, size=100)) for n in range(3000)]
    run = streamvec.train(encode_lines(lines, tmp_path), tmp_path / "run", epochs=1, sample=0, workers=1)
    assert topic_agreement(streamvec.export(run, tmp_path / "store")) > 0.98
