import numpy as np

from streamvec.corpus.vocabulary import CountHistogram
from streamvec.system.arrays import ArrayFile


def test_a_histogram_gives_back_every_count():
    counts = np.array([2**40, 2**33 + 1, 7, 7, 7, 2, 1, 1])
    histogram = CountHistogram.of([counts[:3], counts[3:]])
    assert histogram.counts_of(np.arange(8)).tolist() == counts.tolist()
    assert (histogram.words, histogram.tokens, histogram.words_with_at_least(2)) == (8, counts.sum(), 6)
    assert histogram.between(3, 7).counts_of(np.arange(4)).tolist() == [7, 7, 2, 1]


def test_an_array_file_reaches_past_four_gigabytes(tmp_path):
    file = ArrayFile(tmp_path / "sparse.npy", "u1").resize(2**32 + 5)
    file.append(np.array([1, 2, 3]))
    assert file.read(2**32 + 4, 2**32 + 8).tolist() == [0, 1, 2, 3]
    assert np.load(file.path, mmap_mode="r")[-4:].tolist() == [0, 1, 2, 3]
