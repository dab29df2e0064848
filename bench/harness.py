"""What the benchmarks share: running whole commands, and scoring vectors on the test sets that are given."""

import argparse
import json
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import Any

import psutil

import streamvec
from streamvec.text.streams import open_stream

BENCH = Path(__file__).resolve().parent
SHARED = BENCH.parent.parent / "shared"
PARTS = [SHARED / "corpus" / f"part-{number}.txt.xz" for number in (1, 2, 3, 4)]
ANALOGIES = [SHARED / "eval" / f"{name}-analogies.txt" for name in ("google", "msr")]
SIMILARITIES = [SHARED / "eval" / f"{name}.txt" for name in ("ws353", "simlex999", "rare-words")]
SCORER = SHARED / "tools" / "score.py"


def ours(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "streamvec", *map(str, arguments), "--quiet"]


def peer(*arguments: object) -> list[str]:
    return [sys.executable, str(BENCH / "peer.py"), *map(str, arguments)]


def timed(command: list[str], quiet: bool = False) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL if quiet else None)
    return time.perf_counter() - began


def plain_text(sources: Iterable[Path], output: Path) -> Path:
    """gensim's fast path needs one uncompressed file."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("wb") as file:
        for source in sources:
            with open_stream(str(source)) as stream:
                shutil.copyfileobj(stream, file)
    return output


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def to_word2vec(store: Path, output: Path) -> Path:
    output.unlink(missing_ok=True)
    return streamvec.export(store, output, format="word2vec-binary")


def parse_arguments(parser: argparse.ArgumentParser, *, scoring: bool = False) -> argparse.Namespace:
    """Parse a command whose argument is `text`, and stop at once if a file that it will need is missing.

    With `scoring`, the command also takes test sets, and the result has a `scorer` for them.
    """
    if scoring:
        sets: dict[str, Any] = {"nargs": "+", "type": Path, "metavar": "FILE"}
        parser.add_argument("--analogy", default=ANALOGIES, help="test sets, as `evaluate` reads them", **sets)
        parser.add_argument("--similarity", default=SIMILARITIES, help="likewise", **sets)
        parser.add_argument("--reference", help="tokenised text for coherence; by default the last text", **sets)
    options = parser.parse_args()
    needed = {"your text as arguments": options.text}
    if scoring:
        options.scorer = Scorer(options.analogy, options.similarity, options.reference or options.text[-1:])
        needed["test sets with --analogy"] = options.analogy
        needed["test sets with --similarity"] = options.similarity
        needed["a text with --reference"] = options.scorer.reference
    for what, paths in needed.items():
        for path in paths:
            if not path.exists():
                parser.error(f"there is no {path}. Give {what}.")
    return options


@dataclass
class Scorer:
    """`streamvec evaluate` on some test sets, with coherence counted on the `reference` text."""

    analogy: list[Path]
    similarity: list[Path]
    reference: list[Path]

    @cached_property
    def corpus(self) -> streamvec.Corpus:
        self._folder = tempfile.TemporaryDirectory()  # which lasts as long as this object
        return streamvec.encode(self.reference, Path(self._folder.name, "corpus"), tokenizer="whitespace")

    def evaluate(self, vectors: Path) -> dict[str, Any]:
        return streamvec.evaluate(vectors, analogy=self.analogy, similarity=self.similarity, coherence=self.corpus)

    def score(self, vectors: Path) -> dict[str, float]:
        """One figure under each test set's name, and `analogy` (their mean), `coherence`, `twins` and `zeros`."""
        result = self.evaluate(vectors)
        analogies = {name: each["mul"] for name, each in result["analogy"].items()}
        scores = analogies | {name: each["spearman"] for name, each in result["similarity"].items()}
        scores["coherence"] = result["coherence"]["score"]
        for name, value in scores.items():
            if value is None:
                sys.exit(f"{vectors} has no score for {name}: too few of the words occur in the text.")
        return scores | {
            "analogy": mean(analogies.values()),
            "twins": result["twins"],
            "zeros": 100 * result["sparsity"],
        }


def score(word2vec: Path) -> dict[str, float]:
    """The scores of the independent scorer, against which `evaluate` is checked."""
    if not SCORER.exists():
        sys.exit(f"This check needs the independent scorer, and there is no {SCORER}.")
    scores = json.loads(subprocess.check_output([sys.executable, SCORER, word2vec]))
    return scores | {"analogy": (scores["google_mul"] + scores["msr_mul"]) / 2}


def print_machine() -> None:
    memory = psutil.virtual_memory().total / 2**30
    print(f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} CPUs, {memory:.0f} GiB\n", flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, as the docs have it."""
    for row in (headers, ["---"] * len(headers), *rows):
        print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)
