import json
import os
import re

import numpy as np
import pytest
from support import cli, linux_only, peak_memory, start, topic_agreement, wait_until, warnings_of

import streamvec
from streamvec import Progress, SettingError, StreamvecError
from streamvec.vectors import sparsify

TOPICS = 8


def write_vectors(path, words=800, dim=24, change=np.asarray):
    """A word is its topic's direction with noise, and all share a large mean, as in GloVe."""
    random = np.random.default_rng(0)
    topics, rows = random.standard_normal((TOPICS + 1, dim)), 0.4 * random.standard_normal((words, dim))
    rows = change(rows + topics[np.arange(words) % TOPICS] + 3 * topics[-1]).astype("<f4")
    lines = (f"t{n % TOPICS}w{n} ".encode() + row.tobytes() for n, row in enumerate(rows))
    path.write_bytes(f"{words} {dim}\n".encode() + b"".join(lines))
    return path


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return write_vectors(tmp_path_factory.mktemp("dense") / "vectors.bin")


@pytest.mark.parametrize("dim", [16, 24, 64])
def test_dimensions_are_topics_and_none_is_dead(dense, tmp_path, dim):
    path = streamvec.sparsify(dense, tmp_path / "store", dim=dim, sparsity=0.8, spelling=False)
    scores = streamvec.evaluate(path)
    assert (scores["dim"], scores["dead_dims"], scores["empty_vectors"]) == (dim, 0, 0)
    assert scores["sparsity"] == pytest.approx(0.8, abs=0.005)
    assert topic_agreement(path) > 0.95
    with streamvec.open(path) as store:
        assert np.mean([len({word[:2] for word, _ in store.top_words(n, 5)}) == 1 for n in range(dim)]) > 0.7
        assert store.matrix().min() == 0 == store.count("t0w0")


def test_the_command_gives_a_spelling_table_and_import_points_to_it(dense, tmp_path):
    assert "sparsify" in cli("import", dense, "-o", tmp_path / "dense").stderr
    facts = json.loads(cli("sparsify", tmp_path / "dense", "-o", tmp_path / "store", "--dim", 64, "--json").stdout)
    assert (facts["words"], facts["dim"], facts["spelling"]) == (800, 64, True)
    assert {word[:2] for word, _ in streamvec.open(tmp_path / "store").similar("t3wxyz", guess=True)} == {"t3"}
    assert (
        "sparsify"
        not in cli("import", streamvec.export(tmp_path / "store", tmp_path / "s.npz"), "-o", tmp_path / "s").stderr
    )


def test_a_run_keeps_its_counts_and_its_tokenizer(topics, tmp_path):
    run, events = streamvec.train(topics, tmp_path / "run", streamvec.CBOW(dim=16), sample=0, epochs=3, workers=1), []
    store = streamvec.open(streamvec.sparsify(run, tmp_path / "store", dim=32, max_vocab=99, progress=events.append))
    assert [(word, store.count(word.upper())) for word in store] == list(topics.vocab(top=99))
    assert "Give a --dim of 9 or less" in warnings_of(events)
    assert list(dict.fromkeys(e.stage for e in events if isinstance(e, Progress))) == ["reading", "fitting", "coding"]


def test_a_pipe_with_a_repeat_a_bad_row_and_a_zero_vector(tmp_path):
    rows = "a 1 0 0\nb 0 1 0\na 9 9 9\nbad 1\nzero 0 0 0\nc 0 0 1\n"
    job = "sparsify", "-", "-o", tmp_path / "store", "--dim", 4, "--sparsity", 0.7
    assert "--skip-bad-rows" in cli(*job, input=rows, status=1).stderr
    assert os.listdir(tmp_path) == []
    assert "Bad rows skipped: 1." in cli(*job, "--skip-bad-rows", input=rows).stderr
    sizes = {word: bool(len(vector.values)) for word, vector in streamvec.open(tmp_path / "store").items()}
    assert sizes == {"a": True, "b": True, "zero": False, "c": True}


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_the_scale_of_the_input_does_not_matter(dense, tmp_path, factor):
    scaled = write_vectors(tmp_path / "scaled.bin", change=lambda rows: factor * rows)
    assert topic_agreement(streamvec.sparsify(scaled, tmp_path / "store", dim=32, sparsity=0.8)) > 0.95


@pytest.mark.parametrize("options", [{"dim": 0}, {"sparsity": 1}, {"max_vocab": 0}, {"memory": "20M"}, {"spelling": 2}])
def test_impossible_options_are_refused(dense, tmp_path, options):
    with pytest.raises(SettingError, match=f"--{next(iter(options)).replace('_', '-')}"):
        streamvec.sparsify(dense, tmp_path / "store", **options)
    assert os.listdir(tmp_path) == []


def test_vectors_that_are_all_alike_are_refused(tmp_path):
    with pytest.raises(StreamvecError, match="all point the same way"):
        streamvec.sparsify(write_vectors(tmp_path / "v.bin", change=np.zeros_like), tmp_path / "store", dim=8)


def test_an_output_is_replaced_only_by_force_and_a_kill_leaves_nothing_for_long(dense, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    first = streamvec.sparsify(dense, store := tmp_path / "store", dim=8).read_bytes()
    with pytest.raises(StreamvecError, match="--force"):
        streamvec.sparsify(dense, store, dim=16)
    with start("sparsify", pipe, "-o", store, "--force") as process, pipe.open("w") as file:
        print(*(f"w{n} 1 {n}" for n in range(50_000)), sep="\n", file=file, flush=True)
        wait_until((tmp_path / ".store.work").exists)
        process.kill()
    assert store.read_bytes() == first
    assert streamvec.open(streamvec.sparsify(store, store, dim=16, force=True)).dim == 16
    assert sorted(os.listdir(tmp_path)) == ["pipe", "store"]


@linux_only
def test_it_keeps_to_the_least_budget(tmp_path):
    job = "sparsify", write_vectors(tmp_path / "v.bin", 70_000, 32), "-o", tmp_path / "store", "--dim", 256, "--memory"
    budget = int(re.search(r"--memory (\d+)M", cli(*job, "1M", status=2).stderr)[1])
    assert 50 < peak_memory(*job, f"{budget}M") < budget < 400


def test_a_sorted_file_is_fitted_all_over(tmp_path, monkeypatch):
    monkeypatch.setattr(sparsify, "COMMON_WORDS", 200)
    rows = streamvec.export(
        streamvec.import_vectors(write_vectors(tmp_path / "v.bin"), tmp_path / "dense"), tmp_path / "v.txt"
    )
    (tmp_path / "sorted.txt").write_text("\n".join(sorted(rows.read_text().splitlines()[1:])))
    store = streamvec.open(streamvec.sparsify(tmp_path / "sorted.txt", tmp_path / "store", dim=32, sparsity=0.8))
    assert list(store) == sorted(store)
    assert streamvec.info(store)["provenance"]["ranked"] is False
    assert len({word[:2] for dim in range(32) for word, _ in store.top_words(dim, 1)}) == TOPICS
