import dataclasses
import itertools
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support import (
    EVERY_MODEL,
    cli,
    encode_lines,
    files_of,
    final_bits,
    flip_byte,
    python,
    snapshot_matrix,
    topic_lines,
)
from typer.testing import CliRunner

import streamvec
from streamvec import SettingError, SparseCBOW, StreamvecError, kernels
from streamvec.cli.main import program
from streamvec.config.option import option, whole
from streamvec.models import catalog
from streamvec.training.run.run import Run

SMALL = SparseCBOW(dim=16, sparsity=0.7)
NAN = float("nan")


def train(corpus, folder, model=SMALL, **options):
    return streamvec.train(corpus, folder / "run", model, **{"epochs": 1, "sample": 0, "workers": 1} | options)


def metrics(run):
    return [json.loads(line) for line in Run(run).metrics_path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dim", [0, -1, 1.5, 70_000]),
        ("window", [0, True]),
        ("negatives", [0]),
        ("sparsity", [1, -0.1, NAN, "0.9"]),
        ("l1", [-1, NAN]),
        ("rule", ["best"]),
        ("context_lr", [0, NAN, float("inf")]),
    ],
)
def test_bad_model_options_are_refused(name, values):
    for value in values:
        with pytest.raises(SettingError, match=f"--{name.replace('_', '-')} must"):
            SparseCBOW(**{name: value})


@pytest.mark.parametrize(
    "name",
    [
        "epochs",
        "lr",
        "min_count",
        "max_vocab",
        "hot_words",
        "workers",
        "memory",
        "checkpoint_every",
        "keep_snapshots",
        "time_limit",
    ],
)
def test_bad_options_are_refused_before_any_work(topics, tmp_path, name):
    for value in (0, -1, NAN):
        with pytest.raises(SettingError, match=f"--{name.replace('_', '-')} must"):
            train(topics, tmp_path, **{name: value})
    assert not list(tmp_path.iterdir())


def test_an_option_that_a_model_declares_reaches_the_command_line_and_the_run(topics, tmp_path, monkeypatch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Tuned(streamvec.CBOW):
        knob: int = option(3, "N", "Turn it up.", whole())

    monkeypatch.setitem(catalog.MODELS, "cbow", Tuned)
    monkeypatch.setitem(catalog.RULES, Tuned, catalog.RULES[streamvec.CBOW])
    command = ["train", str(topics.path), "-o", str(tmp_path), "--model", "cbow", "--epochs", "1", "--workers", "1"]
    assert (
        "cbow: Turn it up. Default: 3." in CliRunner().invoke(program(), ["train", "-h"], env={"COLUMNS": "200"}).output
    )
    assert CliRunner().invoke(program(), [*command, "--knob", "0"]).exit_code == 2
    assert CliRunner().invoke(program(), [*command, "--knob", "7"]).exit_code == 0
    assert Run(tmp_path).manifest.config.model.knob == 7


def test_numpy_numbers_are_numbers(topics, tmp_path):
    run = train(topics, tmp_path, SparseCBOW(dim=np.int64(8), sparsity=np.float32(0.5)), seed=np.int32(3))
    assert Run(run).manifest.config.model.dim == 8


def test_too_little_disk_is_refused_with_the_amount(wide, tmp_path):
    with pytest.raises(StreamvecError, match=r"needs [\d.]+T of disk, and .* is free"):
        train(wide, tmp_path, SparseCBOW(dim=4000), min_count=1, epochs=10**8)
    assert not list(tmp_path.iterdir())


def test_an_unwritable_output_or_scratch_is_refused(topics, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StreamvecError, match="Cannot write"):
        train(topics, tmp_path / "file")
    with pytest.raises(StreamvecError, match="--scratch"):
        train(topics, tmp_path, scratch=tmp_path / "file")


def test_max_vocab_takes_exactly_the_most_frequent_words(wide, tmp_path):
    store = streamvec.open(streamvec.export(train(wide, tmp_path, max_vocab=1234), tmp_path / "store"))
    assert [(word, store.count(word)) for word in store] == list(wide.vocab(top=1234))


def test_ten_words_train_on_more_workers_than_blocks(tmp_path):
    corpus = encode_lines(["one two three four five", "six seven eight nine ten"], tmp_path)
    run = train(corpus, tmp_path, epochs=3, min_count=1, workers=4)
    assert snapshot_matrix(run).any(axis=1).tolist() == [True] * 10
    assert [line["predictions"] for line in metrics(run) if line["predictions"]] == [10, 10, 10]


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["a a a a a b c"], {}, "1 of the corpus's 3 reach --min-count 5. Lower --min-count"),
        (["a", "b"] * 10, {}, "every line has one word"),
        (["a b"] * 10, {"sample": 1e-9}, "subsampling keeps about 0. Give --sample 0"),
    ],
)
def test_nothing_to_train_on_gives_the_counts_and_the_option(tmp_path, lines, options, message):
    with pytest.raises(StreamvecError, match=message):
        train(encode_lines(lines, tmp_path), tmp_path, **options)
    assert not (tmp_path / "run").exists()


