"""`encode --dask` lets the workers read whole files."""

import gzip
import json
import os
from contextlib import suppress

import pytest
from daskcluster import dask_cluster
from support import cli, files_of, zipf_text

import streamvec
from streamvec.corpus.encoding import pieces
from streamvec.corpus.reading.formats import ReadOptions

SMALL_PIECES = "from streamvec.corpus.encoding import pieces\npieces.PIECE_BYTES = 20_000"
BLIND = """
import os
os.access = lambda path, mode, real=os.access: not str(path).startswith({!r}) and real(path, mode)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its workers cut small pieces too."""
    (preload := tmp_path_factory.mktemp("preload") / "preload.py").write_text(SMALL_PIECES)
    with dask_cluster(0) as started:
        started.add_workers(2, "--preload", preload)
        yield started


@pytest.fixture
def texts(tmp_path, monkeypatch):
    """Twelve files of three kinds, which make several batches. They are named by a relative path."""
    monkeypatch.setattr(pieces, "PIECE_BYTES", 20_000)
    monkeypatch.chdir(tmp_path)
    os.mkdir("texts")
    lines = zipf_text(tmp_path / "all.txt", 60_000, 3000).read_text().splitlines()
    for number in range(12):
        text, path = "\n".join(own := lines[number::12]), tmp_path / "texts" / f"{number:02}"
        if number % 3 == 0:
            path.write_bytes(gzip.compress(text.encode()))
        elif number % 3 == 1:
            records = [*({"text": line} for line in own), {"title": "no text"}]
            path.with_suffix(".jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
        else:
            path.write_text(text)
    return "texts"


@pytest.fixture
def read_here(monkeypatch):
    """The names of the files that this process has read."""

    def chunks(self, source, *rest):
        names.append(os.path.basename(source))
        return real(self, source, *rest)

    names, real = [], ReadOptions.chunks
    monkeypatch.setattr(ReadOptions, "chunks", chunks)
    return names


def assert_as_on_one_machine(corpus, texts):
    here = streamvec.encode(texts, "here", workers=1)
    assert files_of(corpus) == files_of(here)
    assert streamvec.info(corpus) | {"path": "", "bytes": 0} == streamvec.info(here) | {"path": "", "bytes": 0}


def test_workers_read_the_files(cluster, texts, read_here):
    corpus = streamvec.encode(texts, "there", dask=cluster.address)
    assert not read_here
    assert_as_on_one_machine(corpus, texts)
    os.utime(f"{texts}/02")  # so that only reading it again can tell
    streamvec.encode(texts, "there", workers=1, progress=(events := []).append)
    assert "up to date" in events[-1].message


def test_the_command_reads_a_file_that_would_keep_one_worker_busy(cluster, texts, read_here):
    os.rename("all.txt", f"{texts}/large")
    with open(f"{texts}/large", "a") as file:
        file.write("more words\n" * 30_000)
    corpus = streamvec.encode(texts, "there", dask=cluster.address)
    assert "large" in read_here
    assert "00" not in read_here
    assert_as_on_one_machine(corpus, texts)


def test_the_command_reads_what_the_workers_cannot_see(own_cluster, texts, read_here, tmp_path):
    (tmp_path / "preload.py").write_text(BLIND.format(str(tmp_path / texts)))
    own_cluster.add_workers(1, "--preload", tmp_path / "preload.py")
    corpus = streamvec.encode(texts, "there", dask=own_cluster.address, progress=(events := []).append)
    assert any("cannot see" in getattr(event, "message", "") for event in events)
    assert sorted(read_here) == sorted(os.listdir(texts))
    assert_as_on_one_machine(corpus, texts)


def test_attempts_add_up_wherever_the_first_was(cluster, texts):
    for attempt in range(60):
        where = {"dask": cluster.address} if attempt > 2 else {"workers": 1}
        with suppress(streamvec.TimeLimitReached):
            corpus = streamvec.encode(texts, "there", time_limit=1e-9, **where)
            break
    assert 5 < attempt < 59
    assert_as_on_one_machine(corpus, texts)
    os.utime(f"{texts}/02")
    streamvec.encode(texts, "there", workers=1)  # and is not refused as other text


def test_one_machine_goes_on_from_what_workers_have_read(cluster, texts, read_here):
    for _ in range(8):
        with pytest.raises(streamvec.TimeLimitReached):
            streamvec.encode(texts, "there", time_limit=1e-9, dask=cluster.address)
    corpus = streamvec.encode(texts, "there", workers=1)
    assert "00" not in read_here
    assert_as_on_one_machine(corpus, texts)


def test_paths_mean_what_they_do_on_one_machine(cluster, texts):
    os.makedirs("real/deep")
    os.rename(texts, "real/texts")
    os.symlink("real/deep", "link")
    assert_as_on_one_machine(streamvec.encode("link/../texts", "there", dask=cluster.address), "real/texts")
    assert "other text" in cli("encode", "-", "-o", "there", input="hello world", status=1).stderr


def test_a_workers_complaint_names_the_file(cluster, texts):
    with pytest.raises(streamvec.StreamvecError, match=r"texts/\d+ has no column `body`"):
        streamvec.encode(texts, "there", field="body", dask=cluster.address)
    with open(f"{texts}/05", "ab") as file:
        file.write(b"caf\xe9 au lait")
    with pytest.raises(streamvec.StreamvecError, match="texts/05"):
        streamvec.encode(texts, "there", dask=cluster.address)
