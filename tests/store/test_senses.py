"""Senses, on vectors with planted meanings."""

import json
import pickle

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from support import cli, make_store, planted_senses, python

from streamvec.store import senses


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return planted_senses(tmp_path_factory.mktemp("senses") / "store")


def test_each_planted_meaning_has_its_share_its_dimensions_and_its_neighbours(store):
    found = store.senses("mercury", 5)
    assert [{word[0] for word in sense.words} for sense in found] == [{"a"}, {"b"}, {"c"}]
    assert [sense.share for sense in found] == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert sum(sense.share for sense in found) == pytest.approx(1)
    assert [sorted(sense.dims) for sense in found] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]


def test_forms_of_the_word_itself_have_no_say_in_its_senses(store, tmp_path):
    forms = ["mercury's", "mercurial", "mercuric", "mercurous"]
    rows = store.matrix([*store, *["mercury"] * len(forms)]).toarray()
    found = make_store(tmp_path / "store", rows, [*store, *forms]).senses("mercury")
    assert [sense.share for sense in found] == pytest.approx([each.share for each in store.senses("mercury")], abs=1e-4)


def test_a_plain_word_has_one_sense_with_its_usual_neighbours(store):
    [sense] = store.senses("a3")
    assert sense.share == pytest.approx(1)
    assert sense.words == [word for word, _ in store.similar("a3")]


def test_an_aspect_that_a_words_neighbours_share_is_no_sense(store, monkeypatch):
    assert len(store.senses("piano")) == 1
    monkeypatch.setattr(senses, "SETTINGS", senses.Settings(margin=-1))
    assert len(store.senses("piano")) == 2


def test_a_signed_store_has_the_same_senses(store, tmp_path):
    signs = np.resize([1, -1], store.dim)
    assert make_store(tmp_path / "signed", store.matrix().toarray() * signs, store).senses("mercury") == store.senses(
        "mercury"
    )


def test_a_word_without_neighbours_has_one_sense_and_an_empty_one_none(tmp_path):
    store = make_store(tmp_path / "store", [[1, 0], [0, 1], [0, 0]], ["alone", "other", "empty"])
    assert store.senses("alone") == [(1, [0], [])]
    assert store.senses("empty") == []
    assert "all zeros" in cli("senses", store.path, "empty", status=1).stderr


def test_the_clusters_are_scipys():
    rows = np.random.default_rng(0).random((60, 30)) ** 8
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    labels = fcluster(linkage(rows, "average", "cosine"), 1 - senses.SETTINGS.linkage, "distance")
    expected = sorted(np.flatnonzero(labels == label).tolist() for label in set(labels))
    assert len(expected) > 3
    assert sorted(map(sorted, senses._clusters(rows))) == expected


def test_the_command_gives_what_the_call_does(store):
    found = store.senses("mercury", 3)
    printed = json.loads(cli("senses", store.path, "mercury", "-k", 3, "--json").stdout)
    assert printed == {"word": "mercury", "results": [sense._asdict() for sense in found]}
    title, first, *_ = cli("senses", store.path, "mercury", "-k", 3).stdout.splitlines()
    assert title == "mercury has 3 senses."
    assert first.endswith("\t" + ", ".join(found[0].words))


def test_senses_need_no_heavy_library_and_pickle_by_their_public_name(store):
    code = "import streamvec, sys; streamvec.open(sys.argv[1]).senses('mercury'); print(*sys.modules)"
    assert not {"scipy", "numba"} & set(python(code, store.path).split())
    assert b"streamvec.store" not in pickle.dumps(store.senses("mercury"))
