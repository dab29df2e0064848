import json
import shutil
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    cli,
    encode_lines,
    files_of,
    final_bits,
    flags_of,
    least_memory,
    linux_only,
    peak_memory,
    snapshot_matrix,
    spvec_variants,
    zipf_text,
)

import streamvec
from streamvec import SparseCBOW
from streamvec.config.units import parse_size

MODEL = SparseCBOW(dim=32, sparsity=0.75, window=5)


@pytest.fixture(scope="module")
def vast(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vast")
    text = zipf_text(folder / "text.txt", 1_500_000, 300_000)
    assert 50 < peak_memory("encode", text, "-o", folder / "corpus", "--memory", "390M") < 390
    return folder / "corpus"


@linux_only
@pytest.mark.parametrize(
    "model", [SparseCBOW(dense_start=0.5), *spvec_variants(dim=64, atom_dim=64, window=1)], ids=repr
)
def test_parameters_larger_than_the_budget(vast, tmp_path, model):
    budget, run = int(least_memory(streamvec.Corpus(vast), model, min_count=1, workers=2)[:-1]), tmp_path / "run"
    train = ("train", vast, "-o", run, *flags_of(model), "--min-count", 1, "--epochs", 1, "--workers", 2)
    plan = json.loads(cli(*train, "--memory", f"{budget}M", "--dry-run", "--json").stdout)
    assert plan["disk_parts"]["working"] > plan["budget"] / 3
    assert plan["memory"] <= plan["budget"]
    assert not run.exists()
    assert 50 < peak_memory(*train, "--memory", f"{budget}M") < budget
    if isinstance(model, SparseCBOW):  # the widest, and export does not know the model
        assert 50 < peak_memory("export", run, "-o", tmp_path / "store", "--memory", "256M") < 256
        assert len(streamvec.open(tmp_path / "store")) == 300_000
    shutil.rmtree(run)


@linux_only
def test_the_first_run_on_a_machine_compiles_within_the_budget(vast, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    job = ("--min-count", 1, "--epochs", 1, "--workers", 2, "--memory", "320M", "--dim", 128)
    assert 50 < peak_memory("train", vast, "-o", tmp_path / "run", *job) < 320
    assert list((tmp_path / "cache").rglob("cbow.*.nbi"))
    shutil.rmtree(tmp_path / "run")


@pytest.mark.parametrize("arguments", [("encode", "text.txt"), ("train", "corpus"), ("export", "run")])
def test_too_small_a_budget_is_refused_with_one_that_works(topics_run, tmp_path, arguments):
    job = (arguments[0], topics_run.path.with_name(arguments[1]), "-o", tmp_path / "out")
    refusal = cli(*job, "--memory", "20M", status=2).stderr
    assert not list(tmp_path.iterdir())
    cli(*job, "--memory", refusal.split("--memory ")[1].split()[0])


def test_a_journal_changes_no_bit_and_shrinks_to_fit_the_disk(wide, tmp_path, monkeypatch):
    def journals(run, **options):
        """The bytes of the longest journal while this run trains."""
        sizes = [0]
        with suppress(streamvec.TimeLimitReached):
            watch = lambda _: sizes.extend(file.stat().st_size for file in run.glob("working/journal"))  # noqa: E731
            streamvec.train(wide, run, model, **job, memory=memory, resume=True, progress=watch, **options)
        return max(sizes)

    model, job = SparseCBOW(dense_start=0.3, spelling=False), {"min_count": 1, "epochs": 2, "workers": 1}
    memory = f"{int(least_memory(wide, model, **job)[:-1]) + 10}M"
    assert not journals(tmp_path / "stopped", time_limit=1e-9)  # a stop does not wait for one to be written
    assert 0 < streamvec.Run(tmp_path / "stopped").progress < 1
    assert (longest := journals(tmp_path / "stopped", checkpoint_every=1))

    dry_run = "train", wide.path, "-o", tmp_path / "x", *flags_of(model), "--min-count=1", "--epochs=2", "--workers=1"
    plan = json.loads(cli(*dry_run, "--memory", memory, "--dry-run", "--json").stdout)
    assert longest < plan["disk_parts"]["working"]
    free = plan["disk"] - plan["disk_parts"]["working"] + int(1.1 * plan["parameter_bytes"])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert not journals(tmp_path / "cramped")
    assert final_bits(tmp_path / "cramped") == final_bits(tmp_path / "stopped")


def test_cold_words_learn_as_hot_ones_do(tmp_path):
    """Each line has a topic's common words and its rare ones, and most rare ones are cold."""
    random = np.random.default_rng(0)
    lines = [
        " ".join(
            [*(f"t{t}c{w}" for w in random.integers(10, size=6)), *(f"t{t}r{w}" for w in random.integers(4000, size=6))]
        )
        for t in random.integers(8, size=50_000)
    ]
    corpus, job = encode_lines(lines, tmp_path), {"min_count": 1, "sample": 0, "epochs": 2, "workers": 2}
    (scratch := tmp_path / "scratch").mkdir()
    used = []
    run = streamvec.train(
        corpus,
        tmp_path / "run",
        MODEL,
        memory=least_memory(corpus, MODEL, **job),
        scratch=scratch,
        progress=lambda event: used.extend(scratch.iterdir()),
        **job,
    )
    assert used
    assert not list(scratch.iterdir())
    topic, vectors = np.array([int(word[1]) for word, _ in corpus.vocab()]), snapshot_matrix(run)
    centres = np.array([vectors[:10_000][topic[:10_000] == t].mean(axis=0) for t in range(8)])
    right = (vectors @ (centres / np.linalg.norm(centres, axis=1, keepdims=True)).T).argmax(axis=1) == topic
    assert right[-15_000:].mean() > 0.97


def test_the_budget_may_change_on_resuming(wide, tmp_path):
    job = {"min_count": 1, "epochs": 1, "workers": 1, "resume": True}
    for memory in ("1G", least_memory(wide, MODEL, **job), "1G"):
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.train(wide, tmp_path, MODEL, memory=memory, time_limit=1e-9, **job)
        assert streamvec.info(tmp_path)["resources"]["memory"] == parse_size("--memory", memory)
    assert snapshot_matrix(streamvec.train(wide, tmp_path, workers=2, resume=True)).any(axis=1).all()


def test_the_portable_paths_give_the_same_results(wide, tmp_path):
    job, env = {"min_count": 1, "epochs": 1, "workers": 1}, {"STREAMVEC_PORTABLE": "1"}
    memory, flags = least_memory(wide, MODEL, **job), (*flags_of(MODEL), "--epochs", 1, "--min-count", 1)
    cli("build", wide.path.with_name("text.txt"), "-o", tmp_path, *flags, "--workers", 2, env=env)
    cli("train", wide.path, "-o", tmp_path / "run", *flags, "--force", "--workers", 1, "--memory", memory, env=env)
    usual = streamvec.train(wide, tmp_path / "usual", MODEL, memory=memory, **job)
    assert files_of(tmp_path / "corpus") == files_of(wide)
    assert final_bits(tmp_path / "run") == final_bits(usual)
