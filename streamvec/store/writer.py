"""Writing a store from a stream of vectors in rank order, one band of ranks in memory at a time."""

import heapq
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import lmdb
import msgspec
import numpy as np
import xxhash

from streamvec.config.units import MIB
from streamvec.errors import StreamvecError
from streamvec.store import records
from streamvec.store.bands import index_blobs, word_blobs
from streamvec.store.file import (
    BAND_WORDS,
    INHERITED_KEY,
    MANIFEST_KEY,
    PHRASES_KEY,
    SPELLING_KEY,
    TABLES,
    StoreManifest,
    append_checksum,
    with_checksum,
)
from streamvec.store.records import Precision, Scaled
from streamvec.store.vectors import Batch
from streamvec.system.arrays import Array, spans
from streamvec.system.atomic import raise_write_error
from streamvec.text.phrases import Phrases
from streamvec.text.tokenizer import Tokenizer

Pair = tuple[bytes, bytes]
_PAGE_BYTES = 8192  # of each run, in memory during the merge
BAND_VALUES = 3 << 20


class ExternalSorter:
    """It sorts more records than memory holds: each run is sorted and written to scratch, and then all are merged."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._runs: list[tuple[int, int]] = []

    def add_run(self, pairs: Iterable[Pair]) -> None:
        run = sorted(pairs)
        page = _PAGE_BYTES * len(run) // sum(len(key) + len(value) for key, value in run) + 1
        start = self._scratch.tell()
        for span in spans(len(run), page):
            packed = msgspec.msgpack.encode(run[slice(*span)])
            self._scratch.write(len(packed).to_bytes(4) + packed)
        self._runs.append((start, self._scratch.tell()))

    def __iter__(self) -> Iterator[Pair]:
        return iter(heapq.merge(*(self._read(*run) for run in self._runs)))

    def _read(self, start: int, stop: int) -> Iterator[Pair]:
        while start < stop:
            self._scratch.seek(start)
            size = int.from_bytes(self._scratch.read(4))
            yield from msgspec.msgpack.decode(self._scratch.read(size), type=list[Pair])
            start += 4 + size


class Description(NamedTuple):
    """What a store records beside its vectors."""

    dim: int
    tokenizer: Tokenizer | None
    provenance: dict[str, Any]
    spelling: bytes | None = None  # the table
    phrases: Phrases = Phrases()
    inherited: bytes = b""  # a bit for each rank, lowest first
    names: Mapping[int, str] = {}


class _Band:
    def __init__(self, first_rank: int) -> None:
        self.first_rank, self.nonzeros = first_rank, 0
        self.words: list[bytes] = []
        self.records: list[bytes] = []
        self.counts: list[Array] = []
        self._parts: list[Scaled] = []

    def has_room(self, batch: Batch) -> bool:
        words, nonzeros = len(self.words) + len(batch.words), self.nonzeros + len(batch.rows.values)
        return not self.words or (words <= BAND_WORDS and nonzeros <= BAND_VALUES)

    def add(self, batch: Batch, dim: int, precision: Precision) -> None:
        scaled = Scaled.of(batch.rows, precision)
        self._parts.append(scaled)
        self.records += records.pack(self.first_rank + len(self.words), scaled, dim)
        self.words += batch.words
        self.counts.append(batch.counts.astype(np.uint64))
        self.nonzeros += len(scaled.rows.values)

    def take_vectors(self) -> Scaled:
        """All the band's vectors, of which it keeps no copy."""
        parts, self._parts = self._parts, []
        return Scaled.stack(parts)


