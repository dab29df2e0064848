"""One run's last snapshot under other spelling options, so that they are compared on the same training. And typos."""

import string
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import streamvec
from streamvec.corpus.corpus import Corpus
from streamvec.corpus.vocabulary import Vocabulary, Words
from streamvec.store.vectors import Batch
from streamvec.store.writer import Description, write_store
from streamvec.system.arrays import offsets_of, spans
from streamvec.system.stopping import Deadline
from streamvec.training.exporting import draft_vectors
from streamvec.training.planning import plan
from streamvec.training.request import Request
from streamvec.training.run.rows import Rows
from streamvec.training.run.run import Run
from streamvec.training.run.snapshots import Snapshot
from streamvec.workers.local import open_pool


def respelled(run: Path, store: Path, weight: float | None, shuffled: bool = False) -> float:
    """Write a store with this --spelling-weight, or with no spelling. Return the seconds that the snapshot took.

    If `shuffled`, the blend sees each word under another's spelling.
    """
    folder = Run(run)
    job = plan(Corpus(folder.manifest.corpus_path), run, Request.of(resume=True, workers=2), Deadline(None)).job
    model = replace(job.config.model, spelling=weight is not None, spelling_weight=weight)
    words = folder.vocabulary.read(0, job.words)
    spellings = words.spellings()
    seen = np.random.default_rng(0).permutation(np.array(spellings, object)) if shuffled else spellings
    checkpoint = folder.checkpoint(folder.checkpoints.numbers()[-1])
    rows, state = Rows((checkpoint.rows(),)), job.new_state().load(checkpoint.state())
    with tempfile.TemporaryDirectory(dir=store.parent) as scratch:
        text, offsets = np.frombuffer(b"".join(seen), np.uint8), offsets_of(np.array(list(map(len, seen))))
        Vocabulary.create(Path(scratch, "vocabulary")).append(Words(text, offsets, words.counts))
        job = replace(job.with_settings(config=replace(job.config, model=model)), output=Path(scratch))
        with open_pool(2, (), print) as pool:
            began = time.perf_counter()
            draft_vectors(pool, job, rows, state, job.settings.epochs, Path(scratch, "snapshot"))()
            seconds = time.perf_counter() - began
        snapshot = Snapshot(Path(scratch, "snapshot"))
        batches = (Batch(spellings[a:b], words.counts[a:b], snapshot.read(a, b)) for a, b in spans(len(spellings), 512))
        store.unlink(missing_ok=True)
        write_store(store, batches, Description(model.dim, None, {}, snapshot.spelling()))
    return seconds


def typos(store: streamvec.Store, count: int = 200) -> dict[str, str]:
    """Unknown words, each one random edit from one of the 5,000 most frequent words of four letters or more."""
    random, found = np.random.default_rng(0), {}
    common = [word for word in islice(store, 5000) if len(word) >= 4 and word.isalpha()]
    while len(found) < count:
        at, letter = (
            random.integers(len(word := str(random.choice(common))) - 1),
            random.choice(list(string.ascii_lowercase)),
        )
        ends = [word[at + 1 :], letter + word[at:], letter + word[at + 1 :], word[at + 1] + word[at] + word[at + 2 :]]
        if (typo := word[:at] + ends[random.integers(4)]) not in store:
            found[typo] = word
    return found