def test_one_worker_and_one_seed_repeat_across_interpreters(topics, tmp_path):
    for name, seed, hash_seed in (("a", 5, "1"), ("b", 5, "2"), ("c", 6, "1")):
        options = ("--dim", 16, "--epochs", 1, "--workers", 1, "--seed", seed)
        cli("train", topics.path, "-o", tmp_path / name, *options, env={"PYTHONHASHSEED": hash_seed})
    assert final_bits(tmp_path / "a") == final_bits(tmp_path / "b") != final_bits(tmp_path / "c")
    assert "repeatable only with 1" in cli("train", "--help", env={"COLUMNS": "200"}).stdout


@pytest.mark.parametrize("steps", [{"lr": 3000}, {"lr": 1e30}, {"context_lr": 1e6}])
def test_a_diverging_step_stops_with_advice(topics, tmp_path, steps):
    [option] = steps
    with pytest.raises(StreamvecError, match=f"diverged.*smaller --{option.replace('_', '-')}"):
        train(topics, tmp_path, SparseCBOW(dim=16, context_lr=steps.get("context_lr")), lr=steps.get("lr"))
    assert not list((tmp_path / "run").glob("snapshots/*"))


def test_a_row_that_is_not_finite_reaches_no_checkpoint(topics, tmp_path, monkeypatch):
    """The loss of the round does not show it, since the last update made it."""

    def spoiling(parameters, *arguments):
        loss = real(parameters, *arguments)
        if len(list(tmp_path.glob("run/checkpoints/[0-9]"))) == 2:
            parameters.rows.view(np.float16)[-1, -1] = NAN
        return loss

    real = kernels.cbow.train
    monkeypatch.setattr(kernels.cbow, "train", spoiling)
    with pytest.raises(StreamvecError, match="diverged"):
        train(topics, tmp_path, lr=0.1, checkpoint_every=1e-9)
    [chunk] = (tmp_path / "run").glob("checkpoints/*/rows/c/*/0")
    assert np.isfinite(np.fromfile(chunk, np.float16)).all()


@pytest.mark.parametrize(
    ("lines", "model"),
    [
        (["red green blue pink"] * 200, SparseCBOW()),
        ([" ".join(np.random.default_rng(n).choice(list("ACGT"), 20)) for n in range(200)], streamvec.CBOW()),
        ([f"w{n % 300} " * 100 for n in range(600)], streamvec.CBOW(dim=32)),
    ],
    ids=["colours", "bases", "repeats"],
)
def test_default_steps_train_where_the_first_are_too_large(tmp_path, lines, model):
    assert np.isfinite(snapshot_matrix(train(encode_lines(lines, tmp_path), tmp_path, model, epochs=5))).all()


