"""From input files to their text. Its first bytes or its suffix say what a file is, and it is tried no other way."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple, get_args

from streamvec.corpus.reading import web, wiki
from streamvec.corpus.reading.conditions import Condition
from streamvec.corpus.reading.files import DOC_LINES, InputSummary, unpack
from streamvec.corpus.reading.records import Item, RecordReader, require_fields
from streamvec.errors import StreamvecError, explained, require
from streamvec.text import streams
from streamvec.text.streams import (
    BROKEN_BYTE,
    Decoding,
    Errors,
    open_stream,
    peek,
    reporting_unpack_errors,
)

Boundary = Literal["line", "paragraph"]
Format = Literal["text", "jsonl", "csv", "html"]
RECORD_KINDS = ("JSON Lines", "Parquet", "CSV")  # the kinds of file that have fields
_CHUNK = 1 << 16  # characters
_SNIFFED = 4096

_PARQUET, _PDF = rb"PAR1[\x00-\x08\x0e-\x1f]", rb"%PDF-\d"
_KEY = r'\{\s*"(?:[^"\\\n]|\\.)*"\s*:'
# After comment lines too, which the JSON parser then refuses: as plain text, the keys would become words.
_JSON_LINES = rf"\s*(\{{\}}\s*)*{_KEY}|((#|//|```).*\n)+{_KEY}.*\n{_KEY}"
_JSON_ARRAY = rf'\s*(\[\s*)+({_KEY}|"[^"\n]*"\s*(,\s*"|\]\s*[],\[]))'
_JSON_STRINGS = r'("[^"\\\n]*"\n)*"[^"\\\n]*\\(u[0-9a-f]{4}|[n"]).*"\n'
_MEDIAWIKI = r"\s*(<[?!][^>]*>\s*)*<mediawiki\b"
_WARC = r"WARC/\d\.\d+\n"
_HTML = r"(?i)\s*((<\?xml[^>]*>|<!--[^>]*-->)\s*)*<(!doctype\s+html|html)[\s>]"
_NAMES = {"text": "text", "jsonl": "JSON Lines", "csv": "CSV", "html": "HTML"}  # of the kinds, as a summary counts them
_SUFFIXES = {"csv": "CSV", "tsv": "CSV", "html": "HTML", "htm": "HTML", "xhtml": "HTML"}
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

    def __post_init__(self) -> None:
        require(self.boundary in ("line", "paragraph"), f"--boundary must be line or paragraph, not {self.boundary!r}.")
        known = self.format in (None, *get_args(Format))
        require(known, f"--format must be one of {', '.join(get_args(Format))}, not {self.format!r:.60}.")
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
        return cls(Decoding.of(encoding or "utf-8", errors or "strict"), fields, boundary, format, conditions)

    def require_fields(self, summary: InputSummary) -> None:
        require_fields(self.fields, self.where, summary)

    def chunks(self, source: str, scratch: Path, summary: InputSummary) -> Iterator[Chunk]:
        for _, kind, items in self.contents(source, scratch, summary):
            if kind in RECORD_KINDS:
                yield from self.documents(text for _, texts, _ in items for text in texts)
            elif kind == "MediaWiki":
                yield from (Chunk(page.encode(), markup=True) for _, pages, _ in items for page in pages)
            else:
                yield from (chunk for _, parts, _ in items for chunk in self._document(parts))

    def contents(
        self, source: str, scratch: Path | None, summary: InputSummary, others: Sequence[str] = ()
    ) -> Iterator[Content]:
        with open_stream(source) as whole:
            for name, stream in unpack(streams.source_name(source), whole, scratch, summary):
                with reporting_unpack_errors(name):
                    head, stream = peek(stream, 4 * _SNIFFED)
                kind = _NAMES[self.format] if self.format else self._kind(name, head)
                yield Content(name, kind, self._items(name, kind, head, stream, scratch, summary, tuple(others)))

    def _items(
        self,
        name: str,
        kind: str,
        head: bytes,
        stream: IO[bytes],
        scratch: Path | None,
        summary: InputSummary,
        others: tuple[str, ...],
    ) -> Iterator[Item]:
        summary.count_file(kind)
        if self.where and head.strip() and kind not in RECORD_KINDS:
            raise StreamvecError(f"--where needs JSON Lines, Parquet or CSV, and {name} is {kind}. Leave it out.")
        decoding = web.as_declared(self.decoding, head, name) if kind == "HTML" else self.decoding
        records = RecordReader(name, self.fields, self.where, decoding, summary, others)
        parts = self._decoded(stream, decoding, name, summary)
        with explained(f"read {name}"), reporting_unpack_errors(name):
            match kind:
                case "Parquet":
                    with streams.seekable(stream, scratch) as file:
                        yield from records.parquet(file)
                case "JSON Lines":
                    yield from records.json_lines(parts)
                case "CSV":
                    yield from records.table(parts)
                case "MediaWiki":
                    for number, page in enumerate(wiki.articles(parts, name, summary), 1):
                        yield f"page {number}", [page], {}
                case "WARC":
                    for number, text in enumerate(web.warc_pages(stream, name, decoding, summary), 1):
                        yield f"page {number}", text, {}
                case "HTML":
                    yield "", web.visible_text(parts, name), {}
                case _:
                    yield "", _without_extractors_markup(parts, summary), {}

    def _kind(self, name: str, head: bytes) -> str:
        if re.match(_PDF, head):
            raise StreamvecError(f"{name} is a PDF. Extract its text first, as with pdftotext.")
        if re.match(_PARQUET, head):
            return "Parquet"
        start = self.decoding.open(io.BytesIO(head)).read(_SNIFFED)
        for kind, pattern in (("JSON Lines", _JSON_LINES), ("MediaWiki", _MEDIAWIKI), ("WARC", _WARC)):
            if re.match(pattern, start):
                return kind
        suffix = Path(re.sub(r"(\.(gz|bz2|xz|zstd?))+$", "", name.lower())).suffix[1:]
        if by_suffix := _SUFFIXES.get(suffix):
            return by_suffix
        if re.match(_HTML, start) and suffix != "txt":
            return "HTML"
        prose = "If it is prose, give --format text."
        if re.match(_JSON_ARRAY, start):
            raise StreamvecError(
                f"{name} is a JSON array. Give JSON Lines, an object a line, as `jq -c '.[]'` writes. {prose}"
            )
        if re.match(_JSON_STRINGS, start):
            raise StreamvecError(f"{name} holds JSON strings. Give the text itself, as `jq -r .` writes. {prose}")
        return "text"

    def _decoded(self, stream: IO[bytes], decoding: Decoding, name: str, summary: InputSummary) -> Iterator[str]:
        """Yield the decoded text in parts that end at a line end, unless the line is very long."""
        file, line = decoding.open(stream), 1
        while part := file.read(_CHUNK) + file.readline(_SNIFFED):
            if "\0" in part:
                if line == 1 and "\0" in part[:_SNIFFED]:
                    raise StreamvecError(
                        f"{name} is a binary file: it has NUL bytes. Leave it out, or if it is UTF-16 text without "
                        "a byte order mark, give --encoding utf-16-le (as from Windows) or utf-16-be."
                    )
                if decoding.errors == "strict" and BROKEN_BYTE not in (before := part[: part.index("\0")]):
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
                body = (part := held + part).rstrip(" \t\f\v\n")
                held = "\n" * min(part.count("\n", len(body)), 2) or " " * (len(body) < len(part))
                part = unwrapped(body)
            yield Chunk(part.encode())
        yield Chunk(b"\n")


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
            kept, is_extracted = kept[1:-1], is_extracted or "\n<doc id=" in before + part
            summary.skip(DOC_LINES, count)
        yield wiki.extracted_prose(kept) if is_extracted else kept
        before = part[-1:] or before
