"""Skip-gram: predict each word of a window from the context vector of the word at its centre.

    h = c          c += α · r · e          with e from `prediction`

Noise-contrastive estimation adds the centre's normaliser z to each logit, and then z += step · r · Σ g.
The pairs are dealt to LANES lanes in consecutive parts, so pairs that share negatives are far apart in the text.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamvec.kernels import ALIGNMENT, LANES
from streamvec.kernels.compiler import Floats, Ids, IdTable, Matrix, bare_kernel, kernel
from streamvec.kernels.prediction import CONTEXT_RATE, Parameters, Scores, aligned, predict
from streamvec.kernels.sampling import Stream, deal
from streamvec.kernels.simd import load_line, splat, store


class Normalizers(NamedTuple):
    values: Floats  # z, for each row
    step: float


_NONE = Normalizers(np.empty(0, np.float32), 0.0)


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


@bare_kernel
def _train(
    p: Parameters, centres: IdTable, steps: IdTable, live: Ids, z: Normalizers, vectors: Matrix, scores: Scores
) -> float:
    hidden, errors, width, loss = vectors[0], vectors[1], vectors.shape[1] // LANES, 0.0
    for i in range(len(steps)):
        for lane in range(live[i]):
            row = p.rows[centres[i, lane]]
            for j in range(0, width, ALIGNMENT):
                store(hidden, j * LANES + lane * ALIGNMENT, load_line(row, width + j))
            if len(z.values):
                scores.offsets[lane] = z.values[centres[i, lane]]
        loss += predict(p, steps[i], steps[min(i + 1, len(steps) - 1)], live[i], hidden, errors, scores)
        for lane in range(live[i]):
            row, rate = p.rows[centres[i, lane]], p.constants[centres[i, lane], CONTEXT_RATE]
            step = splat(p.context_step * rate)
            for j in range(0, width, ALIGNMENT):
                error = load_line(errors, j * LANES + lane * ALIGNMENT)
                store(row, width + j, load_line(row, width + j) + step * error)
            if len(z.values):
                for at in range(lane, (1 + steps.shape[1] - LANES) * LANES, LANES):
                    z.values[centres[i, lane]] += z.step * rate * scores.values[at]
    return loss


def train(
    p: Parameters, centres: Ids, neighbours: Ids, draw_negatives: Callable[[int], IdTable], z: Normalizers = _NONE
) -> tuple[float, int]:
    """Train on every pair. Return the summed loss, and the number of pairs."""
    targets, live = deal(neighbours)
    negatives, width = draw_negatives(len(targets)), p.rows.shape[1] // 2
    steps, scores = np.hstack([targets, negatives]), Scores.for_negatives(negatives.shape[1], width)
    return _train(p, deal(centres)[0], steps, live, z, aligned(2, LANES * width), scores), len(centres)