@settings(max_examples=15)
@given(
    model=st.sampled_from(EVERY_MODEL),
    words=st.sampled_from([2, 3, 4, 8, 50]),
    skew=st.sampled_from([0, 1, 3]),
    repeats=st.sampled_from([1, 1, 30]),
    length=st.sampled_from([2, 10, 500]),
    negatives=st.sampled_from([1, 10, 100]),
)
def test_default_steps_train_on_any_corpus(model, words, skew, repeats, length, negatives):
    chances = np.arange(1.0, words + 1) ** -skew
    ids = np.random.default_rng(0).choice(words, 3000 // repeats, p=chances / chances.sum()).repeat(repeats)
    lines = [" ".join(f"w{n}" for n in line) for line in ids.reshape(-1, length)]
    with tempfile.TemporaryDirectory() as folder:
        corpus = encode_lines([*lines, "w0 w1 " * 5], Path(folder))
        run = train(corpus, Path(folder), dataclasses.replace(model, negatives=negatives), epochs=2)
        assert np.isfinite(vectors := snapshot_matrix(run)).all()
        assert vectors.any()


@pytest.mark.parametrize("kind", [SparseCBOW, streamvec.SPVEC])
def test_replace_gives_what_the_constructor_gives(kind):
    changes = [{"rule": "paper"}, {"l1": 0.1}, {"rule": "paper", "signed": False}, {"dim": 200, "sparsity": 0.5}]
    for change in changes:
        assert dataclasses.replace(kind(), **change) == kind(**change)
        assert dataclasses.replace(pickle.loads(pickle.dumps(kind())), **change) == kind(**change)
    assert dataclasses.replace(kind(rule="paper"), rule=None) == kind()
    assert dataclasses.replace(kind(signed=False), rule="paper").signed is False
    assert dataclasses.replace(streamvec.SPVEC(loss="nce"), loss=None) == streamvec.SPVEC()


def test_a_penalty_is_not_refused_for_the_disk_that_dense_vectors_would_take(topics, tmp_path):
    epochs = shutil.disk_usage(tmp_path).free // (160 * 8 * 100)
    with pytest.raises(streamvec.TimeLimitReached):
        train(topics, tmp_path, SparseCBOW(l1=1), epochs=epochs, time_limit=1e-9)


def test_the_loss_is_a_float64_that_keeps_moving(topics, tmp_path):
    losses = [line["loss"] for line in metrics(train(topics, tmp_path, epochs=30)) if line["predictions"]]
    assert len(losses) >= 30
    assert all(a != b for a, b in itertools.pairwise(losses))
    assert losses[-1] < 0.9 * losses[0]
    assert any(float(np.float32(loss)) != loss for loss in losses)


def test_keep_snapshots(topics, tmp_path):
    run = train(topics, tmp_path, streamvec.CBOW(dim=16), epochs=4, keep_snapshots=2, checkpoint_every=1e-9)
    assert Run(run).snapshots.numbers() == [3, 4]
    assert len(Run(run).checkpoints.numbers()) == 2


def test_resuming_takes_what_is_left_out_from_the_run_and_checks_the_rest(topics, tmp_path):
    with pytest.raises(streamvec.TimeLimitReached):
        train(topics, tmp_path, epochs=2, seed=9, time_limit=1e-9, memory="1G")
    moved = shutil.copytree(topics.path, tmp_path / "moved")
    for options, message in (
        ({"epochs": 3, "resume": True}, "begun with --epochs 2, not 3"),
        ({"model": SparseCBOW(dim=17), "resume": True}, "begun with --dim 16, not 17"),
        ({}, "--resume to continue it, or --force"),
    ):
        with pytest.raises(StreamvecError, match=message):
            streamvec.train(moved, tmp_path / "run", **options)
    run = streamvec.train(moved, tmp_path / "run", seed=9, resume=True)
    resources = Run(run).manifest.config.resources
    assert (run.progress, resources.workers, resources.memory) == (1, 1, 2**30)

    finished = files_of(run)
    assert "already finished" in cli("train", moved, "-o", run.path, "--resume").stderr
    assert files_of(run) == finished
    assert Run(train(topics, tmp_path, force=True)).manifest.config.schedule.seed == 1


def test_a_changed_corpus_is_refused(tmp_path):
    corpus = encode_lines(topic_lines(800), tmp_path)
    with pytest.raises(streamvec.TimeLimitReached):
        train(corpus, tmp_path, time_limit=1e-9)
    flip_byte(corpus.path / "shards" / "000000.npy")
    with pytest.raises(streamvec.DamagedError, match=r"000000\.npy"):
        train(corpus, tmp_path, resume=True)
    with pytest.raises(StreamvecError, match="another corpus"):
        train(encode_lines(topic_lines(801), tmp_path, force=True), tmp_path, resume=True)


def test_a_newer_format_is_refused_by_name(topics_run, tmp_path):
    manifest = shutil.copytree(topics_run.path, tmp_path / "run") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(StreamvecError, match=r"run format 99.*Upgrade"):
        streamvec.Run(tmp_path / "run")


def test_a_script_needs_no_main_guard_and_the_library_prints_nothing(topics, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import sys, streamvec\nprint('once')\nstreamvec.train(*sys.argv[1:], 'cbow', workers=2)")
    code = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], stderr=1, check=True)"
    assert python(code, script, topics.path, tmp_path / "run") == "once\n"


def test_a_finished_run_stays_finished_without_its_checkpoints(topics, topics_run, tmp_path):
    shutil.rmtree(shutil.copytree(topics_run.path, tmp_path / "run") / "checkpoints")
    before = files_of(tmp_path / "run")
    assert files_of(streamvec.train(topics, tmp_path / "run", resume=True)) == before


def test_force_keeps_a_users_file_deep_in_a_run(topics, tmp_path):
    (train(topics, tmp_path).path / "snapshots" / "1" / "notes.txt").touch()
    with pytest.raises(StreamvecError, match=r"snapshots/1/notes\.txt"):
        train(topics, tmp_path, force=True)


def test_a_round_of_two_rare_words_is_not_divergence(tmp_path):
    corpus = encode_lines(["a b " * 100_351 + "a", "rare rarer"], tmp_path)
    assert train(corpus, tmp_path, SparseCBOW(dim=4, negatives=1), lr=1e-6, min_count=1).progress == 1
