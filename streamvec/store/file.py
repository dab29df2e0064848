"""The LMDB file of a store: its tables, its manifest and its checksums. docs/formats.md describes them."""

import errno
import os
import stat
import struct
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Annotated, Any
from zlib import crc32

import lmdb
import msgspec
import numpy as np
import xxhash

from streamvec.errors import DamagedError, StreamvecError, explained
from streamvec.migrate.stores import upgraded_store
from streamvec.store.records import VALUES, Precision, key_of
from streamvec.store.typos import TypoIndex
from streamvec.store.vectors import MAX_DIM
from streamvec.system import forking
from streamvec.system.arrays import Array, spans
from streamvec.system.atomic import opened
from streamvec.system.manifest import BUILT_STORE, Count, Manifest, kind_of
from streamvec.text.phrases import Phrases
from streamvec.text.tokenizer import Tokenizer

TABLES = (b"meta", b"records", b"bands", b"index")
INHERITED_KEY, MANIFEST_KEY, PHRASES_KEY, SPELLING_KEY = b"inherited", b"manifest", b"phrases", b"spelling"
BAND_WORDS = 1 << 16  # so that a rank within a band takes 16 bits
DAMAGE = (lmdb.Error, ValueError, IndexError, struct.error, msgspec.DecodeError)
_INTACT = crc32(crc32(b"").to_bytes(4, "little"))  # the CRC of any bytes that end with their own CRC
_TRAILER = struct.Struct("16s16s")
_LMDB_MARK = b"\xde\xc0\xef\xbe"
_TRAILER_MARK = b"streamvec xxh128"


class StoreManifest(Manifest, frozen=True, kw_only=True):
    KIND, VERSION = "store", 3

    format_version: int = VERSION  # of the file
    id: str
    words: Annotated[int, msgspec.Meta(ge=1, lt=2**32)]
    dim: Annotated[int, msgspec.Meta(ge=1, le=MAX_DIM)]
    nonzeros: Count
    precision: Precision
    indexed: bool
    bands: list[Count]  # the first rank of each band, and then the number of words
    tokenizer: Tokenizer | None
    provenance: dict[str, Any]
    tokens: Count  # the sum of the words' counts
    spelling: bool = False  # whether it has the table
    names: list[tuple[int, str]] = msgspec.field(default_factory=list)  # which a user has given to dimensions

    def __post_init__(self) -> None:
        ends = self.bands[:1] + self.bands[-1:]
        sizes = (stop - start for start, stop in pairwise(self.bands))
        if ends != [0, self.words] or not all(0 < size <= BAND_WORDS for size in sizes):
            raise ValueError("the bands do not cover the words")

    @property
    def is_ranked(self) -> bool:
        """Whether frequent words come first. They do not if the store was made from a sorted file."""
        return bool(self.provenance.get("ranked", True))

    @property
    def sparsity(self) -> float:
        return 1 - self.nonzeros / (self.words * self.dim)


def with_checksum(key: bytes, value: bytes) -> bytes:
    return value + crc32(value, crc32(key)).to_bytes(4, "little")


class _Tables(threading.local):
    """Read transactions, kept by each thread as beginning one costs as much as a lookup. The file never changes."""

    def __init__(self, environment: lmdb.Environment, handles: dict[bytes, Any]) -> None:
        self._handles = handles
        self._copying = environment.begin(handles[b"records"])
        self._viewing = environment.begin(buffers=True)
        self.record = self._copying.get

    def view(self, table: bytes, key: bytes) -> bytes | memoryview:
        return self._viewing.get(key, b"", self._handles[table])

    def records(self) -> Iterator[bytes]:
        yield from self._copying.cursor().iternext(keys=False)


