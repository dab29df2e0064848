"""The visible text of HTML, and the pages of WARC and WET files, which is how Common Crawl comes."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import IO, Any

from streamvec.corpus.reading.files import NOT_PAGES, InputSummary
from streamvec.errors import StreamvecError, needing
from streamvec.text.streams import BROKEN, Decoding, peek

_HIDDEN = {"title", "script", "style", "template", "noscript", "noframes", "noembed", "iframe", "object", "svg"}
_HIDDEN |= {"audio", "video", "canvas", "datalist", "rt", "rp", "annotation", "annotation-xml"}
_BLOCKS = {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div"}
_BLOCKS |= {"dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS |= {"header", "legend", "li", "main", "menu", "nav", "ol", "option", "p", "pre", "section", "summary", "table"}
_BLOCKS |= {"td", "textarea", "th", "tr", "ul"}
_GAPS = dict.fromkeys(_BLOCKS, "\n\n") | dict.fromkeys(("button", "select"), " ")
_VOID = {"br": "\n", "hr": "\n\n", "img": " ", "input": " ", "embed": " ", "source": "", "track": "", "wbr": ""}
_NOT_DISPLAYED = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_PAGE_TYPES = {"text/html": True, "application/xhtml+xml": True, "text/plain": False}  # and whether it is HTML
_CHUNK = 1 << 16
_LONGEST_PAGE = 16 << 20  # bytes of UTF-8. The parser holds a whole page, and copies of its longest text.


class _VisibleText:
    """It receives a parser's events, and keeps the text that a browser would show."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._hidden = self._preformatted = 0  # open elements, counted from the outermost one of that kind

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        hides = attributes and ("hidden" in attributes or _NOT_DISPLAYED.search(attributes.get("style", "")))
        if tag in _VOID:
            self._texts.append("" if self._hidden else _VOID[tag])
        elif self._hidden or tag in _HIDDEN or (hides and tag not in ("html", "body")):  # a script shows those later
            self._hidden += 1
        else:
            self._preformatted += tag == "pre"
            self._texts.append(_GAPS.get(tag, ""))

    def end(self, tag: str) -> None:
        if tag in _VOID:
            return
        if self._hidden:
            self._hidden -= 1
        else:
            self._preformatted -= tag == "pre"
            self._texts.append(_GAPS.get(tag, ""))

    def data(self, text: str) -> None:
        if not self._hidden:
            text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\r", " ")
            self._texts.append(text if self._preformatted else text.replace("\n", " "))

    def close(self) -> str:
        """The text since the last call."""
        text, self._texts = "".join(self._texts), []
        return text


def visible_text(parts: Iterable[str], name: str) -> Iterator[str]:
    """Turn HTML into text as it comes, with a blank line around each block."""
    with needing("web", f"{name} is HTML. Reading it"):
        from lxml import etree
    parser = etree.HTMLParser(target=(target := _VisibleText()), encoding="utf-8", huge_tree=True)
    parser.feed(b" ")  # or an empty page would be an error
    size = 0
    for part in map(str.encode, parts):
        size += len(part)
        if size > _LONGEST_PAGE:
            raise StreamvecError(
                f"{name}: a page of HTML may be at most {_LONGEST_PAGE >> 20} MiB long. "
                "Split it, save it as plain text, or leave it out."
            )
        parser.feed(part)
        yield target.close()
    yield parser.close()


def as_declared(decoding: Decoding, head: bytes, name: str, content_type: str = "") -> Decoding:
    """The decoding for a page: the one that its HTTP header or its first bytes name, unless the user has named one."""
    with needing("web", f"{name} is HTML. Reading it"):
        from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding
    declared = http_content_type_encoding(content_type) or html_body_declared_encoding(head)
    if decoding.encoding != "utf-8" or not declared or declared.startswith("utf"):  # UTF-16 has a byte order mark
        return decoding
    try:
        return Decoding.of(declared, decoding.errors)
    except StreamvecError:  # a codec that is not for text
        return decoding


def warc_pages(stream: IO[bytes], name: str, decoding: Decoding, summary: InputSummary) -> Iterator[Iterator[str]]:
    """The text of each page, in parts. Every crawl has broken pages, so their broken bytes are replaced and counted."""
    with needing("web", f"{name} is a WARC file. Reading it"):
        from warcio.archiveiterator import ArchiveIterator
        from warcio.exceptions import ArchiveLoadFailed

    def repaired(file: IO[str]) -> Iterator[str]:
        for part in iter(partial(file.read, _CHUNK), ""):
            part, replaced = BROKEN.subn("\ufffd", part.replace("\0", " "))
            summary.replaced += replaced
            yield part

    number = 0
    try:
        for number, record in enumerate(ArchiveIterator(stream), 1):  # noqa: B007
            if record.length is None:
                raise EOFError
            if (is_html := _PAGE_TYPES.get((kind := _page_type(record)).partition(";")[0].strip().lower())) is None:
                summary.skip(NOT_PAGES)
            else:
                head, content = peek(io.BufferedReader(_Readable(record.content_stream())), 4096)
                own = as_declared(replace(decoding, errors="replace"), head * is_html, name, kind)
                yield visible_text(repaired(own.open(content)), name) if is_html else repaired(own.open(content))
            while record.raw_stream.read(_CHUNK):
                pass
            if record.raw_stream.limit:
                raise EOFError
    except (ArchiveLoadFailed, EOFError, AttributeError):  # the last is how warcio meets a header that is cut short
        raise StreamvecError(f"{name} is cut short or damaged, at or after its record {max(number, 1):,}.") from None


def _page_type(record: Any) -> str:
    """The content type of a record that holds a page which was fetched and can be unpacked, or else nothing."""
    if record.rec_type in ("conversion", "resource"):
        return (
            "" if record.rec_headers.get("WARC-Target-URI", "").startswith("metadata:") else record.content_type or ""
        )
    if record.rec_type != "response" or not (http := record.http_headers) or http.get_statuscode() != "200":
        return ""
    is_packed = http.get("Content-Encoding", "").lower() in ("br", "zstd", "compress")
    return "" if is_packed else http.get("Content-Type", "")


class _Readable(io.RawIOBase):
    """warcio's streams have only `read`."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._stream.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)
