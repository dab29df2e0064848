"""Time the CBOW kernel on a finished run's rows, beside what the machine allows. Prints words/s as JSON.

It is a process of its own, because Numba fixes its target on import.
"""

import argparse
import json
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from operator import call
from pathlib import Path
from statistics import median

import numba
import numpy as np

from streamvec.corpus.corpus import BLOCK, Corpus
from streamvec.kernels import ALIGNMENT, LANES, cbow, padded
from streamvec.kernels.compiler import Floats, Halves, Ids
from streamvec.kernels.simd import WIDTH, add_lanes, load_lanes, load_line, prefetch, splat, store, total
from streamvec.models.sgd import Slice
from streamvec.system.arrays import aligned
from streamvec.system.stopping import Deadline
from streamvec.training.budget import LONGEST_SLICE
from streamvec.training.planning import plan
from streamvec.training.request import Request
from streamvec.training.rounds import CorpusSampler
from streamvec.training.run.run import Run
from streamvec.training.working_set import WorkingSet
from streamvec.workers.local import open_pool
from streamvec.workers.shared import worker_numbering

SLICES = 60
CACHED_ROWS = 64
AHEAD = 8  # rows
kernel = numba.njit(nogil=True, _nrt=False)


@kernel
def multiply_add(start: Floats, count: int) -> float:
    """`count` multiplications and additions of floats that never leave the registers."""
    first, second, factor = load_lanes(start, 0), splat(start[1]), splat(start[0])
    third, fourth, fifth = splat(start[2]), splat(start[3]), splat(start[4])
    for _ in range(count // (WIDTH * (LANES + 4))):
        first, second = first * factor + factor, second * factor + factor
        third, fourth, fifth = third * factor + factor, fourth * factor + factor, fifth * factor + factor
    return total(add_lanes(first) + second + third + fourth + fifth)


@kernel
def touch(vectors: Halves, ids: Ids) -> None:
    """Read and write each of these, fetching ahead."""
    for i in range(len(ids) - AHEAD):
        vector, ahead = vectors[ids[i]], vectors[ids[i + AHEAD]]
        for j in range(0, len(vector), ALIGNMENT):
            store(vector, j, load_line(vector, j) + 1e-9)
            prefetch(ahead, j)


def words_per_second(kinds: dict[str, Sequence[Callable[[], object]]], threads: int) -> dict[str, float]:
    """The kinds take turns, and the first turn does not count."""

    def once(tasks: Sequence[Callable[[], object]]) -> float:
        began = time.perf_counter()
        list(executor.map(call, tasks))
        return SLICES * LONGEST_SLICE * BLOCK / (time.perf_counter() - began)

    with ThreadPoolExecutor(threads, initializer=worker_numbering()) as executor:
        turns = [{name: once(tasks) for name, tasks in kinds.items()} for _ in range(4)]
    return {name: median(turn[name] for turn in turns[1:]) for name in kinds}


def measure(corpus: Corpus, run: Run, threads: int) -> dict[str, float]:
    job = plan(corpus, run.path, Request.of(resume=True, workers=threads, memory="1T"), Deadline(None)).job
    rule, negatives, random = job.rule, job.config.model.negatives, np.random.default_rng(0)
    stage, dim = rule.stages[-1], job.config.model.dim
    with open_pool(1, job.kernels, print, job.plan.memory) as pool:
        working = WorkingSet.allocate(job, pool.shared.allocate)
        working.prepare(job)
        checkpoint = run.checkpoint(run.checkpoints.numbers()[-1])
        working.rows[: job.hot] = checkpoint.rows().source.read(0, job.hot)
        working.reset_copies()
        working.state.load(checkpoint.state())
        space, text = working.space, CorpusSampler.of(job)
        blocks = random.integers(corpus.shards.blocks, size=(SLICES, LONGEST_SLICE))
        draws = [space.noise.sampler(key, negatives) for key in range(SLICES)]
        work = [Slice(text.sample(0, each), draw, 0, 0.95) for each, draw in zip(blocks, draws, strict=True)]

        def rows_of(part: Slice) -> Ids:
            """Each position has a target, a context vector and its share of negatives. A vector is half a row."""
            words = part.stream.words
            drawn = part.draw_negatives(len(words) // LANES)
            return random.permutation(np.concatenate([2 * words, 2 * words + 1, 2 * drawn.ravel()]))

        def in_cache(part: Slice) -> Callable[[], object]:
            rows = aligned(CACHED_ROWS, rule.layout.width, dtype=np.float16)
            rows[:] = space.rows[:CACHED_ROWS]
            p = rule.sgd.parameters(
                rows,
                rule.layout.columns("context"),
                space.constants,
                part,
                -np.inf,
                space.state.thresholds,
            )
            stream, draw = part.stream, part.draw_negatives
            return partial(
                cbow.train, p, stream._replace(words=stream.words % CACHED_ROWS), lambda n: draw(n) % CACHED_ROWS
            )

        def apart(part: Slice) -> None:
            if not hasattr(own, "rows"):
                own.rows = aligned(*space.rows.shape, dtype=np.float16)
                own.rows[:] = space.rows
            stage.train(replace(space, rows=own.rows), part)

        own = threading.local()
        vectors, used = space.rows.view(np.uint16).reshape(-1, padded(dim)), [rows_of(part) for part in work]
        per_position = 3 * (1 + negatives) * dim  # a score, an update and an error for each word
        start = np.linspace(0.5, 0.9, LANES * ALIGNMENT, dtype=np.float32)
        tasks = {
            "arithmetic alone": [partial(multiply_add, start, per_position * len(w.stream.words)) for w in work],
            "as many random rows alone": [
                partial(touch, vectors, random.integers(len(vectors), size=len(ids), dtype=np.uint32)) for ids in used
            ],
            "the job's own rows alone": [partial(touch, vectors, ids) for ids in used],
            "the kernel, with every row in the cache": [in_cache(part) for part in work],
            "the kernel, with no row shared between cores": [partial(apart, part) for part in work],
            "the kernel, with every row shared": [partial(stage.train, space, part) for part in work],
            "the kernel": [partial(working._train_on_copy, stage, part) for part in work],
        }
        return words_per_second(tasks, threads)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    print(json.dumps(measure(Corpus(options.corpus), Run(options.run), options.threads)))
