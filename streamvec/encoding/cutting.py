"""Cutting the input into pieces of bounded size, between words."""

from collections.abc import Iterator
from typing import NamedTuple

from streamvec.encoding.sources import read_text
from streamvec.tokenizer import CONNECTOR, LINE_END, SEPARATOR, Tokenizer, character_classes

PIECE_BYTES = 4 << 20
_OVERLONG = 4096  # characters that make a token too long, however it is normalised


class Cut(NamedTuple):
    text: bytes
    next_source: int | None  # where reading can start again, if the piece ends with a file


def cut_pieces(sources: list[str], first: int, tokenizer: Tokenizer) -> Iterator[Cut]:
    pending, since_restart = bytearray(), 0
    for number in range(first, len(sources)):
        for chunk in read_text(sources[number]):
            pending += chunk
            since_restart += len(chunk)
            if len(pending) >= PIECE_BYTES:
                if end := _last_gap(pending, tokenizer):
                    yield Cut(bytes(memoryview(pending)[:end]), None)
                    del pending[:end]
                else:  # all one token, which will be dropped, so its middle is not needed
                    pending = bytearray(pending.decode()[:_OVERLONG].encode())
        pending += b"\n"
        if 2 * since_restart >= PIECE_BYTES or number == len(sources) - 1:
            yield Cut(bytes(pending), number + 1)
            pending, since_restart = bytearray(), 0


def _last_gap(text: bytearray, tokenizer: Tokenizer) -> int:
    """The end of a late character that no word can span, or 0 if there is none."""
    if (end := max(text.rfind(b" "), text.rfind(b"\n")) + 1) > len(text) // 2:
        return end
    characters, classes = text.decode(), character_classes(tokenizer.name)
    stable = [c for c in set(characters) if tokenizer.clean(c) == c]
    connectors = [c for c in stable if classes[ord(c)] == CONNECTOR]
    gaps = [c for c in stable if classes[ord(c)] in (SEPARATOR, LINE_END)] + [
        a + b for a in connectors for b in connectors
    ]
    return len(characters[: max(map(characters.rfind, gaps), default=-1) + 1].encode())
