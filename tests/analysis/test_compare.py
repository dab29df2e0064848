import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from support import cli, encode_lines, peak_memory, topic_lines

import streamvec
from streamvec import kernels
from streamvec.analysis import compare, usage

LINES = topic_lines(8000)


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    return [encode_lines(LINES[side::2], tmp_path_factory.mktemp("half")) for side in range(2)]


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """Two words of different topics have changed places, and a rare word comes only at the end."""
    other = {"t0w1": "t5w2", "t5w2": "t0w1"}
    lines = [" ".join(other.get(word, word) for word in line.split()) for line in LINES[1::2]]
    return encode_lines([*lines, "t1w1 novel"], tmp_path_factory.mktemp("swapped"))


def test_the_kernel_agrees_with_numpy():
    random = np.random.default_rng(0)
    x = np.vstack([random.standard_normal((30, 7), "f4"), np.zeros((1, 7), "f4")])
    rows, targets, ends = (
        random.integers(31, size=400),
        random.integers(-1, 9, size=400),
        np.array([0, 1, 3, 9, 60, 400]),
    )
    sums, expected = np.zeros((2, 9, 7), "f4")
    kernels.contexts.add_sums(rows, targets, ends, 10, x, *np.ones((2, 7)), sums)
    for first, end in zip([0, *ends[:-1] + 1], ends, strict=True):
        for t in range(first, end):
            distances = abs(np.arange(first, end) - t)
            if targets[t] >= 0:
                expected[targets[t]] += (np.maximum(1 - (distances - 1) / 10, 0) * (distances > 0)) @ x[rows[first:end]]
    np.testing.assert_allclose(sums, expected, atol=1e-4)


def test_a_change_is_the_mean_cosine_within_less_that_across():
    uses = np.random.default_rng(0).standard_normal((16, 2, 5), "f4") + 1
    uses[[0, 9], 0], uses[:6, 1] = 0, 0
    first, second = (
        side / np.linalg.norm(side, axis=1, keepdims=True) for side in (uses[1:8, 0], uses[[8, *range(10, 16)], 0])
    )
    within = np.prod([(side @ side.T)[np.triu_indices(7, 1)].mean() for side in (first, second)]) ** 0.5
    found = usage.Uses(uses, np.zeros(5)).changes()[:, 0]
    assert found[0] == pytest.approx(within - (first @ second.T).mean(), abs=1e-5)
    assert np.isnan(found[1])


def test_swapped_words_come_first_with_the_topics_that_they_gained_and_lost(topics_store, halves, swapped):
    found = json.loads(cli("compare", topics_store, halves[0].path, swapped.path, "-k", 5, "--json").stdout)
    assert (found["compared"], found["beyond_chance"]) == (160, 40)  # their topics' words have a new neighbour
    assert found["results"][1]["change"] > 50 * found["results"][2]["change"]
    moves = {r["word"]: [r[way][0]["words"][0][:2] for way in ("lost", "gained")] for r in found["results"][:2]}
    assert moves == {"t0w1": ["t0", "t5"], "t5w2": ["t5", "t0"]}
    first = found["results"][0]
    assert first["counts"] == [dict(corpus.vocab())[first["word"]] for corpus in (halves[0], swapped)]
    assert "40 of 160" in cli("compare", topics_store, halves[0].path, swapped.path).stdout


def test_what_all_words_gain_is_no_change(topics_store, halves, tmp_path):
    styled = encode_lines([line.replace(" ", " t7w0 ", 4) for line in LINES[1::2]], tmp_path)
    uses = usage.Contexts.of(streamvec.open(topics_store), [halves[0], styled]).uses(["t0w0"], print)
    [(sums, drift)] = uses
    assert usage.Uses(sums, drift).changes()[0, 0] < usage.Uses(sums, 0 * drift).changes()[0, 0] / 4


def test_two_halves_of_one_text_do_not_differ(topics_store, halves):
    assert "Nothing differs beyond chance" in cli("compare", topics_store, *(each.path for each in halves)).stdout
    assert streamvec.compare(topics_store, halves[0], halves[0]) == {"compared": 160, "beyond_chance": 0, "results": []}


def test_a_smaller_corpus_is_noisier_but_no_different():
    random = np.random.default_rng(0)
    sums = (
        random.standard_normal((1, 300, 50))
        + random.standard_normal((16, 300, 50)) * np.repeat([0.2, 1.5], 8)[:, None, None]
    )
    assert abs(usage.Uses(sums.astype("f4"), np.zeros(50, "f4")).changes()[:, 0].mean()) < 0.005


