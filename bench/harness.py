"""What the benchmarks share: running whole commands, and scoring vectors with the independent scorer."""

import json
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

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


def score(word2vec: Path) -> dict[str, float]:
    """Empty where the scorer and its test sets are absent."""
    if not SCORER.exists():
        return {}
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
