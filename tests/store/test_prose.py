"""A store that records no way to split prose finds its own words in it."""

import numpy as np
import pytest
from support import encode_lines

import streamvec
from streamvec.sklearn import SparseVectorizer

WORDS = "the , and violin Paris apple Apple c++ u.s. well-known well known s don't café item".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prose")
    rows = (" ".join([word, *map(str, row)]) for word, row in zip(WORDS, np.eye(len(WORDS)), strict=True))
    (folder / "glove.txt").write_text("\n".join(rows), "utf-8")
    return streamvec.open(streamvec.import_vectors(folder / "glove.txt", folder / "store"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("the Violin, and", "the violin and"),
        ("the violin , and", "the violin , and"),
        ("Apple apple. PARIS paris", "Apple apple Paris Paris"),
        ("(C++), the U.S., “C++”.", "c++ the u.s. c++"),
        ("Well-known; violin-and-apple", "well-known violin and apple"),
        ("the violin's item-17", "the violin"),
        ("Don\u2019t—cafe\u0301/violin\u00a0and", "don't café violin and"),
    ],
)
def test_prose_is_matched_to_an_imported_stores_words(imported, text, words):
    expected = imported.matrix(words.split()).sum(axis=0).tolist()
    assert imported.transform([text], pooling="sum").toarray().tolist() == [expected]
    assert SparseVectorizer(imported.path, pooling="sum").transform([text]).toarray().tolist() == [expected]
    assert {word for part in imported.explain_text(text) for word, _ in part.text_words} == set(words.split())


def test_so_it_is_to_the_words_and_phrases_of_a_corpus_that_was_split_at_white_space(tmp_path):
    random = np.random.default_rng(0)
    lines = [" ".join(random.choice(["new york", *(f"w{n}" for n in range(20))], 8)) for _ in range(400)]
    corpus = streamvec.phrases(encode_lines(lines, tmp_path, tokenizer="whitespace"), tmp_path / "joined", workers=1)
    run = streamvec.train(corpus, tmp_path / "run", streamvec.CBOW(dim=4), sample=0, epochs=1, workers=1)
    store = streamvec.open(streamvec.export(run, tmp_path / "store"))
    assert "york" not in store
    assert {word for word, _ in store.explain_text("W1, New York!")[0].text_words} == {"w1", "new_york"}
