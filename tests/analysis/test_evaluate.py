import importlib.util
import itertools
import json
import shutil
import tracemalloc

import numpy as np
import pytest
from support import SHARED, cli, encode_lines, flip_byte, load_with_gensim, topic_lines, warnings_of

import streamvec
from streamvec.analysis import evaluate, interpretability
from streamvec.corpus.encoding import steps
from streamvec.vectors import importing


def write_vectors(path, words, vectors):
    rows = (word.encode() + b" " + np.array(row, "<f4").tobytes() for word, row in zip(words, vectors, strict=True))
    path.write_bytes(f"{len(words)} {len(vectors[0])}\n".encode() + b"".join(rows))
    return path


def write_lines(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture
def grid(tmp_path, monkeypatch):
    """Noisy sparse vectors of things in forms, with test sets and a text about them."""
    monkeypatch.setattr(importing, "batch_words", lambda dim: 37)
    random, cells = np.random.default_rng(0), list(itertools.product(range(100), range(5)))
    things, forms = random.normal(size=(100, 60)), random.normal(size=(5, 60))
    random.shuffle(cells)
    vectors = np.maximum([things[t] + forms[f] + random.normal(0, 0.8, 60) - 1 for t, f in cells], 0)
    words = [f"x{t}y{f}" for t, f in cells]
    questions = []
    for section in ("family", "gram1"):
        questions.append([f": {section}"])
        for _ in range(400):
            (a, b), (p, q) = random.choice(103, 2, replace=False), random.choice(5, 2, replace=False)
            questions.append([f"X{a}y{p}", f"x{a}y{q}", f"x{b}y{p}", f"x{b}y{q}"])
    pairs = [
        (*random.choice([*words, "unknown"], 2, replace=False), round(random.uniform(0, 10), 1)) for _ in range(300)
    ]
    lines = [" ".join(f"x{t}y{f}" for t in random.integers(100, size=9) for f in range(4)) for _ in range(500)]
    return {
        "vectors": write_vectors(tmp_path / "vectors.bin", words, vectors),
        "analogy": write_lines(tmp_path / "questions.txt", questions),
        "similarity": write_lines(tmp_path / "pairs.txt", pairs),
        "coherence": encode_lines(lines, tmp_path),
    }


@pytest.mark.parametrize("among", [400, "all"])
def test_agrees_with_gensim(grid, among):
    ours = streamvec.evaluate(**grid, among=among)
    peer = load_with_gensim(grid["vectors"], binary=True)
    grid["analogy"].write_text(grid["analogy"].read_text().replace("\t", " "))
    total, sections = peer.evaluate_word_analogies(grid["analogy"], restrict_vocab=ours["among"])
    scores = ours["analogy"]["questions"]
    assert 10 < scores["add"] == pytest.approx(100 * total)
    for section, half in zip(sections, ("semantic", "syntactic"), strict=False):
        right, asked = len(section["correct"]), len(section["correct"]) + len(section["incorrect"])
        assert scores[half] == scores["sections"][section["section"]]
        assert (scores[half]["add"], scores[half]["coverage"]) == pytest.approx((100 * right / asked, asked / 400))
    _, (spearman, _), unknown = peer.evaluate_word_pairs(grid["similarity"])
    assert ours["similarity"]["pairs"]["spearman"] == pytest.approx(100 * spearman, abs=0.01)
    assert ours["similarity"]["pairs"]["coverage"] == pytest.approx(1 - unknown / 100)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the independent scorer")
def test_agrees_with_the_independent_scorer(grid, tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("score", SHARED / "tools" / "score.py")
    spec.loader.exec_module(scorer := importlib.util.module_from_spec(spec))
    monkeypatch.setattr(interpretability, "_BLOCKS_AT_ONCE", 1)
    ours, (words, rows) = streamvec.evaluate(**grid), scorer.read_binary(grid["vectors"])
    index, units = {word: i for i, word in enumerate(words)}, scorer.unit(rows)
    scores = ours["analogy"]["questions"]
    assert [scores["mul"], scores["add"]] == pytest.approx(scorer.analogy(index, units, grid["analogy"]))
    assert (ours["dist_ratio"], ours["dead_dims"]) == pytest.approx(scorer.dist_ratio(rows, units), abs=0.02)
    assert ours["coherence"]["score"] == pytest.approx(scorer.coherence(words, rows, tmp_path / "text.txt"), abs=0.01)


def test_planted_dimensions_beat_their_shuffled_control(topics, topics_run, topics_store):
    from_run, from_store = streamvec.evaluate([topics_run, topics_store], coherence=topics)
    assert from_run["dist_ratio"] > 1.5 * from_run["dist_ratio_shuffled"]
    assert from_run["coherence"]["score"] > 15  # words of different topics never meet
    assert from_run["sparsity"] == from_store["sparsity"] == pytest.approx(0.875, abs=0.01)
    assert from_store["coherence"] == pytest.approx(from_run["coherence"], abs=0.5)


def test_recall_and_precision_by_hand(tmp_path):
    angles = np.radians([0, 10, 30, 70])
    vectors = write_vectors(tmp_path / "v", list("abcd"), np.column_stack([np.cos(angles), np.sin(angles)]))
    pairs = write_lines(tmp_path / "p", [("a", "b", 9.5), ("a", "d", 7), ("b", "c", 6)])
    # a finds b first and d third; b finds a first; d finds a third.
    assert streamvec.evaluate(vectors, similarity=pairs)["similarity"]["p"]["retrieval"] == {
        "k": [1, 3],
        "recall": pytest.approx([1 / 2, 1]),
        "precision": pytest.approx([2 / 3, 4 / 9]),
        "area": pytest.approx(100 * (1 / 3 + 2 / 9)),
    }


def test_cased_vectors_use_the_most_frequent_form_and_zero_vectors_give_no_nan(tmp_path):
    words = ["Man", "King", "Woman", "king", "zero", "Queen", "man"]
    rows = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [-1, -1, -1], [0, 0, 0], [0, 1, 1], [0, 9, 9]]
    result = streamvec.evaluate(
        write_vectors(tmp_path / "v", words, rows),
        analogy=[
            write_lines(tmp_path / "a", [["man", "king", "woman", "queen"]]),
            write_lines(tmp_path / "b", ["wxyz"]),
        ],
        similarity=[
            write_lines(tmp_path / "s", [("man", "king", 9), ("man", "zero", 1)]),
            write_lines(tmp_path / "t", [("x", "y", 1)]),
        ],
    )
    json.dumps(result, allow_nan=False)
    assert [(each["mul"], each["add"], each["coverage"]) for each in result["analogy"].values()] == [
        (100, 100, 1),
        (None, None, 0),
    ]
    assert [each["spearman"] for each in result["similarity"].values()] == [pytest.approx(100), None]
    assert result["empty_vectors"] == 1


def test_a_large_vocabulary_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr("streamvec.analysis.evaluate.TOP", 1000)
    rows = np.random.default_rng(0).random((60_000, 300), np.float32)
    rows[-1] = rows[1] - rows[0] + rows[2]
    vectors = write_vectors(tmp_path / "v", [f"w{i}" for i in range(len(rows))], rows)
    evaluate, questions = streamvec.evaluate, write_lines(tmp_path / "a", [["w0", "w1", "w2", "w59999"]])
    tracemalloc.start()
    result = evaluate(vectors, analogy=questions, among="all")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["analogy"]["a"]["add"] == 100
    assert peak < rows.nbytes / 3


def test_the_command_sets_vectors_side_by_side(grid, topics_store):
    sets = ("--analogy", grid["analogy"], "--similarity", grid["similarity"], "--coherence", grid["coherence"].path)
    rows = [line.split("\t") for line in cli("evaluate", grid["vectors"], topics_store, *sets).stdout.splitlines()]
    table, [result] = (
        {row[0].strip(): row[1:] for row in rows},
        streamvec.evaluate(**grid | {"vectors": [grid["vectors"]]}),
    )
    assert rows[0][1:] == [str(grid["vectors"]), str(topics_store)]
    assert table["gram1"][0].startswith(f"{result['analogy']['questions']['syntactic']['mul']:.1f} / ")
    assert table["pairs: Spearman"][1].strip() == "- (0%)"
    alone = cli("evaluate", topics_store, "--json")
    assert json.loads(alone.stdout)["results"][0]["dist_ratio"] > 1
    assert "questions-words.txt" in alone.stderr


def test_an_unfinished_run_is_warned_of(topics, tmp_path):
    while not (tmp_path / "snapshots").exists():
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.train(topics, tmp_path, epochs=2, workers=1, resume=True, time_limit=1e-9)
    streamvec.evaluate(tmp_path, progress=(events := []).append)
    assert "epoch 1 of 2" in warnings_of(events)


@pytest.mark.parametrize("name", ["missing", "text.txt", "corpus"])
def test_every_file_is_checked_before_any_is_scored(topics_store, name):
    with pytest.raises(streamvec.StreamvecError, match=name):
        streamvec.evaluate([topics_store, topics_store, topics_store.with_name(name)], progress=(events := []).append)
    assert events == []


def test_a_run_is_measured_on_its_own_corpus_while_that_is_there(topics, topics_store, tmp_path):
    corpus = shutil.copytree(topics, tmp_path / "first" / "text")
    streamvec.train(corpus, tmp_path / "first" / "run", streamvec.SparseCBOW(dim=16), epochs=2, sample=0, workers=1)
    run = (tmp_path / "first").rename(tmp_path / "moved") / "run"
    found, named = (streamvec.evaluate([run, topics_store], **options) for options in ({}, {"coherence": topics}))
    assert [each["coherence"]["score"] for each in found] == [each["coherence"]["score"] for each in named]
    shown = cli("evaluate", run)
    assert shown.stdout.splitlines()[1].startswith("coherence\t")
    assert "Twins: dimensions that share" in shown.stderr
    encode_lines(["other text"], tmp_path).path.rename(run.with_name("corpus"))
    shutil.rmtree(run.with_name("text"))
    assert streamvec.evaluate(run)["coherence"] is None


def test_a_large_corpus_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "SHARD", 8192)
    monkeypatch.setattr(interpretability, "_SAMPLED_BLOCKS", 8)
    corpus = encode_lines(topic_lines(12_000), tmp_path)
    run = streamvec.train(corpus, tmp_path / "run", streamvec.SparseCBOW(dim=16), epochs=1, sample=0, workers=1)
    whole = streamvec.evaluate(run, coherence=corpus)["coherence"]["score"]
    flip_byte(corpus.path / "shards" / "000001.npy")  # which is not in the sample
    assert 0 < abs(streamvec.evaluate(run)["coherence"]["score"] - whole) < 2
    flip_byte(corpus.path / "shards" / "000000.npy")
    assert streamvec.evaluate(run, progress=(events := []).append)["coherence"] is None
    assert "damaged" in warnings_of(events)


def test_the_first_words_of_a_sorted_file_are_not_taken_for_the_most_frequent(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "TOP", 100)
    rows = {f"a{n:03}": [0, 0, 0, 1] for n in range(100)} | {f"b{n:03}": [1, 1, 1, 1] for n in range(300)}
    rows |= {"man": [1, 0, 0, 0], "woman": [0, 1, 0, 0], "king": [1, 0, 1, 0], "queen": [0, 1, 1, 0]}
    rows |= {"KING": [0, 0, 0, 1]}
    file = write_vectors(tmp_path / "v.bin", sorted(rows), [rows[word] for word in sorted(rows)])
    questions = write_lines(tmp_path / "questions", [["man", "woman", "king", "queen"]])
    for vectors in (file, streamvec.import_vectors(file, tmp_path / "store")):
        result = streamvec.evaluate(vectors, analogy=questions, among=100, progress=(events := []).append)
        assert (result["among"], result["analogy"]["questions"]["add"]) == (405, 100)
        assert result["sparsity_top"] == pytest.approx(result["sparsity"], abs=0.08)
        assert "--among all" in warnings_of(events)
