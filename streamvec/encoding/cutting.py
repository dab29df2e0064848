"""Cutting text into pieces of bounded size, between words."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamvec.reading.formats import Chunk
from streamvec.text.tokenizer import CONNECTOR, LINE_END, SEPARATOR, Splitting, Tokenizer, character_classes

PIECE_BYTES = 4 << 20
_OVERLONG = 4096  # characters that make a token too long, however it is normalised


class RawPiece(NamedTuple):
    text: bytes
    markup: bool  # whether it is wiki pages, with NUL after each
    next_source: int | None  # where reading can start again, if the piece ends with a file


def cut_pieces(
    sources: Iterable[Iterable[Chunk]], first: int, count: int, tokenizer: Tokenizer, splitting: Splitting
) -> Iterator[RawPiece]:
    """RawPiece `sources` into pieces. They are those from number `first` on, of `count`, and each ends with a line end."""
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
    if (end := max(text.rfind(b"\0" if splitting == "given" else b" ") + 1, line_end)) > len(text) // 2:
        return end
    characters, classes = text.decode(), character_classes(splitting)
    stable = [c for c in set(characters) if tokenizer.clean(c) == c]
    connectors = [c for c in stable if classes[ord(c)] == CONNECTOR]
    gaps = [c for c in stable if classes[ord(c)] in (SEPARATOR, LINE_END)]
    gaps += [a + b for a in connectors for b in connectors]
    return len(characters[: max(map(characters.rfind, gaps), default=-1) + 1].encode())


def _between_matches(text: str, tokenizer: Tokenizer) -> int:
    """An offset at which to cut a long line with no spaces. It avoids the very end, where a match may yet go on."""
    end = max(len(text) - _OVERLONG, 0)
    for match in tokenizer.compiled(any_case=tokenizer.lowercase).finditer(text):
        if match.end() > end:
            end = end if match.start() >= end else match.end() if match.end() < len(text) else match.start()
            break
    return len(text[:end].encode())
