import json

import numpy as np
import pytest
from support import cli, encode_lines, flip_byte, make_store, topic_lines

import streamvec
from streamvec.system.arrays import unit

WORDS = ["the", "apple", "pear", "laptop", "minus"]
DENSE = np.array([[1, 1, 1, 1], [3, 4, 0, 0], [2, 0, 0, 0], [0, 5, 1, 0], [0, 0, 0, -2]], "f4")


@pytest.fixture
def store(tmp_path):
    return make_store(tmp_path / "store", DENSE, WORDS)


def test_a_contrast_is_the_difference_of_the_mean_unit_vectors(store):
    difference = unit(DENSE)[[1, 2]].mean(axis=0) - unit(DENSE)[3]
    parts = store.contrast(["apple", "pear"], "laptop")
    assert [(part.dim, part.words[0]) for part in parts] == [(0, "apple"), (1, "laptop"), (2, "the")]
    assert [part.value for part in parts] == pytest.approx(difference[:3])
    assert [part.share for part in parts] == pytest.approx(difference[:3] ** 2 / (difference @ difference))
    assert store.contrast("minus", "pear")[1] == (3, pytest.approx(0.5), 1, ["minus"])
    assert store.contrast(["apple", "pear", "the"], ["the", "pear", "apple"]) == []
    with pytest.raises(streamvec.SettingError, match="each side"):
        store.contrast("apple", [])
    found = json.loads(cli("contrast", store.path, "apple", "pear", "--negative", "laptop", "-k", 1, "--json").stdout)
    assert found == {"results": [parts[0]._asdict() | {"name": None}]}
    uneven = cli("contrast", store.path, "apple", "pear", "the", "minus", "--negative", "laptop").stdout
    assert "+ is towards apple, pear, the and 1 more, and - towards laptop." in uneven


def test_explain_takes_lists_and_vectors(store):
    assert store.explain(DENSE[1]) == store.explain([3, 4, 0, 0]) == store.explain(["apple"]) == store.explain("apple")
    parts, total = store.explain(["apple", store["pear"]], "laptop"), unit(DENSE)[[1, 2]].sum(axis=0)
    assert sum(part.share for part in parts) == pytest.approx(store.similarity(total, "laptop"))


@pytest.mark.parametrize("pooling", ["mean", "sum", "max", "weighted"])
def test_a_texts_words_add_up_to_its_features(store, pooling):
    text = "apple unknown pear apple minus"
    parts, [features] = store.explain_text(text, pooling=pooling), store.transform([text], pooling=pooling).toarray()
    assert {part.dim: part.value for part in parts} == pytest.approx({n: x for n, x in enumerate(features) if x})
    for part in parts:
        assert sum(value for _, value in part.text_words) == pytest.approx(part.value)
    assert next(part for part in parts if part.dim == 0).text_words[0][0] == "apple"
    assert store.explain_text("", pooling=pooling) == []


def test_explain_text_as_a_command(store):
    mean = "explain", store.path, "--text", "Pear, apple!", "--pooling", "mean"
    [result] = json.loads(cli(*mean, "-k", 1, "--json").stdout)["results"]
    assert (result["dim"], result["text_words"]) == (0, [["apple", 1.5], ["pear", 1.0]])
    assert "apple 60%, pear 40%" in cli(*mean).stdout
    warning, error = cli("explain", store.path, "--text", "nothing known", "--json", status=1).stderr.splitlines()
    assert warning.startswith("Warning: 100% of the tokens")
    assert "no known word" in error
    for arguments in ((), ("apple", "--text", "pear"), ("apple", "--pooling", "max")):
        cli("explain", store.path, *arguments, status=2)


def test_weighted_pooling_counts_rare_words_more_and_repeats_less(tmp_path):
    corpus = encode_lines([*topic_lines(500), "t0w0 " * 3000], tmp_path)
    run = streamvec.train(corpus, tmp_path / "run", streamvec.CBOW(dim=4), epochs=1, workers=1)
    store, words = streamvec.open(streamvec.export(run, tmp_path / "store")), ["t0w0", "t3w3"]
    streamvec.export(store, tmp_path / "vectors.txt")
    imported = streamvec.open(streamvec.import_vectors(tmp_path / "vectors.txt", tmp_path / "imported"))
    by_count = np.array([store.count(word) for word in words]) / corpus.tokens
    by_rank = 1 / np.array([store.rank(word) + 1 for word in words]) / np.sum(1 / np.arange(1, len(store) + 1))
    for vectors, frequencies in ((store, by_count), (imported, by_rank)):
        weights = np.log1p([3, 1]) * 1e-4 / (1e-4 + frequencies)
        found = vectors.transform(["t0w0 t3w3 t0w0 t0w0"], pooling="weighted").toarray()[0]
        np.testing.assert_allclose(found, weights @ vectors.matrix(words) / weights.sum(), 1e-3)


