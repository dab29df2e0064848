"""Training and scoring the rows of `bench/papers`, each once."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import fresh, ours
from published import Row
from watching import watch

import streamvec
from streamvec.analysis.scores import score_analogies, score_pairs
from streamvec.analysis.sets import read_analogies, read_pairs, words_in
from streamvec.analysis.vectors import DenseBatch, open_vectors, sample_vectors
from streamvec.corpus.corpus import Corpus
from streamvec.system.manifest import checksum, digest
from streamvec.training.run.run import Run

WIDEST = 10_000  # dimensions; beyond that, `evaluate` would hold too large a dense matrix
Result = dict[str, Any]


class Experiment:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.sets = {"analogy": [options.google, options.msr], "similarity": options.similarity}
        self.corpus = self._encode(options.text, "corpus")
        self.reference = self._encode(options.reference, "reference") if options.reference else self.corpus
        self.words = min(options.words, self.corpus.vocabulary.histogram().words_with_at_least(5))
        self.folder = options.work / digest([self.corpus.fingerprint, self.words, options.epochs])[:8]
        self.folder.mkdir(exist_ok=True)
        files = options.google, options.msr, *options.similarity
        self.scoring = digest([self.reference.fingerprint, [(file.stem, checksum(file)) for file in files]])[:8]

    def _encode(self, texts: list[Path], name: str) -> Corpus:
        if len(texts) == 1 and (texts[0] / "shards").is_dir():
            return Corpus(texts[0])
        folder = (
            self.options.work / f"{name}-{digest([self.options.tokenizer, *map(str, map(Path.resolve, texts))])[:8]}"
        )
        return streamvec.encode(texts, folder, tokenizer=self.options.tokenizer)

    def file(self, row: Row, suffix: str = "lmdb") -> Path:
        name = " --of ".join(filter(None, (row.command, row.of)))
        return self.folder / f"{name.replace(' --', ',').replace(' ', '=')}.{suffix}"

    def result(self, row: Row) -> Result:
        def kept(file: Path, make: Callable[[Row], Result]) -> Result:
            if not file.exists():
                draft = file.with_suffix(".draft")
                draft.write_text(json.dumps(make(row)))
                draft.rename(file)
            return json.loads(file.read_text())

        return kept(self.file(row, "json"), self._train) | kept(self.file(row, f"{self.scoring}.json"), self._score)

    def _train(self, row: Row) -> Result:
        base = self.result(Row(row.of)) if row.of else {}
        print(f"Training: {row.command}", file=sys.stderr)
        store = self.file(row)
        for stale in (store, self.file(row, f"{self.scoring}.json")):
            stale.unlink(missing_ok=True)
        method, *options = *row.command.split(), "--epochs", self.options.epochs
        if method == "train":
            run = fresh(self.folder / "run")
            job = "-o", run, "--max-vocab", self.words, "--workers", 2, *options
            usage = watch(ours("train", self.corpus.path, *job, "--keep-snapshots", 1))
            streamvec.export(run, store, index=False)
            state = Run(run).checkpoint(Run(run).checkpoints.numbers()[-1]).state()
            return {"seconds": usage.seconds, "peak": usage.peak, "l1": state["l1"].item() if "l1" in state else None}
        if method == "sparsify":
            usage = watch(ours(method, self.file(Row(row.of)), "-o", store, "--no-index", *row.command.split()[1:]))
            return {"seconds": usage.seconds + base["seconds"], "peak": max(usage.peak, base["peak"])}
        if method == "sgd":
            options, base = [*options, "--l1", base["l1"]], {}
        elif method == "coding":
            options += "--of", self.file(Row(row.of))
        arguments = self.corpus.path, store, method, "--words", self.words, *options
        usage = watch([sys.executable, "-m", "baselines", *map(str, arguments)])
        return {"seconds": usage.seconds + base.get("seconds", 0), "peak": max(usage.peak, base.get("peak", 0))}

    def _score(self, row: Row) -> Result:
        store = self.file(row)
        about = streamvec.info(store)
        if about["dim"] > WIDEST:
            return about | score_by_cosines(store, **self.sets)
        return about | streamvec.evaluate(store, **self.sets, coherence=self.reference, among="all")


def score_by_cosines(path: Path, analogy: list[Path], similarity: list[Path]) -> Result:
    """`evaluate`'s analogies and similarities, which need no matrix of the top words."""

    def batches() -> Iterator[DenseBatch]:
        for start in range(0, len(store), 500):
            some = words[start : start + 500]
            yield DenseBatch(some, store.matrix(some).toarray())

    analogies = {file.stem: read_analogies(file) for file in analogy}
    pairs = {file.stem: read_pairs(file) for file in similarity}
    with streamvec.open(path) as store, open_vectors(path) as source:
        words = list(store)
        found = sample_vectors(source, batches(), words_in(analogies.values(), pairs.values()), top=1)
        return {
            "analogy": {name: score_analogies(each, found, len(words), batches()) for name, each in analogies.items()},
            "similarity": {name: score_pairs(each, found) for name, each in pairs.items()},
        }
