"""The header and the rows of CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from streamvec.corpus.reading.values import matching
from streamvec.errors import StreamvecError

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # for a table of one column, in which no comma needs quotes
_HEADER_LINES = 100  # among which the header is sought
_LONGEST_CELL = 32 << 20  # characters, of which the csv module holds four bytes each


class _Row(NamedTuple):
    end: int  # its last line
    separator: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [cell.strip(" \t\ufeff") for cell in self.cells]


def read_table(
    lines: Iterator[str], name: str, fields: Sequence[str]
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The names of the columns, among which is one of `fields`, and each row with its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    head, size = [], 0
    for line in islice(lines, _HEADER_LINES):
        head.append(line)
        size += len(line)
        if size > 1 << 20:
            break
    header = _header(head, name, fields)
    return header.names, _rows(chain(head[header.end :], lines), name, header)


def _header(head: list[str], name: str, fields: Sequence[str]) -> _Row:
    """The first row that has a field as a column, unless a row above it could be the header just as well."""
    rows: list[_Row] = []
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # which `_rows` meets again, and reports with its line
            rows.extend(_Row(reader.line_num, separator, cells) for cells in reader)
    filled = sorted((row for row in rows if any(row.names)), key=lambda row: (row.end, -len(row.cells)))
    if not filled:
        return _Row(rows[-1].end if rows else 0, _NO_SEPARATOR, [])
    for row in filled:
        if any(matching(field, row.names) in row.names for field in fields):
            if not any(_could_head(other, row) for other in filled if other.end < row.end):
                return row if len(row.cells) > 1 else row._replace(separator=_NO_SEPARATOR)
            break
    # Beneath any title, the header is the fullest row of the shape that most rows have.
    shapes = Counter((row.separator, len(row.cells)) for row in filled if len(row.cells) > 1)
    usual = max(shapes, key=shapes.__getitem__, default=None)
    alike = (row.names for row in filled if usual in (None, (row.separator, len(row.cells))))
    likeliest = max((list(filter(None, names)) for names in alike), key=len)
    raise StreamvecError(
        f"{name} has no column `{fields[0]}`. Give --field one of {str(likeliest)[1:-1]:.400}, "
        "or --format text to read all of it as plain text. If it only describes other files, leave it out."
    )


def _could_head(above: _Row, row: _Row) -> bool:
    """Whether `row` may be data beneath `above`, with a cell that happens to be a field's name."""
    if len(row.cells) == 1:
        return above.end == row.end - 1 and not above.cells[0].startswith(("#", "sep="))
    named, needed = (sum(map(bool, each.names[1:])) for each in (above, row))  # an index has no name
    return above.separator == row.separator and named >= max(needed, 1)


def _rows(lines: Iterator[str], name: str, header: _Row) -> Iterator[tuple[int, list[str]]]:
    """A quote that is never closed is an error, for it would make text of all later columns."""
    width, number, has_backslashes = len(header.cells), header.end + 1, False
    own: list[str] = []  # the lines of the current row

    def noted(lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            own.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(noted(lines), delimiter=header.separator, skipinitialspace=True, strict=True):
                if any(cells[width:]):
                    raise csv.Error(f"it has {len(cells)} cells, and the header has {width}")
                if len(own) > 1 and header.separator in "\t|" and _are_whole_rows([own[0], own[-1]], header):
                    raise csv.Error(f"a quote joins it to line {number + len(own) - 1:,}, which is a whole row too")
                if any(cells) and cells != header.cells:  # joined files repeat their header
                    yield number, cells
                number += len(own)
                own.clear()
            return
        except csv.Error as error:
            if has_backslashes or not any('\\"' in line for line in own):
                cause = str(error).replace("\t", "a tab")
                raise StreamvecError(
                    f"{name}, line {number:,}: cannot read this row: {cause}. A cell that holds a separator, a quote "
                    "or a line break must be in quotes, with its own quotes doubled. "
                    "From a table that has no quoting, pipe in one column with `cut -f`."
                ) from None
            lines = map(_with_doubled_quotes, chain(own.copy(), lines))
            has_backslashes = True
            own.clear()


def _are_whole_rows(lines: list[str], header: _Row) -> bool:
    return all(line.count(header.separator) == len(header.cells) - 1 for line in lines)


def _with_doubled_quotes(line: str) -> str:
    """Spark and MySQL put a backslash before a quote, and before a backslash."""
    return re.sub(r'\\["\\]', lambda escape: '""' if escape[0] == '\\"' else "\\", line)
