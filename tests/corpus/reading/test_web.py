"""HTML, WARC and WET."""

import gzip

import pytest
from support import decoded_lines, encode_bytes

import streamvec
from streamvec import StreamvecError
from streamvec.corpus.reading.files import InputSummary
from streamvec.corpus.reading.formats import ReadOptions

PAGE = """<!DOCTYPE html><html><head><title>Tab</title><style>p {color: red}</style>
<script>if (a < b) write("<p>code</p>")</script></head>
<nav hidden>menu<p>item</nav><h1>Caf&eacute; &amp; tea</h1><!-- note -->
<p>One <b>bo</b>ld
word<br>next<p>t<source hidden>w<wbr>o<span style="display: none">secret</span>
<ul><li>a<li>b</ul><table><tr><td>c<td>d</table><pre>e
f</pre><ruby>漢<rt>kan</rt></ruby>"""
LINES = ["café tea", "one bold word", "next", "two", *"abcdef", "漢"]


def lines_of(corpus):
    return list(map(" ".join, decoded_lines(corpus)))


def record(kind, body, content_type="application/http; msgtype=response"):
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: http://example.org/\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body + b"\r\n\r\n"


def response(body, headers="Content-Type: text/html", status="200 OK"):
    return record("response", f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body)


PACKED = gzip.compress(b"<p>packed")
CRAWL = [
    record("warcinfo", b"software: crawler", "application/warc-fields"),
    record("request", b"GET / HTTP/1.1\r\n\r\n", "application/http; msgtype=request"),
    response(PAGE.encode()),
    response("<p>москва".encode("cp1251"), "Content-Type: text/html; charset=windows-1251"),
    response('<meta charset="shift_jis"><p>東京'.encode("shift_jis")),
    response(
        b"%x\r\n%b\r\n0\r\n\r\n" % (len(PACKED), PACKED),
        "Content-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked",
    ),
    response(b"3\r\nfox\r\n0\r\n\r\n", "Content-Type: text/html\r\nTransfer-Encoding: Chunked"),
    response(b"<p>broken \xff page"),
    response(b""),
    response(b"<p>not found", status="404 Not Found"),
    response(b"\x89PNG\0", "Content-Type: image/png"),
    record("conversion", b"a <b> of\nwet text", "text/plain"),
]


@pytest.mark.parametrize(
    "content",
    [PAGE.encode(), PAGE.encode("utf-16"), PAGE.replace("<head>", "<head><meta charset=euc-jp>").encode("euc-jp")],
    ids=range(3),
)
def test_html_gives_its_visible_text_with_blocks_as_lines(tmp_path, content):
    assert lines_of(encode_bytes(content, tmp_path)) == LINES


def test_a_long_or_deep_page_is_read_whole_and_known_by_its_suffix(tmp_path):
    (tmp_path / "page.htm").write_text("<div>" * 5000 + "<p>naïve&nbsp;<i>word</i></p>" * 30_000, "utf-8")
    corpus = streamvec.encode(tmp_path / "page.htm", tmp_path / "corpus", boundary="paragraph", workers=1)
    assert lines_of(corpus) == ["naïve word"] * 30_000


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_crawl_gives_its_pages(tmp_path, pack):
    corpus = encode_bytes(b"".join(map(pack, CRAWL)), tmp_path)
    assert lines_of(corpus) == [*LINES, "москва", "東京", "packed", "fox", "broken page", "a b of", "wet text"]
    about = streamvec.info(corpus)
    assert (about["files"], about["skipped"], about["replaced"]) == ({"WARC": 1}, {"records_without_page": 4}, 1)


def test_a_crawl_that_is_cut_anywhere_in_a_record_is_an_error(tmp_path):
    last = response(b"<p>fox")
    for length in range(1, len(last) - 4):
        (tmp_path / "input").write_bytes(CRAWL[-1] + last[:length])
        with pytest.raises(StreamvecError, match="input is cut short"):
            list(ReadOptions.of().chunks(str(tmp_path / "input"), tmp_path, InputSummary()))


@pytest.mark.parametrize(
    ("page", "words"),
    [
        (b"<meta charset=gb2312>a \x80", "a €"),
        (b"<meta charset=big5>a \xa3\xe1", "a €"),
        (b"<meta charset=euc-jp>a \xad\xa1", "a ①"),
        (b"<noscript><div>on</noscript><p>fox</p>", "fox"),
        (b"<template><div>a</template><nav hidden><div style>b</nav><p style>fox", "fox"),
        (b"river<sup>12</sup> 21<sup>st</sup> den<sup><a>[note 1]</a></sup>fox", "river 21st den fox"),
    ],
)
def test_a_page_reads_as_in_a_browser(tmp_path, page, words):
    assert lines_of(encode_bytes(b"<html>" + page, tmp_path, tokenizer="whitespace")) == [words]


def test_a_byte_that_the_declared_encoding_lacks_is_an_error(tmp_path):
    with pytest.raises(StreamvecError, match=r"line 2: .* not valid GBK"):
        encode_bytes(b"<html><meta charset=gb2312>\na \xff b", tmp_path)


def test_a_page_beyond_the_limit_is_refused(tmp_path):
    with pytest.raises(StreamvecError, match="input: a page of HTML may be at most 16 MiB"):
        encode_bytes(b"<html><!--" + b"a comment\n" * 1_700_000 + b"-->word", tmp_path)


def test_what_the_user_gave_wins(tmp_path):
    page = '<html><meta charset="iso-8859-1">café'.encode()
    assert lines_of(encode_bytes(page, tmp_path / "page", encoding="utf-8")) == ["café"]
    assert lines_of(encode_bytes(response(page), tmp_path / "crawl", encoding="utf-8")) == ["café"]
    with pytest.raises(StreamvecError, match=r"record 1: .* not valid UTF-8"):
        encode_bytes(response(b"broken \xff"), tmp_path, errors="strict")
