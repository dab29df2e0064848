import random
import resource
import shutil
import time
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from support import cli, flip_byte, load_with_gensim, make_store, snapshot_matrix, start, wait_until

import streamvec
from streamvec import StreamvecError


@pytest.mark.parametrize("epoch", [None, 1])
def test_a_store_holds_the_snapshot_in_rank_order_without_its_corpus(topics, topics_run, tmp_path, epoch):
    run = shutil.copytree(topics_run.path, tmp_path / "run")
    store = streamvec.open(streamvec.export(run, tmp_path / "store", epoch=epoch))
    assert [(word, store.count(word)) for word in store] == list(topics.vocab())
    np.testing.assert_allclose(list(map(np.asarray, store.values())), snapshot_matrix(run, epoch), rtol=1e-3)


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin"])
def test_gensim_loads_an_export(topics, topics_run, tmp_path, name):
    loaded = load_with_gensim(streamvec.export(topics_run, tmp_path / name), binary="bin" in name)
    assert loaded.index_to_key == [word for word, _ in topics.vocab()]
    np.testing.assert_array_equal(loaded.vectors, snapshot_matrix(topics_run))


def test_scipy_loads_an_npz(topics, topics_run, tmp_path):
    path = streamvec.export(topics_run, tmp_path / "vectors", format="npz")
    np.testing.assert_array_equal(scipy.sparse.load_npz(path).toarray(), snapshot_matrix(topics_run))
    with np.load(path) as arrays:
        assert list(zip(arrays["words"], arrays["counts"], strict=True)) == list(topics.vocab())


def test_to_gensim(topics_store):
    pytest.importorskip("gensim")
    vectors = (store := streamvec.open(topics_store)).to_gensim()
    np.testing.assert_array_equal(vectors.vectors, store.matrix().toarray())
    assert dict(vectors.most_similar("t1w1")) == pytest.approx(dict(store.similar("t1w1")), abs=1e-5)
    assert vectors.get_vecattr("t1w1", "count") == store.count("t1w1")


@pytest.mark.parametrize("suffix", [".txt", ".bin", ".npz"])
def test_odd_words_and_values_go_round_every_format(tmp_path, suffix):
    words = ["<unk>", "</s>", "nan", "null", "1", "-0.5", "中文", "a\u00a0b", "a\u2028b", "#"]
    dense = np.random.default_rng(0).normal(size=(10, 4)) * 10.0 ** np.arange(-20, 20, 4)[:, None]
    store = make_store(tmp_path / "store", dense, words, precision=32)
    file = streamvec.export(store, tmp_path / f"vectors{suffix}")
    again = streamvec.open(streamvec.import_vectors(file, tmp_path / "again", precision=32))
    assert list(again.items()) == list(store.items())


def test_a_word_with_a_space_is_not_exported_to_word2vec(tmp_path):
    store = make_store(tmp_path / "store", np.eye(2), ["fine", "new york"])
    for name in ("vectors.txt", "vectors.bin"):
        with pytest.raises(StreamvecError, match="'new york'"):
            streamvec.export(store, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_a_file_in_another_format_is_replaced_only_if_it_is_still_ours(topics_run, tmp_path):
    written = (path := streamvec.export(topics_run, tmp_path / "vectors.txt")).stat().st_ino
    assert streamvec.export(topics_run, path).stat().st_ino == written
    with pytest.raises(StreamvecError, match="--force"):
        streamvec.export(topics_run, path, epoch=1)
    streamvec.export(topics_run, path, epoch=1, force=True)
    path.write_text(edited := path.read_text() + "mine")
    with pytest.raises(StreamvecError, match="Remove it"):
        streamvec.export(topics_run, path, force=True)
    assert path.read_text() == edited


def test_an_existing_output_is_kept_unless_forced(topics_run, tmp_path):
    path = streamvec.export(topics_run, tmp_path / "store")
    written, old = path.stat().st_ino, streamvec.open(path)
    assert streamvec.export(topics_run, path).stat().st_ino == written
    with pytest.raises(StreamvecError, match="--force"):
        streamvec.export(topics_run, path, epoch=1)
    new = streamvec.open(streamvec.export(topics_run, path, epoch=1, force=True))
    assert old["t1w1"] != new["t1w1"]  # a reader keeps the file that it opened
    assert old.id != new.id

    (mine := tmp_path / "mine").write_text("notes")
    with pytest.raises(StreamvecError, match="not a whole file that streamvec wrote"):
        streamvec.export(topics_run, mine, force=True)
    assert mine.read_text() == "notes"


def test_a_missing_or_damaged_snapshot_is_named(topics_run, tmp_path):
    run = shutil.copytree(topics_run.path, tmp_path / "run")
    with pytest.raises(StreamvecError, match="only 1, 2, 3"):
        streamvec.export(run, tmp_path / "store", epoch=4)
    flip_byte(run / "snapshots" / "3" / "data" / "c" / "0")
    with pytest.raises(streamvec.DamagedError, match="data/c/0"):
        streamvec.export(run, tmp_path / "store")


def test_kills_leave_the_old_store_or_the_whole_new_one(wide, topics_store, tmp_path):
    run = streamvec.train(wide, tmp_path / "run", streamvec.SparseCBOW(dim=64), min_count=1, epochs=1, workers=1)
    old, new = topics_store.read_bytes(), streamvec.export(run, tmp_path / "new").read_bytes()
    store, draft, chance, outcomes = tmp_path / "store", tmp_path / ".store.draft", random.Random(1), []
    for attempt in range(6):
        store.write_bytes(old)
        draft.unlink(missing_ok=True)
        with start("export", run.path, "-o", store, "--force") as process:
            wait_until(lambda: draft.exists() or process.poll() is not None)
            time.sleep(attempt * chance.uniform(0, 0.1))
            process.kill()
        outcomes.append([old, new].index(store.read_bytes()))
    assert 0 in outcomes
    cli("export", run.path, "-o", store, "--force")
    assert store.read_bytes() == new


@pytest.mark.parametrize("room", [10_000, 30_000, 41_000])
def test_a_full_disk_is_called_that(topics_run, topics_store, tmp_path, room):
    assert topics_store.stat().st_size > room
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    refusal = cli("export", topics_run.path, "-o", tmp_path / "store", status=1, preexec_fn=limit).stderr
    assert "Free some disk space" in refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["x.npy", "x.XLSX", "x.pt"])
