"""The text in the fields of JSON Lines and Parquet records."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

from streamvec.errors import StreamvecError, needing
from streamvec.reading.files import MISSING, InputSummary
from streamvec.text.streams import Decoding

Record = dict[str, Any]
Place = tuple[str, int, str]  # a file's name, a number, and whether that counts lines or rows

LONGEST_RECORD = 256 << 20  # characters
_NAMED_FIELDS = 30
_PARQUET_BATCH_BYTES = 2 << 20


def json_texts(
    parts: Iterable[str], name: str, fields: Iterable[str], decoding: Decoding, summary: InputSummary
) -> Iterator[str]:
    for number, line in enumerate(_lines(parts, name), 1):
        if not line or line.isspace():
            continue
        try:
            record = json.loads(line.removeprefix("\ufeff"), strict=False, parse_int=float)
        except (ValueError, RecursionError) as error:
            raise StreamvecError(
                f"{name}, line {number:,}: this is not JSON ({getattr(error, 'msg', 'nested too deeply')}). "
                "JSON Lines has one whole object on each line, as `jq -c .` writes."
            ) from None
        if not isinstance(record, dict):
            raise StreamvecError(f"{name}, line {number:,}: a record must be a JSON object, not {line!r:.40}.")
        yield from _texts(record, fields, decoding, summary, (name, number, "line"))


def _lines(parts: Iterable[str], name: str) -> Iterator[str]:
    held: list[str] = []
    size = done = 0
    for part in parts:
        *whole, rest = part.split("\n")
        if (size := size + len(whole[0] if whole else rest)) > LONGEST_RECORD:
            raise StreamvecError(f"{name}, line {done + 1:,}: a record may be at most {LONGEST_RECORD >> 20} MiB long.")
        if whole:
            whole[0], held, size, done = "".join([*held, whole[0]]), [], len(rest), done + len(whole)
            yield from whole
        held.append(rest)
    yield "".join(held)


def parquet_texts(
    file: IO[bytes], name: str, fields: Iterable[str], decoding: Decoding, summary: InputSummary
) -> Iterator[str]:
    with needing("parquet", f"{name} is Parquet. Reading it"):
        import pyarrow
        import pyarrow.parquet
    try:
        table, number = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False), 0
        _note_fields((column.path.replace(".list.element", "") for column in table.schema), summary)
        wanted = [column.path for column in table.schema if any(_leads_to(field, column.path) for field in fields)]
        for group in range(table.num_row_groups):
            about = table.metadata.row_group(group)
            # A dictionary-coded column is larger once read, so the size on disk is only a guide.
            rows = min(max(_PARQUET_BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1), 1), 256)
            for batch in table.iter_batches(rows, [group], wanted, use_threads=False):
                for record in batch.to_pylist() if wanted else [{}] * batch.num_rows:
                    yield from _texts(record, fields, decoding, summary, (name, number := number + 1, "row"))
    except (pyarrow.ArrowException, UnicodeError, OverflowError) as error:
        raise StreamvecError(f"Cannot read {name}, which is cut short or damaged: {error}") from error


def _leads_to(field: str, column: str) -> bool:
    """Whether a Parquet column belongs to `field`. Its path has extra steps for each list on the way."""
    return bool(re.match(r"(\..*)?\.".join(map(re.escape, field.split("."))) + r"(\.|$)", column))


def _texts(
    record: Record, fields: Iterable[str], decoding: Decoding, summary: InputSummary, place: Place
) -> Iterator[str]:
    name, number, unit = place
    for field in fields:
        values = [text] if isinstance(text := record.get(field), str) else list(_values(record, field))
        if values:
            summary.fields_read.add(field)
        else:
            summary.skip(MISSING + field)
            if field not in summary.fields_read:
                _note_fields(_field_names(record), summary)
        for value in values:
            if not isinstance(value, str | bytes):
                inner = f", such as {field}.{next(iter(value))}" if isinstance(value, dict) and value else ""
                found = "a number" if isinstance(value, int | float) else f"{value!r:.40}"
                raise StreamvecError(
                    f"{name}, {unit} {number:,}: `{field}` holds {found}, not text. Name another --field{inner}."
                )
            text = value if isinstance(value, str) else decoding.decode(value)
            text, replaced = decoding.repair(text, name, number, unit, lines=False)
            summary.replaced += replaced
            yield text


def _values(value: Any, path: str) -> Iterator[Any]:
    """Yield the values at a dotted path, which leads into objects and lists of them. A list of strings is one text."""
    if isinstance(value, list):
        if not path and value and all(isinstance(item, str) for item in value):
            yield " ".join(value)
        else:
            yield from (found for item in value for found in _values(item, path))
    elif not path:
        if value is not None and not (isinstance(value, float) and math.isnan(value)):  # as pandas writes a null
            yield value
    elif isinstance(value, dict):
        key, _, rest = (path, "", "") if path in value else path.partition(".")
        yield from _values(value.get(key), rest)


def _field_names(value: Any, prefix: str = "", depth: int = 3) -> Iterator[str]:
    value = value[0] if isinstance(value, list) and value else value
    if isinstance(value, dict) and depth:
        yield from (name for key, item in value.items() for name in _field_names(item, f"{prefix}{key}.", depth - 1))
    else:
        yield prefix[:-1]


def _note_fields(names: Iterable[str], summary: InputSummary) -> None:
    if len(summary.fields_seen) < _NAMED_FIELDS:
        summary.fields_seen |= dict.fromkeys(
            name[:60].encode(errors="replace").decode() for name in islice(names, _NAMED_FIELDS)
        )


def require_fields(fields: Iterable[str], summary: InputSummary) -> None:
    """Raise if no record had one of the `fields`. Call this once everything has been read."""
    for field in fields:
        if field not in summary.fields_read and MISSING + field in summary.skipped:
            found = ", ".join(summary.fields_seen) or "none"
            raise StreamvecError(f"No record has text in `{field}`. Give --field one of those found: {found}.")
