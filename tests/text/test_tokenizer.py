import json
import unicodedata

import msgspec
import numpy as np
import pyarrow
import pytest
from support import decoded_lines, encode_lines, warnings_of

import streamvec
from streamvec.corpus.encoding import pieces
from streamvec.text.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("IL-6 rose 0.05, in New_York.", ["il-6", "rose", "0.05", "in", "new_york"]),
        ("Don’t, don't -- 'a--b' _c_", ["don't", "don't", "a", "b", "c"]),
        ("hy\u00adphen\u00a0and\ttab", ["hyphen", "and", "tab"]),
        ("Café ΟΔΟΣ Москва हिन्दी", ["café", "οδος", "москва", "हिन्दी"]),
        ("می\u200cخواهم", ["می\u200cخواهم"]),
        ("col·lecció coŀlecció ·a·", ["col·lecció", "col·lecció", "a"]),
        ("İki iki", ["iki", "iki"]),
        ("мʼясо м’ясо м'ясо don´t", ["м'ясо"] * 3 + ["don't"]),
        ("e\u2010mail e\u2011mail a\u2013b a\u200bb", ["e-mail", "e-mail", "a", "b", "a", "b"]),
        ("word\u2060joiner \u200fשלום\u200e كتــاب ինչո՞ւ", ["wordjoiner", "שלום", "كتاب", "ինչու"]),
        ('צה"ל צה״ל a"b', ['צה"ל', 'צה"ל', "a", "b"]),
        ("1,000.5 1,a a,1 1, 2 ٣٫٥", ["1,000.5", "1", "a", "a", "1", "1", "2", "٣٫٥"]),
        ("1041,2210,877 17,877,2210", ["1041", "2210", "877", "17", "877", "2210"]),
        ("1041,877 12,7", ["1041", "877", "12", "7"]),
        ("1,000 12,345,678, $1,000-2,000.50", ["1,000", "12,345,678", "1,000-2,000.50"]),
        ("0.125,250.5 101,102,103,104,105,106", ["0.125", "250.5", "101", "102", "103", "104", "105", "106"]),
        ("ﬁnal ＡＢ１", ["final", "ab1"]),
        ("a ≠ b ❤️", ["a", "b"]),
        ("x" * 255 + " " + "é" * 128, ["x" * 255]),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_unicode_words(text, words, form):
    assert Tokenizer.named("unicode").split(unicodedata.normalize(form, text)) == words


def test_whitespace_changes_nothing_unless_asked():
    text = "<unk> </s>\tDon’t\u00a0go,\r\nÉ"
    assert Tokenizer.named("whitespace").split(text) == ["<unk>", "</s>", "Don’t\u00a0go,", "É"]
    assert Tokenizer.named("whitespace", lowercase=True).split(text)[-1] == "é"
    assert Tokenizer.named("unicode", lowercase=False).split(text)[-1] == "É"


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("zh", "我们喜欢学习，Don’t 3.5！", "我们 喜欢 学习 don't 3.5"),
        ("ja", "東京は日本の首都です。", "東京 は 日本 の 首都 です"),
        (None, "ภาษาไทย 𐐀 IŞIK", "ภาษา ไทย 𐐨 işik"),
        (None, "1041,2210,877 1,000", "1041 2210 877 1,000"),
        ("tr-TR", "IŞIK İki", "ışık iki"),
    ],
)
def test_icu_segments_a_corpus_and_its_store_alike(tmp_path, language, text, words):
    corpus = encode_lines([text] * 9, tmp_path, tokenizer="icu", language=language, progress=(events := []).append)
    assert decoded_lines(corpus) == [words.split()] * 9
    assert not warnings_of(events)
    run = streamvec.train(corpus, tmp_path / "run", streamvec.CBOW(dim=4), sample=0, epochs=1, workers=1)
    store = streamvec.open(streamvec.export(run, tmp_path / "store"))
    np.testing.assert_allclose(
        store.transform([text], pooling="sum").toarray()[0], store.matrix(words.split()).sum(0), 1e-4
    )


@pytest.mark.parametrize("gap", ["。", ""])
def test_icu_loses_nothing_of_a_line_that_is_longer_than_a_piece(tmp_path, monkeypatch, gap):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 50_000)
    [line] = decoded_lines(encode_lines([f"我们喜欢学习{gap}" * 30_000], tmp_path, tokenizer="icu"))
    assert "".join(line) == "我们喜欢学习" * 30_000


@pytest.mark.parametrize("options", [{"language": "zh"}, {"tokenizer": "icu", "language": "Chinese!"}])
def test_a_language_is_a_code_and_is_for_icu(tmp_path, options):
    with pytest.raises(streamvec.SettingError, match="--language"):
        encode_lines(["a"], tmp_path, **options)


@pytest.mark.parametrize("tokenizer", ["unicode", "icu"])
def test_a_list_of_ids_that_is_longer_than_a_piece_loses_none(tmp_path, monkeypatch, tokenizer):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 50_000)
    ids = list(map(str, np.random.default_rng(0).integers(100, 1000, 50_000)))
    assert decoded_lines(encode_lines([",".join(ids)], tmp_path, tokenizer=tokenizer)) == [ids]


def test_text_is_split_by_the_recorded_rule_alone(tmp_path):
    record = json.loads((encode_lines(["a"], tmp_path).path / "manifest.json").read_text())["tokenizer"]
    assert msgspec.convert(record, Tokenizer).split("a/b c-d") == ["a", "b", "c-d"]
    record["rule"]["connectors"] = "/"
    assert msgspec.convert(record, Tokenizer).split("a/b c-d") == ["a/b", "c", "d"]
    record["rule"]["connectors"] = "["
    with pytest.raises(msgspec.ValidationError, match="broken pattern"):
        msgspec.convert(record, Tokenizer)


def test_tokens_from_python_may_be_arrays_and_unsplit_ones_are_warned_of(topics_store, tmp_path):
    words, store = [["t0w1", "t1w2"], ["t3w3", "t3w4"]], streamvec.open(topics_store)
    for texts in (np.array(words), pyarrow.array(words), pyarrow.array(words).to_numpy(zero_copy_only=False)):
        assert (store.transform(texts) != store.transform(words)).nnz == 0
        assert decoded_lines(streamvec.encode_texts(texts, tmp_path / "corpus", workers=1)) == words
    for texts, message in (([["the cat sat"]], "hold spaces"), ([[*words[0], "tea\n"]], "end with white space")):
        with pytest.warns(UserWarning, match=message):
            streamvec.open(topics_store).transform(texts)
    with pytest.warns(streamvec.StreamvecWarning, match="end with white space"):
        streamvec.encode_texts([["a", "tea\n"]], tmp_path / "corpus", workers=1, force=True)
