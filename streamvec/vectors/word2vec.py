"""word2vec's text and binary formats. GloVe's is the text without its header, and fastText's .vec is the text."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from typing import IO

import numpy as np

from streamvec.errors import StreamvecError
from streamvec.store.vectors import MAX_DIM, Batch
from streamvec.text.streams import BROKEN_BYTE, Decoding, peek
from streamvec.vectors.frames import NUMBER, Row, bad_row, find_columns, frame_rows

LONGEST_ROW = 16 << 20  # characters
LONGEST_WORD = 1 << 16  # bytes
_FIRST_ROWS = 20  # that show how the rest are laid out
_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n?|\n|\Z)")
_NUMBER = re.compile(NUMBER.encode())
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_WORD_PART = re.compile(rb"[^\x00-\x20\x7f]{0,100} ")
_LOOKAHEAD = LONGEST_WORD + 2048  # bytes beyond a binary row's values, with which to find where its word ends


def read_rows(stream: IO[bytes], name: str, decoding: Decoding) -> Iterator[Row]:
    """Yield every row. The vectors of those without a fault are all of one length."""
    head, stream = peek(stream, 2 * LONGEST_WORD)
    header = _HEADER.match(head)
    if header and not _is_text(head[header.end() :], int(header[2])):
        stream.read(header.end())
        rows = _binary_rows(stream, _checked(int(header[2]), name), name, decoding)
    else:
        lines = _lines(decoding.open(stream), name)
        first = list(islice(lines, _FIRST_ROWS))
        header = _HEADER.match(_encoded(first[0][1])) if first else None
        if header:
            dim = _checked(int(header[2]), name)
            rows = (_text_row(*line, dim, name) for line in chain(first[1:], lines))
        else:
            rows = _rows_without_header(first, lines, name)
    count, row = 0, Row()
    for count, row in enumerate(rows, 1):  # noqa: B007
        yield row
    if header and int(header[1]) not in (count, count - (row.word == "<unk>")):  # GloVe does not count that last row
        raise StreamvecError(f"{name} holds {count:,} rows, but its header promises {int(header[1]):,}.")


def _lines(file: IO[str], name: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, after its number."""
    for number, line in enumerate(iter(partial(file.readline, LONGEST_ROW), ""), 1):
        if len(line) >= LONGEST_ROW:
            raise StreamvecError(f"{name}, line {number:,}: a row may be at most {LONGEST_ROW >> 20} MiB long.")
        if line.strip(" \t\n\v\f,;"):
            yield number, line


def _encoded(line: str) -> bytes:
    """As bytes, a line splits only at ASCII's white space."""
    return line.encode(errors="surrogatepass").strip(b" \t\n")


def _rows_without_header(first: list[tuple[int, str]], rest: Iterator[tuple[int, str]], name: str) -> Iterator[Row]:
    """Read GloVe's format or a table. Nothing says how many values a row has, so the first could pass for its word."""
    columns = find_columns(first)
    if columns:
        _checked(len(columns.values), name)
        rows = frame_rows(chain(first, rest), columns, name)
    else:
        dim = _checked(_trailing_numbers(_encoded(first[0][1]) if first else b""), name)
        rows = (_text_row(*line, dim, name) for line in chain(first, rest))
    head = list(islice(rows, _FIRST_ROWS))
    words = [row.word for row in head if not row.fault]
    are_ids = all(map(str.isdigit, words)) and len(set(words)) == len(words)
    if not are_ids and all(re.fullmatch(rf"{NUMBER}|.* -?\d\.\d+", word) for word in words):
        raise StreamvecError(
            f"{name} has values where its words should be. Each row must start with its word: for the Embedding "
            "Projector's files, give what `cut -f 1 metadata.tsv | paste - vectors.tsv` writes, without any header."
        )
    return chain(head, rows)


def _checked(dim: int, name: str) -> int:
    if not 0 < dim <= MAX_DIM:
        raise StreamvecError(
            f"{name} is not a store, nor vectors in word2vec, GloVe, .vec, CSV or npz format: its first line should be "
            f"the numbers of words and dimensions (at most {MAX_DIM:,}), a header, or a word and its values."
        )
    return dim


