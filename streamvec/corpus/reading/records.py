"""The text in the fields of records: JSON Lines, Parquet, CSV and TSV."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any
from urllib.parse import unquote

from streamvec.corpus.reading.conditions import Condition
from streamvec.corpus.reading.files import MISSING, UNWANTED, InputSummary
from streamvec.corpus.reading.values import values_at
from streamvec.corpus.reading.wiki import extracted_prose
from streamvec.errors import StreamvecError, needing
from streamvec.text.streams import LONGEST_RECORD, Decoding

Record = dict[str, Any]
Item = tuple[str, Iterable[str], Record]

_PARQUET_BATCH_BYTES = 2 << 20
_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # for a table of one column, in which no comma needs quotes
_HEADER_LINES = 100  # among which a table's header is sought
_LONGEST_CELL = 32 << 20  # characters, of which the csv module holds four bytes each


@dataclass(frozen=True)
class RecordReader:
    """It gives the texts in the `fields` of those records of one file for which all of `where` holds."""

    name: str
    fields: tuple[str, ...]
    where: tuple[Condition, ...]
    decoding: Decoding
    summary: InputSummary
    others: tuple[str, ...] = ()

    @property
    def _needed(self) -> list[str]:
        return [*self.fields, *self.others, *(condition.field for condition in self.where)]

    def json_lines(self, parts: Iterable[str]) -> Iterator[Item]:
        parse = json.JSONDecoder(strict=False, parse_int=Decimal).decode  # exact, and of any length
        for number, line in enumerate(split_lines(parts, self.name), 1):
            if not line or line.isspace():
                continue
            try:
                record = parse(line.removeprefix("\ufeff"))
                texts = list(self._items(record, number, "line")) if isinstance(record, dict) else None
            except RecursionError:
                raise StreamvecError(f"{self.name}, line {number:,}: this record is nested too deeply.") from None
            except json.JSONDecodeError as error:
                raise StreamvecError(
                    f"{self.name}, line {number:,}: this is not JSON ({error.msg}). "
                    "JSON Lines has one whole object on each line, as `jq -c .` writes. For prose, give --format text."
                ) from None
            if texts is None:
                raise StreamvecError(f"{self.name}, line {number:,}: a record must be a JSON object, not {line!r:.40}.")
            for place, own, _ in texts:
                yield place, map(extracted_prose, own) if "?curid=" in str(record.get("url")) else own, record

    def table(self, parts: Iterable[str]) -> Iterator[Item]:
        """Read CSV or TSV. A quote that is never closed is an error, for it would make text of all later columns."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        lines = (line + "\n" for line in split_lines(parts, self.name))
        above, separator, header = self._header(head := _first_lines(lines))
        self.summary.note_fields(filter(None, names := _names(header)))
        if twice := [name for name in self._needed if names.count(name) > 1]:
            raise StreamvecError(f"{self.name} has several columns called `{twice[0]}`. Rename all but one.")
        columns = [(name, names.index(name)) for name in self._needed if name in names]
        rows, line = (
            csv.reader(chain(head[above:], lines), delimiter=separator, skipinitialspace=True, strict=True),
            above + 1,
        )
        try:
            for row in rows:
                if any(row[len(header) :]):
                    raise csv.Error(f"it has {len(row)} cells, and the header has {len(header)}")
                if any(row) and row != header:  # joined files repeat their header
                    record = {name: row[column] for name, column in columns if column < len(row) and row[column]}
                    yield from self._items(record, line, "line")
                line = above + rows.line_num + 1
        except csv.Error as error:
            raise StreamvecError(
                f"{self.name}, line {line:,}: cannot read this row: {str(error).replace(chr(9), 'a tab')}. A cell that "
                "holds a separator, a quote or a line break must be in quotes, with its own quotes doubled. "
                "From a table that has no quoting, pipe in one column with `cut -f`."
            ) from None

    def _header(self, head: list[str]) -> tuple[int, str, list[str]]:
        """The first row that has a wanted field as a column: the lines up to its end, its separator, and its cells."""
        found: list[tuple[int, str, list[str]]] = []
        for separator in _SEPARATORS:
            reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
            with suppress(csv.Error):  # which `table` meets again, and reports with its line
                for row in reader:
                    found.append((reader.line_num, separator, row))
        found.sort(key=lambda each: (each[0], -len(each[2])))
        for end, separator, row in found:
            above = [other for before, mark, other in found if before < end and mark == separator]
            # Beneath a full row of names, one with a number is data, in which some cell happens to be the field's name.
            is_data = any(map(str.isdigit, row)) and any(len(other) == len(row) and all(other[1:]) for other in above)
            if set(self.fields) & set(_names(row)) and not is_data:
                return end, separator if len(row) > 1 else _NO_SEPARATOR, row
        if not (filled := [(separator, row) for _, separator, row in found if any(_names(row))]):
            return found[-1][0] if found else 0, _NO_SEPARATOR, []
        # Beneath any title, the header is the fullest row of the shape that most rows have.
        shapes = Counter((separator, len(row)) for separator, row in filled if len(row) > 1)
        usual = max(shapes, key=shapes.__getitem__, default=None)
        rows = [row for separator, row in filled if usual in (None, (separator, len(row)))]
        likeliest = max((list(filter(None, _names(row))) for row in rows), key=len)
        raise StreamvecError(
            f"{self.name} has no column `{self.fields[0]}`. Give --field one of {str(likeliest)[1:-1]:.400}, "
            "or --format text to read all of it as plain text."
        )

    def parquet(self, file: IO[bytes]) -> Iterator[Item]:
        with needing("parquet", f"{self.name} is Parquet. Reading it"):
            import pyarrow
            import pyarrow.parquet
        # A partitioned dataset keeps some columns in the names of its folders, as in year=2020/part-0.parquet.
        partitions = {key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", self.name)}
        try:
            table, number = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False), 0
            paths = [column.path for column in table.schema]
            self.summary.note_fields([*(path.replace(".list.element", "") for path in paths), *partitions])
            wanted = [path for path in paths if any(_leads_to(field, path) for field in self._needed)]
            for group in range(table.num_row_groups):
                about = table.metadata.row_group(group)
                # A dictionary-coded column is larger once read, so the size on disk is only a guide.
                rows = min(max(_PARQUET_BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1), 1), 256)
                for batch in table.iter_batches(rows, [group], wanted, use_threads=False):
                    for record in batch.to_pylist() if wanted else [{}] * batch.num_rows:
                        yield from self._items(partitions | record, number := number + 1, "row")
        except (pyarrow.ArrowException, UnicodeError, OverflowError) as error:
            raise StreamvecError(f"Cannot read {self.name}, which is cut short or damaged: {error}") from error

    def _is_wanted(self, record: Record, number: int, unit: str) -> bool:
        wanted = True
        for condition in self.where:
            if values := list(values_at(record, condition.field)):
                self.summary.fields_tested.add(condition.field)
            elif condition.field not in self.summary.fields_tested:
                self.summary.note_fields(_field_names(record))
            try:
                wanted = wanted and condition.holds(values)
            except ValueError as error:
                raise StreamvecError(f"{self.name}, {unit} {number:,}: {error}") from None
        return wanted

    def _items(self, record: Record, number: int, unit: str) -> Iterator[Item]:
        if self.where and not self._is_wanted(record, number, unit):
            self.summary.skip(UNWANTED)
        else:
            yield f"{unit} {number}", list(self._texts(record, number, unit)), record

    def _texts(self, record: Record, number: int, unit: str) -> Iterator[str]:
        """The texts of a record, which is at the line or row `number`."""
        name, summary = self.name, self.summary
        for field in self.fields:
            values = [text] if isinstance(text := record.get(field), str) else list(values_at(record, field, True))
            if values:
                summary.fields_read.add(field)
            else:
                summary.skip(MISSING + field)
                if field not in summary.fields_read:
                    summary.note_fields(_field_names(record))
            for value in values:
                if not isinstance(value, str | bytes):
                    inner = f", such as {field}.{next(iter(value))}" if isinstance(value, dict) and value else ""
                    found = "a number" if isinstance(value, int | float | Decimal) else f"{value!r:.40}"
                    raise StreamvecError(
                        f"{name}, {unit} {number:,}: `{field}` holds {found}, not text. Name another --field{inner}."
                    )
                text = value if isinstance(value, str) else self.decoding.decode(value)
                text, replaced = self.decoding.repair(text, name, number, unit, lines=False)
                summary.replaced += replaced
                yield text


