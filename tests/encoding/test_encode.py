import bz2
import gzip
import lzma
import os
import re
import resource
import tempfile
import threading
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SHARED, cli, decoded_lines, encode_lines, files_of, flip_byte, topic_lines, zipf_text

import streamvec
from streamvec import StreamvecError
from streamvec.encoding import cutting, encode, merging, sources
from streamvec.streams import zstd
from streamvec.tokenizer import Tokenizer

TEXT = "The naïve cat.\nÉtudes, the café’s CAT!\nМосква the\n"
AWKWARD = st.sampled_from([*" \n\r\t'’-_.aAbΣİé,\u0301\u00ad\u200d\u00a0中𐐀", "abcdefgh", "x" * 130])


def assert_encodes(corpus, text, tokenizer):
    lines = [words for line in re.split("[\r\n]", text) if (words := tokenizer.split(line))]
    counts = Counter(word for line in lines for word in line)
    assert decoded_lines(corpus) == lines
    assert list(corpus.vocab()) == sorted(counts.items(), key=lambda item: (-item[1], item[0].encode()))
    assert (corpus.tokens, corpus.words, corpus.manifest.lines) == (counts.total(), len(counts), len(lines))


@settings(max_examples=80)
@given(
    parts=st.lists(AWKWARD | st.characters(min_codepoint=1, codec="utf-8"), min_size=10, max_size=60),
    name=st.sampled_from(["unicode", "whitespace"]),
    lowercase=st.booleans(),
    piece=st.integers(8, 300),
)
def test_equals_the_plain_definition_wherever_pieces_are_cut(parts, name, lowercase, piece):
    text = "first " + "".join(parts)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(cutting, "PIECE_BYTES", piece),
        mock.patch.object(sources, "_CHUNK", 7),
    ):
        corpus = encode_lines([text], Path(folder), tokenizer=name, lowercase=lowercase)
        assert_encodes(corpus, text, Tokenizer.named(name, lowercase))


def test_many_pieces_merges_and_shards_under_few_descriptors(tmp_path, monkeypatch):
    text = zipf_text(tmp_path / "text.txt", 100_000, 70_000)
    monkeypatch.setattr(encode, "SHARD", 8192)
    whole = streamvec.encode(text, tmp_path / "whole", workers=1)
    assert_encodes(whole, text.read_text(), Tokenizer.named("unicode"))

    monkeypatch.setattr(cutting, "PIECE_BYTES", 8000)
    monkeypatch.setattr(sources, "_CHUNK", 1000)
    assert text.stat().st_size > 2 * merging.FAN_IN * 8000
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        parts = streamvec.encode(text, tmp_path / "parts", workers=3)
        streamvec.export(streamvec.train(parts, tmp_path / "run", epochs=1, workers=2), tmp_path / "store")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert files_of(parts) == files_of(whole)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the Wikipedia sample")
def test_real_text(tmp_path):
    path = SHARED / "corpus" / "raw-sample.txt.xz"
    corpus = streamvec.encode(path, tmp_path / "corpus", workers=2)
    assert_encodes(corpus, lzma.decompress(path.read_bytes()).decode(), Tokenizer.named("unicode"))


@pytest.fixture
def plain(tmp_path):
    return files_of(encode_lines([TEXT], tmp_path / "plain"))


@pytest.mark.parametrize(
    "content",
    [
        *(module.compress(TEXT.encode()) for module in (gzip, bz2, lzma, zstd)),
        b"".join(gzip.compress(line) for line in TEXT.encode().splitlines(keepends=True)),
        *(TEXT.replace("\n", end).encode() for end in ("\r\n", "\r", "\n\n \n")),
        TEXT.strip().encode("utf-8-sig"),
    ],
    ids=["gzip", "bzip2", "xz", "zstd", "gzip members", "CRLF", "CR", "blank lines", "BOM"],
)
def test_the_same_text_gives_the_same_corpus(tmp_path, plain, content):
    (tmp_path / "input.txt").write_bytes(content)
    assert files_of(streamvec.encode(tmp_path / "input.txt", tmp_path / "corpus", workers=1)) == plain


