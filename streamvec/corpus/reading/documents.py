"""The documents of whatever `encode` reads, one at a time, each with its place and the values of chosen fields."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from streamvec.corpus.reading import wiki
from streamvec.corpus.reading.files import InputSummary, find_sources
from streamvec.corpus.reading.formats import Content, ReadOptions
from streamvec.corpus.reading.kinds import RECORD_KINDS
from streamvec.corpus.reading.records import split_lines
from streamvec.corpus.reading.values import values_at
from streamvec.errors import StreamvecError, require
from streamvec.system.atomic import StrPath
from streamvec.text.streams import source_name

Unit = Literal["line", "paragraph", "file"]


class Document(NamedTuple):
    text: str
    file: str
    place: str  # such as "line 3", "row 7" or "page 2", and empty for a whole file
    values: tuple[Any, ...]  # of the chosen fields: None where there is no value, and a list where there are several
    markup: bool = False  # whether the text is a wiki page, which `prose` has yet to convert

    def prose(self) -> str:
        """The text to tokenise. For a wiki page this is slow, so it is best called in a worker."""
        return wiki.prose(self.text) if self.markup else self.text


def read_documents(
    inputs: Iterable[StrPath],
    reading: ReadOptions,
    scratch: Path | None,
    summary: InputSummary,
    fields: Sequence[str] = (),
    unit: Unit | None = None,
) -> Iterator[Document]:
    """Yield each record, row, web page or wiki article that --where keeps, and each `unit` of plain text.

    By default the unit is the file in a folder or an archive, and the line in a file that is named itself.
    A record with no text gives an empty document, but a blank line gives none. Archives that come compressed or piped
    are copied to the folder `scratch`. A field that no document has is an error once all have been read.
    """
    require(unit in (None, *get_args(Unit)), f"--document must be line, paragraph or file, not {unit!r:.60}.")
    names = list(inputs)
    sources = find_sources(names, summary)
    named = {source_name(os.fspath(name)) for name in names}
    unseen, has_documents = list(fields), False
    for source in sources:
        for content in reading.contents(source, scratch, summary, fields):
            if unit and content.kind != "text" and (unit, content.kind) != ("file", "HTML"):
                raise StreamvecError(f"--document is for plain text, and {content.name} is {content.kind}.")
            own_unit = unit or ("line" if content.name in named else "file")
            for place, text, record in _texts(content, own_unit):
                values = tuple(_value(record, field) for field in fields)
                if unseen:
                    has_documents = True
                    summary.note_fields(record)
                    unseen = [field for field in unseen if values[fields.index(field)] is None]
                yield Document(text, content.name, place, values, content.kind == "MediaWiki")
    reading.require_fields(summary)
    if unseen and has_documents:
        found = ", ".join(summary.fields_seen) or "none"
        raise StreamvecError(f"No document has a value in `{unseen[0]}`. The fields found are: {found}.")


def _texts(content: Content, unit: Unit) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The place, text and fields of each document of one file."""
    for place, parts, record in content.items:
        if content.kind != "text" or unit == "file":
            yield place, ("\n" if content.kind in RECORD_KINDS else "").join(parts), record
            continue
        lines = enumerate(split_lines(parts, content.name), 1)
        for is_blank, run in groupby(lines, key=lambda line: not line[1].strip()):
            if is_blank:
                continue
            if unit == "line":
                yield from ((f"line {number}", line, record) for number, line in run)
            else:
                numbers, paragraph = zip(*run, strict=True)
                yield f"line {numbers[0]}", "\n".join(paragraph), record


def _value(record: dict[str, Any], field: str) -> Any:
    values = list(values_at(record, field))
    return values if len(values) > 1 else next(iter(values), None)
