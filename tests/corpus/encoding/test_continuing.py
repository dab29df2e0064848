import itertools
import os
import random
import shutil
import time
from glob import glob  # unlike Path.glob, it allows for folders that vanish

import pytest
from support import cli, decoded_lines, encode_lines, files_of, start, topic_lines, wait_until, zipf_text

import streamvec
from streamvec.corpus.encoding import pieces, steps
from streamvec.corpus.reading import formats
from streamvec.text.streams import open_stream


@pytest.fixture
def texts(tmp_path, monkeypatch):
    """Three files of a few pieces each."""
    monkeypatch.setattr(pieces, "PIECE_BYTES", 3000)
    monkeypatch.setattr(formats, "_CHUNK", 500)
    monkeypatch.setattr(steps, "SHARD", 4096)
    (folder := tmp_path / "texts").mkdir()
    for number in range(3):
        (folder / str(number)).write_text("\n".join(topic_lines(450)[number::3]))
    return folder


def test_stopping_after_every_step_gives_the_same_corpus_and_skips_finished_files(tmp_path, texts, monkeypatch):
    expected, read = files_of(streamvec.encode(texts, tmp_path / "whole", workers=1)), []
    monkeypatch.setattr(formats, "open_stream", lambda source: read.append(source) or open_stream(source))
    for attempts in itertools.count(1):
        assert attempts < 30
        read.clear()
        try:
            corpus = streamvec.encode(texts, tmp_path / "corpus", workers=1, time_limit=1e-9)
            break
        except streamvec.TimeLimitReached:
            assert not (tmp_path / "corpus").exists()
    assert attempts > 12
    assert read == []
    assert files_of(corpus) == expected
    assert sorted(os.listdir(tmp_path)) == ["corpus", "texts", "whole"]


def test_work_on_text_that_has_changed_is_not_reused(tmp_path, texts):
    for _ in range(6):
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.encode(texts, tmp_path / "corpus", workers=1, time_limit=1e-9)
    (texts / "0").write_text("changed words")
    assert decoded_lines(streamvec.encode(texts, tmp_path / "corpus", workers=1))[0] == ["changed", "words"]


def test_kills_leave_the_old_corpus_or_the_whole_new_one(tmp_path):
    text = zipf_text(tmp_path / "big.txt", 2_500_000, 100_000)
    old, new = (
        files_of(encode_lines(["a b"], tmp_path)),
        files_of(streamvec.encode(text, tmp_path / "whole", workers=1)),
    )
    arguments, work = ("encode", text, "-o", tmp_path / "corpus", "--force", "--workers", 2), tmp_path / ".corpus.work"
    chance, kills = random.Random(1), 0
    for sign in ("0*", ".*/merge-*", ".*/ranks-*", ".*/shard-*", "corpus/manifest.json"):
        with start(*arguments) as process:
            wait_until(lambda: glob(sign, root_dir=work) or process.poll() is not None)  # noqa: B023
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
        kills += process.returncode < 0
        assert files_of(tmp_path / "corpus") in (old, new)
    assert kills >= 3
    cli(*arguments)
    assert files_of(tmp_path / "corpus") == new


def encode_until_killed(text, output, nth):
    """Whether a child died at its nth step of publishing or cleaning up, with no chance to undo anything."""
    child = os.fork()
    if child == 0:
        calls = itertools.count(1)
        for name in ("fsync", "rmdir"):
            real = getattr(os, name)
            setattr(os, name, lambda *a, real=real, **k: os._exit(9) if next(calls) == nth else real(*a, **k))
        try:
            streamvec.encode(text, output, workers=1, force=True)
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def test_a_kill_at_each_sync_or_deletion_is_repaired_by_repeating(tmp_path):
    text = tmp_path / "new.txt"
    text.write_text("c d d e")
    old = files_of(encode_lines(["a b"], tmp_path / "old"))
    new = files_of(streamvec.encode(text, tmp_path / "whole", workers=1))
    for nth in itertools.count(1):
        folder = shutil.copytree(tmp_path / "old", tmp_path / str(nth))
        killed = encode_until_killed(text, folder / "corpus", nth)
        left = files_of(folder / "corpus")
        assert left in (old, new)
        if left == new:  # so that the repeat needs no --force, and must work without it too
            copy = shutil.copytree(folder, tmp_path / f"{nth}-unforced")
            assert files_of(streamvec.encode(text, copy / "corpus", workers=1)) == new
            assert not list(copy.glob(".*"))
        assert files_of(streamvec.encode(text, folder / "corpus", workers=1, force=True)) == new
        assert not list(folder.glob(".*"))
        if not killed:
            break
    assert nth > 20


@pytest.mark.parametrize(
    "result",
    ["0*/ids.npy", "0*/piece.json", "merge-*/counts.npy", "ranks-*/0*.npy", "ranks-*/**/text.npy", "**/000000.npy"],
)
def test_damaged_work_is_done_again(tmp_path, texts, result):
    expected = files_of(streamvec.encode(texts, tmp_path / "whole", workers=1))
    while not (found := list((tmp_path / ".corpus.work").glob(result))):
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.encode(texts, tmp_path / "corpus", workers=1, time_limit=1e-9)
    found[0].write_bytes(found[0].read_bytes()[:-60] + bytes(60))
    assert files_of(streamvec.encode(texts, tmp_path / "corpus", workers=1)) == expected
