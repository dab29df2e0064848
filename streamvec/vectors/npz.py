"""scipy's npz format for a CSR matrix, with `words` and `counts` beside it. Both directions stream."""

import math
import tokenize
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from streamvec.errors import StreamvecError
from streamvec.store.vectors import MAX_DIM, Batch, SparseRows, batch_words
from streamvec.system.arrays import Array, offsets_of, spans
from streamvec.vectors.word2vec import LONGEST_WORD

_WORD_BYTES = 1 << 24  # of fixed-width words, at a time


def write_npz(file: IO[bytes], batches: Callable[[], Iterator[Batch]], words: int, dim: int) -> None:
    """Write the vectors as an npz file. A zip takes one member at a time, so they are read once for each."""
    nonzeros = longest = 0
    for batch in batches():
        nonzeros += len(batch.rows.values)
        longest = max(longest, *(len(word.decode()) for word in batch.words))
    index = "<i4" if nonzeros < 2**31 else "<i8"
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        @contextmanager
        def member(name: str, dtype: str, *shape: int) -> Iterator[Callable[[object], object]]:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as out:
                npy.write_array_header_1_0(out, {"descr": dtype, "fortran_order": False, "shape": shape})
                yield lambda values: out.write(np.asarray(values, dtype).tobytes())

        with member("format", "|S3") as write:
            write(b"csr")
        with member("shape", "<i8", 2) as write:
            write([words, dim])
        with member("indptr", index, words + 1) as write:
            done = 0
            write([done])
            for batch in batches():
                write(batch.rows.indptr[1:] + done)
                done += len(batch.rows.values)
        columns: list[tuple[str, str, int, Callable[[Batch], Array | list[str]]]] = [
            ("indices", index, nonzeros, lambda batch: batch.rows.indices),
            ("data", "<f4", nonzeros, lambda batch: batch.rows.values),
            ("counts", "<i8", words, lambda batch: batch.counts),
            ("words", f"<U{longest}", words, lambda batch: [word.decode() for word in batch.words]),
        ]
        for name, dtype, length, part in columns:
            with member(name, dtype, length) as write:
                for values in map(part, batches()):
                    for span in spans(len(values), _WORD_BYTES // np.dtype(dtype).itemsize):
                        write(values[slice(*span)])


class _Member:
    """One array, read from front to back. Its header is checked, and never sizes an allocation."""

    def __init__(self, archive: zipfile.ZipFile, name: str, kinds: str) -> None:
        self.name, self._stream = name, archive.open(f"{name}.npy")
        read_header = npy.read_array_header_1_0 if npy.read_magic(self._stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, self.dtype = read_header(self._stream)
        self.size = math.prod(shape)
        if self.dtype.kind not in kinds or not 0 < self.dtype.itemsize <= 4 * LONGEST_WORD or len(shape) > 1:
            raise ValueError(f"`{name}` must not have the type {self.dtype} and the shape {shape}")

    def read(self, count: int, dtype: DTypeLike | None = None) -> Array:
        values = np.frombuffer(self._stream.read(count * self.dtype.itemsize), self.dtype)
        if len(values) != count:
            raise ValueError(f"`{self.name}` is too short")
        with np.errstate(all="ignore"):
            return values.astype(dtype or self.dtype)

    def finish(self) -> None:
        if self._stream.read(1):  # reaching the end also has zipfile compare its checksum
            raise ValueError(f"`{self.name}` is too long")


def read_npz(file: IO[bytes], name: str) -> Iterator[tuple[int, list[str], Array, SparseRows]]:
    """Yield an npz file's rows in batches, each as (number of dimensions, words, counts, vectors)."""
    try:
        with zipfile.ZipFile(file) as archive:
            found = {member.removesuffix(".npy") for member in archive.namelist()}
            if missing := sorted({"format", "shape", "indptr", "indices", "data", "words"} - found):
                raise StreamvecError(
                    f"{name} lacks {', '.join(missing)}. An npz must hold a CSR matrix as scipy saves it, and its "
                    "`words` as an array of strings. Any other zip must be unpacked first."
                )
            yield from _read_matrix(archive, "counts" in found)
    except (ValueError, TypeError, SyntaxError, RuntimeError, OverflowError, tokenize.TokenError) as error:
        raise StreamvecError(f"{name} is not a CSR matrix that can be read: {str(error)[:200]}.") from error


def _read_matrix(archive: zipfile.ZipFile, counted: bool) -> Iterator[tuple[int, list[str], Array, SparseRows]]:
    if _Member(archive, "format", "SU").read(1, "U3") != "csr":
        raise ValueError("convert it with .tocsr()")
    total, dim = _Member(archive, "shape", "iu").read(2).tolist()
    if not 0 < dim <= MAX_DIM:
        raise ValueError(f"it must have from 1 to {MAX_DIM:,} columns")
    kinds = {"words": "U", "indptr": "iu", "indices": "iu", "data": "fiub"} | ({"counts": "iu"} if counted else {})
    words, indptr, indices, data, *counts = members = [_Member(archive, *each) for each in kinds.items()]
    if words.size != total:
        raise ValueError(f"it has {total:,} rows and {words.size:,} words")
    last = indptr.read(1, np.int64)
    for start, stop in spans(total, min(batch_words(dim), _WORD_BYTES // words.dtype.itemsize)):
        ends = indptr.read(stop - start, np.int64)
        sizes, last = np.diff(ends, prepend=last), ends[-1:]
        if not ((sizes >= 0) & (sizes <= dim)).all():
            raise ValueError("`indptr` is out of order")
        size = int(sizes.sum())
        rows = SparseRows(offsets_of(sizes), indices.read(size, np.int64), data.read(size, "f4"))
        if not ((rows.indices >= 0) & (rows.indices < dim)).all():
            raise ValueError("`indices` is out of range")
        dense = rows.to_scipy(dim).toarray()  # which also sums repeated indices, as scipy means them
        seen = counts[0].read(stop - start, np.int64).clip(0) if counts else np.zeros(stop - start, np.int64)
        spellings = words.read(stop - start, words.dtype.newbyteorder("="))
        if spellings.view(np.uint32).max() > 0x10FFFF:
            raise ValueError("`words` is not text")
        yield dim, spellings.tolist(), seen, SparseRows.from_dense(dense)
    for member in members:
        member.finish()
