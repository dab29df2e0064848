"""Containers, encodings and line ends: the same text gives the same corpus, and the rest is named."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import threading
import unicodedata
import warnings
import zipfile

import pytest
from support import cli, decoded_lines, encode_bytes, encode_lines, files_of, warnings_of

import streamvec
from streamvec import StreamvecError
from streamvec.text.streams import zstd

TEXT = "The naïve cat.\nÉtudes, the café’s CAT!\nМосква the\n"
MEMBERS = dict(zip(("c", "b/inner", "a"), TEXT.encode().splitlines()[::-1], strict=True)) | {"b/.hidden": b"secret"}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return files_of(encode_lines([TEXT], tmp_path_factory.mktemp("plain")))


SAME = {
    **{module.__name__: module.compress(TEXT.encode()) for module in (gzip, bz2, lzma, zstd)},
    "gzip members": b"".join(gzip.compress(line) for line in TEXT.encode().splitlines(keepends=True)),
    "bzip2 streams": b"".join(bz2.compress(line) for line in TEXT.encode().splitlines(keepends=True)),
    "padded xz streams": b"".join(lzma.compress(line) + bytes(4) for line in TEXT.encode().splitlines(keepends=True)),
    "zstd --long=31": (long := zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})).compress(
        TEXT.encode()
    )
    + long.flush(),
    "zip": zipped(MEMBERS),
    "tar": tarred(MEMBERS),
    "tar.xz": lzma.compress(tarred(MEMBERS)),
    "gzip in a zip in a tar": tarred({"all.zip": zipped({name: gzip.compress(x) for name, x in MEMBERS.items()})}),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "blank lines": TEXT.replace("\n", "\n\n \n").encode(),
    "BOM and no final newline": TEXT.strip().encode("utf-8-sig"),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian, compressed": gzip.compress(f"\ufeff{TEXT}".encode("utf-16-be")),
    "decomposed": unicodedata.normalize("NFD", TEXT).encode(),
    "odd spaces and soft hyphens": TEXT.replace(" c", "\u00a0c\u00ad").replace(" ", "\t").encode(),
    "WikiExtractor": f'<doc id="1" url="u" title="Cats > dogs">\n{TEXT}</doc>\n<doc id="2">\n</doc>'.encode(),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_text_gives_the_same_corpus(tmp_path, plain, name):
    assert files_of(encode_bytes(SAME[name], tmp_path)) == plain


def test_folders_are_sorted_and_skip_hidden_files_and_our_own_output(tmp_path, plain):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    for name, content in MEMBERS.items():
        (tmp_path / name).write_bytes(content)
    for _ in range(2):
        assert files_of(streamvec.encode(tmp_path, tmp_path / "corpus", workers=1)) == plain


def test_our_exports_and_reports_are_skipped_in_a_folder_and_refused_by_name(tmp_path, topics_store, plain):
    (texts := tmp_path / "texts").mkdir()
    ours = [streamvec.export(topics_store, texts / name) for name in ("v.txt", "v.bin", "v.npz", "v.store")]
    ours.append(streamvec.report(topics_store, texts / "report.html"))
    streamvec.export(topics_store, texts / "overwritten.txt").write_text(TEXT, encoding="utf-8")
    corpus = streamvec.encode(texts, tmp_path / "corpus", workers=1)
    assert files_of(corpus) == plain
    assert streamvec.info(corpus)["skipped"] == {"streamvec_outputs": 5}
    for path in ours:
        with pytest.raises(StreamvecError, match="is streamvec's output"):
            streamvec.encode(path, tmp_path / "other", workers=1)


def test_a_folder_skips_and_counts_links_that_lead_nowhere(tmp_path):
    (texts := tmp_path / "texts").mkdir()
    (texts / "a").write_text("word")
    (texts / "dangling").symlink_to("gone")
    (texts / "itself").symlink_to("itself")
    assert streamvec.info(streamvec.encode(texts, tmp_path / "corpus", workers=1))["skipped"] == {"broken_links": 2}


def test_a_tar_follows_links_and_takes_the_last_version_of_a_file(tmp_path):
    (tmp_path / "all.tar").write_bytes(tarred({"a": b"old"}))
    (tmp_path / "a").write_text("new")
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "c").symlink_to("/elsewhere")
    with tarfile.open(tmp_path / "all.tar", "a") as archive:
        for name in "abc":
            archive.add(tmp_path / name, name)
    corpus = streamvec.encode(tmp_path / "all.tar", tmp_path / "corpus", workers=1)
    assert (decoded_lines(corpus), streamvec.info(corpus)["skipped"]) == ([["new"], ["new"]], {"broken_links": 1})


def test_pipes(tmp_path, plain):
    cli("encode", "-", "-o", tmp_path / "stdin", input=TEXT)
    assert "up to date" in cli("encode", "-", "-o", tmp_path / "stdin", input=TEXT).stderr
    assert "--force" in cli("encode", "-", "-o", tmp_path / "stdin", input="other", status=1).stderr
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[zipped(MEMBERS)]).start()
    assert files_of(streamvec.encode(pipe, tmp_path / "named", workers=1)) == files_of(tmp_path / "stdin") == plain


def test_windows_cross_single_line_breaks_in_a_paragraph(tmp_path):
    corpus = encode_bytes(b"a b\r\nc\r\n \r\n\r\nd\r\ne\r\n" * 50_000, tmp_path, boundary="paragraph")
    assert decoded_lines(corpus) == [list("abc"), *[list("deabc")] * 49_999, list("de")]


@pytest.mark.parametrize(("encoding", "word"), [("latin-1", "café"), ("cp1251", "москва"), ("shift_jis", "東京")])
def test_other_encodings_are_named_and_never_guessed(tmp_path, encoding, word):
    content = ("fine\n" * 100_000 + f"{word} x").encode(encoding)
    with pytest.raises(StreamvecError, match=r"input, line 100,001: .* not valid UTF-8.*--encoding.*--errors replace"):
        encode_bytes(content, tmp_path)
    assert decoded_lines(encode_bytes(content, tmp_path, encoding=encoding))[-1] == [word, "x"]


def test_broken_bytes_are_replaced_and_counted(tmp_path):
    events = []
    corpus = encode_bytes(b"a\xff b \xef\xbf\xbd c\xe2\x82", tmp_path, errors="replace", progress=events.append)
    assert decoded_lines(corpus) == [list("abc")]
    assert streamvec.info(corpus)["replaced"] == 2
    assert "replaced: 2." in warnings_of(events)


def encode_files(tmp_path, files, pack=None):
    """Encode a folder of these files, or an archive of them."""
    (texts := tmp_path / "texts").mkdir()
    for name, content in ({"all": pack(files)} if pack else files).items():
        (texts / name).parent.mkdir(exist_ok=True)
        (texts / name).write_bytes(content)
    return streamvec.encode(texts, tmp_path / "corpus", workers=1)


SIGN_IN = b"<!DOCTYPE html><html><body>Sign in"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *((name, POINTER, "Git LFS pointer") for name in ("a.parquet", "a.txt")),
        *((f"a.{suffix}", SIGN_IN, "not what its suffix says") for suffix in ("txt.gz", "zip", "tgz", "csv", "txt")),
        *((f"a.{suffix}", b"Not found", "not what its suffix says") for suffix in ("parquet", "arrow", "warc", "tar")),
        ("a.csv", b'{"error": "expired"}', "not what its suffix says"),
        ("a.jsonl", b"Not found", "this is not JSON"),
        ("a.SRT", b"1\n00:00:01,000 --> 00:00:02,000\nHello", "subtitles.*grep"),
        ("a.sbv", b"0:00:01.000,0:00:02.000\nHello", "subtitles.*grep"),
        ("a.mhtml", b"From: <Saved by Blink>", "as HTML only"),
        ("a.conllu.gz", gzip.compress(b"1\tred\tamod"), "treebank"),
        ("a", rb"{\rtf1{\fonttbl}}", "pandoc"),
        ("a.xml", b'<TEI xmlns="x"><p>fox</p></TEI>', "is XML"),
        ("a", b'<?xml version="1.0"?><TEI/>', "is XML"),
        ("a.arc", b"filedesc://a.arc 0.0.0.0", "warcio recompress"),
        ("tweets.js", b"window.YTD.tweets.part0 = [", "tweet.full_text"),
        ("_delta_log/1.json", b'{"remove":{"path":"a"}}', "Delta table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_prose_is_refused_by_name(tmp_path, name, content, message):
    with pytest.raises(StreamvecError, match=message):
        encode_files(tmp_path, {name: content})


@pytest.mark.parametrize("pack", [None, zipped, tarred])
def test_a_dataset_gives_only_its_data(tmp_path, pack):
    others = {"README.md": b"license", "load.py": b"import", "state.json": b'{"text": "state"}'}
    files = others | {"_temporary/part.csv": b"text\nstale", "data/part.csv": b"text\nfox"}
    corpus = encode_files(tmp_path, files, pack)
    assert decoded_lines(corpus) == [["fox"]]
    assert streamvec.info(corpus)["skipped"] == {"files_beside_data": 3, "hidden_files": 1}


def test_a_table_is_data_whatever_its_name_begins_with(tmp_path):
    files = {"notice_2020.csv": b"text\nred", "other.csv": b"text\nfox", "NOTICE": b"license", "DATASET.md": b"a"}
    assert decoded_lines(encode_files(tmp_path, files)) == [["red"], ["fox"]]


@pytest.mark.parametrize("pack", [None, zipped])
def test_a_page_saved_by_a_browser_gives_only_its_text(tmp_path, pack):
    files = {"fox.html": b"<p>fox", "fox_files/a.js.download": b"function", "other_files/a.txt": b"red"}
    files |= {"README.md": b"quick", "fox_files/manifest.json": b"{}", "fox_files/frame/a.txt": b"advert"}
    assert decoded_lines(encode_files(tmp_path, files, pack)) == [["quick"], ["fox"], ["red"]]


def test_a_readme_among_texts_is_a_text(tmp_path):
    assert decoded_lines(encode_files(tmp_path, {"README.md": b"red", "a.txt": b"fox"})) == [["red"], ["fox"]]


def test_no_file_is_left_for_the_garbage_collector_to_close(tmp_path):
    (tmp_path / "vectors.txt").write_text("1 2\nword 0.5 0.5\n")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        encode_bytes(TEXT.encode(), tmp_path)
        streamvec.import_vectors(tmp_path / "vectors.txt", tmp_path / "store")
    assert not [each.message for each in caught if str(tmp_path) in str(each.message)]


def test_a_token_pattern(tmp_path):
    corpus = encode_lines(["#Tag C++ हिन्दी, x", "..."], tmp_path, token_pattern=r"[#\w+]{2,}")
    assert decoded_lines(corpus) == [["#tag", "c++", "हिन्दी"]]


def test_special_looking_words_are_ordinary_from_encode_to_import(tmp_path):
    corpus = encode_lines(["<unk> </s> nan null"] * 9, tmp_path, tokenizer="whitespace")
    run = streamvec.train(corpus, tmp_path / "run", streamvec.CBOW(dim=8), sample=0, workers=1)
    file = streamvec.export(run, tmp_path / "vectors.txt")
    assert list(streamvec.open(streamvec.import_vectors(file, tmp_path / "store"))) == ["</s>", "<unk>", "nan", "null"]


def test_the_summary_shows_what_was_read_and_skipped(tmp_path):
    members = MEMBERS | {"d": b'{"text": "the"}\n{"text": null}', "e": SAME["WikiExtractor"] + b"\n" + b"x" * 256}
    (tmp_path / "all.zip").write_bytes(zipped(members))
    first, *rest = cli("encode", "all.zip", "-o", "corpus", cwd=tmp_path).stdout.splitlines()
    assert first.startswith("corpus: 19 tokens, 7 lines, 6 distinct words")
    assert rest == [
        "  files      1 JSON Lines, 4 text",
        "  skipped    doc lines (4), hidden files (1), records without `text` (1), tokens over 255 bytes (1)",
        "  top words  the, cat, café's, naïve, études, москва",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no words in .*input"),
        (b"... !!\n", "no words in .*input"),
        (b"\x7fELF\0\0", "input is a binary file"),
        (b"some words\n" * 1000 + b"\0", "line 1,001 has a NUL byte"),
        (TEXT.encode("utf-16-le"), "--encoding utf-16-le"),
        (b"%PDF-1.7\n", "input is a PDF"),
        (zipped({"[Content_Types].xml": b"<Types/>"}), "input is an office document"),
        (zipped(MEMBERS | {"picture": b"\x89PNG\0"}), "input/picture is a binary file"),
        (SAME["zip"][:-30], "input, which is cut short"),
        (SAME["tar"] * 2, "more follows its end"),
        (SAME["bz2"] + bytes(9) + SAME["bz2"][9:], "input: Invalid data"),
        (SAME["lzma"] + SAME["lzma"][9:], "input, which is cut short or damaged"),
        (SAME["tar"][:1024], "input, which is cut short"),
        *((SAME[module.__name__][:-9], "input, which is cut short") for module in (gzip, bz2, lzma, zstd)),
    ],
    ids=range(17),
)
def test_bad_input_is_named(tmp_path, content, message):
    with pytest.raises(StreamvecError, match=message):
        encode_bytes(content, tmp_path)
    assert not (tmp_path / "corpus").exists()