def test_folders_are_sorted_and_skip_hidden_files_and_our_own_output(tmp_path, plain):
    folder = tmp_path / "texts"
    (folder / "b").mkdir(parents=True)
    (folder / "b" / "loop").symlink_to(folder)
    for name, line in zip(("a", "b/inner", "c", ".hidden"), [*TEXT.splitlines(), "secret"], strict=True):
        (folder / name).write_text(line)
    for _ in range(2):
        assert files_of(streamvec.encode(folder, folder / "corpus", workers=1)) == plain


def test_pipes(tmp_path, plain):
    cli("encode", "-", "-o", tmp_path / "stdin", input=TEXT)
    assert "up to date" in cli("encode", "-", "-o", tmp_path / "stdin", input=TEXT).stderr
    assert "--force" in cli("encode", "-", "-o", tmp_path / "stdin", input="other", status=1).stderr
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(TEXT.encode())]).start()
    assert files_of(streamvec.encode(pipe, tmp_path / "named", workers=1)) == files_of(tmp_path / "stdin") == plain


def test_a_token_longer_than_a_piece_is_dropped_once(tmp_path):
    events = []
    corpus = encode_lines(["a " + "é" * 5_000_000 + " b " + "x" * 256], tmp_path, progress=events.append)
    assert decoded_lines(corpus) == [["a", "b"]]
    assert corpus.manifest.overlong_tokens == 2
    assert events[-1].warning


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no words in .*input"),
        (b"... !!\n", "no words in .*input"),
        (b"fine\n" * 100_000 + "café".encode("latin-1"), "input, line 100,001: this is not UTF-8"),
        (b"\x7fELF\0\0", "input holds NUL bytes"),
        *((module.compress(TEXT.encode())[:-9], "input, which is cut short") for module in (gzip, bz2, lzma, zstd)),
    ],
    ids=range(8),
)
def test_bad_input_is_named(tmp_path, content, message):
    (tmp_path / "input").write_bytes(content)
    with pytest.raises(StreamvecError, match=message):
        streamvec.encode(tmp_path / "input", tmp_path / "corpus", workers=1)
    assert not (tmp_path / "corpus").exists()


def test_an_unwritable_output_is_refused_before_any_input_is_read(tmp_path):
    os.mkfifo(tmp_path / "silent")  # reading it would wait for ever
    (tmp_path / "file").touch()
    assert "Cannot write" in cli("encode", tmp_path / "silent", "-o", tmp_path / "file" / "corpus", status=1).stderr


def test_an_existing_output_is_kept_unless_forced(tmp_path):
    first = files_of(encode_lines(["a b"], tmp_path))
    assert files_of(encode_lines(["a b"], tmp_path)) == first  # touched, but the same
    for lines, options in ((["a c"], {}), (["a b"], {"tokenizer": "whitespace"})):
        with pytest.raises(StreamvecError, match="--force"):
            encode_lines(lines, tmp_path, **options)
    assert files_of(tmp_path / "corpus") == first
    assert decoded_lines(encode_lines(["a c"], tmp_path, force=True)) == [["a", "c"]]
    assert sorted(os.listdir(tmp_path)) == ["corpus", "text.txt"]


def test_a_damaged_corpus_is_not_current(tmp_path):
    flip_byte(encode_lines(topic_lines(50), tmp_path).path / "shards" / "000000.npy")
    with pytest.raises(streamvec.DamagedError, match="--force"):
        encode_lines(topic_lines(50), tmp_path)


@pytest.mark.parametrize("ours", [True, False])
def test_force_never_deletes_a_users_file(tmp_path, ours):
    encode_lines(["a b"], tmp_path) if ours else (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / "notes.txt").write_text("mine")
    with pytest.raises(StreamvecError, match=r"notes\.txt|not a streamvec corpus"):
        encode_lines(["a c"], tmp_path, force=True)
    assert (tmp_path / "corpus" / "notes.txt").read_text() == "mine"


def test_a_file_put_into_the_output_meanwhile_is_kept(tmp_path):
    (tmp_path / "corpus").mkdir()
    with pytest.raises(StreamvecError, match="not a streamvec corpus"):
        encode_lines(["a b"], tmp_path, progress=lambda event: (tmp_path / "corpus" / "notes.txt").touch())
    assert os.listdir(tmp_path / "corpus") == ["notes.txt"]


def test_text_parted_only_by_double_hyphens_loses_nothing(tmp_path):
    assert dict(encode_lines(["ab--cd--" * 700_000], tmp_path).vocab()) == {"ab": 700_000, "cd": 700_000}
