"""Tables for R, pandas and spreadsheets, as CSV, TSV or Parquet, written a batch of rows at a time.

A row has some labels, such as a word and its count, and then many numbers.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from streamvec.errors import needing, require
from streamvec.system.arrays import Array, spans

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
Label = str | int | None
WriteRows = Callable[[Sequence[Sequence[Label]], Array], None]  # takes each row's labels, and a matrix of numbers

# How a cell starts that a spreadsheet may run. Text with apostrophes before that gets one more, so it can be read back.
_FORMULA = re.compile(r"'*([\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NEEDS_QUOTES = {",": re.compile(r'[",;\t\r\n]'), "\t": re.compile(r'["\t\r\n]')}
_FORMATTED = 1 << 16  # numbers at a time


def table_suffix(output: Path) -> str:
    """The suffix that says which kind of table to write. It raises now if that kind cannot be written."""
    suffix = output.suffix.lower()
    require(suffix in TABLE_SUFFIXES, f"A table's name must end with .csv, .tsv or .parquet, and {output} does not.")
    if suffix == ".parquet":
        with needing("parquet", "A Parquet table"):
            import pyarrow.parquet  # noqa: F401
    return suffix


def writing_table(
    file: IO[bytes], suffix: str, labels: Mapping[str, type[str | int]], numbers: Sequence[str], digits: int = 9
) -> AbstractContextManager[WriteRows]:
    """Write the header, and give a function that adds rows. `labels` and `numbers` name the columns.

    Parquet keeps each label as it is, and each number as a float32. CSV and TSV have that many significant `digits`,
    and an apostrophe before any text that a spreadsheet would take for a formula.
    """
    for name, times in Counter([*labels, *numbers]).items():
        require(times == 1, f"The table would have {times} columns named {name!r}.")
    if suffix == ".parquet":
        return _writing_parquet(file, labels, numbers)
    return _writing_text(file, "," if suffix == ".csv" else "\t", [*labels, *numbers], digits)


@contextmanager
def _writing_text(file: IO[bytes], separator: str, names: list[str], digits: int) -> Iterator[WriteRows]:
    def write_line(labels: Sequence[Label], rest: str) -> None:
        cells = separator.join(_cell(label, separator) for label in labels)
        file.write(f"{cells}{rest}\n".encode(errors="backslashreplace"))

    def write_rows(labels: Sequence[Sequence[Label]], numbers: Array) -> None:
        template = f"{separator}%.{digits}g" * numbers.shape[1]
        for start, stop in spans(len(numbers), _FORMATTED // numbers.shape[1] + 1):
            for own, row in zip(labels[start:stop], numbers[start:stop].tolist(), strict=True):
                write_line(own, template % tuple(row))

    write_line(names, "")
    yield write_rows


def _needs_apostrophe(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def without_apostrophe(cell: str) -> str:
    """The text that a cell of a CSV or TSV file was written for."""
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell[1:]) else cell


def _cell(label: Label, separator: str) -> str:
    text = "" if label is None else str(label)
    if _needs_apostrophe(text):
        text = f"'{text}"
    if _NEEDS_QUOTES[separator].search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text


@contextmanager
def _writing_parquet(
    file: IO[bytes], labels: Mapping[str, type[str | int]], numbers: Sequence[str]
) -> Iterator[WriteRows]:
    import pyarrow.parquet  # late, because it is an extra

    kinds = {str: pyarrow.string(), int: pyarrow.int64()}
    columns = [(name, kinds[kind]) for name, kind in labels.items()] + [(name, pyarrow.float32()) for name in numbers]
    schema = pyarrow.schema(columns)

    def write_rows(labels: Sequence[Sequence[Label]], numbers: Array) -> None:
        if len(numbers):
            cells = [list(map(_encodable, column)) for column in zip(*labels, strict=True)]
            writer.write_table(pyarrow.table([*cells, *np.ascontiguousarray(numbers.T, np.float32)], schema=schema))

    with pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=list(labels), write_statistics=False) as writer:
        yield write_rows


def _encodable(label: Label) -> Any:
    """A file's name may hold bytes that are not UTF-8."""
    return label.encode(errors="backslashreplace").decode() if isinstance(label, str) else label
