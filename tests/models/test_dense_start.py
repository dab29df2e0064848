import re
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import zarr
from support import (
    encode_lines,
    final_bits,
    job_of,
    last_checkpoint,
    snapshot_matrix,
    topic_agreement,
    warnings_of,
)

import streamvec
from streamvec import SparseCBOW
from streamvec.corpus.corpus import Corpus
from streamvec.models import sparse_cbow
from streamvec.system.arrays import unit
from streamvec.training import request
from streamvec.training.trainer import LocalTrainer

MODEL = SparseCBOW(dim=32, sparsity=0.8, dense_start=0.5)
JOB = {"epochs": 4, "sample": 0, "workers": 1}


@pytest.fixture(scope="module")
def run(topics, tmp_path_factory):
    return streamvec.train(topics, tmp_path_factory.mktemp("run"), MODEL, **JOB)


def test_the_rotation_changes_no_score_of_any_row(wide, tmp_path, monkeypatch):
    def rotate(self, position):
        before = self.working.rows.astype(np.float32)
        real(self, position)
        seen.append((position, before, self.working.rows.astype(np.float32)))

    real, seen = LocalTrainer._begin_stage, []
    monkeypatch.setattr(LocalTrainer, "_begin_stage", rotate)
    streamvec.train(wide, tmp_path / "run", MODEL, min_count=2, epochs=1, workers=2)
    [(position, before, after)] = seen
    assert position.block == -(-Corpus(wide).shards.blocks // 2)
    was, now = (rows[:, :32] @ rows[::500, 32:].T for rows in (before, after))
    np.testing.assert_allclose(now, was, atol=2e-3 * abs(was).max())
    assert (abs(after - before).max(axis=1) > 0).all()


def test_a_kill_in_the_rotation_changes_no_bit(wide, tmp_path):
    code = """
import os, sys, streamvec
from streamvec.models.sparse_cbow import SparseStage
real, calls = SparseStage._rotated, []
SparseStage._rotated = lambda *rest: os.kill(os.getpid(), 9) if calls else calls.append(1) or real(*rest)
streamvec.train(*sys.argv[1:], resume=True, checkpoint_every=1e-9)
"""
    model, job = replace(MODEL, dense_start=0.05), {"min_count": 1, "epochs": 1, "workers": 1}
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(wide, tmp_path / "run", model, time_limit=1e-9, **job)
    assert subprocess.run([sys.executable, "-c", code, wide.path, tmp_path / "run"]).returncode == -signal.SIGKILL
    resumed = streamvec.train(wide, tmp_path / "run", resume=True, checkpoint_every=600)
    assert final_bits(resumed) == final_bits(streamvec.train(wide, tmp_path / "whole", model, **job))


def test_no_snapshot_is_taken_before_the_rotation(run, topics, tmp_path):
    assert streamvec.info(run)["snapshots"] == [2, 3, 4]
    with pytest.raises(streamvec.StreamvecError, match=r"only 2, 3, 4\. None is taken during the dense start"):
        streamvec.export(run, tmp_path / "store", epoch=1)
    assert topic_agreement(streamvec.export(run, tmp_path / "store", epoch=2)) > 0.9
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(topics, tmp_path / "run", MODEL, time_limit=1e-9, **JOB)
    with pytest.raises(streamvec.StreamvecError, match="The first comes after epoch 2"):
        streamvec.export(tmp_path / "run", tmp_path / "early")


def test_a_warm_start_never_rotates(run, topics, tmp_path):
    later = streamvec.train(topics, tmp_path / "later", init_from=run, workers=1)
    was, now = (unit(snapshot_matrix(each).T) for each in (run, later))
    assert np.median((was * now).sum(axis=1)) > 0.9
    assert streamvec.info(later)["snapshots"] == [1, 2, 3, 4]
    streamvec.train(topics, tmp_path / "third", MODEL, init_from=later, epochs=1, workers=1)
    with pytest.raises(streamvec.SettingError, match="takes no --dense-start"):
        streamvec.train(topics, tmp_path / "other", replace(MODEL, dense_start=0.2), init_from=run)


def test_the_defaults_follow_the_size_of_the_run(topics, tmp_path, monkeypatch):
    def chosen(*model, **options):
        job = job_of(topics, tmp_path / "run", *model, sample=0, **options)
        return job.settings.epochs, job.config.dense_start

    assert chosen() == (30, 0.88)
    assert chosen(dim=300) == (30, 0)
    monkeypatch.setattr(request, "_ENOUGH_POSITIONS", 10 * topics.tokens)
    monkeypatch.setattr(sparse_cbow, "POSITIONS_PER_PAIR", 8 * topics.tokens / 24**2)
    assert chosen() == (10, 0.88)
    assert chosen(epochs=5) == (5, 0)
    assert chosen(epochs=5, dense_start=0.25) == (5, 0.25)
    assert chosen(dense_start=0) == (10, 0)
    assert chosen(rule="paper") == (5, 0)
    monkeypatch.setattr(request, "_ENOUGH_POSITIONS", 10)
    assert chosen("cbow") == (5, 0)


@pytest.mark.parametrize("options", [{"dense_start": 1}, {"dense_start": -0.1}, {"dense_start": 0.5, "rule": "paper"}])
def test_an_impossible_dense_start_is_refused(options):
    with pytest.raises(streamvec.SettingError, match="--dense-start"):
        SparseCBOW(**options)


@pytest.mark.parametrize(("dim", "share"), [(1, 0.5), (2, 0.999), (300, 1e-9)])
def test_a_dense_start_works_at_the_edges(tmp_path, dim, share):
    corpus = encode_lines(["one two three"] * 20, tmp_path)
    run = streamvec.train(corpus, tmp_path / "run", SparseCBOW(dim=dim, dense_start=share), **JOB)
    assert np.isfinite(zarr.open_array(last_checkpoint(run) / "rows", mode="r")[:]).all()


def test_many_twins_are_warned_of(tmp_path):
    random = np.random.default_rng(0)
    corpus = encode_lines(
        [" ".join(f"t{n % 2}w{w % 600}" for w in random.zipf(1.2, 30)) for n in range(4000)], tmp_path
    )
    run = streamvec.train(corpus, tmp_path / "run", SparseCBOW(dim=100), **JOB, progress=(events := []).append)
    twins = streamvec.evaluate(run)["twins"]
    assert re.search(f"{twins} of the 100 dimensions are twins.*--dim", warnings_of(events))
