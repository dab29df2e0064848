import json
import shutil
from dataclasses import replace

import pytest
from support import (
    cli,
    files_of,
    final_bits,
    flags_of,
    job_of,
    least_memory,
    linux_only,
    peak_memory,
    snapshot_matrix,
    zipf_text,
)

import streamvec
from streamvec import SparseCBOW
from streamvec.config.units import parse_size
from streamvec.system import machine

MODEL = SparseCBOW(dim=32, sparsity=0.75, window=5)


@pytest.fixture(scope="module")
def vast(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vast")
    text = zipf_text(folder / "text.txt", 900_000, 300_000)
    assert 50 < peak_memory("encode", text, "-o", folder / "corpus", "--memory", "390M") < 390
    return folder / "corpus"


@linux_only
@pytest.mark.parametrize(
    "model",
    [SparseCBOW(dim=300, dense_start=0.5), streamvec.SPVEC(dim=128, atom_dim=128, window=1, loss="nce")],
    ids=repr,
)
def test_parameters_larger_than_the_budget(vast, tmp_path, model):
    budget, run = int(least_memory(streamvec.Corpus(vast), model, min_count=1, workers=2)[:-1]), tmp_path / "run"
    train = ("train", vast, "-o", run, *flags_of(model), "--min-count", 1, "--epochs", 1, "--workers", 2)
    plan = json.loads(cli(*train, "--memory", f"{budget}M", "--dry-run", "--json").stdout)
    assert plan["parameter_bytes"] > plan["budget"] / 3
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


def test_the_budget_decides_the_hot_words_unless_they_are_given(wide, tmp_path):
    def hot(**options):
        return job_of(wide, tmp_path / "run", SparseCBOW(dim=300), min_count=1, workers=1, **options).hot

    least = parse_size("--memory", least_memory(wide, SparseCBOW(dim=300), min_count=1, workers=1))
    assert 30_000 <= hot(memory=least) < 31_000
    assert hot(memory=least + 5 * 2**20) == pytest.approx(hot(memory=least) + 5 * 2**20 / 1264, abs=2)
    assert hot(memory="1G") == hot(memory="1G", hot_words=10**6) == 40_000
    assert hot(memory=least - 2**22, hot_words=500) == 500
    for options in ({"memory": least - 2**21}, {"memory": least, "hot_words": 35_000}):
        with pytest.raises(streamvec.SettingError, match="Give --memory"):
            hot(**options)


def test_automatic_resources_are_not_taken_for_the_users_on_resuming(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "cpu_count", lambda: 1)
    monkeypatch.setattr(machine, "memory_limit", lambda: 600 * 2**20)
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(topics, tmp_path, MODEL, time_limit=1e-9)
    monkeypatch.setattr(machine, "cpu_count", lambda: 16)
    monkeypatch.setattr(machine, "memory_limit", lambda: 64 * 2**30)
    assert job_of(topics, tmp_path, resume=True).plan.workers == 16


def test_a_run_that_resumes_in_less_memory_fits_the_words_that_it_lost_afterwards(wide, tmp_path):
    model, job, hot = replace(MODEL, dim=200), {"min_count": 1, "epochs": 1, "workers": 1, "resume": True}, []
    for memory in ("1G", least_memory(wide, model, **job), "1G"):
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.train(wide, tmp_path, model, memory=memory, time_limit=1e-9, **job)
        about = streamvec.info(tmp_path)
        assert about["resources"]["memory"] == parse_size("--memory", memory)
        hot.append(about["schedule"]["hot_words"])
    assert hot[0] == 40_000 > hot[1] == hot[2]
    assert snapshot_matrix(streamvec.train(wide, tmp_path, workers=2, resume=True)).any(axis=1).mean() > 0.999


def test_the_portable_paths_give_the_same_results(wide, tmp_path):
    job, env = {"min_count": 1, "epochs": 1, "workers": 1}, {"STREAMVEC_PORTABLE": "1"}
    flags = *flags_of(MODEL), "--epochs", 1, "--min-count", 1
    cli("build", wide.path.with_name("text.txt"), "-o", tmp_path, *flags, "--workers", 2, "--max-vocab", 2000, env=env)
    cli("train", wide.path, "-o", tmp_path / "run", *flags, "--force", "--workers", 1, "--hot-words", 5000, env=env)
    usual = streamvec.train(wide, tmp_path / "usual", MODEL, hot_words=5000, **job)
    assert files_of(tmp_path / "corpus") == files_of(wide)
    assert final_bits(tmp_path / "run") == final_bits(usual)