def test_every_way_to_pool_a_text_is_weighted_by_default(store):
    text = "apple apple apple pear"
    weighted, mean = (store.transform([text], pooling=each).toarray() for each in ("weighted", "mean"))
    assert not np.allclose(weighted, mean)
    assert (store.transform([text]).toarray() == weighted).all()
    assert (streamvec.sklearn.SparseVectorizer(store.path).transform([text]).toarray() == weighted).all()
    [part] = store.explain_text(text, k=1)
    [result] = json.loads(cli("explain", store.path, "--text", text, "-k", 1, "--json").stdout)["results"]
    assert result["value"] == part.value == pytest.approx(weighted[0, part.dim])


def test_a_query_with_nothing_in_it_is_an_error(tmp_path):
    path = make_store(tmp_path / "store", [[1, 0], [1, 1], [0, 0]], ["apple", "pear", "zero"]).path
    assert "'zero' is all zeros" in cli("similar", path, "apple", "zero", status=1).stderr
    assert "all zeros" in cli("similar", path, "apple", "--negative", "apple", status=1).stderr


def test_without_drops_a_sense(store):
    assert [store.similar("apple", 1, without=dim)[0][0] for dim in (0, [1])] == ["laptop", "pear"]
    assert cli("similar", store.path, "apple", "--without", 1, "-k", 1).stdout == "pear\t1.000\n"
    assert "all zeros" in cli("similar", store.path, "apple", "--without", 0, "--without", 1, status=1).stderr
    cli("similar", store.path, "apple", "--without", 4, status=2)


def test_without_takes_commas_and_names_and_warns_of_an_unused_dimension(store, tmp_path):
    names, named = tmp_path / "names.tsv", tmp_path / "named"
    names.write_text("1\tmachines\n2\tmachines")
    assert "names for 2 of" in cli("export", store.path, "-o", named, "--names", names).stdout
    for given in ("1,2", "machines"):
        found = cli("similar", named, "apple", "--without", given, "-k", 1)
        assert found.stdout == "pear\t1.000\n"
        assert "does not use dimension 2" in found.stderr
        assert "dimension 1" not in found.stderr
    assert "not 'fruit'" in cli("similar", named, "apple", "--without", "fruit", status=2).stderr


def test_names_are_shown_wherever_a_dimension_is(store, tmp_path):
    (names := tmp_path / "names.tsv").write_text('dim\tname\r\n0\t[b]fruit, "ripe"\r\n\r\n2\t\r\n', "utf-8-sig")
    named = streamvec.open(streamvec.export(store, tmp_path / "named", names=names))
    copy = streamvec.open(streamvec.export(named, tmp_path / "copy"))
    assert copy.feature_names(top=1) == ['0_[b]fruit, "ripe"', "1_laptop", "2_the", "3_the"]
    assert copy.id == store.id
    for command, *more in (
        ["dims"],
        ["explain", "pear"],
        ["explain", "--text", "pear"],
        ["contrast", "pear", "--negative", "the"],
    ):
        assert '[b]fruit, "ripe": apple' in cli(command, copy.path, *more).stdout
        assert json.loads(cli(command, copy.path, *more, "--json").stdout)["results"][0]["name"] == copy.names[0]


def test_a_build_gets_names_in_place_and_keeps_them(topics, tmp_path):
    job = topics.path.with_name("text.txt"), tmp_path / "out"
    streamvec.build(*job, dim=16, epochs=1, precision=32, workers=1)
    for name in ("first", "second"):
        (tmp_path / "names").write_text(f"3\t{name}")
        cli("export", job[1], "-o", job[1], "--names", tmp_path / "names")
        assert streamvec.open(streamvec.build(*job)).names == {3: name}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0\ta\n4\tb", "line 2: there is no dimension 4"),
        (b"1\ta\n1\tb", "named twice"),
        (b"1 a", "a tab"),
        (b"1\ta\tb", "a tab"),
        (b'1\t"a\n2\tb', "quotation mark"),
        (b'1\t"New Deal" programs', "quotation mark"),
        (b"1\tcaf\xe9", "UTF-8"),
    ],
)
def test_a_bad_file_of_names_is_refused(store, tmp_path, content, message):
    (tmp_path / "names").write_bytes(content)
    with pytest.raises(streamvec.StreamvecError, match=message):
        streamvec.export(store, tmp_path / "named", names=tmp_path / "names")
    assert not (tmp_path / "named").exists()


def test_lookup_and_explain_say_which_words_are_inherited(topics_run, topics_store, tmp_path):
    def inherited(path):
        found = json.loads(cli("lookup", path, *streamvec.open(path), "--json").stdout)["results"]
        return {each["word"]: each["inherited"] for each in found}

    later = encode_lines([line for line in topic_lines(1000) if not line.startswith("t0")], tmp_path)
    run = streamvec.train(later, tmp_path / "run", init_from=topics_run, workers=1)
    copy = streamvec.export(streamvec.export(run, tmp_path / "store"), tmp_path / "copy")
    assert inherited(copy) == {word: word.startswith("t0") for word in streamvec.open(topics_store)}
    assert set(inherited(topics_store).values()) == {False}
    assert cli("lookup", copy, "T0W1", "t1w1").stderr.startswith("t0w1 is inherited")
    assert cli("explain", copy, "t0w1", "t1w1").stdout.count("is inherited") == 1
    flip_byte(run.path / "start" / "order.npy")
    assert set(inherited(streamvec.export(run, tmp_path / "unknowing")).values()) == {None}
