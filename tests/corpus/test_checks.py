import inspect
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import analogy_lines, encode_lines, topic_lines, warnings_of

import streamvec
from streamvec.corpus.checks import require_trainable
from streamvec.corpus.corpus import Corpus

RANDOM = np.random.default_rng(0)
CHINESE, JAPANESE = "自然语言处理是计算机科学的一个分支。", "これは日本語の文章で、単語の間に空白がありません。"
THAI = "ภาษาไทยเขียนติดกันโดยไม่เว้นวรรคระหว่างคำ"
WORDS, WHITESPACE = " ".join(topic_lines(200)).split(), {"tokenizer": "whitespace"}
WALKS = (RANDOM.integers(5000, size=(2000, 1)) + RANDOM.integers(1, 9, (2000, 10)).cumsum(axis=1)).astype(str)
NAMES = [f"{city}人民政府" for city in ("北京市", "上海市", "天津市", "重庆市")]


def lines_of(words, lengths, count=2000):
    return [" ".join(RANDOM.choice(words, length)) for length in RANDOM.choice(lengths, count)]


UNTRAINABLE = {
    "Chinese": ([CHINESE] * 9, {}, "--tokenizer icu"),
    "Japanese": ([JAPANESE] * 9, {}, "--tokenizer icu"),
    "Thai": ([THAI] * 9, {}, "--tokenizer icu"),
    "Chinese at white space": ([f"{CHINESE}{n} 好" for n in range(50)], WHITESPACE, "--tokenizer icu"),
    "Chinese after English": ([*topic_lines(500), *[CHINESE] * 2000], {}, "--tokenizer icu"),
    "a word list": ([*WORDS, *topic_lines(5)], {}, "every line has one word.*--boundary paragraph"),
    "unsplit lines": (list(map(";".join, WALKS)), WHITESPACE, "every line has one word.*--token-pattern"),
    "ids": ([f"a{n} b{n} c{n}" for n in range(500)], {}, r"unique.*1,500 distinct among 1,500.*--field"),
    "long tokens": (["acgt" * 99] * 9 + ["a b"], {}, "dropped for being over 255 bytes"),
}
TRAINABLE = {
    "topics": (topic_lines(50), {}),
    "analogies": (analogy_lines(200), {}),
    "ten words": (["one two three four five", "six seven eight nine ten"], {}),
    "short posts with ids": ([f"{line} @u{n} t.co/x{n}" for n, line in enumerate(lines_of(WORDS, [1, 2, 3]))], {}),
    "dialogue": (lines_of(WORDS, [1, 1, 1, 1, 2, 3]), {}),
    "code": (inspect.getsource(textwrap).splitlines(), WHITESPACE),
    "walks": (list(map(",".join, WALKS)), {}),
    "edges": (list(map(",".join, WALKS[:, :2])), {}),
    "walks over names": (lines_of(NAMES, [5]), WHITESPACE),
    "segmented by the user": (["自然 语言 处理 是 计算机 科学 的 一个 分支 。"] * 9, {}),
    "segmented by ICU": ([CHINESE, JAPANESE, THAI], {"tokenizer": "icu"}),
    "English that quotes Chinese": ([*topic_lines(500), *[CHINESE] * 100], {}),
}


@pytest.mark.parametrize(("lines", "options", "message"), UNTRAINABLE.values(), ids=UNTRAINABLE)
def test_text_that_cannot_be_trained_on_is_refused_with_its_cure(tmp_path, lines, options, message):
    corpus = encode_lines(lines, tmp_path, progress=(events := []).append, **options)
    assert not warnings_of(events)
    with pytest.raises(streamvec.StreamvecError, match=message):
        require_trainable(Corpus(corpus))


def test_sentences_given_as_words_are_refused(tmp_path):
    corpus = streamvec.encode_texts([[line] for line in topic_lines(50)], tmp_path / "corpus", workers=1)
    with pytest.raises(streamvec.StreamvecError, match=r"one word, such as 't\dw\d+ t.*give strings"):
        require_trainable(Corpus(corpus))


@pytest.mark.parametrize(("lines", "options"), TRAINABLE.values(), ids=TRAINABLE)
def test_unusual_text_passes(tmp_path, lines, options):
    assert require_trainable(Corpus(encode_lines(lines, tmp_path, **options))) is None


@pytest.mark.parametrize("name", ["0.1/corpus", "0.2/phrases"])
def test_a_released_corpus_passes(name):
    assert require_trainable(Corpus(Path(__file__).parents[1] / "released" / name)) is None
