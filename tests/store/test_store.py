import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import flip_byte, python

import streamvec
from streamvec.store import writer
from streamvec.store.vectors import SparseRows


def make_store(path, dense, words=None):
    words = words or [f"w{(7 * i) % len(dense)}x{i}" for i in range(len(dense))]
    counts = 2**40 - np.arange(len(dense))
    batches = (
        writer.Batch([w.encode() for w in words[i : i + 7]], counts[i : i + 7], SparseRows.from_dense(dense[i : i + 7]))
        for i in range(0, len(dense), 7)
    )
    with mock.patch.object(writer, "BAND_WORDS", 16):
        writer.write_store(path, batches, dense.shape[1], None, {})
    return streamvec.open(path), words


@settings(max_examples=40)
@given(st.integers(1, 60), st.sampled_from([1, 30, 256, 1500]), st.sampled_from([0.002, 0.1, 1]), st.integers(0, 99))
def test_vectors_come_back_and_queries_equal_brute_force(words, dim, density, seed):
    random = np.random.default_rng(seed)
    scales = 10.0 ** random.integers(-8, 8, (words, 1))
    dense = (random.normal(size=(words, dim)) * (random.random((words, dim)) < density) * scales).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        store, names = make_store(Path(folder, "store"), dense)
        assert list(store) == names
        stored = np.array([store[name] for name in names], np.float64)
        assert (np.abs(stored - dense) <= np.abs(dense).max(axis=1, keepdims=True) / 2000).all()
        assert (store.rank(names[-1]), store.count(names[-1])) == (words - 1, 2**40 - words + 1)

        units = stored / np.maximum(np.linalg.norm(stored, axis=1, keepdims=True), 1e-30)
        query, k, among = random.integers(words), random.integers(words + 5), random.integers(1, words + 5)
        cosines = {name: units[i] @ units[query] for i, name in enumerate(names[:among]) if i != query}
        found = store.similar(names[query], k, among=among)
        assert [score for _, score in found] == pytest.approx(sorted(cosines.values(), reverse=True)[:k], abs=1e-5)
        assert [score for _, score in found] == pytest.approx([cosines[name] for name, _ in found], abs=1e-5)
        assert len(dict(found)) == len(found)

        column = stored[:among, dim // 2]
        leaders = [names[i] for i in np.argsort(-column, kind="stable")[:k] if column[i] > 0]
        assert [name for name, _ in store.top_words(dim // 2, k, among=among)] == leaders


def test_a_query_may_mix_words_and_vectors(tmp_path):
    dense = np.array([[2, 0, 0], [0, 3, 0], [1, 1, 0], [0, 0, 1], [1, -1, 0]], np.float32)
    store, _ = make_store(tmp_path / "store", dense, list("abcde"))
    assert store.similar(["a", "b"], 1) == [("c", pytest.approx(1))]
    assert store.similar("a", 1, negative="b") == [("e", pytest.approx(1))]
    assert store.similar(store["d"], 1) == store.similar(np.array([0, 0, 5]), 1) == [("d", pytest.approx(1))]
    for query, k in (([], 1), ("a", -1), (np.ones(2), 1), (np.full(3, np.nan), 1)):
        with pytest.raises(streamvec.SettingError):
            store.similar(query, k)


def test_it_is_a_mapping_that_normalises_words(topics_store):
    with streamvec.open(topics_store) as store, streamvec.open(topics_store) as again:
        assert store["T1W1"] == again["t1w1"] != again["t1w2"]
        assert store.match("T1W1") == "t1w1"
        for unknown in ("", "nothing", "x" * 600, "\ud800", 3):
            assert unknown not in store
            with pytest.raises(KeyError):
                store[unknown]
        again.close()
        assert len(store.similar("t1w1")) == 10
    with pytest.raises(streamvec.StreamvecError, match="closed"):
        store["t1w1"]


@pytest.mark.parametrize("size", [0, 100, 8192, 20_000])
def test_a_truncated_store_is_an_error(tmp_path, topics_store, size):
    (tmp_path / "short").write_bytes(topics_store.read_bytes()[:size])
    for action in (streamvec.open, streamvec.verify):
        with pytest.raises(streamvec.DamagedError, match="short"):
            action(tmp_path / "short")


def test_verify_finds_one_changed_bit(tmp_path, topics_store):
    streamvec.verify(copy := Path(shutil.copy(topics_store, tmp_path)))
    flip_byte(copy)
    with pytest.raises(streamvec.DamagedError, match="checksum"):
        streamvec.verify(copy)


@pytest.mark.parametrize(
    "use",
    [
        "streamvec.open(path).similar('t1w1')",
        "from streamvec.cli.main import app; app(['similar', path, 't1w1'], standalone_mode=False)",
        "from streamvec.cli.main import app; app(['info', path], standalone_mode=False)",
    ],
)
def test_queries_load_nothing_of_the_trainer(topics_store, use):
    code = f"import json, sys, streamvec; path = sys.argv[1]\n{use}\nprint(json.dumps(list(sys.modules)))"
    modules = set(json.loads(python(code, topics_store).splitlines()[-1]))
    assert "lmdb" in modules
    assert not modules & {"numba", "zarr", "scipy"}


def test_a_damaged_record_is_an_error(tmp_path):
    make_store(path := tmp_path / "store", np.array([[0, 1, 0], [0, 0, 2]], np.float32))[0].close()
    one = np.float16(1).tobytes()
    path.write_bytes(path.read_bytes().replace(b"\1\0" + one + b"\2", b"\1\0" + one + b"\x70"))
    with pytest.raises(streamvec.DamagedError, match="verify"):
        list(streamvec.open(path).values())