class StoreFile:
    """An open file. LMDB lets a process open each only once, so stores share these, and the last user closes it."""

    def __init__(self, path: Path, environment: lmdb.Environment) -> None:
        self.path, self.trailer = path, _found_trailer(path)
        # Reading past the end of a mapped file would kill the process.
        if path.stat().st_size < (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]:
            raise DamagedError(f"{path} is damaged: it has been cut short.")
        with environment.begin(environment.open_db(b"meta", create=False)) as meta:
            manifest = StoreManifest.decode(meta.get(MANIFEST_KEY) or b"", path)
        tables = _Tables(environment, {name: environment.open_db(name, create=False) for name in TABLES})
        self.manifest, self._tables = upgraded_store(manifest, tables, tables.records(), partial(verify_file, path))
        self._checked: set[tuple[bytes, bytes]] = set()  # the tables and keys of the views that were found intact
        self.value_type = VALUES[self.manifest.precision]
        self.tokens = self.manifest.tokens
        self.common_words: TypoIndex | None = None  # once a typo has been searched for
        self.words_by_length: dict[int, Array] = {}  # sorted, for each length in bytes of a word that was not found
        self.index_cache: dict[int, dict[bytes, bytes]] = {}  # by band, if the file has no index

    @cached_property
    def phrases(self) -> Phrases:
        with self.reading():
            return Phrases.from_bytes(self.view(b"meta", PHRASES_KEY))

    @cached_property
    def phrase_words(self) -> set[str]:
        """The words that phrases are made of. Some occur nowhere else, and so have no record."""
        return {
            word for number in range(len(self.phrases.passes)) for pair in self.phrases.pairs(number) for word in pair
        }

    def record(self, word: bytes) -> bytes | None:
        """A word's record, which is checked, or None if LMDB does not find it. `bands.find_record` confirms that."""
        key = key_of(word)
        found = self._tables.record(key)
        if found is None:
            return None
        if crc32(found, crc32(key)) != _INTACT:
            raise self.damaged()
        return found[:-4]

    def records_of(self, words: list[str]) -> list[Any]:
        """Each word's record, or None where `record` must decide. A long, empty or invalid word makes all None."""
        try:
            keys = list(map(str.encode, words))
            found = list(map(self._tables.record, keys))
        except (lmdb.BadValsizeError, UnicodeError, TypeError):
            return [None] * len(words)
        seeded = zip(found, map(crc32, keys), strict=True)
        return [each[:-4] if each and crc32(each, seed) == _INTACT else None for each, seed in seeded]

    def view(self, table: bytes, key: bytes) -> bytes | memoryview:
        """A key's value, which is checked the first time. It is not copied, so it must not outlive this object."""
        found = self._tables.view(table, key)
        if (table, key) not in self._checked:
            if crc32(found, crc32(key)) != _INTACT:
                raise self.damaged()
            self._checked.add((table, key))
        return found[:-4]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report what goes wrong with decoding as damage."""
        try:
            with np.errstate(all="ignore"):
                yield
        except StreamvecError:
            raise
        except DAMAGE as error:
            raise self.damaged() from error

    def damaged(self) -> DamagedError:
        return DamagedError(f"{self.path} is damaged. Export it again, and check copies with `streamvec verify`.")


_Identity = tuple[int, int]  # of a file: its device and its inode
_open_files: dict[_Identity, tuple[weakref.ref[StoreFile], lmdb.Environment]] = {}


def store_in(path: Path) -> Path:
    """The store in a folder that `build` wrote. Any other path is returned as it is."""
    return path / BUILT_STORE if os.path.isfile(path / BUILT_STORE) and not kind_of(path) else path


def open_file(path: Path) -> StoreFile:
    with explained(f"open the store {path}"), forking.opening_store:
        if not stat.S_ISREG(path.stat().st_mode):
            advice = "`streamvec build` makes one from text, and `streamvec export` from a run."
            raise StreamvecError(f"{path} is not a store, which is one file. {advice}")
        while True:  # an export may replace the file between any two steps
            with opened(path) as descriptor:
                status = os.fstat(descriptor)
                try:
                    return _shared_file(path, (status.st_dev, status.st_ino))
                except (StreamvecError, OSError):
                    if os.path.samestat(status, path.stat()):
                        raise


def _shared_file(path: Path, identity: _Identity) -> StoreFile:
    if entry := _open_files.get(identity):
        reference, environment = entry
        file = reference()
        if file is None:  # its last user has left, and waits for the lock to close it
            _close(identity, environment)
        elif file.trailer == _found_trailer(path):
            return file
        else:
            raise StreamvecError(f"{path} was overwritten while it was open. Close it first, or rename over it.")
    try:
        with ExitStack() as failing:
            options: dict[str, Any] = {"subdir": False, "readonly": True, "lock": False, "readahead": False}
            environment = failing.enter_context(lmdb.open(os.fsencode(path), max_dbs=len(TABLES), **options))
            file = StoreFile(path, environment)
            status = path.stat()
            if (status.st_dev, status.st_ino) != identity:
                raise StreamvecError(f"{path} was replaced while it was being opened.")
            failing.pop_all()
    except lmdb.Error as error:
        raise _failure_to_open(path, error) from error
    _open_files[identity] = weakref.ref(file), environment
    weakref.finalize(file, _close, identity, environment).atexit = False
    return file


def _close(identity: _Identity, environment: lmdb.Environment) -> None:
    with forking.opening_store:
        entry = _open_files.get(identity)
        if entry and entry[1] is environment:
            del _open_files[identity]
            environment.close()


def _failure_to_open(path: Path, error: lmdb.Error) -> Exception:
    """The error for a file that LMDB cannot open. Negative codes are about its content; others are the system's."""
    code = getattr(error, "code", 0)
    if not is_lmdb(path) and not is_store(path):
        return _not_a_store(path)
    if code < 0 or code == errno.EINVAL:
        return DamagedError(f"{path} is not a streamvec store, or is damaged.")
    if is_store(path):
        verify_file(path)  # since a damaged header may ask for any amount of memory
    return OSError(code, os.strerror(code)) if code else OSError(str(error))


def _not_a_store(path: Path) -> DamagedError:
    if is_lmdb(path):
        return DamagedError(f"{path} is not a streamvec store, or has been cut short.")
    return DamagedError(
        f"{path} is not a streamvec store. `streamvec import` makes one from word2vec, GloVe, .vec or npz files."
    )


def _trailer(file: IO[bytes], size: int) -> bytes:
    checksum = xxhash.xxh3_128()
    for start, stop in spans(size, 1 << 20):
        checksum.update(file.read(stop - start))
    return _TRAILER.pack(_TRAILER_MARK, checksum.digest())


def append_checksum(path: Path) -> None:
    """Append a checksum after LMDB's last page, so that damage is found without LMDB walking into it."""
    with path.open("r+b") as file:
        file.write(_trailer(file, path.stat().st_size))


def _found_trailer(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _TRAILER.size, 0))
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
        path.stat()
        if not is_store(path):
            raise _not_a_store(path)
        with path.open("rb") as file:  # once, since an export may replace it meanwhile
            if _trailer(file, os.fstat(file.fileno()).st_size - _TRAILER.size) != file.read():
                raise DamagedError(f"{path} is damaged: its checksum has changed.")
