"""Skip-gram: predict each word of a window from the vector c of the word at its centre.

    h = c          c += α · r · e          with e from `prediction`, which has no threshold here

Noise-contrastive estimation adds the centre's normaliser z to each logit, and then z += step · r · Σ g.
The pairs are dealt to LANES lanes in consecutive parts, so pairs that share negatives are far apart in the text.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT, LANES
from streamvec.kernels.compiler import Floats, Ids, IdTable, Matrix, bare_kernel, kernel
from streamvec.kernels.prediction import CONTEXT_RATE, NextRows, Parameters, Scores, luck, predict
from streamvec.kernels.sampling import Stream, deal
from streamvec.kernels.simd import load_line, rounded, splat, store
from streamvec.system.arrays import aligned


class Steps(NamedTuple):
    """Pairs, arranged for training. Each array has a row for each step."""

    centres: IdTable
    words: IdTable  # the neighbours, and then the negatives
    live: Ids  # how many lanes are filled


class NCETerms(NamedTuple):
    """What noise-contrastive estimation adds to the logits."""

    normalizers: Floats  # z, for each row
    step: float
    shifts: Matrix  # for each of the steps' words


_NONE = NCETerms(np.empty(0, np.float32), 0.0, np.empty((0, 0), np.float32))


@kernel
def pairs(stream: Stream) -> tuple[Ids, Ids]:
    """The centre and the neighbour of every pair."""
    centres = np.empty(np.int64(stream.before.sum()) + np.int64(stream.after.sum()), np.uint32)
    neighbours, count = np.empty_like(centres), 0
    for i in range(len(stream.words)):
        for other in range(i - stream.before[i], i + stream.after[i] + 1):
            if other != i:
                centres[count], neighbours[count] = stream.words[i], stream.words[other]
                count += 1
    return centres, neighbours


def arrange(centres: Ids, neighbours: Ids, draw_negatives: Callable[[int], IdTable]) -> Steps:
    targets, live = deal(neighbours)
    return Steps(deal(centres)[0], np.hstack([targets, draw_negatives(len(targets))]), live)


@bare_kernel
def _train(p: Parameters, steps: Steps, nce: NCETerms, hidden: Floats, scores: Scores) -> float:
    width, loss = len(p.low), 0.0
    (centres, words, live), z = steps, nce.normalizers
    for i in range(len(words)):
        after, random = min(i + 1, len(words) - 1), luck(p, scores, i)
        for lane in range(live[i]):
            row = p.rows[centres[i, lane]]
            for j in range(0, width, ALIGNMENT):
                store(hidden, j * LANES + lane * ALIGNMENT, load_line(row, p.inputs + j))
        if len(z):
            for lane in range(live[i]):
                scores.offsets[lane] = z[centres[i, lane]]
            for column in range(words.shape[1]):
                scores.shifts[column] = nce.shifts[i, column]
        loss += predict(p, True, words[i], NextRows(words[after], centres[after]), live[i], hidden, scores, random)
        for lane in range(live[i]):
            row, rate = p.rows[centres[i, lane]], p.constants[centres[i, lane], CONTEXT_RATE]
            step = splat(p.context_step * rate)
            for j in range(0, width, ALIGNMENT):
                error = load_line(hidden, j * LANES + lane * ALIGNMENT)
                store(row, p.inputs + j, rounded(load_line(row, p.inputs + j) + step * error, random))
            if len(z):
                for at in range(lane, (1 + words.shape[1] - LANES) * LANES, LANES):
                    z[centres[i, lane]] += nce.step * rate * scores.values[at]
    return loss


def train(p: Parameters, steps: Steps, nce: NCETerms = _NONE) -> tuple[float, int]:
    """Train on every pair. Return the summed loss, and the number of pairs."""
    width = len(p.low)
    scores = Scores.of(steps.words.shape[1] - LANES, width)
    return _train(p, steps, nce, aligned(LANES * width), scores), int(steps.live.sum())
