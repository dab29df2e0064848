"""Vectors as a data frame in CSV, TSV or Parquet: a row for each word, and a column for each dimension."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from streamvec.errors import StreamvecError, needing
from streamvec.store.vectors import MAX_DIM, Batch, SparseRows, batch_words
from streamvec.system.arrays import Array
from streamvec.vectors.tables import without_apostrophe, writing_table

NUMBER = r"(?i)[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)"
_WORD_NAMES = ("word", "words", "token", "term", "key")
_INDEX_NAMES = ("", "unnamed: 0", "index", "id")
_COUNT_NAMES = ("count", "freq", "frequency")
PARQUET = rb"PAR1\x15"  # how such a file starts
_GROUP_BATCHES = 16  # in a row group of Parquet, whose writer holds facts about every group until the end


class Row(NamedTuple):
    """A word, as `decoding` leaves it, with its vector. A row that cannot be read has a `fault` instead."""

    word: str = ""
    vector: Array = np.empty(0, np.float32)
    fault: str = ""
    uses: int = 0  # the word's count, where the file has one


class Columns(NamedTuple):
    separator: str
    header_line: int  # or 0 if there is no header
    width: int
    word: int
    uses: int | None
    values: list[int]


def find_columns(head: list[tuple[int, str]]) -> Columns | None:
    """The columns of a table that begins with these numbered lines, or None if they are not a table's.

    With spaces or tabs, only a header makes it one: other such files have no quoting.
    """
    for separator in "\t;, ":
        rows = [(number, _cells(line, separator)) for number, line in head]
        data = [cells for _, cells in rows[-3:] if len(cells) > 2 and len(_not_numbers(cells)) <= 1]
        if not data or all(re.search(r" -?\d+\.\d", "".join(_not_numbers(cells))) for cells in data):
            continue  # such as the word 1,000,000, and its values after spaces
        width = len(data[-1])
        for number, cells in rows:
            fits = len(cells) in (width, width - 1)  # R gives the rows' names no heading
            if fits and _is_header(cells) and _not_numbers(cells + data[-1]):  # or else the words are ids
                names = [""] * (width - len(cells)) + [cell.strip().lower() for cell in cells]
                return _named(separator, number, names, data)
            if len(cells) == width and len(_not_numbers(cells)) <= 1:
                break
        if separator in ";,":
            return _named(separator, 0, ["-"] * width, data)
    return None


def _named(separator: str, header_line: int, names: list[str], data: list[list[str]]) -> Columns:
    textual = [at for at in range(len(names)) if any(_not_numbers(cells[at : at + 1]) for cells in data)]
    return Columns(separator, header_line, len(names), *_roles(names, textual))


def _roles(names: list[str], textual: list[int]) -> tuple[int, int | None, list[int]]:
    """The places of the words, of their counts and of the values, given those of the columns that hold text."""
    places = range(len(names))
    word = next(iter([at for at in places if names[at] in _WORD_NAMES] or textual), 0)
    uses = next((at for at in places if names[at] in _COUNT_NAMES), None)
    index = [at for at in places[:2] if names[at] in _INDEX_NAMES]
    index += [at for at in places if names[at] == "__index_level_0__"]  # which pandas puts last in Parquet
    return word, uses, [at for at in places if at not in (word, uses, *index)]


def _cells(line: str, separator: str) -> list[str]:
    line = line.rstrip(f"\n {separator}")
    try:
        return next(csv.reader([line], delimiter=separator, strict=True)) if '"' in line else line.split(separator)
    except csv.Error:  # the table has no quoting
        return line.split(separator)


def _not_numbers(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not re.fullmatch(NUMBER, cell.strip())]


def _is_header(cells: list[str]) -> bool:
    """Whether the columns have names, or the numbers that pandas gives them."""
    names = _not_numbers(cells)
    numbers = [cell for cell in cells if cell not in names]
    if not numbers:
        return all(cells[1:])
    folded = {name.strip().lower() for name in names}
    if folded.intersection(_WORD_NAMES) and folded.intersection(_COUNT_NAMES):
        return True  # `export` names a dimension that no word uses by its number alone
    is_known = bool(folded.intersection(_WORD_NAMES + _INDEX_NAMES + _COUNT_NAMES))
    counted = [list(map(str, range(first, first + len(numbers)))) for first in (0, 1)]
    return numbers in counted and (is_known or len(numbers) > 4)


def frame_rows(lines: Iterable[tuple[int, str]], columns: Columns, name: str) -> Iterator[Row]:
    for number, line in lines:
        cells = _cells(line, columns.separator)
        if number <= columns.header_line or not any(cells):
            continue
        try:
            if len(cells) != columns.width:
                raise ValueError
            values = [cells[at] for at in columns.values]
            if columns.separator == ";":  # where it is used, the comma is the decimal mark
                values = [value.replace(",", ".") for value in values]
            word, uses = cells[columns.word], 0
            if columns.uses is not None:  # as in a table that `export` wrote
                word, uses = without_apostrophe(word), _count(cells[columns.uses])
            with np.errstate(over="ignore"):
                row = Row(word, np.array(values, np.float32), uses=uses)
        except (ValueError, OverflowError):
            row = bad_row(name, number, len(columns.values), line)
        yield row


def _count(cell: str) -> int:
    is_short = re.fullmatch(r"(?i)\d(\.\d+)?e\+\d+", cell)  # R writes 100000 as 1e+05
    return int(np.int64(float(cell) if is_short else cell or 0).clip(0))


def bad_row(name: str, number: int, dim: int, line: str) -> Row:
    return Row(fault=f"{name}, line {number:,}: expected a word and {dim} numbers such as -0.25, not {line[:60]!r}.")


def read_parquet(file: IO[bytes], name: str) -> Iterator[tuple[int, list[str], Array, SparseRows]]:
    """Yield the number of dimensions, and a batch's words, counts and vectors. A missing value becomes NaN."""
    with needing("parquet", "A Parquet table"):
        import pyarrow.parquet
    types = pyarrow.types
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        fields = list(table.schema_arrow)
        others = [
            at for at, each in enumerate(fields) if not (types.is_floating(each.type) or types.is_integer(each.type))
        ]
        word, uses, values = _roles([field.name.strip().lower() for field in fields], others)
        expected = f"{name} should have a column of words, and one of numbers for each dimension"
        wrong = [fields[at] for at in others if at in values]
        if wrong:
            raise StreamvecError(f"{expected}, but {wrong[0].name!r} holds {wrong[0].type}.")
        if not 0 < len(values) <= MAX_DIM or types.is_floating(fields[word].type):
            raise StreamvecError(f"{expected} (at most {MAX_DIM:,}).")
        for group in range(table.num_row_groups):
            for batch in table.iter_batches(batch_words(len(values)), [group], use_threads=False):
                words = batch[word].cast(pyarrow.string()).fill_null("").to_pylist()
                counts = np.zeros(len(words), np.int64)
                if uses is not None:
                    counts = batch[uses].cast(pyarrow.int64()).fill_null(0).to_numpy().clip(0)
                with np.errstate(over="ignore"):
                    dense = np.array([batch[at].to_numpy(zero_copy_only=False) for at in values], np.float32).T
                yield len(values), words, counts, SparseRows.from_dense(dense)
    except (pyarrow.ArrowException, OSError) as error:
        raise StreamvecError(f"Cannot read {name} as a Parquet table of vectors: {error}") from error


def write_frame(file: IO[bytes], suffix: str, batches: Iterator[Batch], dimensions: Sequence[str]) -> None:
    """Write the columns `word` and `count`, and one with each of the names in `dimensions`."""
    is_parquet = suffix == ".parquet"
    with writing_table(file, suffix, {"word": str, "count": int}, dimensions) as write_rows:
        while group := list(islice(batches, _GROUP_BATCHES if is_parquet else 1)):
            words = [word.decode() for batch in group for word in batch.words]
            for word in words:
                if not is_parquet and ("\n" in word or "\r" in word):
                    raise StreamvecError(f"The word {word!r:.80} holds a line break. Export to .parquet instead.")
            counts = np.concatenate([batch.counts for batch in group]).tolist()
            dense = SparseRows.stack([batch.rows for batch in group]).to_dense(len(dimensions))
            write_rows(list(zip(words, counts, strict=True)), dense)
