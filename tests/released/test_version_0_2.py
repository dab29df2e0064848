"""What version 0.2 wrote still opens, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from released import test_files
from released.write_more import answers

import streamvec

test_a_corpus_opens_and_trains = test_files.test_a_corpus_opens_and_trains
test_a_store_answers = test_files.test_a_store_answers
test_a_finished_run_exports_and_continues = test_files.test_a_finished_run_exports_and_continues
test_an_unfinished_run_ends_as_it_would_have = test_files.test_an_unfinished_run_ends_where_its_release_would_have

FOLDER = Path(__file__).with_name("0.2")
MORE = json.loads((FOLDER / "more.json").read_text())


@pytest.fixture
def release(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "release")
    return folder, json.loads((folder / "expected.json").read_text())


def assert_answers(path, expected, tolerance):
    found = answers(path)
    assert list(found["counts"].items()) == list(expected["counts"].items())
    for key in ("vectors", "text", "guess"):
        np.testing.assert_allclose(found[key], expected[key], atol=tolerance * np.abs(expected["vectors"]).max())


def test_a_corpus_keeps_its_phrases():
    streamvec.verify(corpus := streamvec.Corpus(FOLDER / "phrases"))
    assert list(corpus.vocab()) == list(MORE["vocab"].items())
    assert {"grand_piano", "snow_leopard"} <= MORE["vocab"].keys()


@pytest.mark.parametrize("name", MORE["stores"])
def test_a_store_keeps_its_phrases_names_and_guesses(name):
    streamvec.verify(path := FOLDER / name)
    assert_answers(path, MORE["stores"][name], 1e-5)
    assert answers(path)["features"] == MORE["stores"][name]["features"]


@pytest.mark.parametrize("name", MORE["finishing"])
def test_a_run_past_its_dense_start_ends_as_it_would_have(release, tmp_path, name):
    """But for rounding, which differs between CPUs."""
    folder, _ = release
    assert 0.5 <= streamvec.Run(folder / "half" / name).progress < 1
    run = streamvec.train(folder / "phrases", folder / "half" / name, resume=True)
    assert_answers(streamvec.export(run, tmp_path / "store", precision=32), MORE["finishing"][name], 0.02)


def test_a_cluster_run_finishes_on_a_cluster(release, tmp_path):
    corpus, path, events = release[0] / "phrases", release[0] / "half" / "cluster", []
    begun = streamvec.Run(path).progress
    assert 0.5 <= begun < 1
    streamvec.verify(run := streamvec.train(corpus, path, dask="local", resume=True, progress=events.append))
    steps = [event for event in events if isinstance(event, streamvec.Progress) and event.stage == "training"]
    assert min(step.done / step.total for step in steps) == begun
    with streamvec.open(streamvec.export(run, tmp_path / "store")) as store:
        assert {word for word, _ in store.similar("violin", 3)} == {"violins", "violinist", "grand_piano"}
