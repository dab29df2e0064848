"""Step 1: a piece of text becomes ids of its own, with its words counted and in byte order."""

from pathlib import Path

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.atomic import publishing
from streamvec.corpus.shards import END_OF_LINE
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.tokenizer import MAX_WORD_BYTES, Tokenizer, character_classes

_SUMMARY = "piece.json"


class Piece(msgspec.Struct, frozen=True):
    name: str  # its number and the digest of its text
    next_source: int | None
    tokens: int
    line_ends: int
    overlong_tokens: int
    opens_with_line_end: bool
    closes_with_line_end: bool

    @classmethod
    def find(cls, work: Path, name: str) -> "Piece | None":
        path = work / name / _SUMMARY
        return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else None


def local_ids(folder: Path) -> ArrayFile:
    return ArrayFile(folder / "ids.npy", "<u4")


def select_words(text: Array, starts: Array, stops: Array, counts: Array) -> Words:
    return Words(kernels.text.join(text, starts, stops), offsets_of(stops - starts), counts)


def write_piece(work: Path, name: str, text: bytes, next_source: int | None, tokenizer: Tokenizer) -> Piece:
    if piece := Piece.find(work, name):
        return piece
    ids, words, overlong = tokenize(text, tokenizer)
    tokens = int(words.counts.sum())
    opens, closes = (END_OF_LINE in end for end in (ids[:1], ids[-1:]))
    piece = Piece(name, next_source, tokens, len(ids) - tokens, overlong, opens, closes)
    with publishing(work / name) as draft:
        Vocabulary.create(draft).append(words)
        local_ids(draft).append(ids)
        (draft / _SUMMARY).write_bytes(msgspec.json.encode(piece))
    return piece


def tokenize(raw: bytes, tokenizer: Tokenizer) -> tuple[Array, Words, int]:
    """The text as indices into its sorted words; those words; and how many tokens were dropped as too long."""
    if tokenizer.name == "unicode" and not raw.isascii():
        raw = tokenizer.clean(raw.decode()).encode()
    raw = raw.lower() if tokenizer.lowercase else raw  # ASCII only: `_fold` does the rest
    text = np.frombuffer(raw, np.uint8)
    ids, starts, stops = kernels.text.split(text, character_classes(tokenizer.name), END_OF_LINE)
    if (tokenizer.lowercase or tokenizer.name == "unicode") and not raw.isascii():
        text = _fold(raw, starts, stops, tokenizer)

    fits = stops - starts <= MAX_WORD_BYTES
    places = np.full(len(fits), -1)
    starts, stops = starts[fits], stops[fits]
    distinct, places[fits] = kernels.text.sort_distinct(text, starts, stops)
    found, counts = np.count_nonzero(ids != END_OF_LINE), np.zeros(len(distinct), np.int64)
    ids = kernels.text.renumber(ids, places, counts, END_OF_LINE)
    return ids, select_words(text, starts[distinct], stops[distinct], counts), int(found - counts.sum())


def _fold(raw: bytes, starts: Array, stops: Array, tokenizer: Tokenizer) -> Array:
    """Append the normal form of each distinct word that is not ASCII to the text, and point the word at it."""
    text = bytearray(raw)
    for first, last in spans(len(starts), BATCH):
        lengths = stops[first:last] - starts[first:last]
        joined = kernels.text.join(np.frombuffer(raw, np.uint8), starts[first:last], stops[first:last])
        foreign = first + np.flatnonzero(np.maximum.reduceat(joined, offsets_of(lengths)[:-1]) >= 0x80)
        places = zip(starts[foreign].tolist(), stops[foreign].tolist(), strict=True)
        folded = [tokenizer.fold(raw[start:stop].decode()).encode() for start, stop in places]
        offsets = len(text) + offsets_of(np.array([len(word) for word in folded], np.int64))
        starts[foreign], stops[foreign] = offsets[:-1], offsets[1:]
        text += b"".join(folded)
    return np.frombuffer(text, np.uint8)
