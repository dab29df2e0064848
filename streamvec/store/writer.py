"""Writing a store from a stream of vectors in rank order, one band of ranks in memory at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import numpy as np
import xxhash

from streamvec.arrays import Array, offsets_of
from streamvec.errors import StreamvecError
from streamvec.store import records
from streamvec.store.file import (
    BAND_KEY,
    INDEX_KEY,
    LENGTHS,
    MANIFEST_KEY,
    OFFSETS,
    SCALES,
    TABLES,
    TEXT,
    StoreManifest,
    seal,
)
from streamvec.store.records import SparseRows
from streamvec.store.sorting import ExternalSorter, Pair
from streamvec.tokenizer import Tokenizer
from streamvec.units import MIB

BAND_WORDS = 1 << 16  # so that a rank within a band takes 16 bits
BAND_VALUES = 3 << 20


class Batch(NamedTuple):
    words: list[bytes]
    counts: Array
    rows: SparseRows


class _Band:
    def __init__(self, first_rank: int) -> None:
        self.first_rank, self.nonzeros = first_rank, 0
        self.words: list[bytes] = []
        self.records: list[bytes] = []
        self._columns: list[tuple[Array, ...]] = []

    def has_room(self, batch: Batch) -> bool:
        words, nonzeros = len(self.words) + len(batch.words), self.nonzeros + len(batch.rows.values)
        return not self.words or (words <= BAND_WORDS and nonzeros <= BAND_VALUES)

    def add(self, batch: Batch) -> None:
        rows, scales = records.quantize(batch.rows)
        owners = rows.row_numbers()
        lengths = np.sqrt(np.bincount(owners, np.square(rows.values, dtype=np.float64), len(scales))).astype("<f4")
        self._columns.append((scales, lengths, rows.indices, (owners + len(self.words)).astype("<u2"), rows.values))
        self.records += records.pack(self.first_rank + len(self.words), batch.counts, rows, scales)
        self.words += batch.words
        self.nonzeros += len(rows.values)

    def write(self, tables: "_Tables", number: int, dim: int) -> None:
        scales, lengths, dims, owners, values = map(np.concatenate, zip(*self._columns, strict=True))
        offsets = offsets_of(np.array([len(word) for word in self.words])).astype("<u4")
        blobs = {TEXT: b"".join(self.words), OFFSETS: offsets, SCALES: scales, LENGTHS: lengths}
        tables.append(b"bands", ((BAND_KEY.pack(number, part), bytes(blob)) for part, blob in blobs.items()))
        order = np.argsort(dims, kind="stable")
        columns = (order[start:stop] for start, stop in pairwise(offsets_of(np.bincount(dims, minlength=dim))))
        postings = (owners[column].tobytes() + values[column].tobytes() for column in columns)
        tables.append(b"index", ((INDEX_KEY.pack(number, d), blob) for d, blob in enumerate(postings) if blob))


class _Tables:
    """Keys arrive in order, so LMDB fills its pages."""

    def __init__(self, environment: lmdb.Environment, path: Path) -> None:
        self._environment, self._path = environment, path
        self._tables = {name: environment.open_db(name) for name in TABLES}
        self.content = xxhash.xxh3_128()

    def append(self, table: bytes, pairs: Iterable[Pair]) -> None:
        pending: list[Pair] = []
        size = 0
        for key, value in pairs:
            pending.append((key, value))
            self.content.update(key + value)
            if (size := size + len(key) + len(value) + 100) > 4 * MIB:
                self._commit(table, pending, size)
                pending, size = [], 0
        self._commit(table, pending, size)

    def _commit(self, table: bytes, pairs: list[Pair], size: int) -> None:
        # Mapping anew also lets go of the pages read so far.
        self._environment.set_mapsize((self._path.stat().st_size + 4 * size) // MIB * MIB + 16 * MIB)
        with self._environment.begin(self._tables[table], write=True) as transaction:
            given, added = transaction.cursor().putmulti(pairs, append=True)
        if added != given:  # LMDB skips a key that is out of order without a word
            raise StreamvecError("The vocabulary holds a word twice, so it is damaged.")


def _bands(batches: Iterable[Batch]) -> Iterator[_Band]:
    band = _Band(0)
    for batch in batches:
        if not band.has_room(batch):
            yield band
            band = _Band(band.first_rank + len(band.words))
        band.add(batch)
    yield band


def write_store(
    path: Path, batches: Iterable[Batch], dim: int, tokenizer: Tokenizer | None, provenance: dict[str, Any]
) -> None:
    """A batch has at most BAND_WORDS words."""
    options: dict[str, Any] = {"subdir": False, "lock": False, "sync": False, "readahead": False, "mode": 0o666}
    try:
        with (
            lmdb.open(str(path), max_dbs=len(TABLES), lib_version=0, **options) as environment,
            tempfile.TemporaryFile(dir=path.parent) as scratch,
        ):
            tables, sorter, starts, nonzeros = _Tables(environment, path), ExternalSorter(scratch), [0], 0
            for number, band in enumerate(_bands(batches)):
                band.write(tables, number, dim)
                sorter.add_run(zip(band.words, band.records, strict=True))
                starts.append(band.first_rank + len(band.words))
                nonzeros += band.nonzeros
                del band  # before the next is built
            tables.append(b"records", sorter)
            manifest = StoreManifest(
                id=tables.content.hexdigest(),
                words=starts[-1],
                dim=dim,
                nonzeros=nonzeros,
                bands=starts,
                tokenizer=tokenizer,
                provenance=provenance,
            )
            tables.append(b"meta", [(MANIFEST_KEY, manifest.encode())])
    except lmdb.Error as error:
        raise OSError(str(error)) from error
    seal(path)
