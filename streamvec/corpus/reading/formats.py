"""From input files to their text: the options for reading, and the reader that each kind of file goes to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal, NamedTuple

from streamvec.corpus.reading import web, wiki
from streamvec.corpus.reading.conditions import Condition
from streamvec.corpus.reading.files import DOC_LINES, MISSING, InputSummary, unpack
from streamvec.corpus.reading.kinds import FORMATS, JSON, RECORD_KINDS, kind_of
from streamvec.corpus.reading.records import Item, RecordReader
from streamvec.errors import StreamvecError, explained, require
from streamvec.text import streams
from streamvec.text.streams import BROKEN_BYTE, Decoding, Errors, open_stream, peek, reporting_unpack_errors

Boundary = Literal["line", "paragraph"]
Format = Literal["text", "jsonl", "csv", "html"]
_CHUNK = 1 << 16  # characters
_SNIFFED = 4096
_DOC_LINE = re.compile(r"\n(?:<doc [^\n]*>|</doc>)[ \t]*(?=\n)")
_BLANK_LINES = re.compile(r"\n(?:[ \t\f\v]*\n)+")


class Chunk(NamedTuple):
    text: bytes  # valid UTF-8
    markup: bool = False  # a whole wiki page, which a worker has yet to turn into prose


class Content(NamedTuple):
    """One file. Its items must be read before the next file is asked for."""

    name: str
    kind: str
    items: Iterator[Item]


@dataclass(frozen=True)
class ReadOptions:
    """The options that say how files are read."""

    decoding: Decoding
    fields: tuple[str, ...]
    boundary: Boundary
    format: Format | None = None
    where: tuple[Condition, ...] = ()
    given: tuple[str, ...] = ()  # the options that the user gave, if only with their default values

    def __post_init__(self) -> None:
        require(self.boundary in ("line", "paragraph"), f"--boundary must be line or paragraph, not {self.boundary!r}.")
        require(
            self.format in (None, *FORMATS), f"--format must be one of {', '.join(FORMATS)}, not {self.format!r:.60}."
        )
        named = bool(self.fields) and all(isinstance(field, str) and field for field in self.fields)
        require(named, f"--field must be a name such as text or meta.title, not {self.fields!r:.60}.")

    @classmethod
    def of(
        cls,
        *,
        boundary: Boundary = "line",
        format: Format | None = None,
        field: str | Iterable[str] | None = None,
        where: str | Iterable[str] | None = None,
        encoding: str | None = None,
        errors: Errors | None = None,
    ) -> "ReadOptions":
        """Check the options as a user gives them. None stands for one that was not given."""
        fields = ("text",) if field is None else (field,) if isinstance(field, str) else tuple(dict.fromkeys(field))
        conditions = tuple(map(Condition.parse, [where] if isinstance(where, str) else where or ()))
        options = {"field": field, "encoding": encoding, "errors": errors}
        given = tuple(name for name, value in options.items() if value is not None)
        decoding = Decoding.of("utf-8" if encoding is None else encoding, "strict" if errors is None else errors)
        return cls(decoding, fields, boundary, format, conditions, given)

    def require_fields(self, summary: InputSummary) -> None:
        """Raise if no record had one of the fields. Call this once everything has been read."""
        found = ", ".join(filter(None, summary.fields_seen)) or "none"
        for field in (condition.field for condition in self.where):
            if field not in summary.fields_tested:
                raise StreamvecError(
                    f"No record has a value in `{field}`. Give --where one of the fields found: {found}."
                )
        for field in self.fields:
            if field not in summary.fields_read and MISSING + field in summary.skipped:
                raise StreamvecError(f"No record has text in `{field}`. Give --field one of those found: {found}.")

    def chunks(self, source: str, scratch: Path, summary: InputSummary) -> Iterator[Chunk]:
        for _, kind, items in self.contents(source, scratch, summary):
            texts = (text for _, texts, _ in items for text in texts)
            if kind == "MediaWiki":
                yield from (Chunk(text.encode(), markup=True) for text in texts)
            else:
                yield from self._document(texts) if kind == "text" else self.documents(texts)

    def contents(
        self, source: str, scratch: Path | None, summary: InputSummary, others: Sequence[str] = ()
    ) -> Iterator[Content]:
        """Yield the source, or each file of an archive. Records keep the fields `others` too."""
        with open_stream(source) as whole:
            for name, stream in unpack(streams.source_name(source), whole, scratch, summary):
                with reporting_unpack_errors(name):
                    head, stream = peek(stream, 4 * _SNIFFED)
                kind = self._kind(name, head)
                summary.count_file(kind)
                reader = RecordReader(name, self.fields, self.where, self.decoding, summary, tuple(others))
                yield Content(name, kind, self._items(kind, stream, scratch, reader))

    def _kind(self, name: str, head: bytes) -> str:
        kind = FORMATS[self.format] if self.format else kind_of(name, head, self.decoding)
        has_fields = self.where or self.fields != ("text",) or "field" in self.given
        if not has_fields or kind in RECORD_KINDS:
            return kind
        if kind == "text" and not self.format:
            return "CSV"
        option = "--where" if self.where else "--field"
        raise StreamvecError(f"{option} needs JSON, CSV, Parquet or Arrow, and {name} is {kind}. Leave it out.")

    def _items(self, kind: str, stream: IO[bytes], scratch: Path | None, reader: RecordReader) -> Iterator[Item]:
        name, summary, decoding = reader.name, reader.summary, self.decoding
        overrules_pages = "encoding" in self.given or decoding.encoding != "utf-8"
        with explained(f"read {name}"), reporting_unpack_errors(name):
            if kind in ("Parquet", "Arrow"):
                with streams.seekable(stream, scratch) as file:
                    yield from reader.items(reader.columnar(file, kind))
            elif kind == "WARC":
                if "errors" not in self.given:  # every crawl has broken pages
                    decoding = replace(decoding, errors="replace")
                yield from web.warc_pages(stream, name, decoding, overrules_pages, summary)
            elif kind == "HTML":
                page = _checked(*web.open_page(stream, name, decoding, overrules_pages), name, summary)
                yield "", [web.visible_text("".join(page), name)], {}
            else:
                parts = _checked(decoding.open(stream), decoding, name, summary)
                if kind == JSON and streams.suffix_of(name) in ("jsonl", "ndjson"):
                    yield from reader.json_lines(parts)
                elif kind == JSON:
                    yield from reader.items(reader.json(parts))
                elif kind == "CSV":
                    yield from reader.items(reader.table(parts))
                elif kind == "MediaWiki":
                    yield from wiki.articles(parts, name, summary)
                else:
                    yield "", _without_extractors_markup(parts, summary), {}

    def documents(self, texts: Iterator[str]) -> Iterator[Chunk]:
        """Yield the texts as chunks, with a line end after each text so that no window crosses to the next."""
        for text in texts:
            if len(text) <= _CHUNK:
                yield Chunk(_plain(unwrapped(text) if self.boundary == "paragraph" else text).encode() + b"\n")
            else:
                text = _plain(text)
                yield from self._document(text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK))

    def _document(self, parts: Iterable[str]) -> Iterator[Chunk]:
        held = ""  # white space at the end of a part, which the next may make a blank line
        for part in parts:
            if self.boundary == "paragraph":
                part = held + part
                body = part.rstrip(" \t\f\v\n")
                held = "\n" * min(part.count("\n", len(body)), 2) or " " * (len(body) < len(part))
                part = unwrapped(body)
            yield Chunk(part.encode())
        yield Chunk(b"\n")


def _checked(file: IO[str], decoding: Decoding, name: str, summary: InputSummary) -> Iterator[str]:
    """Yield a file's text without broken bytes, in parts that end at a line end, unless the line is very long."""
    line = 1
    while part := file.read(_CHUNK) + file.readline(_SNIFFED):
        if "\0" in part:
            before = part[: part.index("\0")]
            if line == 1 and len(before) < _SNIFFED:
                raise StreamvecError(
                    f"{name} is a binary file: it has NUL bytes. Leave it out, or if it is UTF-16 text without "
                    "a byte order mark, give --encoding utf-16-le (as from Windows) or utf-16-be."
                )
            if decoding.errors == "strict" and BROKEN_BYTE not in before:
                number = line + before.count("\n")
                raise StreamvecError(
                    f"{name}, line {number:,} has a NUL byte, so the file may be damaged. "
                    "Give --errors replace to read on past it."
                )
            part = part.replace("\0", BROKEN_BYTE)
        if BROKEN_BYTE in part:
            part, replaced = decoding.repair(part, name, line)
            summary.replaced += replaced
        line += part.count("\n")
        yield part


def _plain(text: str) -> str:
    """A record's text as a file would have given it: with LF for every line end, and a space for NUL."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ") if "\r" in text or "\0" in text else text


def unwrapped(text: str) -> str:
    """Join the lines of each paragraph into one line."""
    return "\n".join(paragraph.replace("\n", " ") for paragraph in _BLANK_LINES.split(_plain(text)))


def _without_extractors_markup(parts: Iterator[str], summary: InputSummary) -> Iterator[str]:
    """Drop the <doc> and </doc> lines that WikiExtractor puts around each article, and clean the text within."""
    before, is_extracted = "\n", False
    for part in parts:
        kept = part
        if "<" in part and ("<doc " in part or "</doc>" in part):
            kept, count = _DOC_LINE.subn("\n", f"{before}{part}\n")
            kept = kept[1:-1]
            is_extracted = is_extracted or "\n<doc id=" in before + part
            summary.skip(DOC_LINES, count)
        yield wiki.extracted_prose(kept) if is_extracted else kept
        before = part[-1:] or before
