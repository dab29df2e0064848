"""Sparse CBOW's objective by plain SGD. Each update of a predicted word takes the penalty's subgradient:

    w += α · (g·h - λ / count(w) · sign(w))

So λ weighs as it does in `--rule paper`. A step crosses zero, but does not land on it.
"""

import numba
import numpy as np

from baselines.counts import WINDOW, passages
from streamvec.corpus.corpus import Corpus

_NEGATIVES, _SAMPLE, _STEP = 10, 1e-4, 0.05


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def _descend(
    ids: np.ndarray, lines: np.ndarray, noise: np.ndarray, l1: np.ndarray, rows: np.ndarray, steps: np.ndarray
) -> None:
    for i in numba.prange(len(ids)):
        radius = np.random.randint(1, WINDOW + 1)
        window = range(max(np.int64(i) - radius, 0), min(np.int64(i) + radius + 1, len(ids)))
        contexts = [ids[at] for at in window if at != i and lines[at] == lines[i]]
        if not contexts:
            continue
        h, back = np.zeros(rows.shape[2], np.float32), np.zeros(rows.shape[2], np.float32)
        for context in contexts:
            for j in range(len(h)):
                h[j] += rows[1, context, j] * np.float32(1 / len(contexts))
        for n in range(1 + _NEGATIVES):
            word = noise[np.random.randint(len(noise))] if n else ids[i]
            w, logit = rows[0, word], np.float32(0)
            for j in range(len(h)):
                logit += w[j] * h[j]
            g, pull = np.float32(steps[i] * ((n == 0) - 1 / (1 + np.exp(-logit)))), steps[i] * l1[word]
            for j in range(len(h)):
                back[j] += g * w[j]
                w[j] += g * h[j] - pull * np.sign(w[j])
        for context in contexts:
            for j in range(len(h)):
                rows[1, context, j] += back[j] * np.float32(1 / len(contexts))


def train(corpus: Corpus, words: int, dim: int, epochs: int, l1: float) -> np.ndarray:
    random, counts = np.random.default_rng(0), corpus.vocabulary.read(0, words).counts
    ratios, odds = _SAMPLE * counts.sum() / counts, counts**0.75
    noise = random.choice(words, 1_000_000, p=odds / odds.sum()).astype(np.int32)
    rows, done = np.zeros((2, words, dim), np.float32), 0
    rows[1] = (random.random((words, dim)) - 0.5) / dim
    for _ in range(epochs):
        for ids, lines in passages(corpus, words):
            kept = np.flatnonzero(random.random(len(ids)) < (np.sqrt(ratios) + ratios)[ids])
            steps = (_STEP * (1 - (done + kept) / (epochs * counts.sum()))).astype(np.float32)
            _descend(ids[kept], lines[kept], noise, (l1 / counts).astype(np.float32), rows, steps)
            done += len(ids)
    return rows[0]
