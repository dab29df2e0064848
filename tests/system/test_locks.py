"""What one command reads, another does not replace."""

import os
import shutil
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from support import (
    cli,
    command,
    encode_lines,
    files_of,
    linux_only,
    snapshot_matrix,
    start,
    topic_agreement,
    topic_lines,
    wait_until,
)

import streamvec
from streamvec import SparseCBOW, StreamvecError

JOB = {"epochs": 2, "sample": 0, "workers": 1}


def midway(action):
    """A listener that does something once, at the first report of progress."""

    def listen(event):
        if isinstance(event, streamvec.Progress) and not listen.outcomes:
            listen.outcomes.append(action())

    listen.outcomes = []
    return listen


def refusal(*arguments):
    return lambda: cli(*arguments, status=1).stderr


@pytest.fixture
def own(topics, topics_run, tmp_path):
    """A corpus and a run that a test may replace, and other text."""
    (tmp_path / "other.txt").write_text("\n".join(topic_lines(3000)).replace("t", "s"))
    return shutil.copytree(topics, tmp_path / "corpus"), shutil.copytree(topics_run, tmp_path / "run")


def test_a_forced_build_leaves_a_running_one_alone(topics, own, tmp_path):
    out, options = tmp_path / "out", ("--dim", 32, "--epochs", 10, "--sample", 0, "--workers", 1)
    with start("build", topics.path.with_name("text.txt"), "-o", out, *options) as first:
        wait_until((out / "run").exists)
        first.suspend()
        try:
            before = files_of(out)
            assert "Another process" in refusal("build", tmp_path / "other.txt", "-o", out, "--force")()
            assert "is reading" in refusal("encode", tmp_path / "other.txt", "-o", out / "corpus", "--force")()
            assert files_of(out) == before
        finally:
            first.resume()
        printed = first.communicate()[1]
    assert first.returncode == 0, printed
    assert topic_agreement(out / "vectors.lmdb") > 0.98


def test_a_forced_build_keeps_the_corpus_of_a_run_that_is_being_read(own, tmp_path):
    before = files_of(own[0])
    listen = midway(refusal("build", tmp_path / "other.txt", "-o", tmp_path, "--force"))
    streamvec.export(own[1], tmp_path / "vectors.txt", progress=listen)
    assert "is reading" in listen.outcomes[0]
    assert files_of(own[0]) == before


@pytest.mark.parametrize(
    "read",
    [
        lambda corpus, run, listen: streamvec.train(corpus, run.with_name("new"), progress=listen, **JOB),
        lambda corpus, run, listen: streamvec.evaluate(run, coherence=corpus, progress=listen),
        lambda corpus, run, listen: [
            listen(streamvec.Progress("", 0, 0, "")) for _ in streamvec.Corpus(corpus).vocab()
        ],
    ],
    ids=["train", "evaluate", "vocab"],
)
def test_a_corpus_is_not_replaced_under_a_reader(own, tmp_path, read):
    replace = "encode", tmp_path / "other.txt", "-o", own[0], "--force", "--workers", 1
    read(*own, listen := midway(refusal(*replace)))
    assert "is reading" in listen.outcomes[0]
    cli(*replace)


@pytest.mark.parametrize(
    "read",
    [
        lambda corpus, run, listen: streamvec.export(run, run.with_name("store"), progress=listen),
        lambda corpus, run, listen: streamvec.evaluate(run, progress=listen),
        lambda corpus, run, listen: streamvec.train(
            corpus, run.with_name("new"), init_from=run, progress=listen, **JOB
        ),
    ],
    ids=["export", "evaluate", "init-from"],
)
def test_a_run_is_not_replaced_under_a_reader(own, read):
    read(*own, listen := midway(refusal("train", own[0], "-o", own[1], "--force")))
    assert "is reading" in listen.outcomes[0]
    streamvec.train(*own, force=True, **JOB)


def test_what_is_being_replaced_is_not_read(own, tmp_path):
    listen = midway(refusal("train", own[0], "-o", tmp_path / "new"))
    streamvec.encode(tmp_path / "other.txt", own[0], force=True, workers=1, progress=listen)
    assert "is replacing" in listen.outcomes[0]


@pytest.mark.parametrize("keep", [1, None], ids=["deleted", "trained again"])
def test_a_trainer_leaves_a_snapshot_to_its_reader(wide, tmp_path, keep):
    run, job = tmp_path / "run", {"epochs": 2, "min_count": 1, "workers": 2, "resume": True, "keep_snapshots": keep}

    def stop(event):
        if (run / "snapshots" / "1").exists():
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        streamvec.train(wide, run, SparseCBOW(dim=16, dense_start=0), progress=stop, **job)
    expected, listen = snapshot_matrix(run, 1), midway(lambda: streamvec.train(wide, run, **job))
    store = streamvec.export(run, tmp_path / "store", epoch=1, precision=32, progress=listen)
    assert listen.outcomes[0].progress == 1
    np.testing.assert_array_equal(streamvec.open(store).matrix().toarray(), expected)


def test_a_corpus_that_is_swapped_by_hand_stops_its_trainer(own, tmp_path):
    def swap():
        other = encode_lines(topic_lines()[::-1], tmp_path / "other")
        own[0].rename(tmp_path / "gone")
        other.path.rename(own[0])

    with pytest.raises(StreamvecError, match="replaced or removed"):
        streamvec.train(own[0], tmp_path / "new", progress=midway(swap), **JOB)
    assert streamvec.Run(tmp_path / "new").progress == 0


def test_a_reader_keeps_to_the_corpus_that_a_link_first_led_to(own, tmp_path):
    def point_elsewhere():
        link.unlink()
        link.symlink_to(encode_lines(topic_lines()[::-1], tmp_path / "other"))

    (link := tmp_path / "current").symlink_to(own[0])
    run = streamvec.train(link, tmp_path / "new", progress=midway(point_elsewhere), **JOB)
    assert (snapshot_matrix(run) == snapshot_matrix(streamvec.train(own[0], tmp_path / "plain", **JOB))).all()


def test_evaluate_scores_the_store_that_it_began_with(own, tmp_path):
    (questions := tmp_path / "questions").write_text("\n".join(f"t1w1 t1w2 t2w{n} t2w{n + 1}" for n in range(19)))
    store = streamvec.export(own[1], tmp_path / "store")
    other = streamvec.train(streamvec.encode(tmp_path / "other.txt", tmp_path / "other"), tmp_path / "new", **JOB)
    expected, listen = (
        streamvec.evaluate(store, analogy=questions),
        midway(lambda: streamvec.export(other, store, force=True)),
    )
    assert streamvec.evaluate(store, analogy=questions, progress=listen) == expected


@linux_only
def test_inputs_may_be_read_only(own, tmp_path):
    """Root may write anywhere, unless it gives up that capability."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    plain = ["setpriv", "--bounding-set", "-dac_override"] * (os.geteuid() == 0)
    (inputs := tmp_path / "inputs").mkdir()
    corpus, run = (path.rename(inputs / path.name) for path in own)
    subprocess.run(["chmod", "-R", "a-w", inputs], check=True)
    assert subprocess.run([*plain, "touch", corpus / "file"], capture_output=True).returncode
    for arguments in (("train", corpus, "--init-from", run, "--workers", 1), ("export", run)):
        subprocess.run([*plain, *command(*arguments, "-o", tmp_path / arguments[0], "-q")], check=True)
    subprocess.run(["chmod", "-R", "u+w", inputs], check=True)
