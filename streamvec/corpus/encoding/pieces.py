"""Step 1: text is cut into pieces between words, and each becomes ids of its own, with its words counted and sorted."""

import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.corpus.corpus import END_OF_LINE
from streamvec.corpus.reading import wiki
from streamvec.corpus.reading.files import InputSummary
from streamvec.corpus.reading.formats import Boundary, Chunk, unwrapped
from streamvec.corpus.vocabulary import BATCH, Vocabulary, Words
from streamvec.system.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.system.atomic import publishing_once
from streamvec.system.manifest import record_checksums
from streamvec.text.characters import Splitting, characters_of
from streamvec.text.tokenizer import MAX_WORD_BYTES, Tokenizer

PIECE_BYTES = 4 << 20
_OVERLONG = 4096  # characters that make a token too long, however it is normalised
_SUMMARY = "piece.json"


class RawPiece(NamedTuple):
    text: bytes
    markup: bool  # whether it is wiki pages, with NUL after each
    next_source: int | None  # where reading can start again, if the piece ends with a file


def cut_pieces(
    sources: Iterable[Iterable[Chunk]], first: int, count: int, tokenizer: Tokenizer, splitting: Splitting
) -> Iterator[RawPiece]:
    """Cut `sources` into pieces. They are those from number `first` on, of `count`, and each ends with a line end."""
    pending, markup, since_restart = bytearray(), False, 0
    for number, chunks in enumerate(sources, first):
        for chunk in chunks:
            if pending and (chunk.markup != markup or (markup and len(pending) >= PIECE_BYTES // 4)):
                yield RawPiece(bytes(pending), markup, None)  # markup is slow, so its pieces are smaller
                pending = bytearray()
            markup = chunk.markup
            pending += chunk.text + b"\0" if markup else chunk.text
            since_restart += len(chunk.text)
            if len(pending) >= PIECE_BYTES and not markup:
                if end := _last_gap(pending, tokenizer, splitting):
                    yield RawPiece(bytes(memoryview(pending)[:end]), False, None)
                    del pending[:end]
                else:  # all one token, which will be dropped, so its middle is not needed
                    pending = bytearray(pending.decode()[:_OVERLONG].encode())
        if 2 * since_restart >= PIECE_BYTES or number == count - 1:
            yield RawPiece(bytes(pending), markup, number + 1)
            pending, since_restart = bytearray(), 0


def _last_gap(text: bytearray, tokenizer: Tokenizer, splitting: Splitting) -> int:
    """The offset just after a character near the end that no word can span, or 0 if there is none."""
    line_end = text.rfind(b"\n") + 1
    if tokenizer.pattern is not None:
        return line_end or text.rfind(b" ") + 1 or _between_matches(text.decode(), tokenizer)
    if tokenizer.name == "icu":  # whose words are short, so that a cut with no gap spoils only one
        return line_end or text.rfind(b" ") + 1 or _after_gap(text, tokenizer, "unicode") or len(text)
    end = max(text.rfind(b"\0" if splitting == "given" else b" ") + 1, line_end)
    if end > len(text) // 2:
        return end
    return _after_gap(text, tokenizer, splitting)


def _after_gap(text: bytearray, tokenizer: Tokenizer, splitting: Splitting) -> int:
    characters = text.decode()
    gaps = tokenizer.gaps_among(set(characters), splitting)
    end = len(characters[: max(map(characters.rfind, gaps), default=-1) + 1].encode())
    # A list of numbers is cut well before its end, so that what is left of it cannot pass for one number.
    return end or tokenizer.separate_lists(bytes(text)).rfind(b" ", 0, -_OVERLONG) + 1


def _between_matches(text: str, tokenizer: Tokenizer) -> int:
    """An offset at which to cut a long line with no spaces. It avoids the very end, where a match may yet go on."""
    end = max(len(text) - _OVERLONG, 0)
    for match in tokenizer.compiled(any_case=tokenizer.lowercase).finditer(text):
        if match.end() > end:
            end = end if match.start() >= end else match.end() if match.end() < len(text) else match.start()
            break
    return len(text[:end].encode())


class Piece(msgspec.Struct, frozen=True):
    name: str  # its number and the digest of its text
    next_source: int | None
    summary: InputSummary  # of all the reading so far
    tokens: int
    line_ends: int
    overlong_tokens: int
    opens_with_line_end: bool
    closes_with_line_end: bool

    @classmethod
    def read(cls, work: Path, name: str) -> "Piece":
        return msgspec.json.decode((work / name / _SUMMARY).read_bytes(), type=cls)

    @classmethod
    def find(cls, work: Path, name: str) -> "Piece | None":
        return cls.read(work, name) if (work / name / _SUMMARY).exists() else None


def local_ids(folder: Path) -> ArrayFile:
    """The file of a piece's own word ids, two bytes each where that is enough. The largest value marks a line end."""
    return ArrayFile(folder / "ids.npy", "<u2" if len(Vocabulary(folder)) < 2**16 else "<u4")


def select_words(text: Array, starts: Array, stops: Array, counts: Array) -> Words:
    return Words(kernels.text.join(text, starts, stops), offsets_of(stops - starts), counts)


def write_piece(
    work: Path, name: str, cut: RawPiece, summary: InputSummary, how: tuple[Tokenizer, Splitting, Boundary]
) -> Piece:
    if piece := Piece.find(work, name):
        return piece
    tokenizer, splitting, boundary = how
    text = _prose(cut.text, boundary) if cut.markup else cut.text
    ids, words, overlong = tokenize(text, tokenizer, splitting)
    tokens = int(words.counts.sum())
    opens, closes = (END_OF_LINE in end for end in (ids[:1], ids[-1:]))
    piece = Piece(name, cut.next_source, summary, tokens, len(ids) - tokens, overlong, opens, closes)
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


def _found_words(raw: bytes, tokenizer: Tokenizer) -> bytes:
    """The words that a pattern or ICU finds, with NUL after each."""
    found, words = io.BytesIO(), tokenizer.found_words(raw.decode())
    while batch := list(islice(words, BATCH)):
        found.write("\0".join([*batch, ""]).encode())
    return found.getvalue()[:-2]  # without the last line's end, since the next piece may go on with that line


def tokenize(raw: bytes, tokenizer: Tokenizer, splitting: Splitting) -> tuple[Array, Words, int]:
    """The text as indices into its sorted words; those words; and how many tokens were dropped as too long."""
    raw = tokenizer.separate_lists(raw)
    is_found = tokenizer.splitting == "given"
    if is_found:
        raw = _found_words(raw, tokenizer)
    text = np.frombuffer(raw, np.uint8)
    ids, starts, stops = kernels.text.split(text, *characters_of(splitting, tokenizer.rule), END_OF_LINE)
    if not is_found and (tokenizer.lowercase or tokenizer.name == "unicode"):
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
