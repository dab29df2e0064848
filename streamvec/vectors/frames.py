"""Vectors in CSV or TSV, as pandas and R save a data frame: a row for each word, and a column for each dimension."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamvec.system.arrays import Array

NUMBER = r"(?i)[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)"
_WORD_NAMES = ("word", "words", "token", "term", "key")
_INDEX_NAMES = ("", "unnamed: 0", "index", "id")
_COUNT_NAMES = ("count", "freq", "frequency")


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
    places = range(len(names))
    textual = [at for at in places if any(_not_numbers(cells[at : at + 1]) for cells in data)]
    word = next(iter([at for at in places if names[at] in _WORD_NAMES] or textual), 0)
    uses = next((at for at in places if names[at] in _COUNT_NAMES), None)
    index = [at for at in places[:2] if names[at] in _INDEX_NAMES]
    values = [at for at in places if at not in (word, uses, *index)]
    return Columns(separator, header_line, len(names), word, uses, values)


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
    is_known = any(name.strip().lower() in _WORD_NAMES + _INDEX_NAMES + _COUNT_NAMES for name in names)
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
            uses = 0 if columns.uses is None else int(np.int64(cells[columns.uses] or 0).clip(0))
            with np.errstate(over="ignore"):
                row = Row(cells[columns.word], np.array(values, np.float32), uses=uses)
        except (ValueError, OverflowError):
            row = bad_row(name, number, len(columns.values), line)
        yield row


def bad_row(name: str, number: int, dim: int, line: str) -> Row:
    return Row(fault=f"{name}, line {number:,}: expected a word and {dim} numbers such as -0.25, not {line[:60]!r}.")
