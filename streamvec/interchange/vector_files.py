"""Reading other tools' vectors: word2vec text and binary, GloVe, and fastText's .vec, plain or compressed."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np

from streamvec.arrays import Array
from streamvec.errors import StreamvecError
from streamvec.store.records import MAX_DIM
from streamvec.streams import open_stream, put_back

_LONGEST_ROW = 16 << 20
_LONGEST_WORD = 1 << 16
_FASTTEXT_MODEL = b"\xba\x16\x4f\x2f"
_HEADER = re.compile(rb"\s*(\d{1,18})\s+(\d{1,18})\s*")
_NUMBER = re.compile(rb"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a]")

Row = tuple[bytes, Array]


def read_vectors(path: str) -> Iterator[Row]:
    """Each word, as the file's bytes, with its vector. All vectors have one length and are finite."""
    with open_stream(path) as stream:
        first = stream.readline(_LONGEST_ROW).removeprefix(codecs.BOM_UTF8)
        if first.startswith(_FASTTEXT_MODEL):
            raise StreamvecError(f"{path} is a fastText model. Give the .vec file that fastText writes beside it.")
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise StreamvecError(f"{path} is UTF-16. Save it as UTF-8.")
        if b"\r" in first.strip() and not _CONTROLS.search(first):
            raise StreamvecError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
        header = _HEADER.fullmatch(first)
        promised, dim = (int(header[1]), int(header[2])) if header else (None, _trailing_numbers(first))
        if not 0 < dim <= MAX_DIM:
            raise StreamvecError(
                f"{path} is not a store, nor vectors in word2vec, GloVe or .vec format: its first line should be "
                "the numbers of words and dimensions, or a word and its values, with spaces between."
            )
        if header:
            first = stream.readline(_LONGEST_ROW)
        is_text = not header or not first.strip() or _is_text_row(first, dim)
        stream = put_back(first, stream)
        rows = _text_rows(stream, dim, path, 2 if header else 1) if is_text else _binary_rows(stream, dim, path)
        count = 0
        for count, (word, vector) in enumerate(rows, 1):
            if not np.isfinite(vector).all():
                raise StreamvecError(f"{path}, row {count:,}: {_shown(word)} has a value that is not a finite number.")
            yield word, vector
        if promised not in (None, count) or not count:
            raise StreamvecError(f"{path} holds {count:,} rows, but its header promises {promised:,}.")


def _shown(word: bytes) -> str:
    return repr(word[:60].decode(errors="replace"))


def _trailing_numbers(line: bytes) -> int:
    """The first field is a word, even if it looks like a number."""
    fields = line.split()[:0:-1]
    return next((count for count, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _is_text_row(line: bytes, dim: int) -> bool:
    return not _CONTROLS.search(line) and sum(bool(_NUMBER.fullmatch(field)) for field in line.split()[1:]) >= min(
        dim, 2
    )


def _text_rows(stream: IO[bytes], dim: int, path: str, first_line: int) -> Iterator[Row]:
    for number, line in enumerate(iter(partial(stream.readline, _LONGEST_ROW), b""), first_line):
        if not line.strip():
            continue
        word, *values = line.strip(b" \t\r\n").rsplit(None, dim)
        try:
            # A word may hold spaces, as in GloVe's own files, but one that ends in a fraction is a row too long.
            if len(values) != dim or len(line) >= _LONGEST_ROW or re.search(rb"\s-?\d+\.\d+(e-?\d+)?\Z", word):
                raise ValueError
            with np.errstate(over="ignore"):
                vector = np.array(values, np.float32)
        except ValueError:
            raise StreamvecError(
                f"{path}, line {number:,}: expected a word and {dim} numbers such as -0.25, not {_shown(line)}."
            ) from None
        yield word, vector


def _binary_rows(stream: IO[bytes], dim: int, path: str) -> Iterator[Row]:
    pending, count = b"", 0
    for chunk in iter(partial(stream.read, 1 << 20), b""):
        pending, at = pending + chunk, 0
        while 0 <= (gap := pending.find(b" ", at, at + _LONGEST_WORD)) < len(pending) - 4 * dim:
            yield pending[at:gap].lstrip(b"\n"), np.frombuffer(pending, "<f4", dim, gap + 1).copy()
            at, count = gap + 1 + 4 * dim, count + 1
        if len(pending := pending[at:]) > _LONGEST_WORD + 4 * dim:
            break
    if pending.strip():
        raise StreamvecError(f"{path}, row {count + 1:,}: expected a word and {dim} values. Is the file cut short?")
