import lzma
import os
import random
import re
import resource
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings, strategies as st
from support import SHARED, cli, decoded_lines, encode_lines, files_of, flip_byte, topic_lines, warnings_of, zipf_text

import streamvec
from streamvec import StreamvecError
from streamvec.corpus.checks import require_trainable
from streamvec.corpus.corpus import Corpus
from streamvec.corpus.encoding import counting, pieces, steps
from streamvec.corpus.reading import formats
from streamvec.text.tokenizer import Tokenizer

AWKWARD = [*" \n\r\t'’-_.aAbΣİé,\u0301\u00ad\u200d\u00a0中𐐀1٢·\"צ״\u05b8\u200fʼŀ", "1,1", ",111", "abcdefgh", "x" * 130]
UNICODE = st.lists(
    st.sampled_from(AWKWARD) | st.characters(min_codepoint=1, codec="utf-8"), min_size=10, max_size=60
).map("".join)


def assert_encodes(corpus, text, tokenizer):
    lines = [words for line in re.split("[\r\n]", text) if (words := tokenizer.split(line))]
    counts = Counter(word for line in lines for word in line)
    assert decoded_lines(corpus) == lines
    assert list(corpus.vocab()) == sorted(counts.items(), key=lambda item: (-item[1], item[0].encode()))
    assert (corpus.tokens, corpus.words) == (counts.total(), len(counts))
    assert streamvec.info(corpus)["lines"] == len(lines)


def assert_encodes_in_pieces(text, piece, name, lowercase, workers):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(pieces, "PIECE_BYTES", piece),
        mock.patch.object(formats, "_CHUNK", 7),
        mock.patch.object(formats, "_SNIFFED", 5),
    ):
        corpus = encode_lines([f"first {text}"], Path(folder), tokenizer=name, lowercase=lowercase, workers=workers)
        assert_encodes(corpus, f"first {text}", Tokenizer.named(name, lowercase))


@settings(max_examples=80)
@given(UNICODE, st.integers(8, 300), st.sampled_from(["unicode", "whitespace"]), st.booleans())
def test_equals_the_plain_definition_wherever_pieces_are_cut(text, piece, name, lowercase):
    assert_encodes_in_pieces(text, piece, name, lowercase, workers=1)


@settings(max_examples=3)
@given(st.lists(UNICODE, min_size=5).map("".join), st.integers(8, 99), st.sampled_from(["unicode", "whitespace"]))
@pytest.mark.parametrize("workers", [2, 3])
def test_equals_the_plain_definition_however_many_workers_run(workers, text, piece, name):
    assert_encodes_in_pieces(text, piece, name, True, workers)


@pytest.mark.parametrize("name", ["unicode", "whitespace"])
def test_equals_the_plain_definition_on_a_long_piece(tmp_path, name):
    """Its words are found in many batches, and share their first 8 or 16 bytes."""
    text = "".join(random.Random(0).choices([*AWKWARD[:-1], *" " * 4, "abcdefg", "abcdefghabcdefgh"], k=100_000))
    assert_encodes(encode_lines([text], tmp_path, tokenizer=name), text, Tokenizer.named(name))


def test_many_pieces_merges_and_shards_under_few_descriptors(tmp_path, monkeypatch):
    text = zipf_text(tmp_path / "text.txt", 100_000, 70_000)
    monkeypatch.setattr(steps, "SHARD", 8192)
    whole = streamvec.encode(text, tmp_path / "whole", workers=1)
    assert_encodes(whole, text.read_text(), Tokenizer.named("unicode"))

    monkeypatch.setattr(pieces, "PIECE_BYTES", 8000)
    monkeypatch.setattr(formats, "_CHUNK", 1000)
    assert text.stat().st_size > 2 * counting.FAN_IN * 8000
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
    corpus = streamvec.encode(path, tmp_path / "corpus", workers=2, progress=(events := []).append)
    assert not warnings_of(events)
    require_trainable(Corpus(corpus))
    assert_encodes(corpus, lzma.decompress(path.read_bytes()).decode(), Tokenizer.named("unicode"))


@pytest.mark.parametrize("gap", [" ", ",", "\u3000"])
def test_one_long_line_loses_no_token(tmp_path, gap):
    corpus = encode_lines([f"naïve{gap}中{gap}word{gap}" * 600_000], tmp_path)
    assert dict(corpus.vocab()) == dict.fromkeys(["naïve", "中", "word"], 600_000)
    assert streamvec.info(corpus)["lines"] == 1


def test_thousands_of_files_under_few_descriptors(tmp_path):
    (tmp_path / "texts").mkdir()
    for number, line in enumerate(lines := topic_lines(3000)):
        (tmp_path / "texts" / f"{number:04}").write_text(line)
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 64))
    cli("build", tmp_path / "texts", "-o", tmp_path / "out", "--epochs", 1, "--workers", 2, preexec_fn=limit)
    assert files_of(tmp_path / "out" / "corpus") == files_of(encode_lines(lines, tmp_path))


def test_a_token_longer_than_a_piece_is_dropped_once(tmp_path):
    events = []
    corpus = encode_lines(["a " + "é" * 5_000_000 + " b " + "x" * 256], tmp_path, progress=events.append)
    assert decoded_lines(corpus) == [["a", "b"]]
    assert streamvec.info(corpus)["overlong_tokens"] == 2
    assert not warnings_of(events)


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
    with pytest.raises(streamvec.DamagedError, match=r"Delete .* and repeat"):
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
