"""Analogy and similarity sets, as their authors publish them. Words are compared in lower case."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, permutations
from pathlib import Path
from typing import NamedTuple

from streamvec.config.units import MIB
from streamvec.corpus.reading.values import is_missing
from streamvec.errors import StreamvecError
from streamvec.events import Listener, Notice, default_listener
from streamvec.text.streams import BROKEN, Decoding, open_stream

_LARGEST_MIB, _WIDEST = 256, 200
# Names of columns: of the rating for certain, of what may be the rating, and of what is neither that nor a word.
_RATING = r"sim(ilarity|lex\d*)?|score|rating|human|gold|relatedness|judge?ment|mean|average|avg"
_RATINGS = re.compile(rf"(({_RATING})[\W_]*)+"), re.compile(rf"(.*[\W_])?({_RATING}|label|value)([\W_].*)?")
_OTHER = re.compile(
    r"(^|[\W_])(sd|std|stdev|dev|var|variance|id|index|unnamed|pos|count|num|n|freq|conc|rt)([\W_]|$)|^#$"
)
_TAG = re.compile(r"[nvajrs]|nn|vb|jj|rb|noun|verb|adj(ective)?|adv(erb)?|")  # parts of speech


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


@dataclass(frozen=True)
class _Row:
    place: str
    fields: list[str]

    def __getitem__(self, column: int) -> str:
        """A field, which is empty beyond the row's end."""
        return self.fields[column] if column < len(self.fields) else ""


def _rows(path: Path, is_item: Callable[[list[str]], bool]) -> Iterator[_Row]:
    """Each line that is neither blank nor a comment. One such as `#tag tea 3` is no comment if it `is_item`."""
    with open_stream(str(path)) as stream:
        content = b"".join(islice(iter(lambda: stream.read(MIB), b""), _LARGEST_MIB + 1))
    if len(content) > _LARGEST_MIB * MIB:
        raise StreamvecError(f"{path} is over {_LARGEST_MIB} MiB, which is too large for a test set.")
    for number, raw in enumerate(Decoding().open(io.BytesIO(content)), 1):
        place, line = f"{path}, line {number:,}", raw.strip(" \n\ufeff")
        if BROKEN.search(line) or "\0" in line:
            raise StreamvecError(f"{place}: this is not UTF-8. Save the file as UTF-8.")
        delimiter = next((mark for mark in "\t;,|" if line.count(mark) >= 2), None)
        fields = line.split("\t" if delimiter == "\t" else None)
        if delimiter:
            with suppress(csv.Error):  # between tabs, a quote that is never closed is text, as in a context
                fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
        fields = [folded(field.strip()) for field in fields]
        while fields and not fields[-1]:  # spreadsheets pad their rows
            fields.pop()
        is_comment = fields and fields[0].startswith("#") and not (delimiter and fields[0] == "#")  # or a column's name
        if is_comment and re.match(r"#\w", fields[0]):  # a hashtag may be a word
            is_comment = not is_item(fields)
        if fields and not is_comment and not line.lower().startswith("sep="):
            yield _Row(place, fields)


def read_analogies(path: Path) -> list[Question]:
    """Read an analogy set, which has four words a line. A line such as ": capitals" starts a section."""
    questions, section = list[Question](), ""
    for row in _rows(path, lambda fields: len(fields) == 4 and not _are_numbered([fields[0][1:], *fields[1:]])):
        fields = row.fields
        if fields[0].startswith(":"):
            section = " ".join(fields)[1:].strip()
        elif len(fields) != 4 or not all(fields):
            raise StreamvecError(f"{row.place}: an analogy is four words, not {' '.join(fields)!r:.80}.")
        elif questions or not (_are_numbered(fields) or fields == list("0123")):  # or else it is a header
            questions.append(Question(section, tuple(fields)))
    if not questions:
        raise StreamvecError(f"{path} holds no analogies.")
    return questions


def _number(field: str) -> float | None:
    """A finite number, with a point or a comma."""
    with suppress(ValueError):
        value = float(field.replace(",", "."))
        return value if math.isfinite(value) else None
    return None


def _are_numbers(cells: list[str]) -> bool:
    """Whether at least half of a column's values are."""
    numbers = [_number(cell) is not None for cell in cells if not is_missing(cell)]
    return 2 * sum(numbers) >= max(len(numbers), 1)


def _are_numbered(names: Sequence[str]) -> bool:
    """Whether these are names such as "Word 1" and "Word 2", or w_a and w_b."""
    stems, ends = {name[:-1] for name in names}, "".join(name[-1:] for name in names)
    by_letter = ends == "abcd"[: len(names)] and names[0][:-1].endswith((" ", "_", "word"))
    return len(stems) == 1 and len(names[0]) > 1 and (ends == "1234"[: len(names)] or by_letter)


