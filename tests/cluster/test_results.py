"""A cluster gives what one machine gives."""

import json
import os
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest
from support import (
    EVERY_MODEL,
    cli,
    files_of,
    least_memory,
    linux_only,
    snapshot_matrix,
    topic_agreement,
    topic_lines,
    zipf_text,
)

import streamvec
from streamvec.corpus.encoding import counting, pieces, steps
from streamvec.training.cluster.base import read_state
from streamvec.training.cluster.trainer import ClusterTrainer
from streamvec.training.run.run import Run

JOB = {"epochs": 8, "sample": 0}


def test_encode_gives_the_same_bytes(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(steps, "SHARD", 65_536)
    text = zipf_text(tmp_path / "text.txt", 200_000, 20_000)
    assert text.stat().st_size > 20_000 * counting.FAN_IN
    here, there = (
        streamvec.encode(text, tmp_path / name, **where)
        for name, where in (("here", {"workers": 1}), ("there", {"dask": cluster.address}))
    )
    assert files_of(there, ignoring=()) == files_of(here, ignoring=())
    assert sorted(os.listdir(tmp_path)) == ["here", "text.txt", "there"]
    joined = [
        streamvec.phrases(here, tmp_path / name, threshold=0.2, min_count=2, **where)
        for name, where in (("joined-here", {"workers": 1}), ("joined-there", {"dask": cluster.address}))
    ]
    assert files_of(joined[0]) == files_of(joined[1]) != files_of(here)


def test_build_takes_relative_paths(cluster, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines()))
    options = "--dim", 40, "--window", 4, "--sparsity", 0.8, "--epochs", 8, "--sample", 0, "--scratch", "scratch"
    cli("build", "text.txt", "-o", "out", *options, "--dask", cluster.address, "--merges", 2, cwd=tmp_path)
    assert topic_agreement(tmp_path / "out" / "vectors.lmdb") > 0.98


@pytest.mark.parametrize("model", EVERY_MODEL, ids=repr)
def test_every_model_learns_on_more_replicas_than_workers(cluster, topics, tmp_path, model):
    if isinstance(model, streamvec.SPVEC):  # an atom is one of the eight topics, and is negative for the others
        model = replace(model, sparsity=0.9)
    job = JOB | {"workers": 3, "merges": 2, "hot_words": 140}
    run = streamvec.train(topics, tmp_path / "run", model, dask=cluster.address, **job)
    streamvec.verify(run)
    assert topic_agreement(streamvec.export(run, tmp_path / "store")) > 0.98
    assert (snapshot_matrix(run) == 0).mean() == pytest.approx(getattr(model, "sparsity", 0), abs=0.01)
    assert sorted(os.listdir(run.path)) == ["checkpoints", "manifest.json", "metrics.jsonl", "snapshots", "vocabulary"]


def test_spvecs_published_rule_meets_its_target(cluster, topics, tmp_path):
    model = streamvec.SPVEC(dim=32, atom_dim=8, window=2, sparsity=0.8, rule="paper", loss="nce", clusters=2, prune=0)
    run = streamvec.train(topics, tmp_path / "run", model, dask=cluster.address, epochs=1, merges=3, sample=0)
    assert (snapshot_matrix(run) == 0).mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("model", [EVERY_MODEL[0], EVERY_MODEL[4]], ids=repr)
def test_a_run_moves_between_a_machine_and_a_cluster(cluster, topics, tmp_path, model):
    def predictions(run):
        return sum(json.loads(line)["predictions"] for line in Run(run).metrics_path.read_text().splitlines())

    for where in ({"workers": 1}, {"dask": cluster.address}) * 3:
        with suppress(streamvec.TimeLimitReached):
            streamvec.train(topics, tmp_path / "run", model, resume=True, time_limit=1e-9, **JOB, **where)
        assert 0 < streamvec.Run(tmp_path / "run").progress < 1
    moved = streamvec.train(topics, tmp_path / "run", resume=True)
    assert topic_agreement(streamvec.export(moved, tmp_path / "store")) > 0.98
    assert predictions(moved) == predictions(streamvec.train(topics, tmp_path / "here", model, workers=1, **JOB))


def test_the_atoms_of_all_replicas_are_merged(cluster, topics, tmp_path, monkeypatch):
    def merge(self, count, *span):
        atoms[:] = [read_state(self.base.result(replica))["atoms"] for replica in range(count)]
        return real(self, count, *span)

    real, atoms = ClusterTrainer._merge, []
    monkeypatch.setattr(ClusterTrainer, "_merge", merge)
    model = streamvec.SPVEC(dim=96, atom_dim=24, window=4, sparsity=0.8, dense_start=0)
    run = streamvec.train(topics, tmp_path / "run", model, dask=cluster.address, epochs=2, merges=1, sample=0)
    merged = run.checkpoint(run.checkpoints.numbers()[-1]).state()["atoms"]
    away = [np.linalg.norm(merged - each) for each in (np.mean(atoms, axis=0), *atoms)]
    assert len(atoms) == 2
    assert away[0] < min(away[1:])


def test_a_replica_on_two_threads_keeps_its_budget_with_a_scratch_disk(own_cluster, wide, tmp_path):
    own_cluster.add_workers(1, threads=2)
    model, job = streamvec.SparseCBOW(dim=128), {"min_count": 1, "epochs": 1}
    job |= {"memory": least_memory(wide, model, workers=2, **job), "scratch": tmp_path / "scratch"}
    run = streamvec.train(wide, tmp_path / "run", model, dask=own_cluster.address, merges=2, **job)
    lines = [json.loads(line) for line in Run(run).metrics_path.read_text().splitlines()]
    assert streamvec.info(run)["schedule"]["hot_words"] < 40_000 == streamvec.info(run)["words"]
    assert 50 < lines[-1]["memory"] / 2**20 < int(job["memory"][:-1])
    assert not os.listdir(tmp_path / "scratch")


@linux_only
def test_a_dry_run_foretells_the_bytes(cluster, wide, tmp_path):
    def moved():
        return sum(each.read_chars + each.write_chars for each in map(psutil.Process.io_counters, cluster.workers))

    options = "--min-count", 1, "--dim", 100, "--epochs", 2, "--merges", 4, "--workers", 6, "--dask", cluster.address
    command = "train", wide.path, "-o", tmp_path / "run", *options, "--force"
    cli(*command, "--max-vocab", 100)  # the workers import and load what they need
    [foretold], before = json.loads(cli(*command, "--dry-run", "--json").stdout)["traffic"], moved()
    cli(*command)
    assert moved() - before == pytest.approx(foretold["bytes"], rel=0.1)
    assert foretold["break_even"] == pytest.approx(foretold["bytes"] / (2 * wide.tokens / 20e6 * 5 / 6))
    assert "it pays if the storage gives" in cli(*command, "--dry-run").stdout
