from pathlib import Path

import pytest
from support import decoded_lines, encode_lines, files_of

import streamvec
from streamvec import StreamvecError

TEXTS = ["The naïve cat.\r\nA second line", "", "Москва the"]


def test_strings_give_the_same_corpus_as_a_file_in_one_pass(tmp_path):
    corpus = streamvec.encode_texts(iter(TEXTS), tmp_path / "texts", workers=1)
    assert files_of(corpus) == files_of(encode_lines(TEXTS, tmp_path))
    assert files_of(streamvec.encode_texts(TEXTS, corpus, workers=1)) == files_of(corpus)
    with pytest.raises(StreamvecError, match="--force"):
        streamvec.encode_texts(TEXTS[:1], corpus, workers=1)


def test_lists_of_words_stay_as_they_are_unless_a_tokenizer_is_named(tmp_path):
    lists = [["New York", "!", "\n", "New York"], [], ("Hi",)]
    given = streamvec.encode_texts(lists, tmp_path / "given", workers=1)
    assert list(given.vocab()) == [("New York", 2), ("!", 1), ("Hi", 1)]
    split = streamvec.encode_texts(lists, tmp_path / "split", tokenizer="unicode", workers=1)
    assert decoded_lines(split) == [["new", "york"], ["new", "york"], ["hi"]]


@pytest.mark.parametrize(
    ("call", "argument", "message"),
    [
        (streamvec.encode, [["a", "sentence"]], "call encode_texts"),
        (streamvec.encode, ["A whole sentence."], "call encode_texts"),
        (streamvec.encode_texts, "one string", r"encode_texts\(\[text\]\)"),
        (streamvec.encode_texts, [{"text": "a"}], r'record\["text"\] for record'),
        (streamvec.encode_texts, {"text": ["a"]}, "one column"),
        (streamvec.encode_texts, [Path("a.txt")], "call encode"),
        (streamvec.encode_texts, ["a", None], "Text 2 is None"),
        (streamvec.encode_texts, iter(()), "used up"),
    ],
)
def test_a_wrong_call_names_the_right_one(tmp_path, call, argument, message):
    with pytest.raises(StreamvecError, match=message):
        call(argument, tmp_path / "corpus", workers=1)