def _word_columns(names: list[str]) -> tuple[int, int] | None:
    """The two columns whose names say that they hold the words."""
    named = (pair for pair in permutations(range(len(names)), 2) if not any(_number(names[i]) for i in pair))
    return next((pair for pair in named if _are_numbered([names[i] for i in pair])), None)


def _is_header(row: _Row) -> bool:
    names = list(filter(None, row.fields))
    if names == list(map(str, range(len(names)))):  # as pandas numbers columns that have no names
        return len(names) >= 3
    numbers = [field for field in names if _number(field) is not None]
    raters = numbers == [str(n) for n in range(1, len(numbers) + 1)] and len(numbers) != 1  # or no numbers at all
    return (
        raters
        and len(names) - len(numbers) >= 3
        and bool(_word_columns(names) or any(map(_RATINGS[0].fullmatch, names)))
    )


def _columns(path: Path, header: _Row, rows: list[_Row]) -> tuple[int, int, int]:
    """Those of the two words and of the rating, by what most rows hold in them, and by their names."""
    columns = [[row[i] for row in rows] for i in range(min(max(len(row.fields) for row in rows), _WIDEST))]
    numeric = [i for i, cells in enumerate(columns) if _are_numbers(cells)]
    textual = [i for i, cells in enumerate(columns) if i not in numeric and any(cells)]
    if len(textual) > 2:  # parts of speech and contexts are not the words
        textual = [i for i in textual if not all(_TAG.fullmatch(c) or c.count(" ") > 2 for c in columns[i])]
    if len(textual) > 2:  # nor is any other column of a few tags
        varied = [i for i in textual if len(set(columns[i])) > min(len(rows) // 4, 10) and not _OTHER.search(header[i])]
        textual = varied if len(varied) >= 2 else textual
    words = _word_columns([header[i] if i in textual else "" for i in range(len(columns))]) or tuple(textual[:2])
    if len(textual) > 2 and not header.fields and words[1] != words[0] + 1:
        raise StreamvecError(f"{path}: it is not clear which columns hold the words. Head them `word1` and `word2`.")
    if len(words) < 2 or not numeric:
        raise StreamvecError(f"{rows[0].place}: from here on, there is no line with two words and a rating.")

    def is_index(i: int) -> bool:
        return i < words[0] and all(map(str.isdigit, columns[i])) and len(set(columns[i])) == len(rows)

    possible = sorted((i for i in numeric if not _OTHER.search(header[i])), key=lambda i: i < words[1])
    unnamed = [i for i in possible if not is_index(i)]
    if not any(map(str.isalpha, "".join(header.fields))):
        unnamed = unnamed[:1]  # published sets have the mean first, and then each rater
    named = ([i for i in possible if pattern.fullmatch(header[i])] for pattern in _RATINGS)
    found = next(filter(None, named), unnamed)
    if len(found) != 1:
        raise StreamvecError(f"{path}: it is not clear which column holds the ratings. Call that one alone `score`.")
    return words[0], words[1], found[0]


def read_pairs(path: Path, progress: Listener = default_listener) -> list[Pair]:
    """Read a similarity set: two words and their rating on each line, among any other columns."""
    rows = list(_rows(path, lambda fields: any(_number(field) is not None for field in fields[2:4])))
    widths = {len(row.fields) for row in rows if not row[0].startswith("#")}
    rows = [row for row in rows if not widths or len(row.fields) in widths]  # not a comment that has a number
    is_rated = (len(row.fields) > 2 and any(_number(field) is not None for field in row.fields) for row in rows)
    first = next((place for place, rated in enumerate(is_rated) if rated), len(rows))
    # Titles may stand above a header. Without one they cannot be told from faulty pairs.
    above = max((place for place, row in enumerate(rows[: first + 1]) if _is_header(row)), default=-1)
    header = rows[above] if above >= 0 else _Row("", [])
    rows = [row for row in rows[above + 1 :] if row.fields != header.fields]
    if not rows:
        raise StreamvecError(f"{path} holds no line with two words and a rating.")
    a, b, rated = _columns(path, header, rows)
    pairs, unrated = list[Pair](), list[_Row]()
    for row in rows:
        rating = _number(row[rated])
        if row[a] and row[b] and rating is not None:
            pairs.append(Pair(row[a], row[b], rating))
        elif row[a] and row[b] and _number(row[b]) is None and is_missing(row[rated]):
            unrated.append(row)
        else:
            found, advice = f"{' '.join(row.fields)!r:.80}", "" if pairs else " Start a title or a header with #."
            raise StreamvecError(f"{row.place}: expected two words and a rating, not {found}.{advice}")
    if unrated:
        message = f"Pairs without a rating, skipped: {len(unrated):,}. The first: {unrated[0].place}."
        progress(Notice(message, warning=True))
    return pairs


def words_in(analogies: Iterable[list[Question]], similarities: Iterable[list[Pair]]) -> set[str]:
    words = {word for questions in analogies for question in questions for word in question.words}
    return words | {word for pairs in similarities for pair in pairs for word in (pair.first, pair.second)}