def _first_lines(lines: Iterator[str]) -> list[str]:
    """As many as may come before a table's header, or fewer if they are long."""
    head, size = [], 0
    for line in islice(lines, _HEADER_LINES):
        head.append(line)
        if (size := size + len(line)) > 1 << 20:
            break
    return head


def _names(header: list[str]) -> list[str]:
    return [cell.strip(" \t\ufeff") for cell in header]


def _leads_to(field: str, column: str) -> bool:
    """Whether a Parquet column belongs to `field`. Its path has extra steps for each list on the way."""
    return bool(re.match(r"(\..*)?\.".join(map(re.escape, field.split("."))) + r"(\.|$)", column))


def _field_names(value: Any, prefix: str = "", depth: int = 3) -> Iterator[str]:
    value = value[0] if isinstance(value, list) and value else value
    if isinstance(value, dict) and depth:
        yield from (name for key, item in value.items() for name in _field_names(item, f"{prefix}{key}.", depth - 1))
    else:
        yield prefix[:-1]


def require_fields(fields: Iterable[str], where: Iterable[Condition], summary: InputSummary) -> None:
    """Raise if no record had one of the fields. Call this once everything has been read."""
    found = ", ".join(filter(None, summary.fields_seen)) or "none"
    for field in (condition.field for condition in where):
        if field not in summary.fields_tested:
            raise StreamvecError(f"No record has a value in `{field}`. Give --where one of the fields found: {found}.")
    for field in fields:
        if field not in summary.fields_read and MISSING + field in summary.skipped:
            raise StreamvecError(f"No record has text in `{field}`. Give --field one of those found: {found}.")


def split_lines(parts: Iterable[str], name: str) -> Iterator[str]:
    held: list[str] = []
    size = done = 0
    for part in parts:
        *whole, rest = part.split("\n")
        if (size := size + len(whole[0] if whole else rest)) > LONGEST_RECORD:
            limit = LONGEST_RECORD >> 20
            raise StreamvecError(f"{name}, line {done + 1:,}: a record may be at most {limit} MiB long.")
        if whole:
            whole[0], held, size, done = "".join([*held, whole[0]]), [], len(rest), done + len(whole)
            yield from whole
        held.append(rest)
    yield "".join(held)
