"""From the rows to a snapshot of the vectors that users get."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from streamvec.corpus.vocabulary import Vocabulary
from streamvec.models.frequencies import COMMON_WORDS
from streamvec.models.layout import State
from streamvec.run.checkpoints import WARM_START_FOLDER, WarmStart
from streamvec.run.snapshots import SPELLING_ARRAY, draft_snapshot
from streamvec.sparsifying.blending import Blend, ContextEstimate, Estimate
from streamvec.sparsifying.matrix import DenseMatrix, Exporter
from streamvec.sparsifying.spelling import SpellingEstimate, fit_spelling
from streamvec.training.paging.table import ParameterTable
from streamvec.training.planning.job import Job
from streamvec.training.warm_start import with_inherited
from streamvec.workers.pool import Pool


def dense_matrix(job: Job, table: ParameterTable, pool: Pool) -> DenseMatrix:
    """The table's rows, for the pool's workers to visit."""
    vocabulary = Vocabulary(job.output / "vocabulary")
    return DenseMatrix(table.read_finite, vocabulary, list(table.batches()), partial(pool.map, queued=True), pool.size)


def draft_vectors(
    job: Job, table: ParameterTable, state: State, pool: Pool, epoch: int, folder: Path
) -> Callable[[], None]:
    """Export the rows to a snapshot, and return the function that completes it.

    Only the last snapshot is fitted to all rows, and blended. One during a dense start gets axes of its own.
    """
    rule, epochs = job.rule, job.settings.schedule.epochs
    start = WarmStart(job.output / WARM_START_FOLDER) if job.settings.parent else None
    matrix = dense_matrix(job, with_inherited(table, start, state, epoch / epochs), pool)
    if job.settings.predates_rotation(epoch):
        matrix = matrix.mapped(rule.rotation(matrix, provisional=True))
    exporter = rule.exporter(state, matrix if epoch == epochs else matrix.sample())
    arrays = {name: values.copy() for name, values in rule.snapshot_arrays(state).items()}
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if epoch == epochs:
            exporter = _blended(job, exporter, matrix, table_file := Path(scratch, "spelling"))
            arrays |= {SPELLING_ARRAY: np.fromfile(table_file, np.uint8)} if rule.blending.spelling else {}
        return draft_snapshot(folder, epoch, (matrix.words, rule.dim), matrix.scan(exporter), arrays)


def _blended(job: Job, exporter: Exporter, matrix: DenseMatrix, table_file: Path) -> Exporter:
    """The exporter with the rule's blends. A spelling table is written to `table_file`, whose folder is for scratch."""
    rule, blending, estimates = job.rule, job.rule.blending, list[Estimate]()
    signed = job.settings.options.get("signed", True)
    if weight := blending.context_weight:
        contexts_of = partial(rule.layout.view, "context")
        estimates.append(ContextEstimate.fitted(matrix.first(COMMON_WORDS), contexts_of, exporter, rule.dim, weight))
    if blending.spelling:
        table_file.write_bytes(fit_spelling(matrix, exporter, rule.dim, signed, table_file.parent).to_bytes())
        estimates.append(SpellingEstimate(table_file, blending.spelling_weight or 0))
    prune = job.settings.options.get("prune") or 0
    return Blend(exporter, rule.dim, signed, estimates, blending.shortening, prune) if estimates else exporter
