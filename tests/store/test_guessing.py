import json
import pickle
import re
import warnings

import numpy as np
import pytest
from support import ROOT, cli, encode_lines, make_store, snapshot_matrix

import streamvec
from streamvec.sklearn import SparseVectorizer

STEMS = "violin", "tiger", "receiv", "bartók", "москва", "king"
ENDINGS = "e", "es", "ist", "ists", "ing", "ed", "ish", "like", "ness", "dom", "ery", "ers"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Each line has the words of one stem. The tokenizer does not change case."""
    folder, random = tmp_path_factory.mktemp("spelled"), np.random.default_rng(0)
    lines = (" ".join(stem + end for end in random.choice(["", *ENDINGS], 10)) for stem in STEMS * 300)
    (folder / "text").write_text("\n".join([*lines, *["item12345 中国 item12346 中文"] * 50]))
    streamvec.build(
        folder / "text", folder, dim=32, sparsity=0.8, epochs=4, sample=0, tokenizer="whitespace", workers=2
    )
    return folder


@pytest.fixture
def store(built):
    return streamvec.open(built)


def test_an_unseen_word_lies_among_those_of_its_stem(store):
    for word, stem in (("violinology", "violin"), ("подмосквами", "москва")):
        assert all(near.startswith(stem) for near, _ in store.similar(word, 5, guess=True))
        assert 0 < len(store.guess(word).values) <= 14
        assert (store.guess(word).values > 0).all()
        with pytest.raises(streamvec.UnknownWordError):
            store.similar(word)


def test_a_known_word_and_its_typos_get_its_vector(store):
    for word in ("receive", "recieve", "receeive", "Receive"):
        assert store.guess(word) == store["receive"]
    assert "receive" not in dict(store.analogy("tiger", "tigere", "recieve", 99, guess=True))


def test_another_case_of_a_rare_word_is_no_typo_of_a_common_one(built, tmp_path, monkeypatch):
    monkeypatch.setattr("streamvec.store.guessing.TYPO_WORDS", 1)
    store = streamvec.open(streamvec.export(built, tmp_path / "copy"))
    for typed, meant in (("Tigerish", "tigerish"), ("KINGDOM", "kingdom"), ("Violíne", "violine")):
        assert store.guess(typed) == store[meant]


@pytest.mark.parametrize("word", ["qqqq", "item12347", "中人", "", "\ud800"])
def test_spelling_that_says_nothing_gives_no_guess(store, word):
    with pytest.raises(streamvec.UnknownWordError, match="spelling says nothing"):
        store.guess(word)


def test_every_call_takes_the_same_guess(store):
    words = ["violinology", "recieve", "tiger"]
    expected = np.array([store.guess(word) for word in words])
    assert (store.matrix([*words, "qqqq"], guess=True, missing="zero").toarray() == [*expected, np.zeros(32)]).all()
    assert (store.transform(words, guess=True).toarray() == expected).all()
    assert (SparseVectorizer(store.path, guess=True).fit_transform(words).toarray() == expected).all()
    assert store.similarity(*words[:2], guess=True) == store.similarity(*expected[:2])
    assert store.explain(words[0], guess=True)[0].dim == expected[0].argmax()


def test_unknown_words_get_suggestions(store):
    for typed, meant in (("recieve", "receive"), ("Bartok", "bartók"), ("King", "king"), ("МОСКВА", "москва")):
        assert store.suggest(typed)[0] == meant
        for ask in (store.__getitem__, store.similar, store.explain, store.rank, lambda word: store.matrix([word])):
            with pytest.raises(streamvec.UnknownWordError, match=f"Did you mean '{meant}'") as raised:
                ask(typed)
    assert store.suggest("zzzzzz") == []
    store.close()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.args, str(copy)) == ((typed,), str(raised.value))


def test_a_likely_slip_of_a_rarer_word_beats_an_unlikely_one(tmp_path):
    assert make_store(tmp_path / "store", np.eye(3), ["that", "then", "cat"]).suggest("thne")[0] == "then"
    assert make_store(tmp_path / "other", np.eye(3), ["bead", "bread", "cat"]).suggest("brad") == ["bread", "bead"]


def test_the_commands_guess_and_say_how(built):
    assert "Did you mean 'receive'" in cli("lookup", built, "recieve", status=1).stderr
    results = json.loads(cli("lookup", built, "tiger", "recieve", "violinology", "--guess", "--json").stdout)["results"]
    assert [(each["matched"], each["guessed"]) for each in results] == [
        ("tiger", False),
        ("receive", True),
        (None, True),
    ]
    assert results[2]["indices"]
    plain = cli("lookup", built, "recieve", "--guess")
    assert plain.stdout.startswith("recieve")
    assert "typo of receive" in plain.stderr
    assert re.search(
        "violinology is unknown, and is guessed from .*iolin", cli("explain", built, "violinology", "--guess").stdout
    )
    assert "typo of receive" in cli("explain", built, "recieve", "tiger", "--guess").stdout
    assert cli("similar", built, "violinology", "--guess").stdout.startswith("violin")
    assert cli("analogy", built, "king", "kinge", "tigerology", "--guess").stdout.startswith("tiger")


def test_a_store_without_a_table_says_so():
    store = streamvec.open(ROOT / "tests" / "released" / "0.1" / "indexed.store")
    assert store.guess("violin") == store["violin"]
    for ask in (
        store.guess,
        lambda word: store.transform([word], guess=True),
        lambda word: store.matrix([word], missing="zero", guess=True),
    ):
        with pytest.raises(streamvec.StreamvecError, match="no spelling table"):
            ask("violinn")
    assert "no spelling table" in cli("lookup", store.path, "violinn", "--guess", status=1).stderr


def test_every_export_holds_the_snapshots_vectors_and_a_store_its_table(built, store, tmp_path):
    exact = streamvec.open(streamvec.export(built / "run", tmp_path / "exact", precision=32))
    assert (exact.matrix().toarray() == snapshot_matrix(built / "run")).all()
    again = streamvec.open(
        streamvec.import_vectors(streamvec.export(built / "run", tmp_path / "v.bin"), tmp_path / "again", precision=32)
    )
    assert dict(again) == dict(exact)
    assert streamvec.open(streamvec.export(store, tmp_path / "copy")).guess("violinology") == store.guess("violinology")


@pytest.mark.parametrize(
    ("model", "has_table"),
    [
        (streamvec.SparseCBOW(dim=16, spelling=False), False),
        (streamvec.SparseCBOW(dim=16, rule="paper"), False),
        (streamvec.CBOW(dim=16), False),
        (streamvec.CBOW(dim=16, spelling=True), True),
        (streamvec.SkipGram(dim=16, spelling_weight=0.5), True),
        (streamvec.SPVEC(dim=32, atom_dim=8), True),
    ],
    ids=repr,
)
def test_which_models_keep_a_table(built, tmp_path, model, has_table):
    run = streamvec.train(built / "corpus", tmp_path / "run", model, epochs=2, sample=0, workers=1)
    store = streamvec.open(streamvec.export(run, tmp_path / "store"))
    assert streamvec.info(store)["spelling"] == has_table
    assert not has_table or store.similar("violinology", 1, guess=True)[0][0].startswith("violin")


def test_a_warm_start_spells_its_inherited_words_too(built, tmp_path):
    corpus = encode_lines(["tiger tigers tigerish tigerlike"] * 100, tmp_path, tokenizer="whitespace")
    run = streamvec.train(corpus, tmp_path / "run", init_from=built / "run", workers=1)
    store = streamvec.open(streamvec.export(run, tmp_path / "store"))
    assert store.similar("violinology", 1, guess=True)[0][0].startswith("violin")


def test_mostly_unknown_tokens_are_warned_of_once(store, built):
    with warnings.catch_warnings(record=True, action="always") as caught:
        store.transform(["violin tiger unknown"])
        assert not caught
        for _ in range(2):
            store.transform([["Great", "Violin!", "Tiger."]])
        SparseVectorizer(built).fit(None).transform(["ganz andere sprache"])
    first, second = (str(each.message) for each in caught)
    assert 'tokenizer="unicode"' in first
    assert "another language" in second
    assert (caught[0].category, caught[0].filename) == (streamvec.StreamvecWarning, __file__)
    assert store.transform(["Great Violin!"], tokenizer="unicode").nnz


def test_evaluate_scores_every_item_when_it_guesses(built, tmp_path):
    (tmp_path / "pairs").write_text("violinology violin 9\nrecieve tiger 1\nking kinge 8\nqqqq king 0\n")
    (tmp_path / "questions").write_text("king kinge tigerology tigere\nking kinge qqqq tiger\n")
    sets = {"similarity": tmp_path / "pairs", "analogy": tmp_path / "questions"}
    known, guessed = (streamvec.evaluate(built, guess=guess, **sets) for guess in (False, True))
    assert (known["similarity"]["pairs"]["coverage"], known["analogy"]["questions"]["mul"]) == (0.25, None)
    assert guessed["similarity"]["pairs"].items() >= {"coverage": 1, "without_vector": 1}.items()
    assert guessed["similarity"]["pairs"]["spearman"] > 70
    assert guessed["analogy"]["questions"]["coverage"] == 1
    assert guessed["analogy"]["questions"]["mul"] <= 50
