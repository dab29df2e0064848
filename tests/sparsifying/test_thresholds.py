import numpy as np

from streamvec.corpus.corpus import Corpus
from streamvec.sparsifying.matrix import DenseMatrix, DenseRows
from streamvec.sparsifying.thresholds import Sparsifier
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import spans


def test_a_weak_word_gets_a_threshold_of_its_own_and_is_shrunk_less():
    rows = np.array([[9, 7, 5, 1], [3, 2, 1, -1], [1, -1, -2, -3]], np.float32)
    vectors = Sparsifier(np.asarray, signed=False, threshold=4, floor=2, give_back=0.75, most_back=0.5)(
        DenseRows(rows, 0, None)
    )
    assert vectors.to_dense(4).tolist() == [[6, 4, 2, 0], [2.375, 1.375, 0, 0], [1, 0, 0, 0]]


def test_a_word_with_no_positive_value_keeps_its_least_negative_ones():
    rows = np.array([[-1, -2, -4, -7], [0, 0, 0, 0]], np.float32)
    vectors = Sparsifier(np.asarray, signed=False, threshold=4, floor=2)(DenseRows(rows, 0, None))
    assert vectors.to_dense(4).tolist() == [[2, 1, 0, 0], [0, 0, 0, 0]]
    assert rows[0, 0] == -1


def test_any_matrix_is_sparsified_without_a_run_and_shows_its_words(topics):
    dense = np.random.default_rng(0).standard_normal((topics.words, 50), np.float32)
    batches = list(spans(topics.words, 7))
    matrix = DenseMatrix(lambda start, stop: dense[start:stop], Corpus(topics).vocabulary, batches, None)
    sparsifier = Sparsifier(np.asarray, signed=False, threshold=0).fitted(0.8, matrix)
    vectors = SparseRows.stack(list(matrix.scan(sparsifier))).to_dense(50)
    np.testing.assert_allclose(vectors, np.maximum(dense - np.quantile(dense, 0.8), 0), atol=0.01)
    spellings = matrix.scan(lambda rows: rows.words().spellings())
    assert [word.decode() for batch in spellings for word in batch] == [word for word, _ in topics.vocab()]
