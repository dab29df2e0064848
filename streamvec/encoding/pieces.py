"""Step 1: a piece of text becomes ids of its own, with its words counted and in byte order."""

import io
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import regex

from streamvec import kernels
from streamvec.corpus.shards import END_OF_LINE
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.encoding.cutting import RawPiece
from streamvec.files.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.files.atomic import publishing_once
from streamvec.files.manifest import record_checksums
from streamvec.reading import wiki
from streamvec.reading.formats import Boundary, unwrapped
from streamvec.reading.summary import InputSummary
from streamvec.text.tokenizer import MAX_WORD_BYTES, Splitting, Tokenizer, character_classes

_SUMMARY = "piece.json"
# Longer than all but a few words of the scripts that put no spaces between them.
_UNSPACED = r"[\p{Han}\p{Hiragana}][\p{Han}\p{Hiragana}\p{Katakana}ー]{5,}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{16,}"


class Piece(msgspec.Struct, frozen=True):
    name: str  # its number and the digest of its text
    next_source: int | None
    summary: InputSummary  # of all the reading so far
    size: int
    unsegmented: float  # the share of its text that has no spaces between words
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
    """The file of a piece's own word ids, two bytes each where that is enough. The largest value marks a line end."""
    return ArrayFile(folder / "ids.npy", "<u2" if len(Vocabulary(folder)) < 2**16 else "<u4")


def select_words(text: Array, starts: Array, stops: Array, counts: Array) -> Words:
    return Words(kernels.text.join(text, starts, stops), offsets_of(stops - starts), counts)


def write_piece(
    work: Path,
    name: str,
    cut: RawPiece,
    summary: InputSummary,
    tokenizer: Tokenizer,
    splitting: Splitting,
    boundary: Boundary,
) -> Piece:
    if piece := Piece.find(work, name):
        return piece
    text = _prose(cut.text, boundary) if cut.markup else cut.text
    ids, words, overlong = tokenize(text, tokenizer, splitting)
    tokens, unsegmented = int(words.counts.sum()), 0.0 if splitting == "given" else _unsegmented(text)
    opens, closes = (END_OF_LINE in end for end in (ids[:1], ids[-1:]))
    piece = Piece(
        name, cut.next_source, summary, len(text), unsegmented, tokens, len(ids) - tokens, overlong, opens, closes
    )
    with publishing_once(work / name) as draft:
        Vocabulary.create(draft).append(words)
        local_ids(draft).append(ids)
        (draft / _SUMMARY).write_bytes(msgspec.json.encode(piece))
        record_checksums(draft)
    return piece


def _prose(pages: bytes, boundary: Boundary) -> bytes:
    texts = (wiki.prose(page).replace("\0", " ") for page in pages.decode().split("\0"))
    return "".join(f"{unwrapped(text) if boundary == 'paragraph' else text}\n" for text in texts).encode(
        errors="replace"
    )


def _unsegmented(text: bytes) -> float:
    """Estimate, from a few samples, the share of the text that has no spaces between its words."""
    sample = b" ".join(text[start : start + 2048] for start in range(0, len(text), len(text) // 8 + 2048))
    runs = regex.findall(_UNSPACED, sample.decode(errors="ignore"))
    return sum(len(run.encode()) for run in runs) / max(len(sample), 1)


def _matches(raw: bytes, tokenizer: Tokenizer) -> bytes:
    """The words that a user's pattern finds, with NUL after each."""
    found, pattern = io.BytesIO(), tokenizer.compiled()
    for number, line in enumerate(tokenizer.normalize(raw.decode()).split("\n")):
        found.write(b"\n" * (number > 0))
        words = (match[0] for match in pattern.finditer(line))
        while batch := list(islice(words, BATCH)):
            found.write("\0".join([*batch, ""]).encode())
    return found.getvalue()


def tokenize(raw: bytes, tokenizer: Tokenizer, splitting: Splitting) -> tuple[Array, Words, int]:
    """The text as indices into its sorted words; those words; and how many tokens were dropped as too long."""
    if tokenizer.pattern is not None:
        raw = _matches(raw, tokenizer)
    text = np.frombuffer(raw, np.uint8)
    ids, starts, stops = kernels.text.split(text, character_classes(splitting), END_OF_LINE)
    if tokenizer.pattern is None and (tokenizer.lowercase or tokenizer.name == "unicode"):
        text, starts, stops = _normalized(text, starts, stops, tokenizer)

    fits = stops - starts <= MAX_WORD_BYTES
    places = np.full(len(fits), -1)
    starts, stops = starts[fits], stops[fits]
    distinct, places[fits] = kernels.text.sort_distinct(text, starts, stops)
    found, counts = np.count_nonzero(ids != END_OF_LINE), np.zeros(len(distinct), np.int64)
    ids = kernels.text.renumber(ids, places, counts, END_OF_LINE)
    return ids, select_words(text, starts[distinct], stops[distinct], counts), int(found - counts.sum())


def _normalized(text: Array, starts: Array, stops: Array, tokenizer: Tokenizer) -> tuple[Array, Array, Array]:
    """The same words in their normal forms, which may be alike. Only those that are not ASCII need decoding."""
    joined, offsets = kernels.text.join(text, starts, stops), offsets_of(stops - starts)
    raw, starts, stops = joined.tobytes(), offsets[:-1].copy(), offsets[1:]
    foreign = np.flatnonzero(np.maximum.reduceat(joined, starts) >= 0x80)
    normal = bytearray(raw.lower() if tokenizer.lowercase else raw)
    for first, last in spans(len(foreign), BATCH):
        words = foreign[first:last]
        lines = b"\n".join(map(raw.__getitem__, map(slice, starts[words].tolist(), stops[words].tolist())))
        lines = tokenizer.normalize(lines.decode()).encode() + b"\n"
        stops[words] = len(normal) + np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))
        starts[words] = np.append(len(normal), stops[words[:-1]] + 1)
        normal += lines
    return np.frombuffer(normal, np.uint8), starts, stops
