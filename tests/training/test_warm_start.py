import shutil
from collections import Counter

import numpy as np
import pytest
from support import (
    EVERY_MODEL,
    cli,
    encode_lines,
    files_of,
    final_bits,
    snapshot_matrix,
    topic_agreement,
    topic_lines,
    warnings_of,
    zipf_text,
)

import streamvec
from streamvec import SparseCBOW
from streamvec.system.arrays import unit


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """It has lost topic 0, but for one word once, and has a new word in each other topic."""
    lines = [line.replace("w19", "w20") for line in topic_lines() if not line.startswith("t0")]
    return encode_lines([*lines, "t0w0 unheard-of"], tmp_path_factory.mktemp("later"))


def stores(*runs):
    return [streamvec.open(streamvec.export(run, run.path.with_suffix(".lmdb"))) for run in runs]


def cosines(was, now, words):
    return (unit(was.matrix(words).toarray()) * unit(now.matrix(words).toarray())).sum(axis=1)


@pytest.mark.parametrize("model", [*EVERY_MODEL, SparseCBOW(dim=40, window=4, l1=0.003, dense_start=0)], ids=repr)
def test_words_are_matched_added_and_kept(topics, later, tmp_path, model):
    old = streamvec.train(topics, tmp_path / "old", model, epochs=8, sample=0, workers=1)
    before = files_of(old)
    new = streamvec.train(later, tmp_path / "new", init_from=old, workers=1)
    assert files_of(old) == before
    streamvec.verify(new)

    was, now = stores(old, new)
    counts = Counter(dict(topics.vocab())) + Counter(dict(later.vocab())) - Counter(["unheard-of"])
    assert [(word, now.count(word)) for word in now] == sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert topic_agreement(now.path) > 0.97
    assert cosines(was, now, [word for word in was if word.startswith("t0")]).min() > 0.8
    assert cosines(was, now, list(was)).mean() > 0.7  # by the seed it is 0.8 to 0.84, and between two seeds under 0.2


def test_a_little_text_teaches_new_words_and_hardly_moves_old_ones(topics, tmp_path):
    old = streamvec.train(topics, tmp_path / "old", streamvec.CBOW(dim=40, window=4), sample=0, workers=1)
    misleading = [f"t0w{n} t1w{n} t2w{n} t3w{n}" for n in range(20)] * 5
    corpus = encode_lines([*misleading, *(f"t5w{n} novel t5w{n + 1}" for n in list(range(19)) * 5)], tmp_path)
    run = streamvec.train(corpus, tmp_path / "run", init_from=old, workers=1)
    was, now = stores(old, run)
    assert cosines(was, now, list(was)).min() > 0.95
    assert {word[:2] for word, _ in now.similar("novel", 3)} == {"t5"}


@pytest.mark.parametrize("model", [SparseCBOW(dim=32), SparseCBOW(dim=32, l1=0.003), streamvec.CBOW(dim=32)], ids=repr)
def test_values_keep_their_scale_and_sparsity(topics, tmp_path, model):
    old = streamvec.train(topics, tmp_path / "old", model, sample=0, workers=1)
    new = streamvec.train(encode_lines(topic_lines(200), tmp_path), tmp_path / "new", init_from=old, workers=1)
    was, now = snapshot_matrix(old), snapshot_matrix(new)
    assert abs(now).sum() == pytest.approx(abs(was).sum(), rel=0.15)
    assert np.count_nonzero(now) == pytest.approx(np.count_nonzero(was), rel=0.15)


def test_a_run_continues_one_that_continued_another(topics, topics_run, later, tmp_path):
    second = streamvec.train(later, tmp_path / "second", init_from=topics_run, workers=1)
    third = encode_lines([line for line in topic_lines(400) if line.startswith("t1")], tmp_path)
    cli("train", third.path, "-o", tmp_path / "third", "--init-from", second.path, "--window", 3, "--workers", 1)
    about = streamvec.info(tmp_path / "third")
    assert (about["words"], about["parent"]["inherited_words"], about["options"]["window"]) == (167, 147, 3)
    assert topic_agreement(streamvec.export(tmp_path / "third", tmp_path / "store")) > 0.97


