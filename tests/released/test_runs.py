"""The runs of every release open whole, and those that are unfinished finish."""

import numpy as np
import pytest
from released.releases import EXPECTED, HERE, MORE, assert_answers, assert_holds, copy_of, each_in, every_release
from support import encode_lines, warnings_of

import streamvec
from streamvec.system.arrays import unit


def assert_near(path, expected):
    """An old run finishes by today's rules, so its words are about as alike as they would have been, not equal."""
    with streamvec.open(path) as store:
        found = unit(store.matrix(list(expected)).toarray())
    wanted = unit(np.array(list(expected.values()), np.float32))
    assert np.corrcoef((found @ found.T).ravel(), (wanted @ wanted.T).ravel())[0, 1] > 0.9, path


@every_release
def test_a_finished_run_exports_and_continues(version, tmp_path):
    folder = copy_of(version, tmp_path)
    run = streamvec.train(folder / "corpus", folder / "finished", resume=True)
    streamvec.verify(run)
    assert_holds(streamvec.export(run, tmp_path / "store", precision=32), EXPECTED[version]["exact"])
    heir = streamvec.train(folder / "later", tmp_path / "heir", init_from=run, workers=1)
    assert streamvec.info(heir)["words"] == len(EXPECTED[version]["vocab"]) + 1


def test_a_run_continues_under_the_new_rule_for_words(tmp_path):
    corpus = encode_lines(["violin·piano cello opera"] * 50, tmp_path)
    events = []
    parent = HERE / "0.1" / "finished"
    run = streamvec.train(corpus, tmp_path / "run", init_from=parent, workers=1, progress=events.append)
    assert "tokenizer" not in warnings_of(events)
    with streamvec.open(streamvec.export(run, tmp_path / "store")) as store:
        assert (store.transform(["violin·piano"]) != store.matrix(["violin·piano"])).nnz == 0
        assert "jaguar" in store


@every_release
def test_an_unfinished_run_ends_near_where_its_release_would_have(version, tmp_path):
    folder = copy_of(version, tmp_path)
    for name, vectors in EXPECTED[version]["finishing"].items():
        path = folder / "unfinished" / name
        streamvec.verify(path)
        assert 0 < streamvec.Run(path).progress < 1
        run = streamvec.train(folder / ("later" if name == "continued" else "corpus"), path, resume=True)
        assert_near(streamvec.export(run, tmp_path / name), vectors)


@each_in("finishing")
def test_a_run_past_its_dense_start_ends_near_where_it_would_have(tmp_path, version, name):
    folder = copy_of(version, tmp_path)
    assert 0.5 <= streamvec.Run(folder / "half" / name).progress < 1
    run = streamvec.train(folder / "phrases", folder / "half" / name, resume=True)
    expected = MORE[version]["finishing"][name]
    assert_near(
        streamvec.export(run, tmp_path / "store"), dict(zip(expected["counts"], expected["vectors"], strict=True))
    )


def test_a_finished_run_keeps_its_cold_words(tmp_path):
    folder, expected = copy_of("0.3", tmp_path), MORE["0.3"]["finishing"]["cold"]
    streamvec.verify(folder / "cold")
    assert_answers(streamvec.export(folder / "cold", tmp_path / "store", precision=32), expected, 1e-5)
    heir = streamvec.train(folder / "later", tmp_path / "heir", init_from=folder / "cold", workers=1)
    with streamvec.open(streamvec.export(heir, tmp_path / "heir.store")) as store:
        assert all(len(store[word].indices) for word in expected["counts"])


def test_a_run_is_untouched_by_the_defaults_that_came_after_it(tmp_path):
    folder = copy_of("0.1", tmp_path)
    paths = folder / "corpus", folder / "unfinished" / "sparse-cbow"
    options = {"dim": 8, "window": 3, "negatives": 3, "sparsity": 0.6}
    with pytest.raises(streamvec.StreamvecError, match="was begun with --dense-start 0"):
        streamvec.train(*paths, streamvec.SparseCBOW(**options, dense_start=0.5), resume=True)
    run = streamvec.train(*paths, streamvec.SparseCBOW(**options), resume=True)
    assert not streamvec.info(streamvec.export(run, tmp_path / "store"))["spelling"]


@pytest.mark.parametrize(
    ("release", "corpus", "run", "neighbours"),
    [
        ("0.1-cluster", "corpus", "run", {"piano", "opera", "cello"}),
        *((version, "phrases", "half/cluster", {"violins", "violinist", "grand_piano"}) for version in MORE),
    ],
    ids=["0.1", *MORE],
)
def test_a_cluster_run_finishes_on_a_cluster(tmp_path, release, corpus, run, neighbours):
    folder = copy_of(release, tmp_path)
    begun = streamvec.Run(folder / run).progress
    assert 1 / 3 <= begun < 1
    events = []
    finished = streamvec.train(folder / corpus, folder / run, dask="local", resume=True, progress=events.append)
    streamvec.verify(finished)
    steps = [event for event in events if isinstance(event, streamvec.Progress) and event.stage == "training"]
    assert min(step.done / step.total for step in steps) == begun
    assert streamvec.info(finished)["resources"]["replicas"] == 2
    with streamvec.open(streamvec.export(finished, tmp_path / "store")) as store:
        assert {word for word, _ in store.similar("violin", 3)} == neighbours
