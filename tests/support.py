"""Texts with planted structure, and ways to run streamvec as a user does."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
import zarr
from scipy.sparse import csr_array

import streamvec
from streamvec.config.option import declared_options
from streamvec.corpus.corpus import Corpus
from streamvec.store import writer
from streamvec.store.vectors import Batch, SparseRows
from streamvec.system.stopping import Deadline
from streamvec.training.planning import plan
from streamvec.training.request import Request
from streamvec.training.run.run import Run

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
TOPICS, TOPIC_WORDS = 8, 20
THINGS, FORMS = 12, 4

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="measures or limits processes as only Linux can")


def spvec_variants(**options):
    losses = {"loss": "ns"}, {"loss": "nce", "clusters": 4}
    return [streamvec.SPVEC(shared_codes=shared, **loss, **options) for loss in losses for shared in (False, True)]


EVERY_MODEL = [
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8),
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.3, rule="paper"),
    *spvec_variants(dim=96, atom_dim=24, window=4, sparsity=0.8),
    streamvec.CBOW(dim=40, window=4),
    streamvec.SkipGram(dim=40, window=4),
    streamvec.SparseCBOW(dim=40, window=4, sparsity=0.8, dense_start=0.5),
]


def load_with_gensim(path, **options):
    return pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(path, **options)


def flags_of(model):
    """As the command line takes it."""
    flags = ["--model", model.NAME]
    for name, value in asdict(model).items():
        flag = "--" + name.replace("_", "-")
        if value is not None:
            opposite = declared_options(type(model))[name].opposite
            flags += [flag] if value is True else [opposite] if value is False else [flag, value]
    return flags


def topic_lines(lines=4000):
    """Each line keeps to one topic. The word t3w7 belongs to topic 3."""
    random = np.random.default_rng(0)
    return [
        " ".join(f"t{t}w{w}" for w in random.integers(TOPIC_WORDS, size=12))
        for t in random.integers(TOPICS, size=lines)
    ]


def topic_agreement(store):
    """The share of each word's nearest neighbours that are of its topic."""
    with streamvec.open(store) as vectors:
        return np.mean([near[:2] == word[:2] for word in vectors for near, _ in vectors.similar(word, TOPIC_WORDS - 1)])


def analogy_lines(lines=24_000):
    """The word x3y1 stands among signs of thing 3 and signs of form 1, so x3y1 - x3y2 + x5y2 should be x5y1."""
    random = np.random.default_rng(0)
    result = []
    for thing, form in zip(random.integers(THINGS, size=lines), random.integers(FORMS, size=lines), strict=True):
        signs = [f"thing{thing}s{s}" for s in random.integers(5, size=2)]
        signs += [f"form{form}s{s}" for s in random.integers(5, size=2)]
        result.append(" ".join(random.permutation([*signs, f"x{thing}y{form}"])))
    return result


def encode_bytes(content, folder, **options):
    folder.mkdir(exist_ok=True)
    (folder / "input").write_bytes(content)
    return streamvec.encode(folder / "input", folder / "corpus", **{"workers": 1} | options)


def encode_lines(lines, folder, **options):
    folder.mkdir(exist_ok=True)
    (folder / "text.txt").write_text("\n".join(lines), encoding="utf-8")
    return streamvec.encode(folder / "text.txt", folder / "corpus", **{"workers": 1} | options)


def warnings_of(events):
    return " ".join(event.message for event in events if isinstance(event, streamvec.Notice) and event.warning)


def zipf_text(path, tokens, words):
    with path.open("wb") as file:
        command = [sys.executable, ROOT / "tools" / "zipf", f"--tokens={tokens}", f"--words={words}"]
        subprocess.run(command, stdout=file, check=True)
    return path


def decoded_lines(corpus):
    """Read with NumPy alone, as docs/formats.md describes."""
    words = [word for word, _ in corpus.vocab()] + ["\n"]
    ids = np.concatenate([np.load(path, mmap_mode="r") for path in sorted((corpus.path / "shards").iterdir())])
    lines = " ".join(words[min(i, len(words) - 1)] for i in ids.tolist()).split("\n")
    assert lines.pop() == ""
    return [line.strip(" ").split(" ") for line in lines]


def snapshot_matrix(run, epoch=None):
    """Read with plain zarr."""
    group = zarr.open_group(Run(run).snapshot(epoch).folder, mode="r")
    return csr_array(tuple(group[name][:] for name in ("data", "indices", "indptr")), group.attrs["shape"]).toarray()


def make_store(path, dense, words=None, band_words=16, **options):
    """By default in many small bands."""
    dense = np.asarray(dense, np.float32)
    words = list(words or (f"w{(7 * i) % len(dense)}x{i}" for i in range(len(dense))))
    counts = 2**40 - np.arange(len(dense))
    batches = (
        Batch([w.encode() for w in words[i : i + 7]], counts[i : i + 7], SparseRows.from_dense(dense[i : i + 7]))
        for i in range(0, len(dense), 7)
    )
    with mock.patch.object(writer, "BAND_WORDS", band_words):
        writer.write_store(path, batches, writer.Description(dense.shape[1], None, {}), **options)
    return streamvec.open(path)


def planted_senses(path):
    """Topics a to e, with four dimensions each. "mercury" is of three. "piano" is of d, whose words have some of e."""
    topics = np.repeat(np.eye(5), 4, axis=1) / 2
    topics[3] += 0.25 * topics[4]
    vectors = np.repeat(topics, 20, axis=0) * np.random.default_rng(0).uniform(0.6, 1.4, (100, 20))
    mixed = np.array([np.sqrt([0.5, 0.3, 0.2, 0, 0]), [0, 0, 0, 1, 0.13]]) @ topics
    words = [f"{topic}{number}" for topic in "abcde" for number in range(20)]
    return make_store(path, [*vectors, *mixed], [*words, "mercury", "piano"])


def last_checkpoint(run):
    return max((Path(run) / "checkpoints").glob("[0-9]*"), key=lambda path: int(path.name))


def final_bits(run):
    rows = zarr.open_array(last_checkpoint(run) / "rows", mode="r")[:]
    return hash(rows.tobytes()), hash(snapshot_matrix(run).tobytes())


def files_of(folder, ignoring=("origin.json",)):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name not in ignoring)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def flip_byte(path, at=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 1
    path.write_bytes(content)


def peak_memory(*arguments):
    """In MiB, of a command and its workers."""
    peak = 0
    with start(*arguments) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(recursive=True))))
            time.sleep(0.03)
        assert process.returncode == 0, process.stderr.read()
    return peak / 2**20


def command(*arguments):
    return [sys.executable, "-m", "streamvec", *map(str, arguments)]


def cli(*arguments, status=0, env=None, **options):
    result = subprocess.run(
        command(*arguments), capture_output=True, text=True, env=os.environ | (env or {}), timeout=300, **options
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def start(*arguments, **options):
    return psutil.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def python(code, *arguments, env=None):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {})
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.001)


def least_memory(corpus, model, **options):
    """The budget that the refusal names, which leaves the words beyond the first 30,000 cold."""
    with pytest.raises(streamvec.SettingError) as refusal:
        streamvec.train(corpus, corpus.path.with_name("unused"), model, memory="1M", **options)
    return re.search(r"--memory (\w+)", str(refusal.value))[1]


def job_of(corpus, output, model=None, **options):
    """What `train` would resolve these arguments to."""
    return plan(Corpus(corpus), output, Request.of(model, **options), Deadline(None)).job
