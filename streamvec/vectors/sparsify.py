"""`sparsify`: a store of sparse vectors with readable dimensions, from anyone's dense ones.

Atoms are fitted to the most frequent words, and each word keeps its largest projections onto them. Atoms do not compete
for a word, as they do in ℓ1 sparse coding, so similar words go on sharing atoms and analogies survive.
The input is read once, into a scratch folder, and every later step streams over that.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.config.defaults import ATOMS, CODE_SPARSITY
from streamvec.config.option import plain
from streamvec.config.units import MIB
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.errors import StreamvecError, explained, require, require_number, require_whole
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.models.frequencies import COMMON_WORDS
from streamvec.models.model import SPELLING_WEIGHT
from streamvec.sparsifying.matrix import DenseMatrix
from streamvec.sparsifying.pipeline import Exporter, coding
from streamvec.sparsifying.projecting import Projection
from streamvec.sparsifying.rotation import centring, readable_axes
from streamvec.store.file import is_lmdb, open_file
from streamvec.store.records import Precision, require_precision
from streamvec.store.vectors import MAX_DIM, Batch, SparseRows, batch_words
from streamvec.store.writer import Description, write_store
from streamvec.system import locks
from streamvec.system.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.system.atomic import StrPath, clear, hidden_sibling, publishing
from streamvec.text.streams import Decoding, Errors, source_name
from streamvec.vectors.export import found_content, open_native, require_store_name
from streamvec.vectors.importing import ForeignFile, words_to_keep
from streamvec.workers.local import open_pool
from streamvec.workers.pool import Pool, fit_workers, interpreter_bytes, memory_budget

_ITERATIONS = 20
_WRITER_BYTES, _WORKER_BYTES = 150 * MIB, 32 * MIB  # for a band of the store; for a batch, or a part of the spelling
_FITTED_WORDS = 200_000  # of a sorted file
_UNKNOWN_COUNT = 30  # for every word of a sorted file. Less gains syntactic analogies, and loses semantic ones.
_GOLDEN = (5**0.5 - 1) / 2  # whose multiples, modulo 1, are spread evenly


def sparsify(
    vectors: StrPath,
    output: StrPath,
    *,
    dim: int = ATOMS,
    sparsity: float = CODE_SPARSITY,
    spelling: bool = True,
    max_vocab: int | None = None,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    skip_bad_rows: bool = False,
    precision: Precision = 16,
    index: bool = True,
    memory: str | int | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write a store of sparse, non-negative vectors, from a run, a store, or any file that `import_vectors` reads.

    The file's order is taken for that of frequency, unless it is sorted.
    `spelling` blends in what words' spellings suggest, and keeps the table for guessing.
    """
    output, progress, dim, sparsity = Path(output), progress or default_listener, plain(dim), plain(sparsity)
    require_whole("--dim", dim, 2, MAX_DIM)
    require_number("--sparsity", sparsity, zero=True, below=1)
    require(isinstance(spelling, bool), f"--spelling must be True or False, not {spelling!r}.")
    require_whole("--max-vocab", 1 if max_vocab is None else max_vocab)
    require_precision(precision)
    require_store_name(output)
    foreign = ForeignFile(os.fspath(vectors), Decoding.of(encoding, errors), output.absolute().parent, skip_bad_rows)
    with explained(f"write the store {output}"), locks.writing(output), ExitStack() as stack:
        if found_content(output) is not None and not force:
            raise StreamvecError(f"{output} exists. Add --force to replace it.")
        with _open_source(foreign, max_vocab, progress) as source:
            workers = fit_workers(None, memory_budget(memory), partial(_memory_for, dim, source.about.dim))
            copy = _DenseCopy(stack.enter_context(_scratch(output)), source.about.dim)
            is_ranked = source.about.provenance.get("ranked", True)
            has_counts = copy.write(source.batches, is_ranked)
        foreign.warn(progress)

        pool = stack.enter_context(open_pool(workers, ["axes"], progress))
        fitted_to = (copy if is_ranked else copy.sampled()).matrix(dim, pool, workers)
        exporter = _fit(fitted_to, source_name(foreign.source), dim, sparsity, spelling, progress)
        matrix = copy.matrix(dim, pool, workers)
        options = {"dim": dim, "sparsity": sparsity, "spelling": spelling}
        about = source.about._replace(
            dim=dim, provenance=source.about.provenance | {"options": options}, spelling=exporter.spelling
        )
        with publishing(output) as draft:
            write_store(draft, _coded(matrix, exporter, has_counts, progress), about, precision, index)
        reached = open_file(output).manifest.sparsity
        if abs(reached - sparsity) > 0.01:
            why = "Negative values become zeros too." if reached > sparsity else "Each word keeps at least one value."
            progress(Notice(f"The vectors have {reached:.1%} zeros, not {sparsity:.1%}. {why}", warning=True))
    return output


def _memory_for(dim: int, width: int, workers: int) -> int:
    fitting = 32 * dim * width + 32 * width**2 + 12 * dim**2  # the atoms, their whitening, and their order
    return interpreter_bytes(workers) + max(_WRITER_BYTES, fitting) + workers * (_WORKER_BYTES + 16 * dim * width)


