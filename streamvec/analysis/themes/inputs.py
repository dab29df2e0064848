"""The documents of what `themes` is given: files, or from Python strings, dicts or a pandas table."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from streamvec.corpus.reading.documents import Document, Unit, read_documents
from streamvec.corpus.reading.files import InputSummary
from streamvec.corpus.reading.formats import Content, ReadOptions
from streamvec.corpus.reading.records import RecordReader
from streamvec.errors import SettingError, require
from streamvec.system.arrays import spans
from streamvec.text.markup import without_html
from streamvec.text.streams import STANDARD_INPUT

_PEEKED = 100  # items, by which a list is told to hold paths, texts or records
_FILE_NAME = re.compile(r"-|.{,255}\.[a-z]\w{1,6}|\S+/")
_ROWS = 1024  # of a table, at a time


@dataclass(frozen=True, kw_only=True)
class _Records(ReadOptions):
    """It reads its own records in place of any source, so that those from Python follow the rules of a file's."""

    records: Iterator[tuple[str, dict[str, Any]]]  # each after its place

    def contents(
        self, source: str, scratch: Path | None, summary: InputSummary, others: Sequence[str] = ()
    ) -> Iterator[Content]:
        summary.count_file("JSON Lines")
        reader = RecordReader("the table", self.fields, self.where, self.decoding, summary, tuple(others))
        yield Content(reader.name, "JSON Lines", reader.items(self.records))


def documents_of(
    inputs: Any, reading: ReadOptions, scratch: Path, summary: InputSummary, fields: Sequence[str], unit: Unit | None
) -> Iterator[Document]:
    """A document that comes from Python has no file, and its place is its position, from 0."""
    if isinstance(inputs, str | os.PathLike):
        is_text = " " in str(inputs) and not _are_paths([inputs])
        require(not is_text, f"There is no file {inputs!r:.60}. For one text, give a list of one.")
        return read_documents([inputs], reading, scratch, summary, fields, unit)
    is_collection = isinstance(inputs, Iterable) and not isinstance(inputs, bytes | Mapping)
    require(is_collection, f"themes takes files, strings, dicts or a pandas table, not {inputs!r:.60}.")
    items: Iterator[Any] = _rows(inputs) if hasattr(inputs, "columns") else iter(inputs)
    first = list(islice(items, _PEEKED))
    items = chain(first, items)
    if first and _are_paths(first):
        return read_documents(items, reading, scratch, summary, fields, unit)
    is_plain = not unit and reading.format is None and set(reading.given) <= {"field"}
    require(is_plain, "document, format, encoding and errors apply only to files.")
    if first and isinstance(first[0], Mapping):
        records = _Records(**vars(reading), records=map(_record, count(), items))
        documents = read_documents([STANDARD_INPUT], records, scratch, summary, fields)
        return (each._replace(file="", place=each.place.removeprefix("position ")) for each in documents)
    has_no_fields = not fields and reading == ReadOptions.of()
    require(has_no_fields, "Strings have no fields. For by, keep, field or where, give a table or a list of dicts.")
    return (Document(_text(item, number), "", str(number), ()) for number, item in enumerate(items))


def _are_paths(items: list[Any]) -> bool:
    """Whether these are names of files, and not texts. A misspelt name counts too, so that it will be an error."""
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    if not all(isinstance(item, str) for item in items):
        return False
    missing = [item for item in items if not os.path.lexists(item)]
    others = [item for item in missing if not _FILE_NAME.fullmatch(item)]
    return not others or (len(missing) < len(items) and all(len(item.split()) == 1 for item in others))


def _rows(table: Any) -> Iterator[dict[str, Any]]:
    require(hasattr(table, "iloc"), "Give a table of pandas. Those of Arrow and Polars have the method to_pandas().")
    for start, stop in spans(len(table), _ROWS):
        yield from table.iloc[start:stop].to_dict("records")


def _record(position: int, item: object) -> tuple[str, dict[str, Any]]:
    if not isinstance(item, Mapping):
        raise SettingError(f"Give only dicts or only strings, not {item!r:.60} among dicts.")
    plain = {str(name): value.tolist() if hasattr(value, "tolist") else value for name, value in item.items()}
    return f"position {position}", plain


def _text(item: Any, number: int) -> str:
    """A string is read as a record's text is. A missing one, as pandas has them, is empty."""
    if isinstance(item, str):
        return without_html(item)
    if str(item) not in ("None", "nan", "<NA>"):
        raise SettingError(f"Text {number:,} is {item!r:.60}, and not a string.")
    return ""
