"""A damaged store gives the right answer or DamagedError."""

import struct
from collections import Counter

import numpy as np
import pytest
from support import flip_byte, make_store

import streamvec

WORDS = [f"word{number:03}" for number in range(300)]


def small_store(path, **options):
    random = np.random.default_rng(0)
    return make_store(path, random.random((300, 20)) * (random.random((300, 20)) < 0.3), WORDS, **options)


def answers(path):
    """What each query returns, or DamagedError."""
    try:
        store = streamvec.open(path)
    except streamvec.DamagedError:
        return {"open": streamvec.DamagedError}
    queries = {word: lambda word=word: (store[word].toarray().tolist(), store.rank(word)) for word in WORDS} | {
        "words": lambda: list(store),
        "counts": lambda: [store.count(word) for word in WORDS[::16]],
        "some": lambda: store.matrix(WORDS[::-1], missing="zero").toarray().tolist(),
        "all": lambda: store.matrix().toarray().tolist(),
        "similar": lambda: store.similar(np.ones(20), 300),
        "top": lambda: store.top_words(3, 300),
    }
    found = {}
    with store:
        for name, query in queries.items():
            try:
                found[name] = query()
            except streamvec.DamagedError:
                found[name] = streamvec.DamagedError
    return found


def contents(data):
    """The places of the keys and values in LMDB's leaves."""
    size = struct.unpack_from("<I", data, 40)[0]
    for page in range(0, len(data) - size, size):
        flags, lower = struct.unpack_from("<HH", data, page + 10)
        for start in struct.unpack_from(f"<{(lower - 16) // 2}H", data, page + 16) if flags == 2 else ():
            length, node_flags, key = struct.unpack_from("<IHH", data, page + start)
            if not node_flags:
                yield from range(page + start + 8, page + start + 8 + key + length)


@pytest.mark.parametrize("options", [{"precision": 8}, {"indexed": False}])
def test_flipped_bits_and_zeroed_pages_give_no_wrong_answer(tmp_path, options):
    small_store(path := tmp_path / "store", **options).close()
    data, right, random, noticed = path.read_bytes(), answers(path), np.random.default_rng(1), Counter()
    flips = [(at, bytes([data[at] ^ 1 << at % 8])) for at in random.choice(list(contents(data)), 100)]
    for number, (at, wrong) in enumerate(flips + [(at, bytes(4096)) for at in range(0, len(data) - 32, 4096)]):
        (copy := tmp_path / str(number)).write_bytes(data[:at] + wrong + data[at + len(wrong) :])
        for name, answer in answers(copy).items():
            assert answer is streamvec.DamagedError or answer == right[name], (at, name)
            noticed[name] += answer is streamvec.DamagedError
    assert all(noticed[name] for name in ("open", "words", "counts", "some", "all", "similar", "top"))


def test_a_word_whose_key_is_damaged_is_not_called_unknown(tmp_path):
    small_store(path := tmp_path / "store").close()
    path.write_bytes(path.read_bytes().replace(b"word150\x96", b"wore150\x96"))  # the key, and then the rank
    with streamvec.open(path) as store:
        for ask in (store.__contains__, store.get, lambda word: store.transform([word])):
            with pytest.raises(streamvec.DamagedError, match="verify"):
                ask("word150")
        assert not any(word in store for word in ("a", "word0005", "zebra"))


def first_key(data, page):
    """The start of a leaf's first key, or nothing for any other page."""
    flags, _, _, start = struct.unpack_from("<HHHH", data, page + 10)
    return data[page + start + 8 :][:4] if flags == 2 else b""


def test_a_word_that_a_damaged_pointer_hides_is_not_called_unknown(tmp_path):
    """Each leaf of records in turn seems to have fewer, while every key and value stays intact."""
    small_store(path := tmp_path / "store").close()
    data = path.read_bytes()
    size = struct.unpack_from("<I", data, 40)[0]
    leaves = [page for page in range(0, len(data) - size, size) if first_key(data, page).startswith(b"word")]
    assert len(leaves) > 1
    right = answers(path)
    for page in leaves:
        end = struct.unpack_from("<H", data, page + 12)[0]  # of the leaf's pointers
        fewer = struct.pack("<H", end & end - 1)  # without its lowest bit
        (copy := tmp_path / str(page)).write_bytes(data[: page + 12] + fewer + data[page + 14 :])
        wrong = [answer for name, answer in answers(copy).items() if answer != right[name]]
        assert wrong
        assert all(answer is streamvec.DamagedError for answer in wrong)


def test_words_that_differ_only_in_trailing_nul_bytes_are_not_taken_for_damage(tmp_path):
    store = make_store(tmp_path / "store", np.ones((3, 2)), ["a\0", "bb", "c"])
    assert [word in store for word in ("a", "a\0", "a\0\0", "b\0", "c\0", "", "\0")] == [False, True] + [False] * 5


def test_a_damaged_lmdb_header_is_called_damage(tmp_path):
    small_store(path := tmp_path / "store").close()
    data = path.read_bytes()
    path.write_bytes(data[:21] + b"\x40" + data[22:])  # in LMDB's version
    with pytest.raises(streamvec.DamagedError):
        streamvec.open(path)


@pytest.mark.parametrize("show", [streamvec.info, lambda path: list(streamvec.Corpus(path).vocab())])
@pytest.mark.parametrize("name", ["text", "offsets", "counts"])
def test_a_damaged_vocabulary_is_not_shown(tmp_path, name, show):
    corpus = streamvec.encode_texts([" ".join(WORDS)], tmp_path / "corpus", workers=1)
    flip_byte(corpus.path / "vocabulary" / f"{name}.npy")
    with pytest.raises(streamvec.DamagedError, match=name):
        show(corpus.path)
