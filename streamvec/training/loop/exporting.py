"""From the rows to a snapshot of the vectors that users get."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from streamvec.corpus.vocabulary import Vocabulary
from streamvec.models.frequencies import COMMON_WORDS
from streamvec.models.layout import State
from streamvec.sparsifying.blending import Blend, ContextEstimate, Estimate
from streamvec.sparsifying.matrix import DenseMatrix, Exporter
from streamvec.sparsifying.spelling import SpellingEstimate, fit_spelling
from streamvec.system.arrays import Array
from streamvec.system.workers.pool import Pool
from streamvec.training.paging.table import ParameterTable
from streamvec.training.planning.job import Job
from streamvec.training.run.checkpoints import WARM_START_FOLDER, WarmStart
from streamvec.training.run.snapshots import SPELLING_ARRAY, draft_snapshot
from streamvec.training.warm_start import with_inherited


@contextmanager
def dense_matrix(job: Job, table: ParameterTable, pool: Pool, folder: Path) -> Iterator[DenseMatrix]:
    """The table's rows, for the pool's workers to visit. It has a scratch folder inside `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        yield matrix_in(Path(scratch), job, table, pool)


def matrix_in(scratch: Path, job: Job, table: ParameterTable, pool: Pool) -> DenseMatrix:
    vocabulary, parallel_map = Vocabulary(job.output / "vocabulary"), partial(pool.map, queued=True)
    return DenseMatrix(table.read_finite, vocabulary, list(table.batches()), scratch, parallel_map, pool.size)


def draft_vectors(
    job: Job, table: ParameterTable, state: State, pool: Pool, epoch: int, folder: Path
) -> Callable[[], None]:
    """Export the rows to a snapshot, and return the function that completes it.

    Only the last snapshot is fitted to all rows, and blended. One during a dense start gets axes of its own.
    """
    rule, epochs = job.rule, job.settings.schedule.epochs
    start = WarmStart(job.output / WARM_START_FOLDER) if job.settings.parent else None
    with dense_matrix(job, with_inherited(table, start, state, epoch / epochs), pool, folder) as matrix:
        if job.settings.predates_rotation(epoch):
            rotation, state = rule.rotation(matrix, provisional=True), job.new_state().load(state.arrays())
            rotation.seed(state)
            matrix = matrix.mapped(rotation.rows)
        arrays = {name: values.copy() for name, values in rule.snapshot_arrays(state).items()}
        exporter = rule.exporter(state, matrix if epoch == epochs else matrix.sample())
        if epoch == epochs:
            exporter = _blended(job, exporter, matrix, arrays)
        return draft_snapshot(folder, epoch, (matrix.words, rule.dim), matrix.scan(exporter), arrays)


def _blended(job: Job, exporter: Exporter, matrix: DenseMatrix, arrays: dict[str, Array]) -> Exporter:
    """The exporter with the rule's blends. A spelling table is added to the snapshot's `arrays`."""
    rule, blending, estimates = job.rule, job.rule.blending, list[Estimate]()
    signed, prune = job.settings.options.get("signed", True), job.settings.options.get("prune") or 0
    if weight := blending.context_weight:
        contexts_of = partial(rule.layout.view, "context")
        estimates.append(ContextEstimate.fitted(matrix.first(COMMON_WORDS), contexts_of, exporter, rule.dim, weight))
    if blending.spelling:
        arrays[SPELLING_ARRAY] = np.frombuffer(fit_spelling(matrix, exporter, rule.dim, signed).to_bytes(), np.uint8)
        estimates.append(SpellingEstimate(matrix.share(arrays[SPELLING_ARRAY]), blending.spelling_weight or 0))
    return Blend(exporter, rule.dim, signed, estimates, blending.shortening, prune) if estimates else exporter
