"""The visible text of HTML, and the pages of WARC and WET files, which is how Common Crawl comes."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from streamvec.corpus.reading.files import NOT_PAGES, InputSummary
from streamvec.errors import StreamvecError, needing
from streamvec.text.markup import BETWEEN_WORDS, BLOCKS, superscript
from streamvec.text.streams import BROKEN_BYTE, Decoding

_HIDDEN = {"title", "script", "style", "template", "noscript", "noframes", "noembed", "iframe", "object", "svg"}
_HIDDEN |= {"audio", "video", "canvas", "datalist", "rt", "rp", "annotation", "annotation-xml"}
# What stands for the edges of an element. NUL, which no parsed page holds, marks a line end until the others are gone.
_GAPS = dict.fromkeys(BLOCKS.split(), "\0\0") | dict.fromkeys(BETWEEN_WORDS, " ")
_NOT_DISPLAYED = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "text/plain")
_LONGEST_PAGE = 16 << 20  # bytes


def visible_text(page: str, name: str) -> str:
    """The text that a browser shows, with a blank line around each block."""
    with needing("web", f"{name} is HTML. Reading it"):
        from selectolax.lexbor import LexborHTMLParser
    body = LexborHTMLParser(page, scripting=True).body
    if body is None:  # a page of frames
        return ""
    for node in reversed(body.css("body [hidden], body [style]")):  # a script shows a hidden body later
        if "hidden" in node.attrs or _NOT_DISPLAYED.search(node.attrs["style"] or ""):
            node.decompose()
    for node in reversed(list(body.traverse())):  # each before the element that holds it
        tag = node.tag
        if tag in _GAPS:
            node.insert_before(_GAPS[tag])
            node.insert_after(_GAPS[tag])
        if tag in _HIDDEN:
            node.decompose()
        elif tag == "br":
            node.replace_with("\0")
        elif tag == "sup":
            node.replace_with(superscript(node.text()))
        elif tag == "pre":
            node.replace_with(node.text().replace("\n", "\0"))
    return body.text().replace("\N{NO-BREAK SPACE}", " ").replace("\r", " ").replace("\n", " ").replace("\0", "\n")


def open_page(
    stream: IO[bytes], name: str, decoding: Decoding, is_given: bool, content_type: str = "text/html"
) -> tuple[IO[str], Decoding]:
    """Open a page as text, in the encoding that it declares unless the user has given one. Also return which it is."""
    with needing("web", f"{name} is HTML. Reading it"):
        from w3lib import encoding
    content = stream.read(_LONGEST_PAGE + 1)
    if len(content) > _LONGEST_PAGE:
        raise StreamvecError(
            f"{name}: a page of HTML may be at most {_LONGEST_PAGE >> 20} MiB long. "
            "Split it, save it as plain text, or leave it out."
        )
    declared = encoding.http_content_type_encoding(content_type)
    if not declared and "html" in content_type.lower():
        declared = encoding.html_body_declared_encoding(content)
    if is_given or not declared or declared == "utf-8" or encoding.read_bom(content)[0]:
        return decoding.open(io.BytesIO(content)), decoding
    text = encoding.to_unicode(content, declared).replace("\ufffd", BROKEN_BYTE)  # by browsers' tables, not Python's
    return io.StringIO(text, newline=None), replace(decoding, encoding=declared)


def warc_pages(
    stream: IO[bytes], name: str, decoding: Decoding, is_given: bool, summary: InputSummary
) -> Iterator[tuple[str, list[str], dict[str, Any]]]:
    """The place, text and `url` of each page."""
    with needing("web", f"{name} is a WARC file. Reading it"):
        from warcio.archiveiterator import WARCIterator
        from warcio.exceptions import ArchiveLoadFailed
    # Left to parse HTTP itself, warcio would take a record that is cut short for the end of the file.
    records, number = WARCIterator(stream, no_record_parse=True), 1
    try:
        for number, record in enumerate(records, 1):
            url = record.rec_headers.get("WARC-Target-URI", "")
            if not record.rec_headers.get("Content-Length", "").isdigit():
                raise EOFError
            record.http_headers = records.loader.load_http_headers(
                record.rec_type, url, record.raw_stream, record.length * (record.rec_type == "response")
            )
            content_type = "" if url.startswith("metadata:") else _page_type(record).lower()
            if content_type.startswith(_PAGE_TYPES):
                file, own = open_page(record.content_stream(), name, decoding, is_given, content_type)
                text, replaced = own.repair(file.read().replace("\0", " "), name, number, "record", lines=False)
                summary.replaced += replaced
                yield f"record {number}", [visible_text(text, name) if "html" in content_type else text], {"url": url}
            else:
                summary.skip(NOT_PAGES)
            while record.raw_stream.read(1 << 16):
                pass
            if record.raw_stream.limit:
                raise EOFError
    except (ArchiveLoadFailed, EOFError):
        raise StreamvecError(f"{name} is cut short or damaged, at or after its record {number:,}.") from None


def _page_type(record: Any) -> str:
    """The content type of a record that holds a page which was fetched and can be unpacked, or else nothing."""
    if record.rec_type in ("conversion", "resource"):
        return record.content_type or ""
    http = record.http_headers
    if not http or http.get_statuscode() != "200":
        return ""
    if "chunked" in http.get("Transfer-Encoding", "").lower():
        http.replace_header("Transfer-Encoding", "chunked")  # the only spelling that warcio knows
    is_packed = re.search(r"(?i)\bbr\b|zstd|compress", http.get("Content-Encoding", ""))
    return "" if is_packed else http.get("Content-Type", "")
