"""The LMDB file of a store: its tables, its manifest and its checksum. docs/formats.md describes them."""

import struct
import threading
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import lmdb
import xxhash

from streamvec.arrays import spans
from streamvec.errors import DamagedError, StreamvecError, explained
from streamvec.manifest import Count, Manifest
from streamvec.tokenizer import Tokenizer

TABLES = (b"meta", b"records", b"bands", b"index")
MANIFEST_KEY = b"manifest"
BAND_KEY = struct.Struct(">IB")  # band, and one of:
TEXT, OFFSETS, SCALES, LENGTHS = range(4)
INDEX_KEY = struct.Struct(">IH")  # band, dimension
_TRAILER = struct.Struct("16s16s")
_LMDB_MARK = b"\xde\xc0\xef\xbe"
_TRAILER_MARK = b"streamvec xxh128"


class StoreManifest(Manifest, frozen=True, kw_only=True):
    KIND = "store"

    id: str
    words: Count
    dim: Count
    nonzeros: Count
    bands: list[Count]  # the first rank of each band, and then the number of words
    tokenizer: Tokenizer | None
    provenance: dict[str, Any]

    @property
    def sparsity(self) -> float:
        return 1 - self.nonzeros / (self.words * self.dim)


class StoreFile:
    """An open file. LMDB lets a process open each only once, so stores share these, and the last user closes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.environment = lmdb.open(
                str(path), subdir=False, readonly=True, lock=False, readahead=False, max_dbs=len(TABLES)
            )
            # Reading past the end of a mapped file would kill the process.
            if path.stat().st_size < (self.environment.info()["last_pgno"] + 1) * self.environment.stat()["psize"]:
                self.environment.close()
                raise DamagedError(f"{path} is damaged: it has been cut short.")
            meta = self.environment.open_db(b"meta", create=False)
            self.manifest = StoreManifest.decode(self.get(meta, MANIFEST_KEY) or b"", path)
            self.records, self.bands, self.index = (self.environment.open_db(name, create=False) for name in TABLES[1:])
        except lmdb.Error as error:
            raise DamagedError(f"{path} is not a streamvec store, or is damaged.") from error

    def get(self, table: Any, key: bytes) -> bytes | None:
        try:
            with self.environment.begin(table) as transaction:
                return transaction.get(key)
        except lmdb.Error as error:
            raise self.damaged() from error

    def damaged(self) -> DamagedError:
        return DamagedError(f"{self.path} is damaged. Export it again, and check copies with `streamvec verify`.")


_open_files: WeakValueDictionary[tuple[int, int], StoreFile] = WeakValueDictionary()
_opening = threading.Lock()


def open_file(path: Path) -> StoreFile:
    with explained(f"open the store {path}"), _opening:
        status = path.stat()
        if not path.is_file():
            raise StreamvecError(f"{path} is not a store, which is one file. `streamvec export` makes one from a run.")
        if (file := _open_files.get((status.st_dev, status.st_ino))) is None:
            file = _open_files[status.st_dev, status.st_ino] = StoreFile(path)
        return file


def _trailer(path: Path, size: int) -> bytes:
    checksum = xxhash.xxh3_128()
    with path.open("rb") as file:
        for start, stop in spans(size, 1 << 20):
            checksum.update(file.read(stop - start))
    return _TRAILER.pack(_TRAILER_MARK, checksum.digest())


def seal(path: Path) -> None:
    """Append a checksum after LMDB's last page, so that damage is found without LMDB walking into it."""
    with path.open("ab") as file:
        file.write(_trailer(path, file.tell()))


def _found_trailer(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TRAILER.size, 0))
        return file.read()


def is_lmdb(path: Path) -> bool:
    """Whether a file begins as LMDB's do."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(20)[16:] == _LMDB_MARK


def is_store(path: Path) -> bool:
    """Whether streamvec wrote this file, even if it is damaged inside."""
    return path.is_file() and _found_trailer(path).startswith(_TRAILER_MARK)


def verify_file(path: Path) -> None:
    with explained(f"read {path}"):
        size = path.stat().st_size
        if not is_store(path):
            raise DamagedError(f"{path} is not a streamvec store, or has been cut short.")
        if _found_trailer(path) != _trailer(path, size - _TRAILER.size):
            raise DamagedError(f"{path} is damaged: its checksum has changed.")
