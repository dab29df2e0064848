"""Why two texts are alike, and the words that a store sees in a text."""

import json

import numpy as np
import pytest
from support import cli, make_store

import streamvec

TEXTS = "Violin, violin and piano.", "The cello of the king"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    vectors = [[3, 1, 0, 0], [1, 2, 0, 1], [2, 0, 0, 0], [0, 1, 4, 0]]
    return make_store(tmp_path_factory.mktemp("pairs") / "store", vectors, ["violin", "piano", "cello", "king"])


@pytest.mark.parametrize("pooling", ["weighted", "mean", "sum", "max"])
def test_the_parts_add_up_to_the_cosine_and_each_texts_words_to_its_values(store, pooling):
    vectors = store.transform(TEXTS, pooling=pooling).toarray()
    parts = store.explain_text(*TEXTS, pooling=pooling)
    assert [part.dim for part in parts] == [0, 1]
    assert sum(part.share for part in parts) == pytest.approx(store.similarity(*vectors))
    for part in parts:
        totals = [sum(value for _, value in words) for words in (part.text_words, part.other_words)]
        np.testing.assert_allclose([totals, part.values], [vectors[:, part.dim]] * 2, rtol=1e-6)
    assert (parts[0].text_words[0][0], parts[0].other_words[0][0]) == ("violin", "cello")


def test_the_command_explains_two_texts(store):
    both = "explain", store.path, "--text", TEXTS[0], "--text", TEXTS[1]
    printed = json.loads(cli(*both, "-k", 1, "--json").stdout)
    assert printed["cosine"] == pytest.approx(sum(part.share for part in store.explain_text(*TEXTS)))
    assert [word for word, _ in printed["results"][0]["other_words"]] == ["cello"]
    assert cli(*both).stdout.splitlines()[1].endswith("\tcello 100%")
    assert "not 3" in cli(*both, "--text", "king", status=2).stderr
    assert "second text has no known word" in cli(*both[:-1], "zzz", status=1).stderr


def test_tokenize_gives_the_words_that_transform_sees(store, topics_store):
    assert store.tokenize(TEXTS[0]) == ["violin", "violin", "and", "piano"]
    assert store.tokenize("Violin, piano", tokenizer="whitespace") == ["Violin,", "piano"]
    trained, text = streamvec.open(topics_store), "T1w1, (t2W2) unheard!"
    assert trained.tokenize(text) == ["t1w1", "t2w2", "unheard"]
    assert (trained.transform([text]) != trained.transform([trained.tokenize(text)])).nnz == 0
