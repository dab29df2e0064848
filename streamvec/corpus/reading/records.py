"""The text in the fields of records: JSON, CSV and TSV, Parquet and Arrow."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any
from urllib.parse import unquote

import msgspec

from streamvec.corpus.reading.conditions import Condition
from streamvec.corpus.reading.files import MISSING, UNWANTED, InputSummary
from streamvec.corpus.reading.tables import read_table
from streamvec.corpus.reading.values import first_step, matching, values_at
from streamvec.corpus.reading.wiki import extracted_prose
from streamvec.errors import StreamvecError, needing
from streamvec.text.markup import without_html
from streamvec.text.streams import LONGEST_RECORD, Decoding

Record = dict[str, Any]
Item = tuple[str, Iterable[str], Record]  # a document's place in its file, its text in parts, and its fields

_BATCH_BYTES, _BATCH_ROWS = 2 << 20, 256
_LONGEST_DOCUMENT = 128 << 20  # characters of JSON that is not JSON Lines, and so is held whole
_JSON = json.JSONDecoder(strict=False, parse_int=Decimal)  # exact, and of any length
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


@dataclass(frozen=True)
class RecordReader:
    """It reads one file, and gives the texts in `fields` of the records for which all of `where` holds."""

    name: str
    fields: tuple[str, ...]
    where: tuple[Condition, ...]
    decoding: Decoding
    summary: InputSummary
    others: tuple[str, ...] = ()  # further fields that the records must keep

    @property
    def _needed(self) -> list[str]:
        return [*self.fields, *self.others, *(condition.field for condition in self.where)]

    @cached_property
    def _partitions(self) -> Record:
        """A partitioned dataset keeps some columns in the names of its folders, as in year=2020/part-0.parquet."""
        found = re.findall(r"([^/\\=]+)=([^/\\]*)[/\\]", self.name)
        return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in found}

    def items(self, records: Iterable[tuple[str, Any]]) -> Iterator[Item]:
        """Take what `json`, `table` or `columnar` yields: records, each after its place."""
        for place, record in records:
            if not isinstance(record, dict):
                raise StreamvecError(
                    f"{self.name}, {place}: a record must be a JSON object, not {record!r:.40}. "
                    "Give strings as plain text, as `jq -r` writes them. For prose, give --format text."
                )
            if self._partitions:
                record = self._partitions | record
            try:
                if self.where and not self._is_wanted(record, place):
                    self.summary.skip(UNWANTED)
                else:
                    yield place, self._texts(record, place), record
            except RecursionError:
                raise StreamvecError(f"{self.name}, {place}: this record is nested too deeply.") from None

    def json_lines(self, parts: Iterable[str]) -> Iterator[Item]:
        return self.items(self.json(parts, is_lines=True))

    def json(self, parts: Iterable[str], is_lines: bool = False) -> Iterator[tuple[str, Any]]:
        """Read JSON Lines, or one document if the file is that, unless it is known to be JSON Lines."""
        lines = enumerate(split_lines(parts, self.name), 1)
        filled = (each for each in lines if _NOT_SPACE.search(each[1]))
        head = list(islice(filled, 2))
        is_array = head and head[0][1].startswith("[")
        if is_array or (head and not is_lines and (len(head) == 1 or not _is_json(head[0][1]))):
            yield from self._json_document(chain(head, filled))
            return
        for number, line in chain(head, filled):
            try:
                yield f"line {number}", _parsed(line)
            except (json.JSONDecodeError, RecursionError) as error:
                raise self._not_json(error, number, is_last=number >= head[-1][0] and not next(filled, None)) from None

    def _json_document(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[str, Any]]:
        held, last = bytearray(), 1
        for number, line in lines:
            held += b"\n" * (number - last) + line.encode()
            last = number
            if len(held) > _LONGEST_DOCUMENT:
                raise StreamvecError(
                    f"{self.name} has no whole object on each line, and one JSON document may be at most "
                    f"{_LONGEST_DOCUMENT >> 20} MiB long. Convert it to JSON Lines: "
                    "`jq -c '.[]'` for a list of records, or `jq -c '.messages[]'` for the list in a field."
                )
        text, end, values = held.decode(), 0, []
        try:
            while start := _NOT_SPACE.search(text, end):  # `jq` writes several, one after another
                value, end = _JSON.raw_decode(text, start.start())
                values.append(value)
            # Fields in different lists have no item in common, so then a record is a whole object, as in JSON Lines.
            is_one_list = len({field.rpartition(".")[0] for field in self.fields}) == 1
            path = self.fields[0] if is_one_list else self.fields[0].partition(".")[0]
            for number, record in enumerate(_spread(values, path), 1):
                yield f"record {number}", record
        except (json.JSONDecodeError, RecursionError) as error:
            raise self._not_json(error, getattr(error, "lineno", 1), is_last=True) from None

    def _not_json(self, error: Exception, line: int, is_last: bool) -> StreamvecError:
        if not isinstance(error, json.JSONDecodeError):
            fault = "this record is nested too deeply."
        elif is_last and (
            error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.+-]*\s*", error.doc[error.pos :])
        ):
            fault = "the file is cut off in the middle of its JSON. Fetch it again, or delete the last record."
        else:
            fault = f"this is not JSON ({error.msg}). JSON Lines has an object a line. For prose, give --format text."
        return StreamvecError(f"{self.name}, line {line:,}: {fault}")

    def table(self, parts: Iterable[str]) -> Iterator[tuple[str, Record]]:
        names, rows = read_table((line + "\n" for line in split_lines(parts, self.name)), self.name, self.fields)
        self.summary.note_fields(filter(None, names))
        columns = []
        for field in self._needed:
            own = matching(field, names)
            if names.count(own) > 1:
                raise StreamvecError(f"{self.name} has several columns called `{own}`. Rename all but one.")
            if own in names:
                columns.append((field, names.index(own)))
        for number, row in rows:
            yield f"line {number}", {field: row[at] for field, at in columns if at < len(row) and row[at]}

    def columnar(self, file: IO[bytes], kind: str) -> Iterator[tuple[str, Record]]:
        """Read Parquet or Arrow."""
        with needing("parquet", f"{self.name} is {kind}. Reading it"):
            import pyarrow
        number = 0
        try:
            for batch in self._parquet_batches(file) if kind == "Parquet" else self._arrow_batches(file):
                if not number:
                    schema = pyarrow.schema(_comparable(pyarrow.struct(batch.schema), self.decoding))
                if schema != batch.schema:
                    batch = batch.cast(schema, safe=False)
                for record in batch.to_pylist() if batch.num_columns else [{}] * batch.num_rows:
                    number += 1
                    yield f"row {number}", record
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise StreamvecError(f"Cannot read {self.name}, which is cut short or damaged: {error}") from error

    def _parquet_batches(self, file: IO[bytes]) -> Iterator[Any]:
        from pyarrow import parquet

        table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        paths = [column.path for column in table.schema]
        self.summary.note_fields([*(path.replace(".list.element", "") for path in paths), *self._partitions])
        wanted = [path for path in paths if any(_leads_to(field, path) for field in self._needed)]
        for group in range(table.num_row_groups):
            about = table.metadata.row_group(group)
            # A dictionary-coded column is larger once read, so the size on disk is only a guide.
            rows = _BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1)
            yield from table.iter_batches(min(max(rows, 1), _BATCH_ROWS), [group], wanted, use_threads=False)

    def _arrow_batches(self, file: IO[bytes]) -> Iterator[Any]:
        """Hugging Face writes Arrow's stream format, and Feather is its file format."""
        from pyarrow import ipc

        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        table = ipc.open_stream(file) if is_stream else ipc.open_file(file)
        self.summary.note_fields(table.schema.names)
        keys = {first_step(field, table.schema.names)[0] for field in self._needed}
        for batch in table if is_stream else map(table.get_batch, range(table.num_record_batches)):
            wanted = batch.select([name for name in table.schema.names if name in keys])
            yield from (wanted.slice(start, _BATCH_ROWS) for start in range(0, len(batch), _BATCH_ROWS))

    def _is_wanted(self, record: Record, place: str) -> bool:
        """A value that cannot be compared is an error, unless another condition leaves its record out."""
        wanted, fault = True, None
        for condition in self.where:
            values = list(values_at(record, condition.field))
            if values:
                self.summary.fields_tested.add(condition.field)
            elif condition.field not in self.summary.fields_tested:
                self.summary.note_fields(_field_names(record))
            try:
                wanted = wanted and condition.holds(values)
            except ValueError as error:
                fault = fault or error
        if wanted and fault:
            raise StreamvecError(f"{self.name}, {place}: {fault}")
        return wanted

    def _texts(self, record: Record, place: str) -> list[str]:
        texts, summary = [], self.summary
        is_extracted = "url" in record and "?curid=" in str(record["url"])  # by WikiExtractor
        for field in self.fields:
            value = record.get(field)
            values = [value] if isinstance(value, str) else list(values_at(record, field, joined=True))
            if values:
                summary.fields_read.add(field)
            else:
                summary.skip(MISSING + field)
                if field not in summary.fields_read:
                    summary.note_fields(_field_names(record))
            for value in values:
                text = value if isinstance(value, str) and value.isascii() else self._text(value, field, place)
                texts.append(extracted_prose(text) if is_extracted else without_html(text))
        return texts

    def _text(self, value: Any, field: str, place: str) -> str:
        if not isinstance(value, str | bytes):
            inner = f", such as {field}.{next(iter(value))}" if isinstance(value, dict) and value else ""
            found = "a number" if isinstance(value, int | float | Decimal) else f"{value!r:.40}"
            raise StreamvecError(
                f"{self.name}, {place}: `{field}` holds {found}, not text. Name another --field{inner}."
            )
        unit, number = place.split()
        text = value if isinstance(value, str) else self.decoding.decode(value)
        text, replaced = self.decoding.repair(text, self.name, int(number), unit, lines=False)
        self.summary.replaced += replaced
        return text


