"""From a run's rows to a snapshot of the vectors that users get."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamvec.corpus.vocabulary import Vocabulary
from streamvec.models.layout import RunState
from streamvec.models.rule import Rule
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.training.job import Job
from streamvec.training.run.checkpoints import INHERITED, WarmStart
from streamvec.training.run.rows import Mapped, Part, Rows
from streamvec.training.run.snapshots import SPELLING_ARRAY, draft_snapshot
from streamvec.workers.pool import Pool


def all_rows(rule: Rule[Any], parts: list[Part], state: RunState, start: WarmStart | None, done: float) -> Rows:
    """The rows of these trained parts, and after a warm start also those of every other word, as they began.

    `done` is the fraction of the run. The rows that began so are scaled as training would have scaled them.
    """
    is_trained = state.trained if done < 1 else None  # the last checkpoint has zeros for the words that are not
    if start is None:
        return Rows(tuple(parts), is_trained)
    first = rule.new_state(np.zeros, len(state.trained)).load(start.state())
    grown = partial(rule.layout.scaled, rule.growth(first, state.model, done))
    trained, begun, inherited = sum(part.words for part in parts), start.rows(), start.rows(INHERITED)
    waiting = Part(Mapped(begun.source, grown), begun.words - trained, trained)  # cold words that are not yet fitted
    inherited = Part(Mapped(inherited.source, grown), inherited.words)
    return Rows((*parts, waiting, inherited), is_trained, start.order_in(start.folder))


@contextmanager
def dense_matrix(pool: Pool, job: Job, rows: Rows) -> Iterator[DenseMatrix]:
    """The rows, for the pool's workers to visit."""
    folder = job.output / "working"
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        yield matrix_in(Path(scratch), pool, job, rows)


def matrix_in(scratch: Path, pool: Pool, job: Job, rows: Rows) -> DenseMatrix:
    vocabulary, parallel_map = Vocabulary(job.output / "vocabulary"), partial(pool.map, queued=True)
    return DenseMatrix(rows.read, vocabulary, list(job.batches(rows.words)), scratch, parallel_map, pool.size)


def draft_vectors(pool: Pool, job: Job, rows: Rows, state: RunState, epoch: int, folder: Path) -> Callable[[], None]:
    """Export the rows to a snapshot, and return the function that completes it."""
    with dense_matrix(pool, job, rows) as matrix:
        pipeline = job.rule.pipeline(state.model, matrix)
        arrays = {name: values.copy() for name, values in pipeline.arrays.items()}  # since training goes on
        exporter = pipeline.fitted(matrix, is_final=epoch == job.settings.epochs)
        if exporter.spelling:
            arrays[SPELLING_ARRAY] = np.frombuffer(exporter.spelling, np.uint8)
        return draft_snapshot(folder, epoch, (matrix.words, pipeline.dim), matrix.scan(exporter.vectors_of), arrays)
