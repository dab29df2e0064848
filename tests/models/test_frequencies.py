import numpy as np

from streamvec.corpus.spectrum import Spectrum
from streamvec.models.frequencies import Frequencies


def test_formulas_match_their_plain_forms():
    counts = np.array([9000, 500, 500, 40, 3, 3, 3])
    frequencies = Frequencies(Spectrum.of([counts]), 0.01)
    f = counts / counts.sum()
    kept, noise = counts * np.minimum(1, np.sqrt(0.01 / f) + 0.01 / f), counts**0.75 / (counts**0.75).sum()
    np.testing.assert_allclose(frequencies.bias(counts, 5), np.log(kept / kept.sum() / (5 * noise)))
    np.testing.assert_allclose(frequencies.commonness(counts), kept / kept.mean())
    assert frequencies.subsampled_words == 3
    assert Frequencies(frequencies.spectrum, 0).kept_tokens == counts.sum()
