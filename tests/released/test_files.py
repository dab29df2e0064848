"""What any release wrote still opens, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import streamvec

HERE = Path(__file__).parent


@pytest.fixture(params=["0.1"])
def release(request, tmp_path):
    folder = shutil.copytree(HERE / request.param, tmp_path / "release")
    return folder, json.loads((folder / "expected.json").read_text())


def assert_holds(path, expected, tolerance=1e-5):
    with streamvec.open(path) as store:
        assert list(store) == list(expected)
        wanted = np.array(list(expected.values()))
        np.testing.assert_allclose(store.matrix().toarray(), wanted, atol=tolerance * max(abs(wanted).max(), 1))


def test_a_corpus_opens_and_trains(release, tmp_path):
    folder, expected = release
    streamvec.verify(corpus := streamvec.Corpus(folder / "corpus"))
    assert list(corpus.vocab()) == list(expected["vocab"].items())
    assert streamvec.train(corpus, tmp_path / "run", epochs=1, workers=1).progress == 1


@pytest.mark.parametrize("name", ["indexed", "exact"])
def test_a_store_answers(release, name):
    folder, expected = release
    streamvec.verify(path := folder / f"{name}.store")
    assert_holds(path, expected[name])
    with streamvec.open(path) as store:
        assert {word for word, _ in store.similar("Violin", 3)} == {"piano", "opera", "cello"}
        assert store.count("漢字") == expected["vocab"]["漢字"]
        assert "tiger" in store.explain("tiger", k=1)[0].words


def test_a_finished_run_exports_and_continues(release, tmp_path):
    folder, expected = release
    streamvec.verify(run := streamvec.train(folder / "corpus", folder / "finished", resume=True))
    assert_holds(streamvec.export(run, tmp_path / "store", precision=32), expected["exact"])
    heir = streamvec.train(folder / "later", tmp_path / "heir", init_from=run, workers=1)
    assert streamvec.info(heir)["words"] == len(expected["vocab"]) + 1


def test_an_unfinished_run_ends_where_its_release_would_have(release, tmp_path):
    """But for rounding, which differs between CPUs."""
    folder, expected = release
    for name, vectors in expected["finishing"].items():
        streamvec.verify(path := folder / "unfinished" / name)
        assert 0 < streamvec.Run(path).progress < 1
        run = streamvec.train(folder / ("later" if name == "continued" else "corpus"), path, resume=True)
        assert_holds(streamvec.export(run, tmp_path / name, precision=32), vectors, 0.02)