def test_a_store_gets_no_suffix_of_another_format(topics_run, tmp_path, name):
    file = streamvec.export(topics_run, tmp_path / "x.txt")
    for write, source in ((streamvec.export, topics_run), (streamvec.import_vectors, file), (streamvec.sparsify, file)):
        with pytest.raises(streamvec.SettingError, match=f"{name[1:].lower()} file"):
            write(source, tmp_path / name)
    for write in (streamvec.import_vectors, streamvec.sparsify):
        for other in ("x.bin", "x.lmdb.gz"):
            with pytest.raises(streamvec.SettingError, match="writes a store"):
                write(file, tmp_path / other)
    assert [path.name for path in tmp_path.glob("x*")] == ["x.txt"]
    assert len(streamvec.open(streamvec.export(topics_run, tmp_path / name, format="lmdb"))) == 160
    assert len(streamvec.open(streamvec.export(topics_run, tmp_path / "wiki.en"))) == 160


def test_an_export_from_a_store_keeps_what_is_not_asked_to_change(topics_run, tmp_path):
    def form(path):
        facts = streamvec.info(path)
        return facts["precision"], facts["indexed"], facts["named_dims"]

    (names := tmp_path / "names").write_text("3\tstrings")
    store = streamvec.export(topics_run, tmp_path / "store", precision=32, index=False)
    assert form(streamvec.export(store, tmp_path / "named", names=names)) == (32, False, 1)
    assert form(streamvec.export(store, store, names=names)) == (32, False, 1)
    assert form(streamvec.export(store, tmp_path / "copy")) == (32, False, 1)
    assert form(streamvec.export(store, store, force=True)) == (32, False, 1)
    assert form(streamvec.export(store, store, precision=8, force=True)) == (8, False, 1)
    cli("export", store, "-o", store, "--index", "--force")
    assert form(store) == (8, True, 1)
    assert form(streamvec.export(topics_run, store, force=True)) == (16, True, 1)

    names.write_text("dim\tname\n")
    with pytest.raises(StreamvecError, match="names no dimension"):
        streamvec.export(store, store, names=names)
    assert form(store) == (16, True, 1)


def test_an_unfinished_run_gives_vectors_only_for_an_epoch(topics, tmp_path):
    run = tmp_path / "run"
    while not (run / "snapshots" / "1").exists():
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.train(topics, run, streamvec.CBOW(dim=16), epochs=2, workers=1, resume=True, time_limit=1e-9)
    for write in (streamvec.export, streamvec.sparsify):
        with pytest.raises(StreamvecError, match=r"epoch 1 of 2.*--epoch 1"):
            write(run, tmp_path / "store")
    assert streamvec.info(streamvec.export(run, tmp_path / "store", epoch=1))["provenance"]["epoch"] == 1
