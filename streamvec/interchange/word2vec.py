"""word2vec's text and binary formats. GloVe's is the text without its header, and fastText's .vec is the text."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import IO

import numpy as np

from streamvec.errors import StreamvecError
from streamvec.files.arrays import Array
from streamvec.options.models import MAX_DIM
from streamvec.store.vectors import Batch
from streamvec.text.streams import Decoding, peek

LONGEST_ROW = 16 << 20  # characters
LONGEST_WORD = 1 << 16  # bytes
_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n?|\n|\Z)")
_NUMBER = re.compile(rb"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a]")

Row = tuple[str, Array]


def read_rows(stream: IO[bytes], name: str, decoding: Decoding) -> Iterator[Row]:
    """Yield each word, as `decoding` leaves it, with its vector. The vectors are finite and all of one length."""
    head, stream = peek(stream, 2 * LONGEST_WORD)
    header = _HEADER.match(head)
    if header and not _is_text(head[header.end() :], int(header[2])):
        stream.read(header.end())
        rows = _binary_rows(stream, _checked(int(header[2]), name), name, decoding)
    else:
        read_line = partial(decoding.open(stream).readline, LONGEST_ROW)
        lines = ((n, line.encode(errors="surrogatepass")) for n, line in enumerate(iter(read_line, ""), 1))
        lines = (line for line in lines if line[1].strip() or len(line[1]) >= LONGEST_ROW)
        first = next(lines, (1, b""))
        header = _HEADER.match(first[1])
        if re.match(rb"\s*-?\d+\.\d{3,}(e[-+]?\d+)?\s", first[1]):
            raise StreamvecError(f"{name} starts with a value. Each row must start with its word.")
        dim = _checked(int(header[2]) if header else _trailing_numbers(first[1]), name)
        rows = (_text_row(*line, dim, name) for line in (lines if header else chain([first], lines)))
    count = 0
    for count, (word, vector) in enumerate(rows, 1):
        if not np.isfinite(vector).all():
            raise StreamvecError(f"{name}, row {count:,}: {word[:60]!r} has a value that is not a finite number.")
        yield word, vector
    if header and count != int(header[1]):
        raise StreamvecError(f"{name} holds {count:,} rows, but its header promises {int(header[1]):,}.")


def _checked(dim: int, name: str) -> int:
    if not 0 < dim <= MAX_DIM:
        raise StreamvecError(
            f"{name} is not a store, nor vectors in word2vec, GloVe, .vec or npz format: its first line should be the "
            f"numbers of words and dimensions (at most {MAX_DIM:,}), or a word and its values, with spaces between."
        )
    return dim


def _trailing_numbers(line: bytes) -> int:
    """Count the numbers that end a line. The first field is a word, even if it looks like a number."""
    fields = line.rsplit(None, MAX_DIM + 1)[:0:-1]
    return next((count for count, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _is_text(body: bytes, dim: int) -> bool:
    """Whether what follows a header begins with a word and numbers in digits."""
    line = next(iter(body.lstrip(b"\r\n").splitlines()), b"")
    values = line.split()[1:]
    numbers = sum(bool(_NUMBER.fullmatch(field)) for field in values)
    return not line or (not any(map(_CONTROLS.search, values)) and numbers >= min(dim, 2))


def _text_row(number: int, line: bytes, dim: int, name: str) -> Row:
    if len(line) >= LONGEST_ROW:
        raise StreamvecError(f"{name}, line {number:,}: a row may be at most {LONGEST_ROW >> 20} MiB long.")
    word, *values = line.strip(b" \t\n").rsplit(None, dim)
    try:
        # A word may hold spaces, as in GloVe's own files, but one that ends in a number is a row too long.
        if len(values) != dim or any(map(_NUMBER.fullmatch, word.rsplit(None, 1)[1:])):
            raise ValueError
        with np.errstate(over="ignore"):
            return word.decode(errors="surrogatepass"), np.array(values, np.float32)
    except ValueError:
        shown = line[:60].decode(errors="replace")
        raise StreamvecError(
            f"{name}, line {number:,}: expected a word and {dim} numbers such as -0.25, not {shown!r}."
        ) from None


def _binary_rows(stream: IO[bytes], dim: int, name: str, decoding: Decoding) -> Iterator[Row]:
    pending, count = b"", 0
    for chunk in iter(partial(stream.read, 1 << 20), b""):
        pending, at = pending + chunk, 0
        while 0 <= (gap := pending.find(b" ", at, at + LONGEST_WORD + 2)) < len(pending) - 4 * dim:
            word = pending[at:gap].lstrip(b"\n")
            yield decoding.decode(word), np.frombuffer(pending, "<f4", dim, gap + 1).copy()
            at, count = gap + 1 + 4 * dim, count + 1
        if len(pending := pending[at:]) > LONGEST_WORD + 2 + 4 * dim:
            break
    if pending.strip():
        raise StreamvecError(f"{name}, row {count + 1:,}: expected a word and {dim} values. Is the file cut short?")


def write_word2vec(file: IO[bytes], batches: Iterable[Batch], words: int, dim: int, binary: bool) -> None:
    file.write(f"{words} {dim}\n".encode())
    for batch in batches:
        values = map(bytes, batch.rows.to_dense(dim).astype("<f4", copy=False)) if binary else _as_text(batch, dim)
        for word, row in zip(batch.words, values, strict=True):
            if word.split() != [word]:
                raise StreamvecError(
                    f"The word {word.decode()!r:.80} holds white space, which word2vec's formats cannot. "
                    "Export to .lmdb or .npz instead."
                )
            file.write(b"%b %b\n" % (word, row))


def _as_text(batch: Batch, dim: int) -> Iterator[bytes]:
    """Yield each vector as text, with the fewest digits that read back as the same float32."""
    indices, digits = batch.rows.indices.tolist(), batch.rows.values.astype("S20").tolist()
    for start, stop in pairwise(batch.rows.indptr.tolist()):
        cells = [b"0"] * dim
        for place in range(start, stop):
            cells[indices[place]] = digits[place]
        yield b" ".join(cells)