def test_given_words_are_answered_whatever_their_change(topics_store, halves, swapped):
    results = streamvec.compare(topics_store, halves[0], swapped, words=["t2w2", "T0W1"], min_count=10**6)["results"]
    assert [(each["word"], each["beyond_chance"]) for each in results] == [("t0w1", True), ("t2w2", False)]
    assert (
        "novel\ttoo rare\t0 → 1"
        in cli("compare", topics_store, halves[0].path, swapped.path, "--word", "novel", "--word", "t0w0").stdout
    )
    with pytest.raises(streamvec.StreamvecError, match=f"'novel' does not occur in {halves[0].path}"):
        streamvec.compare(topics_store, halves[0].path, swapped, words="novel")


def test_a_permutation_that_is_the_true_split_ties_with_it():
    """Words in four parts of each corpus have 35 splits, so no p-value can be far below 1/35."""
    sums = np.random.default_rng(0).standard_normal((16, 200, 30), "f4") + np.repeat([-3, 3], 8)[:, None, None]
    sums = (sums * np.tile([1, 0], 8)[:, None, None]).astype("f4")
    contexts = SimpleNamespace(corpora=[], uses=lambda *_: [usage.Uses(sums, np.zeros(30, "f4"))])
    p_values = compare._measure(contexts, ["word"], 1, print).p_value
    assert p_values.min() == p_values.max() == pytest.approx(1 / 35, rel=0.6)


def test_a_small_budget_reads_again_and_finds_the_same(topics_store, halves, swapped, monkeypatch):
    whole, real = streamvec.compare(topics_store, halves[0], swapped), compare._measure
    monkeypatch.setattr(
        compare, "_measure", lambda neighbours, words, _, progress: real(neighbours, words, 7, progress)
    )
    for found, expected in zip(
        streamvec.compare(topics_store, halves[0], swapped)["results"], whole["results"], strict=True
    ):
        assert found == expected | {"change": pytest.approx(expected["change"], abs=1e-5)}


def test_more_sums_than_memory_holds(wide, tmp_path):
    store = streamvec.export(streamvec.train(wide, tmp_path / "run", streamvec.CBOW(dim=200), epochs=1), tmp_path / "s")
    assert peak_memory("compare", store, wide.path, wide.path, "--min-count", 1, "--memory", "400M") < 400


def test_the_stores_phrases_are_joined_first(tmp_path):
    first, second = (
        encode_lines([f"{line} new york" if line[1] == topic else line for line in LINES], tmp_path / topic)
        for topic in "12"
    )
    store = streamvec.build(
        tmp_path / "1" / "text.txt", tmp_path / "out", phrases=True, dim=32, sample=0, epochs=2, workers=1
    )
    [result] = streamvec.compare(store, first, second, words="New York")["results"]
    assert (result["word"], result["beyond_chance"]) == ("new_york", True)
    own = streamvec.phrases(second, tmp_path / "own", threshold=0.1, workers=1)
    with pytest.raises(streamvec.StreamvecError, match="other phrases"):
        streamvec.compare(store, first, own, min_count=5)
    other = tmp_path / "other"
    shutil.copytree(second, other / "plain")
    shutil.copytree(own, other / "corpus")
    assert streamvec.compare(store, tmp_path / "out", other, words="New York")["results"] == [result]


def test_a_sorted_store_takes_its_common_words_from_the_corpora(topics_store, halves, swapped, tmp_path, monkeypatch):
    monkeypatch.setattr(usage, "COMMON", 160)
    rows = streamvec.export(topics_store, tmp_path / "v.txt").read_text().splitlines()[1:]
    rows += [f"a{number}" + " 1" * 32 for number in range(160)]
    (tmp_path / "sorted.txt").write_text("\n".join(sorted(rows)))
    store = streamvec.import_vectors(tmp_path / "sorted.txt", tmp_path / "store")
    assert {each["word"] for each in streamvec.compare(store, halves[0], swapped, k=2)["results"]} == {"t0w1", "t5w2"}


def test_what_cannot_be_compared_is_refused(topics_store, halves, tmp_path):
    foreign = encode_lines(["un deux trois"] * 100, tmp_path)
    cased = encode_lines(LINES[:2000], tmp_path / "cased", lowercase=False)
    for corpora, options, message in (
        (halves, {"min_count": 10**6}, "lower --min-count"),
        (halves, {"memory": "100M"}, "too little"),
        ([halves[0], cased], {}, "different tokenizers"),
        ([foreign, foreign], {}, "none of the store's"),
        ([halves[0], tmp_path / "text.txt"], {}, "not a streamvec corpus"),
    ):
        with pytest.raises(streamvec.StreamvecError, match=message):
            streamvec.compare(topics_store, *corpora, **options)