def test_with_cold_words_it_resumes_without_the_old_run(wide, tmp_path):
    model, job = SparseCBOW(dim=32, sparsity=0.9), {"min_count": 1, "epochs": 2, "workers": 1}
    other = streamvec.encode(zipf_text(tmp_path / "text", 400_000, 30_000), tmp_path / "other", workers=1)
    job |= {"hot_words": 10_000, "resume": True}
    old = streamvec.train(wide, tmp_path / "old", model, **job)
    whole = streamvec.train(other, tmp_path / "whole", init_from=old, **job)
    assert (snapshot_matrix(whole) == 0).mean() == pytest.approx(0.9, abs=0.003)
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(other, tmp_path / "broken", init_from=old, time_limit=1e-9, **job)
    shutil.rmtree(old.path)
    assert final_bits(streamvec.train(other, tmp_path / "broken", init_from=old, **job)) == final_bits(whole)


def test_what_cannot_be_continued_is_refused(topics, topics_run, later, tmp_path):
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(topics, unfinished := tmp_path / "unfinished", workers=1, time_limit=1e-9)
    shutil.rmtree((bare := shutil.copytree(topics_run, tmp_path / "bare")) / "checkpoints")
    for output, options, message in (
        ("new", {"init_from": topics_run, "model": SparseCBOW(dim=16)}, "--dim 32, and cannot be continued with 16"),
        ("new", {"init_from": topics_run, "sample": 1e-30}, "No line keeps two words"),
        ("new", {"init_from": topics_run, "model": streamvec.CBOW(dim=32)}, "--model sparse-cbow"),
        ("new", {"init_from": unfinished}, "is unfinished"),
        ("new", {"init_from": bare}, "no checkpoint left"),
        ("new", {"init_from": topics}, "is a corpus"),
        ("new", {"init_from": tmp_path}, "takes the folder that train wrote"),
        ("bare", {"init_from": bare}, "leaves its run as it is"),
        ("bare", {"init_from": bare, "force": True}, "another output"),
        ("unfinished", {"init_from": topics_run, "resume": True}, "was not begun from"),
    ):
        with pytest.raises(streamvec.StreamvecError, match=message):
            streamvec.train(topics, tmp_path / output, **options)
    assert not (tmp_path / "new").exists()


def test_another_tokenizer_is_warned_of(topics_run, tmp_path):
    corpus, events = encode_lines(topic_lines(100), tmp_path, tokenizer="whitespace"), []
    streamvec.train(corpus, tmp_path / "run", init_from=topics_run, workers=1, progress=events.append)
    assert "another tokenizer" in warnings_of(events)


def test_build_leaves_the_old_runs_corpus_alone(tmp_path):
    (text := tmp_path / "text").write_text("\n".join(topic_lines(100)))
    streamvec.build(text, out := tmp_path / "out", SparseCBOW(dim=16), epochs=1, sample=0, workers=1)
    before = files_of(out)
    text.write_text("other words")
    with pytest.raises(streamvec.SettingError, match="another output"):
        streamvec.build(text, out, init_from=out / "run", force=True)
    assert files_of(out) == before


def test_damage_to_the_inherited_rows_stops_a_resume(topics_run, later, tmp_path):
    with pytest.raises(streamvec.TimeLimitReached):
        streamvec.train(later, run := tmp_path / "run", init_from=topics_run, workers=1, time_limit=1e-9)
    chunk = next(path for path in (run / "start" / "inherited" / "c").rglob("*") if path.is_file())
    chunk.write_bytes(chunk.read_bytes()[::-1])
    with pytest.raises(streamvec.DamagedError, match="start/inherited/c/"):
        streamvec.train(later, run, resume=True)
