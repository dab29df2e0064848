"""The two kinds of input, files and texts from Python, as pieces."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from streamvec.decoding import BROKEN
from streamvec.encoding.cutting import Cut, cut_pieces
from streamvec.encoding.reading import Chunk, Reading
from streamvec.encoding.records import require_fields
from streamvec.encoding.sources import signature
from streamvec.encoding.tally import Tally
from streamvec.errors import SettingError, StreamvecError, require
from streamvec.streams import source_name
from streamvec.tokenizer import Splitting, Tokenizer

_WORDS = 4096  # of a token list, in a chunk


@dataclass
class Input:
    tokenizer: Tokenizer
    reading: Reading
    splitting: Splitting
    tally: Tally = field(default_factory=Tally)

    def signature(self) -> str | None:
        """A value that changes when the input does, or None if only reading can tell."""
        return None

    def cuts(self, first_source: int, scratch: Path) -> Iterator[Cut]:
        raise NotImplementedError

    def no_words(self) -> StreamvecError:
        raise NotImplementedError


@dataclass(kw_only=True)
class Files(Input):
    sources: list[str]

    def signature(self) -> str | None:
        return signature(self.sources)

    def cuts(self, first_source: int, scratch: Path) -> Iterator[Cut]:
        sources = (self.reading.chunks(source, scratch, self.tally) for source in self.sources[first_source:])
        yield from cut_pieces(sources, first_source, len(self.sources), self.tokenizer, self.splitting)
        require_fields(self.reading.fields, self.tally)

    def no_words(self) -> StreamvecError:
        others = f" and {len(self.sources) - 1:,} other files" if len(self.sources) > 1 else ""
        matching = " that match --token-pattern" if self.tokenizer.pattern else ""
        case = " It sees lower case, unless you give --keep-case." if matching and self.tokenizer.lowercase else ""
        return StreamvecError(f"There are no words{matching} in {source_name(self.sources[0])}{others}.{case}")


@dataclass(kw_only=True)
class Texts(Input):
    texts: Iterator[Any]
    lists: bool  # of words, rather than strings
    as_given: bool  # their words are not tokenised again

    @staticmethod
    def peek(texts: Iterable[str | Sequence[str]]) -> tuple[Iterator[Any], bool]:
        """The texts again, and whether they are lists of words."""
        one = isinstance(texts, str | bytes | os.PathLike)
        require(not one, "encode_texts takes many texts: give encode_texts([text]), or for a file call encode(path).")
        table = isinstance(texts, Mapping) or hasattr(texts, "columns")
        require(not table, 'encode_texts takes texts, not a table: give one column, as in encode_texts(table["text"]).')
        require(isinstance(texts, Iterable), f"encode_texts takes strings or lists of words, not {texts!r:.60}.")
        first = next(rest := iter(texts), "")
        return chain([first], rest), not isinstance(first, str)

    def cuts(self, first_source: int, scratch: Path) -> Iterator[Cut]:
        checked = (self._checked(text, number) for number, text in enumerate(self.texts, 1))
        chunks = _given(checked) if self.as_given else self.reading.documents(checked)
        return cut_pieces([chunks], 0, 1, self.tokenizer, self.splitting)

    def _checked(self, text: Any, number: int) -> str:
        """A list's words are joined by NUL if they are to stay as they are, and otherwise by spaces."""
        if isinstance(text, Mapping):
            raise SettingError(f'Text {number:,} is a dict. Give encode_texts(record["text"] for record in records).')
        if isinstance(text, os.PathLike):
            raise SettingError(f"Text {number:,} is a path. To read files, call encode.")
        try:
            if isinstance(text, str) == self.lists:
                raise TypeError
            text = ("\0" if self.as_given else " ").join(text) if self.lists else text
        except TypeError:
            raise SettingError(
                f"Text {number:,} is {text!r:.60}. encode_texts takes either strings or lists of strings, not a mix."
            ) from None
        if not text.isascii() and BROKEN.search(text):
            raise StreamvecError(f"Text {number:,} holds a lone surrogate: it was decoded with the wrong encoding.")
        return text

    def no_words(self) -> StreamvecError:
        return StreamvecError("There are no words in the texts. If they come from a generator, is it used up?")


def _given(lines: Iterable[str]) -> Iterator[Chunk]:
    """A word may hold spaces, but one that is only white space goes, as a parser's tokens for line breaks do."""
    for line in lines:
        words = line.replace("\n", " ").replace("\r", " ").split("\0")
        for start in range(0, len(words), _WORDS):
            yield Chunk(
                "\0".join([*(word for word in words[start : start + _WORDS] if word.strip(" \t\f\v")), ""]).encode()
            )
        yield Chunk(b"\n")
