import json
import multiprocessing
import os
import pickle
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmdb
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support import flip_byte, linux_only, make_store, python

import streamvec
from streamvec.analysis.report.browser import browser_data
from streamvec.store.vectors import Batch, SparseRows
from streamvec.store.writer import Description, write_store

ERRORS = {8: 1 / 127, 16: 1 / 2000, 32: 0}  # as shares of a vector's largest value


def assert_best(found, scores, k, tolerance=1e-5):
    """Ties may fall either way within rounding."""
    close = pytest.approx([score for _, score in found], tolerance, tolerance)
    assert sorted(scores.values(), reverse=True)[:k] == close
    assert [scores[name] for name, _ in found] == close
    assert len(dict(found)) == len(found)


@settings(max_examples=80)
@given(
    words=st.integers(1, 60),
    dim=st.sampled_from([1, 30, 256, 1500]),
    density=st.sampled_from([0.002, 0.1, 1]),
    precision=st.sampled_from([8, 16, 32]),
    indexed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_vectors_come_back_and_queries_equal_brute_force(words, dim, density, precision, indexed, seed):
    random = np.random.default_rng(seed)
    scales = 10.0 ** random.integers(-8, 8, (words, 1))
    dense = (random.normal(size=(words, dim)) * (random.random((words, dim)) < density) * scales).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        names = list(store := make_store(Path(folder, "store"), dense, precision=precision, indexed=indexed))
        stored = np.array([store[name] for name in names], np.float64)
        assert (np.abs(stored - dense) <= np.abs(dense).max(axis=1, keepdims=True) * ERRORS[precision]).all()
        assert (store.rank(names[-1]), store.count(names[-1])) == (words - 1, 2**40 - words + 1)
        assert (store.matrix().toarray() == stored).all()
        assert (store.matrix(names[::-2]).toarray() == stored[::-2]).all()

        units = stored / np.maximum(np.linalg.norm(stored, axis=1, keepdims=True), 1e-30)
        (a, b, c), k, among = random.integers(words, size=3), random.integers(words + 5), random.integers(1, words + 5)

        def scores(values, *asked):
            return {name: values[i] for i, name in enumerate(names[:among]) if i not in asked}

        assert_best(store.similar(names[a], k, among=among), scores(units @ units[a], a), k * units[a].any())
        to_a, to_b, to_c = (1 + units[[a, b, c]] @ units.T) / 2
        found = store.analogy(names[a], names[b], names[c], k, among=among)
        assert_best(found, scores(to_b * to_c / (to_a + 0.001), a, b, c), k, tolerance=1e-3)  # it divides by 0.001

        for sign in (1, -1):
            column = sign * stored[:among, dim // 2]
            leaders = [names[i] for i in np.argsort(-column, kind="stable")[:k] if column[i] > 0]
            assert [name for name, _ in store.top_words(dim // 2, k, among=among, lowest=sign < 0)] == leaders


@pytest.fixture
def small(tmp_path):
    return make_store(tmp_path / "store", [[2, 0, 0], [0, 3, 0], [1, 1, 0], [0, 0, 1], [1, -1, 0], [0, 0, 0]], "abcdez")


def test_a_query_may_mix_words_and_vectors(small):
    assert small.similar(["a", "b"], 1) == [("c", pytest.approx(1))]
    assert small.similar("a", 1, negative="b") == [("e", pytest.approx(1))]
    assert small.similar(small["d"], 1) == small.similar([0, 0, 5], 1) == [("d", pytest.approx(1))]
    assert small.analogy("b", "a", "z", 1, method="add") == [("e", pytest.approx(1))]
    assert small.similarity("a", np.array([1, 1, 0])) == small.similarity("a", "c") == pytest.approx(0.5**0.5)
    assert small.similar(small.matrix(["d"]), 1) == [("d", pytest.approx(1))]
    assert small.similar(np.array(["a", "b"])) == small.similar(["a", "b"])
    for query, k in (([], 1), (None, 1), ([["a"]], 1), ("a", -1), (np.ones(2), 1), (np.full(3, np.nan), 1)):
        with pytest.raises(streamvec.SettingError):
            small.similar(query, k)


def test_k_may_be_zero_or_beyond_the_vocabulary(small):
    assert small.similar("a", 0) == []
    assert [word for word, _ in small.similar("a", 99)] == list("cebdz")


def test_zeros_give_cosine_0_and_zero_rows(small):
    assert small.similarity("z", "a") == small.similarity("z", "z") == 0
    assert small.similar("z") == []
    assert small.explain("z") == []
    for pooling in ("mean", "sum", "max"):
        assert small.transform(["", "unknown words", "z"], pooling=pooling).toarray().tolist() == [[0, 0, 0]] * 3


def test_matrix_names_a_missing_word_or_gives_zeros(small):
    matrix = small.matrix(iter(["b", "", "nothing", "b"]), missing="zero")
    assert (matrix.format, matrix.dtype) == ("csr", np.float32)
    assert matrix.toarray().tolist() == [[0, 3, 0], [0, 0, 0], [0, 0, 0], [0, 3, 0]]
    assert small.matrix([]).shape == (0, 3)
    with pytest.raises(KeyError, match="nothing"):
        small.matrix(["a", "nothing"])


@pytest.mark.parametrize(("pooling", "row"), [("mean", [5 / 3, -1 / 3, 0]), ("sum", [5, -1, 0]), ("max", [2, 0, 0])])
def test_transform_pools_the_known_words(small, pooling, row):
    matrix = small.transform(["a unknown e a", ["a", "a", "e"]] * 300, pooling=pooling)
    np.testing.assert_allclose(matrix.toarray(), [row] * 600, rtol=1e-6)


def test_transform_takes_another_tokenizer(small):
    assert small.transform(["A, d."], tokenizer="whitespace").nnz == 0
    assert small.transform(["A, d."], tokenizer="unicode", pooling="mean").toarray().tolist() == [[1, 0, 0.5]]


def test_the_first_words_of_a_sorted_store_do_not_pass_for_the_most_frequent(tmp_path):
    words, dense = [f"w{number:05}" for number in range(31_000)], np.zeros((31_000, 2), np.float32)
    dense[0, 0] = dense[-1, 1] = 1
    batch = Batch([word.encode() for word in words], np.zeros(len(words), int), SparseRows.from_dense(dense))
    write_store(tmp_path / "store", [batch], Description(2, None, {"ranked": False}))
    store = streamvec.open(tmp_path / "store")
    assert store.feature_names() == ["0_w00000", "1_w30999"]
    assert store.transform(["w00000 w30999"]).toarray().tolist() == [[0.5, 0.5]]
    assert browser_data(store, [])["words"] == words[::2]
    with pytest.raises(streamvec.SettingError, match="not in order of frequency"):
        store.similar("w00000", among=100)


def test_explain_splits_a_word_or_a_cosine_by_dimension(small):
    half = pytest.approx(0.5)
    assert small.explain("e", top=2) == [(0, half, (1,), ["a", "c"]), (1, half, (-1,), ["e"])]
    assert small.explain("c", "b") == [(1, pytest.approx(small.similarity("c", "b")), (1, 3), ["b", "c"])]
    assert small.feature_names() == ["0_a_c_e", "1_b_c", "2_d"]


def test_threads_and_forked_children_share_a_store(topics_store):
    store = streamvec.open(topics_store)
    expected = [store.similar(word) for word in store]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(store.similar, store)) == expected
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map(store.similar, list(store)) == expected


def test_it_pickles_as_its_path_and_refuses_another_export(topics_run, tmp_path):
    store = streamvec.open(streamvec.export(topics_run, tmp_path / "store"))
    pickled = pickle.dumps(store)
    assert len(pickled) < 500
    streamvec.export(topics_run, tmp_path / "store", index=False, force=True)
    assert pickle.loads(pickled)["t1w1"] == store["t1w1"]
    streamvec.export(topics_run, tmp_path / "store", epoch=1, force=True)
    with pytest.raises(streamvec.StreamvecError, match="not the store that was pickled"):
        pickle.loads(pickled)


def test_a_pickle_with_a_relative_path_moves_with_its_store(small, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    pickled = pickle.dumps(streamvec.open(shutil.copy(small.path, "copy")))
    monkeypatch.chdir((tmp_path / "here").rename(tmp_path / "there"))
    assert pickle.loads(pickled)["a"] == small["a"]


def test_a_store_overwritten_while_open_is_not_taken_for_the_old_one(small, topics_store):
    shutil.copyfile(topics_store, small.path)
    with pytest.raises(streamvec.StreamvecError, match="overwritten while it was open"):
        streamvec.open(small.path)
    small.close()
    assert "t1w1" in streamvec.open(small.path)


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


@pytest.mark.parametrize("levels", [2, 10**6])
def test_the_best_of_a_long_band_with_ties_and_without(tmp_path, levels):
    dense = np.random.default_rng(0).integers(levels, size=(4000, 1)).astype(np.float32)
    dense[3000:3002] = levels
    batch = Batch([b"%d" % rank for rank in range(4000)], np.zeros(4000, int), SparseRows.from_dense(dense))
    write_store(tmp_path / "store", [batch], Description(1, None, {}), 32)
    found = streamvec.open(tmp_path / "store").top_words(0, 5)
    assert [int(word) for word, _ in found] == np.argsort(-dense[:, 0], kind="stable")[:5].tolist()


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
        "store = streamvec.open(path); store['t1w1'], store.similar('t1w1'), store.explain('t1w1')",
        "from streamvec.cli.main import *; program({'lookup'})(['lookup', path, 't1w1'], standalone_mode=False)",
        "from streamvec.cli.main import *; program({'lookup'})(['similar', path, 't1w1'], standalone_mode=False)",
        "from streamvec.cli.main import *; program({'lookup'})(['info', path], standalone_mode=False)",
    ],
)
def test_queries_load_nothing_of_the_trainer(topics_store, use):
    code = f"import json, sys, streamvec; path = sys.argv[1]\n{use}\nprint(json.dumps(list(sys.modules)))"
    modules = set(json.loads(python(code, topics_store).splitlines()[-1]))
    assert "lmdb" in modules
    assert not modules & {"numba", "zarr", "scipy"}


@pytest.mark.parametrize("precision", [8, 16, 32])
def test_dense_vectors_pay_for_no_positions(tmp_path, precision):
    dense = np.random.default_rng(0).normal(size=(4000, 100)).astype(np.float32)
    batch = Batch([b"%d" % rank for rank in range(4000)], np.zeros(4000, int), SparseRows.from_dense(dense))
    for indexed, copies in ((False, 1), (True, 2)):
        write_store(path := tmp_path / str(indexed), [batch], Description(100, None, {}), precision, indexed)
        assert path.stat().st_size < copies * dense.size * (precision / 8 + 1)  # a position would take that byte


def test_another_programs_lmdb_is_an_error(tmp_path):
    with lmdb.open(str(tmp_path / "theirs"), subdir=False) as theirs, theirs.begin(write=True) as transaction:
        transaction.put(b"meta", b"data")
    with pytest.raises(streamvec.StreamvecError, match="not a streamvec store"):
        streamvec.open(tmp_path / "theirs")


def test_threads_open_and_close_one_store_while_it_is_replaced_and_children_fork(topics_store, tmp_path):
    code = """
import os, shutil, signal, sys, threading, streamvec
source, path, opens, forks = *sys.argv[1:3], *map(int, sys.argv[3:])
shutil.copy(source, path)
sys.setswitchinterval(1e-5)
errors, forking = [], True
def query():
    with streamvec.open(path) as store:
        assert store.similar("t1w1", 1)[0][0].startswith("t1")
def serve():
    done = 0
    while forking or done < opens // 4:
        done += 1
        try:
            query()
        except Exception as error:
            errors.append(repr(error))
threads = [threading.Thread(target=serve) for _ in range(4)]
for thread in threads:
    thread.start()
for _ in range(forks):
    os.replace(shutil.copy(source, path + ".new"), path)
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            query()
            os._exit(0)
        finally:
            os._exit(1)
    if status := os.waitpid(child, 0)[1]:
        errors.append(f"child {status}")
        break
forking = False
for thread in threads:
    thread.join()
print(errors[:3])
"""
    opens, forks = (100_000, 1000) if os.environ.get("STREAMVEC_STRESS") else (4000, 60)
    assert python(code, topics_store, tmp_path / "store", opens, forks) == "[]\n"


@linux_only
def test_a_lack_of_memory_is_not_called_damage(topics_store, tmp_path):
    code = """
import resource, sys, psutil, streamvec
streamvec.open(sys.argv[1]).close()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (1 << 20),) * 2)
try:
    streamvec.open(sys.argv[1])
except streamvec.StreamvecError as error:
    print(type(error).__name__, error)
"""
    assert re.match("StreamvecError Cannot open .* memory.*ulimit -v", python(code, topics_store))


@pytest.mark.parametrize("precision", [8, 16, 32])
def test_a_copy_has_the_same_id_wherever_its_bands_end(tmp_path, precision):
    dense = np.random.default_rng(0).normal(size=(40, 6)) / 100
    dense[0] = np.nextafter(2**-7, 0, dtype=np.float32)  # which rounds up to a power of 2
    store = make_store(tmp_path / "store", dense, precision=precision)
    assert streamvec.info(streamvec.export(store, tmp_path / "copy"))["id"] == store.id
