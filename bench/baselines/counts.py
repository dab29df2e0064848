"""How often words meet, and PPMI = max(0, log p(w, c) / (p(w) · p(c)))."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from streamvec.corpus.corpus import END_OF_LINE, Corpus
from streamvec.store.vectors import MAX_DIM
from streamvec.system.arrays import spans

WINDOW = 10
_BLOCKS = 1024  # at a time


def passages(corpus: Corpus, words: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The tokens that are among the first `words`, and the number of each one's line."""
    for span in spans(corpus.shards.blocks, _BLOCKS):
        ids = corpus.shards.read_blocks(np.arange(*span)).ravel()
        yield ids[ids < words].astype(np.int32), np.cumsum(ids == END_OF_LINE, dtype=np.int32)[ids < words]


def cooccurrences(corpus: Corpus, words: int, contexts: int) -> csr_array:
    """Two words d apart in a line count 1/d."""
    total = csr_array((contexts, contexts), dtype=np.float32)
    for ids, lines in passages(corpus, contexts):
        pairs = [(np.flatnonzero(lines[:-d] == lines[d:]), d) for d in range(1, WINDOW + 1)]
        weights = np.concatenate([np.full(len(at), 1 / d, np.float32) for at, d in pairs])
        left, right = np.concatenate([ids[at] for at, _ in pairs]), np.concatenate([ids[at + d] for at, d in pairs])
        total += csr_array((weights, (left, right)), total.shape)
    return csr_array(total[:words] + total[:, :words].T)


def ppmi(corpus: Corpus, words: int) -> csr_array:
    """The contexts are the words that occur five times, as many as a store has room for."""
    contexts = max(min(corpus.vocabulary.histogram().words_with_at_least(5), MAX_DIM), words)
    matrix = cooccurrences(corpus, words, contexts)
    by_word, by_context = matrix.sum(axis=1), matrix.sum(axis=0)
    expected = np.repeat(by_word / by_word.sum(), np.diff(matrix.indptr)) * by_context[matrix.indices]
    matrix.data = np.log(matrix.data / expected).clip(min=0)
    matrix.eliminate_zeros()
    return matrix


def narrowed(matrix: csr_array, sparsity: float) -> csr_array:
    """To as many of the most frequent contexts as leave no more than that share of zeros, or else the fewest zeros."""
    words, contexts = matrix.shape
    zeros = 1 - np.bincount(matrix.indices, minlength=contexts).cumsum() / (words * np.arange(1, contexts + 1))
    return matrix[:, : np.flatnonzero(zeros <= max(sparsity, zeros.min()))[-1] + 1]