def _trailing_numbers(line: bytes) -> int:
    """Count the numbers that end a line. Its first field, or all before a tab, is a word even if it looks like one."""
    fields = line.split(b"\t" if b"\t" in line else None, 1)[1:]
    fields = b"".join(fields).rsplit(None, MAX_DIM + 1)[::-1]
    return next((count for count, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _is_text(body: bytes, dim: int) -> bool:
    """Whether what follows a header is words and numbers in digits. Its first rows may be faulty."""

    def is_row(line: bytes) -> bool:
        values = line.split()[not line[:1].isspace() :]  # the word may be empty
        numbers = sum(bool(_NUMBER.fullmatch(field)) for field in values)
        return not any(map(_CONTROLS.search, values)) and numbers >= min(dim, 2)

    lines = body.lstrip(b"\r\n").splitlines()[: 3 if dim > 1 else 1]
    return not lines or any(map(is_row, lines))


def _text_row(number: int, line: str, dim: int, name: str) -> Row:
    content = _encoded(line)
    word, *values = content.rsplit(None, dim)
    try:
        # A word may hold spaces, as in GloVe's own files. Unless a tab ends it, a number at its end is a surplus value.
        ends_in_number = any(map(_NUMBER.fullmatch, word.rsplit(None, 1)[1:]))
        if len(values) != dim or (ends_in_number and content.find(b"\t") != len(word)):
            raise ValueError
        with np.errstate(over="ignore"):
            return Row(word.decode(errors="surrogatepass"), np.array(values, np.float32))
    except ValueError:
        return bad_row(name, number, dim, line)


def _binary_rows(stream: IO[bytes], dim: int, name: str, decoding: Decoding) -> Iterator[Row]:
    pending, count, chunks = b"", 0, iter(partial(stream.read, 1 << 20), b"")
    for chunk in chain(chunks, [b""]):
        pending, at = pending + chunk, 0
        while at < len(pending) - (4 * dim + _LOOKAHEAD) * bool(chunk):
            gap = pending.find(b" ", at, at + LONGEST_WORD + 2)
            if not 0 <= gap < len(pending) - 4 * dim:
                if pending[at:].strip():
                    what = f"row {count + 1:,}: expected a word and {dim} values"
                    raise StreamvecError(f"{name}, {what}. Is the file cut short?")
                break
            if _WORD_PART.match(pending, gap + 1):
                gap = _end_of_word(pending, gap, dim, decoding)
            word = decoding.decode(pending[at:gap].lstrip(b"\n"))
            yield Row(word, np.frombuffer(pending, "<f4", dim, gap + 1).copy())
            at, count = gap + 1 + 4 * dim, count + 1
        pending = pending[at:].lstrip(b"\n")


def _end_of_word(content: bytes, gap: int, dim: int, decoding: Decoding) -> int:
    """Which space ends a binary row's word, where more text seems to follow the first, at `gap`.

    gensim writes words with spaces as they are. Text that is read as floats, and floats that are read from the wrong
    byte, have absurd magnitudes, and no word follows them.
    """

    def oddities(gap: int) -> int:
        """How many signs there are that the values do not start after this space."""
        sizes = abs(np.frombuffer(content, "<f4", dim, gap + 1))
        is_usual = (sizes == 0) | ((sizes > 1e-14) & (sizes < 1e7))
        end = gap + 1 + 4 * dim
        after = content[end : end + 102].lstrip(b"\n")
        return int(np.sum(~is_usual)) + bool(after and not is_word_part(after))

    def is_word_part(text: bytes) -> bool:
        part = _WORD_PART.match(text)
        return bool(part and BROKEN_BYTE not in decoding.decode(part[0]))

    gaps = [gap]
    while len(gaps) < 16 and is_word_part(content[gaps[-1] + 1 : gaps[-1] + 102]):
        gaps.append(content.index(b" ", gaps[-1] + 1))
    best = min((each for each in gaps if each < len(content) - 4 * dim), key=oddities)
    return best if oddities(best) <= dim // 10 else gap  # or else the values themselves are unusual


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
