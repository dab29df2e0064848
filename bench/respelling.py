"""One run's last snapshot under other spelling options, so that they are compared on the same training. And typos."""

import string
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

import streamvec
from streamvec.config.training import TrainingOptions
from streamvec.corpus.corpus import Corpus
from streamvec.corpus.vocabulary import Vocabulary, Words
from streamvec.store.vectors import Batch
from streamvec.store.writer import Description, write_store
from streamvec.system.arrays import offsets_of, spans
from streamvec.training.loop.trainer import open_local_trainer
from streamvec.training.planning.job import resolve
from streamvec.training.planning.resources import OneMachine
from streamvec.training.run.checkpoints import Checkpoint
from streamvec.training.run.run import RunFolder
from streamvec.training.run.snapshots import Snapshot


def respelled(run: Path, store: Path, weight: float | None, shuffled: bool = False) -> float:
    """Write a store with this --spelling-weight, or with no spelling. Return the seconds that the snapshot took.

    If `shuffled`, the blend sees each word under another's spelling.
    """
    folder = RunFolder(run)
    options = TrainingOptions.of(resume=True, workers=2)
    job = resolve(Corpus(folder.manifest.corpus_path), run, options, OneMachine().fit_resources)
    blending = msgspec.structs.replace(job.rule.blending, spelling=weight is not None, spelling_weight=weight)
    words = folder.vocabulary.read(0, job.plan.words)
    spellings = words.spellings()
    seen = np.random.default_rng(0).permutation(np.array(spellings, object)) if shuffled else spellings
    checkpoint = Checkpoint(folder.checkpoints.path(folder.checkpoints.numbers()[-1]))
    with tempfile.TemporaryDirectory(dir=store.parent) as scratch:
        text, offsets = np.frombuffer(b"".join(seen), np.uint8), offsets_of(np.array(list(map(len, seen))))
        Vocabulary.create(Path(scratch, "vocabulary")).append(Words(text, offsets, words.counts))
        job = replace(job, output=Path(scratch), rule=msgspec.structs.replace(job.rule, blending=blending))
        with open_local_trainer(job, print) as trainer:
            trainer.load((checkpoint.rows(), checkpoint.state()))
            began = time.perf_counter()
            trainer.draft_snapshot(job.settings.schedule.epochs, Path(scratch, "snapshot"))()
            seconds = time.perf_counter() - began
        snapshot = Snapshot(Path(scratch, "snapshot"))
        batches = (Batch(spellings[a:b], words.counts[a:b], snapshot.read(a, b)) for a, b in spans(len(spellings), 512))
        store.unlink(missing_ok=True)
        write_store(store, batches, Description(job.rule.dim, None, {}, snapshot.spelling()))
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
