"""Coherence: whether each dimension's top ten words meet in the lines of a reference text.

    NPMI(a, b) = log(p(a, b) / p(a)p(b)) / -log p(a, b)          p is the share of lines that hold the words

A pair that never meets counts as 0, and so does a dimension with under ten positive values.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from streamvec.arrays import Array, spans
from streamvec.corpus.folder import CorpusFolder
from streamvec.corpus.shards import END_OF_LINE
from streamvec.evaluation.sources import DenseBatch

_LEADERS = 10
_BLOCKS_AT_ONCE = 256


def score_coherence(top: DenseBatch, corpus: CorpusFolder) -> dict[str, Any]:
    live = (column for column in top.vectors.T if (column > 0).sum() >= _LEADERS)
    leaders = [top.words[i] for column in live for i in np.argpartition(column, -_LEADERS)[-_LEADERS:]]
    ranks = _ranks_in(corpus, leaders)
    if not (ranks >= 0).any():
        return {"score": None, "coverage": 0.0}
    wanted, columns = np.unique(ranks, return_inverse=True)
    a, b = (columns.reshape(-1, _LEADERS)[:, side].ravel() for side in np.triu_indices(_LEADERS, 1))
    alone, together = np.zeros(len(wanted)), np.zeros(len(a))
    for lines in _incidence(corpus, wanted):
        meetings = (lines.T @ lines).sorted_indices()
        alone, together = alone + meetings.diagonal(), together + meetings[a, b]
    corpus.require_unchanged()
    alone, together = alone / corpus.manifest.lines, together / corpus.manifest.lines
    met = (together > 0) & (together < 1)
    npmi = np.log(together[met] / (alone[a] * alone[b])[met]) / -np.log(together[met])
    pairs = top.vectors.shape[1] * _LEADERS * (_LEADERS - 1) // 2
    return {"score": 100 * float(npmi.sum()) / pairs, "coverage": float((ranks >= 0).mean())}


def _ranks_in(corpus: CorpusFolder, words: list[str]) -> Array:
    """-1 for a word that the corpus lacks."""
    forms = list(map(corpus.manifest.tokenizer.normalize, words))
    wanted = set(forms)
    ranks = {word: rank for rank, (word, _) in enumerate(corpus.vocab()) if word in wanted}
    return np.array([ranks.get(form, -1) for form in forms], np.int64)


def _incidence(corpus: CorpusFolder, wanted: Array) -> Iterator[Any]:
    """Matrices with a 1 where a line holds one of the `wanted` ranks, which ascend."""
    unfinished = np.empty(0, np.uint32)  # the distinct words of the line that goes on in the next blocks
    for span in spans(corpus.shards.blocks, _BLOCKS_AT_ONCE):
        ids = np.concatenate([unfinished, corpus.shards.read_blocks(np.arange(*span)).ravel()])
        ends, present = np.flatnonzero(ids == END_OF_LINE), np.flatnonzero(np.isin(ids, wanted, kind="sort"))
        bounds = np.searchsorted(present, np.append(0, ends))
        unfinished, columns = np.unique(ids[present[bounds[-1] :]]), np.searchsorted(wanted, ids[present[: bounds[-1]]])
        lines = csr_array((np.ones(len(columns), np.int32), columns, bounds), shape=(len(ends), len(wanted)))
        lines.sum_duplicates()
        yield lines.minimum(1)
