import random
import shutil
import time

import numpy as np
import pytest
from support import cli, flip_byte, snapshot_matrix, start, wait_until

import streamvec
from streamvec import StreamvecError


@pytest.mark.parametrize("epoch", [None, 1])
def test_a_store_holds_the_snapshot_in_rank_order_without_its_corpus(topics, topics_run, tmp_path, epoch):
    run = shutil.copytree(topics_run.path, tmp_path / "run")
    store = streamvec.open(streamvec.export(run, tmp_path / "store", epoch=epoch))
    assert [(word, store.count(word)) for word in store] == list(topics.vocab())
    np.testing.assert_allclose(list(map(np.asarray, store.values())), snapshot_matrix(run, epoch), rtol=1e-3)


def test_an_existing_output_is_kept_unless_forced(topics_run, tmp_path):
    path = streamvec.export(topics_run, tmp_path / "store")
    written, old = path.stat().st_ino, streamvec.open(path)
    assert streamvec.export(topics_run, path).stat().st_ino == written
    with pytest.raises(StreamvecError, match="--force"):
        streamvec.export(topics_run, path, epoch=1)
    new = streamvec.open(streamvec.export(topics_run, path, epoch=1, force=True))
    assert old["t1w1"] != new["t1w1"]  # a reader keeps the file that it opened
    assert old.manifest.id != new.manifest.id

    (mine := tmp_path / "mine").write_text("notes")
    with pytest.raises(StreamvecError, match="not a whole streamvec store"):
        streamvec.export(topics_run, mine, force=True)
    assert mine.read_text() == "notes"


def test_a_missing_or_damaged_snapshot_is_named(topics_run, tmp_path):
    run = shutil.copytree(topics_run.path, tmp_path / "run")
    with pytest.raises(StreamvecError, match="only of 1, 2, 3"):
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