def split_lines(parts: Iterable[str], name: str) -> Iterator[str]:
    """The lines of the file `name`, without their ends."""
    held: list[str] = []
    size = done = 0
    for part in parts:
        *whole, rest = part.split("\n")
        size += len(whole[0] if whole else rest)
        if size > LONGEST_RECORD:
            raise StreamvecError(f"{name}, line {done + 1:,}: a record may be at most {LONGEST_RECORD >> 20} MiB long.")
        if whole:
            whole[0] = "".join([*held, whole[0]])
            yield from whole
            held, size = [], len(rest)
            done += len(whole)
        held.append(rest)
    yield "".join(held)


def _parsed(line: str) -> Any:
    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, ValueError):  # Python's slower parser also takes NaN, or a bare tab in a string
        return _JSON.decode(line.removeprefix("\ufeff"))


def _is_json(line: str) -> bool:
    try:
        _parsed(line)
    except (json.JSONDecodeError, RecursionError):
        return False
    return True


def _spread(value: Any, path: str) -> Iterator[Any]:
    """Yield a copy of a JSON document for each item of the lists that a path leads through, such as each message."""
    if isinstance(value, list) and path:
        yield from (copy for item in value for copy in _spread(item, path))
    elif isinstance(value, dict) and "." in path:
        key, rest = first_step(path, value)
        yield from (value | {key: item} for item in _spread(value.get(key), rest))
    else:
        yield value


def _comparable(kind: Any, decoding: Decoding) -> Any:
    """An Arrow type whose values reach Python as they were written: a float32 0.7 would become 0.699999988."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_comparable(field.type, decoding)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_comparable(kind.value_type, decoding))
    if getattr(kind, "unit", None) == "ns":  # which Python's times lack
        return pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else pa.string()
    if kind in (pa.string(), pa.large_string()) and decoding == Decoding("utf-8", "replace"):
        return pa.large_binary()
    return pa.string() if kind == pa.float32() else kind


def _leads_to(field: str, column: str) -> bool:
    """Whether a Parquet column belongs to `field`. Its path has extra steps for each list on the way."""
    return bool(re.match(r"(\..*)?\.".join(map(re.escape, field.split("."))) + r"(\.|$)", column, re.IGNORECASE))


def _field_names(value: Any, prefix: str = "", depth: int = 3) -> Iterator[str]:
    value = value[0] if isinstance(value, list) and value else value
    if isinstance(value, dict) and depth:
        yield from (name for key, item in value.items() for name in _field_names(item, f"{prefix}{key}.", depth - 1))
    else:
        yield prefix[:-1]
