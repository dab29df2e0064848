"""The commands that read: vocab, lookup, similar, info and verify."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import streamvec
from streamvec.cli.output import Output, visible
from streamvec.units import format_size

StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="A file written by export.")]
AnyPath = Annotated[Path, typer.Argument(metavar="PATH", help="A corpus, run or store.")]
Words = Annotated[list[str], typer.Argument(metavar="WORD...", help="Tried as typed, then as the tokenizer writes it.")]


def vocab(
    out: Output,
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="A folder written by encode.")],
    top: Annotated[int | None, typer.Option(metavar="N", help="Only the N most frequent words.")] = None,
    min_count: Annotated[int, typer.Option(metavar="N", help="Leave out rarer words.")] = 1,
) -> None:
    """List a corpus's words and counts, most frequent first."""
    entries = streamvec.Corpus(corpus).vocab(top=top, min_count=min_count)
    if out.as_json:  # written as it is read, because a vocabulary may not fit in memory
        items = (json.dumps({"word": word, "count": count}) for word, count in entries)
        sys.stdout.write(f'{{"results": [{next(items, "")}')
        sys.stdout.writelines(f", {item}" for item in items)
        print("]}")
    else:
        show = visible if sys.stdout.isatty() else str
        sys.stdout.writelines(f"{show(word)}\t{count}\n" for word, count in entries)


def lookup(out: Output, store: StorePath, words: Words) -> None:
    """Print words' vectors, as the dimensions that are not zero and their values."""
    with streamvec.open(store) as vectors:
        results = [_entry(vectors, word) for word in words]
    if out.as_json:
        out.json({"results": results})
    elif known := [entry for entry in results if entry["matched"] is not None]:
        cells = (" ".join(map("{}:{:.3g}".format, entry["indices"], entry["values"])) for entry in known)
        out.table(["word", "dimension:value"], zip((entry["matched"] for entry in known), cells, strict=True))
    if unknown := [entry["word"] for entry in results if entry["matched"] is None]:
        raise streamvec.StreamvecError(f"Not in the vocabulary: {', '.join(map(repr, unknown))}.")


def _entry(vectors: "streamvec.Store", word: str) -> dict[str, Any]:
    if (vector := vectors.get(word)) is None:
        return {"word": word, "matched": None, "indices": None, "values": None}
    indices, values = vector.indices.tolist(), vector.values.tolist()
    return {"word": word, "matched": vectors.match(word), "indices": indices, "values": values}


def similar(
    out: Output,
    store: StorePath,
    words: Words,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many neighbours.")] = 10,
    negative: Annotated[list[str] | None, typer.Option(metavar="WORD", help="Subtract a word; repeatable.")] = None,
    among: Annotated[int | None, typer.Option(metavar="N", help="Only among the N most frequent words.")] = None,
) -> None:
    """List the nearest neighbours by cosine of a word, or of several together."""
    with streamvec.open(store) as vectors:
        neighbours = vectors.similar(words, k, negative=negative or (), among=among)
    if out.as_json:
        out.json({"results": [{"word": word, "score": score} for word, score in neighbours]})
    elif neighbours:
        out.table(["word", "cosine"], ((word, f"{score:.3f}") for word, score in neighbours))


def info(out: Output, path: AnyPath) -> None:
    """Describe a corpus, run or store."""
    facts = streamvec.info(path)
    if out.as_json:
        out.json(facts)
    else:
        out.table(["", ""], _rows(facts))


def _rows(facts: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from _rows(value, f"{name}.")
        elif value is not None:
            yield prefix + name, _readable(name, value)


def _readable(name: str, value: Any) -> str:
    if name in ("bytes", "memory"):
        return format_size(value)
    if name in ("progress", "sparsity"):
        return f"{value:.1%}"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return f"{value:,}" if type(value) is int else f"{value:.4g}" if isinstance(value, float) else str(value)


def verify(out: Output, path: AnyPath) -> None:
    """Check every checksum of a corpus, run or store."""
    streamvec.verify(path)
    out.result({"path": str(path), "intact": True}, f"{path} is intact.")
