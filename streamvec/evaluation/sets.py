"""Analogy and similarity sets, as their authors publish them. Words are compared in lower case."""

import csv
import io
import math
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamvec.errors import StreamvecError
from streamvec.options.units import MIB
from streamvec.text.streams import BROKEN, Decoding, open_stream

_LARGEST_MIB = 256


class Question(NamedTuple):
    """An analogy question, whose words a, b, c, d mean that a is to b as c is to d."""

    section: str
    words: tuple[str, ...]


class Pair(NamedTuple):
    first: str
    second: str
    rating: float


def folded(word: str) -> str:
    return unicodedata.normalize("NFC", word.lower())


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The place and the fields of each line that is neither blank nor a comment."""
    with open_stream(str(path)) as stream:
        content = b"".join(islice(iter(lambda: stream.read(MIB), b""), _LARGEST_MIB + 1))
    if len(content) > _LARGEST_MIB * MIB:
        raise StreamvecError(f"{path} is over {_LARGEST_MIB} MiB, which is too large for a test set.")
    for number, raw in enumerate(Decoding().open(io.BytesIO(content)), 1):
        place, line = f"{path}, line {number:,}", raw.strip(" \n\ufeff")
        if BROKEN.search(line) or "\0" in line:
            raise StreamvecError(f"{place}: this is not UTF-8. Save the file as UTF-8.")
        try:
            delimiter = next((mark for mark in "\t;," if line.count(mark) >= 2), None)
            fields = (
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
                if delimiter
                else line.split()
            )
        except csv.Error as error:
            raise StreamvecError(f"{place}: {error}.") from None
        fields = [folded(field.strip()) for field in fields]
        while fields and not fields[-1]:  # spreadsheets pad their rows
            fields.pop()
        if fields and not fields[0].startswith("#"):
            yield place, fields


def read_analogies(path: Path) -> list[Question]:
    """Read an analogy set, which has four words a line. A line such as ": capitals" starts a section."""
    questions, section = [], ""
    for place, fields in _rows(path):
        if fields[0].startswith(":"):
            section = " ".join(fields)[1:].strip()
        elif len(fields) == 4:
            questions.append(Question(section, tuple(fields)))
        else:
            raise StreamvecError(f"{place}: an analogy is four words, not {' '.join(fields)!r:.80}.")
    if not questions:
        raise StreamvecError(f"{path} holds no analogies.")
    return questions


def _is_number(field: str) -> bool:
    try:
        return math.isfinite(float(field))
    except ValueError:
        return False


def _is_header(fields: list[str]) -> bool:
    """Whether a row is a title, or column names such as "Word 1" and "Word 2", which differ only at their end."""
    return len(fields) < 3 or (fields[0][:-1] == fields[1][:-1] and not any(map(_is_number, fields)))


def read_pairs(path: Path) -> list[Pair]:
    """Read a similarity set: two words a line, and their rating in the first later column that holds a number."""
    rows = [(place, [*fields[:2], *(field.replace(",", ".") for field in fields[2:])]) for place, fields in _rows(path)]
    rated = ((row, i) for row, (_, fields) in enumerate(rows) for i in range(2, len(fields)) if _is_number(fields[i]))
    first, column = next(rated, (0, 0))
    if first and not _is_header(rows[first - 1][1]):
        first -= 1  # a pair whose rating is broken must not pass for a header
    pairs = []
    for place, fields in rows[first:] if column else ():
        if not (column < len(fields) and all(fields[:2]) and _is_number(fields[column])):
            found = f"{' '.join(fields)!r:.80}"
            raise StreamvecError(f"{place}: expected two words and a rating, not {found}. Start a header with #.")
        pairs.append(Pair(fields[0], fields[1], float(fields[column])))
    if not pairs:
        raise StreamvecError(f"{path} holds no line with two words and a rating, in that order.")
    if all(_is_number(pair.first) for pair in pairs):
        raise StreamvecError(f"{path} has numbers in its first column. Give the two words first, then their rating.")
    return pairs


def words_in(analogies: Iterable[list[Question]], similarities: Iterable[list[Pair]]) -> set[str]:
    words = {word for questions in analogies for question in questions for word in question.words}
    return words | {word for pairs in similarities for pair in pairs for word in (pair.first, pair.second)}
