"""The words that are fitted after the run."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import zarr
from support import (
    EVERY_MODEL,
    cli,
    encode_lines,
    final_bits,
    flip_byte,
    job_of,
    least_memory,
    snapshot_matrix,
    warnings_of,
)

import streamvec
from streamvec import SparseCBOW, TimeLimitReached
from streamvec.system.arrays import unit
from streamvec.training.cold import uses

HOT = 400
MODEL = SparseCBOW(dim=32, sparsity=0.75, window=4)
JOB = {"min_count": 1, "sample": 0, "epochs": 3, "workers": 1, "hot_words": HOT}
PUBLISHED = streamvec.SPVEC(dim=32, atom_dim=16, window=2, sparsity=0.5, rule="paper")


def lines_of(count, first_rare=0, seed=0):
    """Each line has common words of one topic, such as t3c7, and rare ones, such as t3r250."""
    random, lines = np.random.default_rng(seed), []
    for t in random.integers(8, size=count):
        common, rare = random.integers(20, size=9), first_rare + random.integers(300, size=3)
        lines.append(" ".join(random.permutation([*(f"t{t}c{w}" for w in common), *(f"t{t}r{w}" for w in rare)])))
    return lines


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return encode_lines(lines_of(4000), tmp_path_factory.mktemp("rare"))


@pytest.fixture(scope="module")
def run(corpus, tmp_path_factory):
    return streamvec.train(corpus, tmp_path_factory.mktemp("run"), MODEL, **JOB)


def share_in_their_topics(run, first=HOT):
    """The share of the words from this rank on that are nearest to the common words of their own topic."""
    words, vectors = run.vocabulary.read(0, run.manifest.words).decoded(), unit(snapshot_matrix(run))
    topic, is_common = np.array([int(word[1]) for word in words]), np.array(["c" in word for word in words])
    centres = unit(np.array([vectors[is_common & (topic == t)].mean(axis=0) for t in range(8)]))
    return np.mean(((vectors @ centres.T).argmax(axis=1) == topic)[first:])


@pytest.mark.parametrize("model", [*EVERY_MODEL, PUBLISHED, replace(EVERY_MODEL[2], dense_start=0)], ids=repr)
def test_cold_words_find_their_topics_by_their_uses_alone(corpus, tmp_path, model):
    run = streamvec.train(corpus, tmp_path, replace(model, spelling=False), **JOB | {"epochs": 6})
    assert share_in_their_topics(run) > 0.9
    if getattr(model, "sparsity", None) and model is not PUBLISHED:  # which also prunes
        assert (snapshot_matrix(run) == 0).mean() == pytest.approx(model.sparsity, abs=0.025)


def test_the_hot_words_train_as_if_the_others_were_cut(corpus, tmp_path):
    model = streamvec.CBOW(dim=32)
    cut = streamvec.train(corpus, tmp_path / "cut", model, **JOB | {"hot_words": None, "max_vocab": HOT, "lr": 0.3})
    both = streamvec.train(corpus, tmp_path / "both", model, **JOB | {"lr": 0.3})
    assert final_bits(cut)[0] == final_bits(both)[0]
    cold = zarr.open_array(both.path / "checkpoints" / "cold" / "rows", mode="r")
    assert (cold.shape[0], cold.dtype) == (corpus.words - HOT, np.float16)
    assert not (both.path / "checkpoints" / "cold" / "uses").exists()


def test_the_hot_words_train_at_the_sparsity_that_they_would_have_among_all(corpus, run):
    last = json.loads(run.metrics_path.read_text().splitlines()[-1])
    assert last["sparsity"] == pytest.approx(0.55, abs=0.05)  # far under 0.75, since most words are rare


def test_only_the_last_snapshot_has_the_cold_words_and_export_says_so(corpus, run, tmp_path):
    for epoch, words in ((2, HOT), (3, corpus.words)):
        events = []
        store = streamvec.export(run, tmp_path / str(epoch), epoch=epoch, progress=events.append)
        assert len(streamvec.open(store)) == words
        assert ("only the 400 hot words" in warnings_of(events)) == (epoch == 2)


@pytest.mark.parametrize("hot_words", [None, 200])
def test_a_word_that_is_always_alone_gets_no_vector(tmp_path, hot_words):
    corpus = encode_lines([*lines_of(300), *["hermit"] * 40, "recluse"], tmp_path)
    events = []
    run = streamvec.train(corpus, tmp_path / "run", MODEL, **JOB | {"hot_words": hot_words}, progress=events.append)
    words = np.array([word for word, _ in corpus.vocab()])
    assert words[~snapshot_matrix(run).any(axis=1)].tolist() == ["hermit", "recluse"]
    assert any("alone on their line: 2" in getattr(event, "message", "") for event in events)


def gathered(job, folder):
    """The uses of the cold words, and the files that hold them."""
    plan = uses.Uses.planned(job, folder, chunk_rows=1000, room=0)
    names = [name for span in plan.spans for name in plan.gather(*span)]
    return np.concatenate([found for _, found, _ in plan.read(names, job.hot, job.words)]), names, plan


def test_every_use_is_gathered_once_in_files_of_bounded_size(tmp_path, monkeypatch):
    """All the cold words are at the end of the text, where a task finds many more than it expects."""
    common = [" ".join(word for word in line.split() if "c" in word) for line in lines_of(40_000)]
    corpus = encode_lines([*common, *lines_of(9000)], tmp_path)
    monkeypatch.setattr(uses, "_LEAST_BYTES", 1 << 18)
    monkeypatch.setattr(uses, "_SLICE_BYTES", 1)
    monkeypatch.setattr(uses, "_STEP_BYTES", 1)
    job = job_of(corpus, tmp_path / "run", MODEL, **JOB | {"hot_words": 160})
    found, names, plan = gathered(job, tmp_path)
    counts = np.array([count for _, count in corpus.vocab()][160:])
    missed = counts - np.bincount(found[:, 0] - 160)
    assert missed.min() == 0
    assert missed.sum() < 20  # a word that the edge of a block leaves with no neighbour
    assert (np.diff(found[:, 0].astype(int)) >= 0).all()
    assert len(names) > len(plan.spans) > 1
    assert max((tmp_path / name).stat().st_size for name in names) < 3 << 18


def test_the_uses_have_the_budget_that_few_hot_words_leave(corpus, tmp_path):
    assert job_of(corpus, tmp_path / "run", MODEL, **JOB, memory="4G").plan.spare > 3 * 2**30


def test_a_frequent_word_has_a_sample_of_its_uses_gathered(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(uses, "MOST_USES", 30)
    found, _, _ = gathered(job_of(corpus, tmp_path / "run", MODEL, **JOB | {"hot_words": 100}), tmp_path)
    assert np.bincount(found[:, 0])[100:160].mean() == pytest.approx(30, rel=0.1)  # of about 225


def stopped_while_fitting(corpus, folder, **options):
    """Interrupt a run as it gathers, and let it go on a task at a time until it has fitted one chunk."""

    def interrupt(event):
        if getattr(event, "stage", "") == "gathering":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        streamvec.train(corpus, folder, MODEL, progress=interrupt, **JOB | options)
    events = []
    while not any(getattr(event, "stage", "") == "fitting" for event in events):
        with pytest.raises(TimeLimitReached):
            streamvec.train(corpus, folder, resume=True, time_limit=1e-9, progress=events.append)
    assert streamvec.Run(folder).progress == 0.99


@pytest.mark.parametrize("damaged", [None, "rows/c/0/0", "uses/*.npy", "manifest.json"])
def test_the_fitting_stops_and_goes_on_whatever_was_damaged(corpus, run, tmp_path, damaged):
    stopped_while_fitting(corpus, tmp_path)
    streamvec.verify(tmp_path)
    if damaged:
        flip_byte(next((tmp_path / "checkpoints" / "cold").glob(damaged)))
    events = []
    assert final_bits(streamvec.train(corpus, tmp_path, resume=True, progress=events.append)) == final_bits(run)
    stages = [event.stage for event in events if isinstance(event, streamvec.Progress)]
    assert ("gathering" in stages) == bool(damaged)
    assert stages.count("fitting") == (2 if damaged in (None, "uses/*.npy") else 3)


def test_the_uses_go_to_the_scratch_disk_until_the_words_are_fitted(corpus, run, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    stopped_while_fitting(corpus, tmp_path / "run", scratch=scratch)
    assert list(scratch.rglob("*.npy"))
    assert final_bits(streamvec.train(corpus, tmp_path / "run", resume=True)) == final_bits(run)
    assert not list(scratch.iterdir())


def test_a_resumed_run_keeps_hot_words_that_are_fully_trained(wide, tmp_path):
    model = SparseCBOW(dim=256, sparsity=0.9, window=1, negatives=1, spelling=False)
    run = streamvec.train(wide, tmp_path, model, min_count=1, epochs=1, workers=1)
    shutil.rmtree(run.path / "snapshots")
    less = least_memory(wide, model, min_count=1, workers=1)
    with pytest.raises(streamvec.StreamvecError, match="--memory"):
        streamvec.train(wide, tmp_path, resume=True, memory=less)
    assert streamvec.Run(tmp_path).manifest.hot_words == wide.words


def test_workers_fit_the_same_bits(corpus, run, tmp_path):
    shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("cold", "snapshots"))
    again = streamvec.train(corpus, tmp_path / "run", resume=True, workers=2)
    rows = (zarr.open_array(each.path / "checkpoints" / "cold" / "rows", mode="r")[:] for each in (run, again))
    np.testing.assert_array_equal(*rows)


@pytest.mark.parametrize("model", [MODEL, EVERY_MODEL[1], EVERY_MODEL[2], streamvec.SkipGram(dim=32)], ids=repr)
@pytest.mark.parametrize(("before", "after"), [(HOT, 10**6), (10**6, HOT), (HOT, HOT)])
def test_a_word_may_be_hot_in_one_run_and_cold_in_the_next(corpus, tmp_path, model, before, after):
    old = streamvec.train(corpus, tmp_path / "old", replace(model, spelling=False), **JOB | {"hot_words": before})
    later = encode_lines(lines_of(3000, first_rare=150, seed=1), tmp_path)
    new = streamvec.train(later, tmp_path / "new", init_from=old, hot_words=after, workers=1)
    assert share_in_their_topics(new, first=0) > 0.9
    if new.snapshots.numbers()[0] < new.manifest.epochs:
        events = []
        streamvec.export(new, tmp_path / "early", epoch=new.snapshots.numbers()[0], progress=events.append)
        assert ("only the 400 hot words have learned" in warnings_of(events)) == (after == HOT)
    was, now = (streamvec.open(streamvec.export(each, each.path.with_suffix(".lmdb"))) for each in (old, new))
    assert set(now) == set(was) | {word for word, _ in later.vocab()}
    assert (unit(was.matrix().toarray()) * unit(now.matrix(list(was)).toarray())).sum(axis=1).mean() > 0.8


def test_a_run_without_its_cold_rows_cannot_be_continued(corpus, run, tmp_path):
    shutil.copytree(run, tmp_path / "old", ignore=shutil.ignore_patterns("cold"))
    with pytest.raises(streamvec.StreamvecError, match="lost the rows of its cold words"):
        streamvec.train(corpus, tmp_path / "new", init_from=tmp_path / "old")


def test_a_dry_run_gives_the_cold_words_and_their_disk(corpus, tmp_path):
    command = "train", corpus.path, "-o", tmp_path / "run", "--min-count", 1, "--hot-words", HOT, "--dry-run"
    plan = json.loads(cli(*command, "--json").stdout)
    assert (plan["hot_words"], plan["words"]) == (HOT, corpus.words)
    assert plan["disk_parts"]["working"] >= 84 * sum(count for _, count in list(corpus.vocab())[HOT:])
    assert f"{corpus.words - HOT:,}, fitted after the last epoch" in cli(*command).stdout