class _Source(NamedTuple):
    batches: Iterator[Batch]
    about: Description


@contextmanager
def _open_source(foreign: ForeignFile, max_vocab: int | None, progress: Listener) -> Iterator[_Source]:
    with ExitStack() as stack:
        with explained(f"read {foreign.source}"):
            path = Path(foreign.source)
            is_ours = path.is_dir() or is_lmdb(path)
            native = stack.enter_context(open_native(path)) if is_ours else None
        batches, order = words_to_keep((native or foreign).batches(), foreign.source, max_vocab, "reading", progress)
        provenance = {"sparsified_from": ascii(path.name)[1:-1]} | order
        own = native.about if native else Description(foreign.dim, None, {})
        about = Description(own.dim, own.tokenizer, provenance, phrases=own.phrases, inherited=own.inherited)
        yield _Source(batches, about)


@contextmanager
def _scratch(output: Path) -> Iterator[Path]:
    folder = hidden_sibling(output, "work")
    clear(folder)  # of an attempt that was killed
    try:
        yield folder
    finally:
        clear(folder)


@dataclass(frozen=True)
class _DenseCopy:
    """The input's words and vectors, in files that can be read by rank."""

    folder: Path
    width: int

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.folder)

    @property
    def _values(self) -> ArrayFile:
        return ArrayFile(self.folder / "dense.npy", "<f4")

    def write(self, batches: Iterator[Batch], is_ranked: bool) -> bool:
        """Return whether the input has counts. Otherwise the copy gets those typical of each rank, or equal ones."""
        vocabulary, has_counts = Vocabulary.create(self.folder), True
        for words, counts, rows in batches:
            offsets = offsets_of(np.array(list(map(len, words))))
            vocabulary.append(Words(np.frombuffer(b"".join(words), np.uint8), offsets, counts))
            self._values.append(rows.to_dense(self.width).ravel())
            has_counts &= bool(counts.all())
        if not has_counts:
            total = len(vocabulary)
            for start, stop in spans(total, BATCH):
                zipf = 5 * (total / np.arange(start + 1, stop + 1)) ** 1.5  # as steep as the law is in its tail
                vocabulary.counts.write(start, zipf if is_ranked else np.full(stop - start, _UNKNOWN_COUNT))
        return has_counts

    def read(self, start: int, stop: int) -> Array:
        return self._values.read(start * self.width, stop * self.width).reshape(-1, self.width)

    def matrix(self, dim: int, pool: Pool, workers: int) -> DenseMatrix:
        batches = list(spans(len(self.vocabulary), batch_words(max(dim, self.width))))
        return DenseMatrix(self.read, self.vocabulary, batches, self.folder, partial(pool.map, queued=True), workers)

    def sampled(self) -> "_DenseCopy":
        """A copy of as many words as fitting uses, in which each COMMON_WORDS in turn come from all over this one."""
        total, sample = len(self.vocabulary), _DenseCopy(self.folder / "sample", self.width)

        def batches() -> Iterator[Batch]:
            for first in range(0, min(total, _FITTED_WORDS), COMMON_WORDS):
                for start, stop in spans(total, batch_words(self.width)):
                    places = np.arange(start, stop) * _GOLDEN % 1 * total
                    chosen = (first <= places) & (places < first + COMMON_WORDS)
                    if chosen.any():
                        words, rows = self.vocabulary.read(start, stop), SparseRows.from_dense(self.read(start, stop))
                        yield Batch(words.spellings(), words.counts, rows).filtered(chosen)

        sample.write(batches(), is_ranked=False)
        return sample


def _fit(matrix: DenseMatrix, name: str, dim: int, sparsity: float, spelling: bool, progress: Listener) -> Exporter:
    if matrix.words < 10 * dim:
        advice = f"Give a --dim of {max(matrix.words // 10, 2):,} or less."
        message = f"{dim:,} dimensions are many for {matrix.words:,} words, so some will be twins. {advice}"
        progress(Notice(message, warning=True))
    progress(Progress("fitting", 0, 2, "steps"))
    common = matrix.first(COMMON_WORDS)
    atoms = matrix.share(readable_axes(common, np.asarray, _ITERATIONS, dim))
    progress(Progress("fitting", 1, 2, "steps"))
    pipeline = coding(centring(common, np.asarray), Projection(atoms, sparsity))
    exporter = replace(pipeline, spelling_weight=SPELLING_WEIGHT if spelling else None).fitted(matrix)
    if not any(len(rows.values) for rows in common.scan(exporter.vectors_of)):
        effect = "so there is nothing to tell them apart by"
        raise StreamvecError(f"The vectors of {name} all point the same way, {effect}.")
    return exporter


def _coded(matrix: DenseMatrix, exporter: Exporter, has_counts: bool, progress: Listener) -> Iterator[Batch]:
    for (start, stop), rows in zip(matrix.batches, matrix.scan(exporter.vectors_of), strict=True):
        words = matrix.vocabulary.read(start, stop)
        yield Batch(words.spellings(), words.counts * has_counts, rows)
        progress(Progress("coding", stop, matrix.batches[-1][1], "words"))