class _Tables:
    """The tables of a store that is being written. Keys must arrive in order, so that LMDB fills its pages."""

    def __init__(self, environment: lmdb.Environment) -> None:
        self._environment = environment
        self._tables = {name: environment.open_db(name) for name in TABLES}

    @property
    def size(self) -> int:
        """The bytes up to the end of the last page."""
        return (self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"]

    def has_word(self, word: str) -> bool:
        with self._environment.begin(self._tables[b"records"]) as transaction:
            return transaction.get(records.key_of(word.encode())) is not None

    def append(self, table: bytes, pairs: Iterable[Pair]) -> None:
        pending: list[Pair] = []
        size = 0
        for key, value in pairs:
            pending.append((key, value if (table, key) == (b"meta", MANIFEST_KEY) else with_checksum(key, value)))
            size += len(key) + len(value) + 100
            if size > 4 * MIB:
                self._commit(table, pending, size)
                pending, size = [], 0
        self._commit(table, pending, size)

    def _commit(self, table: bytes, pairs: list[Pair], size: int) -> None:
        # Mapping anew also lets go of the pages read so far.
        self._environment.set_mapsize((self.size + 4 * size) // MIB * MIB + 16 * MIB)
        with self._environment.begin(self._tables[table], write=True) as transaction:
            given, added = transaction.cursor().putmulti(pairs, append=True)
        if added != given:  # LMDB silently skips a key that is out of order
            raise StreamvecError("The vocabulary holds a word twice, so it is damaged.")


def _bands(batches: Iterable[Batch], dim: int, precision: Precision) -> Iterator[_Band]:
    band = _Band(0)
    for batch in batches:
        if not band.has_room(batch):
            yield band
            band = _Band(band.first_rank + len(band.words))
        band.add(batch, dim, precision)
    yield band


def _hashed(pairs: Iterable[Pair], content: xxhash.xxh3_128) -> Iterator[Pair]:
    for key, value in pairs:
        content.update(key + value)
        yield key, value


def write_store(
    path: Path, batches: Iterable[Batch], about: Description, precision: Precision = 16, indexed: bool = True
) -> None:
    """Write a store from batches in rank order, each of at most BAND_WORDS words."""
    options: dict[str, Any] = {"subdir": False, "lock": False, "sync": False, "readahead": False, "mode": 0o666}
    try:
        with (
            lmdb.open(os.fsencode(path), max_dbs=len(TABLES), lib_version=0, **options) as environment,
            tempfile.TemporaryFile(dir=path.parent) as scratch,
        ):
            tables = _Tables(environment)
            sorter = ExternalSorter(scratch)
            content = xxhash.xxh3_128()  # for the id, which depends neither on the index nor on where bands end
            starts, nonzeros, tokens = [0], 0, 0
            for number, band in enumerate(_bands(batches, about.dim, precision)):
                counts = np.concatenate(band.counts)
                content.update(counts.tobytes())
                tables.append(b"bands", word_blobs(number, band.words, counts))
                if indexed:
                    tables.append(b"index", index_blobs(number, band.take_vectors(), about.dim))
                sorter.add_run(zip(map(records.key_of, band.words), band.records, strict=True))
                starts.append(band.first_rank + len(band.words))
                nonzeros += band.nonzeros
                tokens += int(counts.sum())
                del band  # before the next is built
            tables.append(b"records", _hashed(sorter, content))
            content.update(msgspec.json.encode([about.dim, about.tokenizer]))
            manifest = StoreManifest(
                id=content.hexdigest(),
                words=starts[-1],
                dim=about.dim,
                nonzeros=nonzeros,
                precision=precision,
                indexed=indexed,
                bands=starts,
                tokenizer=about.tokenizer,
                provenance=about.provenance,
                spelling=bool(about.spelling),
                tokens=tokens,
                names=list(about.names.items()),
            )
            meta = {
                INHERITED_KEY: about.inherited,
                MANIFEST_KEY: manifest.encode(),
                PHRASES_KEY: about.phrases.leading_to(tables.has_word).to_bytes() if about.phrases.passes else b"",
                SPELLING_KEY: about.spelling or b"",
            }
            tables.append(b"meta", meta.items())
            size = tables.size
    except lmdb.Error as error:
        if isinstance(error, lmdb.MemoryError):
            raise MemoryError from error
        raise_write_error(path, error)
    os.truncate(path, size)  # on Windows, LMDB makes the file as long as its map
    append_checksum(path)
