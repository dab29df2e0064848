"""The two kinds of input, files and texts from Python, and the record of what a corpus was made from."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import msgspec

from streamvec.corpus.encoding import pieces
from streamvec.corpus.encoding.pieces import RawPiece, cut_pieces
from streamvec.corpus.reading.files import UNWANTED, InputSummary, signature
from streamvec.corpus.reading.formats import Chunk, ReadOptions
from streamvec.errors import SettingError, StreamvecError, require
from streamvec.system.atomic import publishing
from streamvec.text.characters import Splitting
from streamvec.text.streams import BROKEN, source_name
from streamvec.text.tokenizer import Tokenizer
from streamvec.text.tokens import TokenCheck, token_list

_WORDS = 4096  # the most words of a token list that go in one chunk
ORIGIN_FILE = "origin.json"


@dataclass
class Input:
    tokenizer: Tokenizer
    reading: ReadOptions
    splitting: Splitting
    summary: InputSummary = field(default_factory=InputSummary)
    prefix: str = ""  # of its pieces' names

    def signature(self) -> str | None:
        """A value that changes when the input does, or None if only reading can tell."""
        return None

    def cuts(self, first_source: int, scratch: Path) -> Iterator[RawPiece]:
        raise NotImplementedError

    def require_fields(self) -> None:
        """Raise if no record had one of the fields. Call this once everything has been read."""
        self.reading.require_fields(self.summary)

    def no_words(self) -> StreamvecError:
        raise NotImplementedError


@dataclass(kw_only=True)
class Files(Input):
    sources: list[str]

    def signature(self) -> str | None:
        return signature(self.sources)

    def cuts(self, first_source: int, scratch: Path) -> Iterator[RawPiece]:
        sources = (self.reading.chunks(source, scratch, self.summary) for source in self.sources[first_source:])
        return cut_pieces(sources, first_source, len(self.sources), self.tokenizer, self.splitting)

    @cached_property
    def size(self) -> int:
        return sum(map(os.path.getsize, self.sources))

    def batch_starts(self, first: int) -> list[int]:
        """Group the files from number `first` on into batches, each of which fills at least one piece."""
        starts, room = [], 0
        for number, source in enumerate(self.sources[first:], first):
            if room <= 0:
                starts.append(number)
                room = pieces.PIECE_BYTES
            room -= os.path.getsize(source)
        return starts

    def split(self, starts: list[int]) -> list["Files"]:
        """The files before the first batch, and then each batch."""
        batches = (
            replace(self, sources=self.sources[start:stop], summary=InputSummary(), prefix=f"files-{start}-")
            for start, stop in pairwise([*starts, None])
        )
        return [replace(self, sources=self.sources[: starts[0]]), *batches]

    def absolute(self) -> "Files":
        """The same files, under paths that another machine can follow."""
        return replace(self, sources=[str(Path(source).absolute()) for source in self.sources])

    def no_words(self) -> StreamvecError:
        left_out = self.summary.skipped.get(UNWANTED)
        if left_out and not self.summary.fields_read:
            return StreamvecError(
                f"--where leaves out all {left_out:,} records. With =, give a whole value, in its case."
            )
        others = f" and {len(self.sources) - 1:,} other files" if len(self.sources) > 1 else ""
        matching = " that match --token-pattern" if self.tokenizer.pattern else ""
        case = " It sees lower case, unless you give --keep-case." if matching and self.tokenizer.lowercase else ""
        return StreamvecError(f"There are no words{matching} in {source_name(self.sources[0])}{others}.{case}")


@dataclass(kw_only=True)
class Texts(Input):
    texts: Iterator[Any]
    lists: bool  # whether the texts are lists of words, rather than strings
    as_given: bool  # whether their words are not tokenised again
    check: TokenCheck = field(default_factory=TokenCheck)

    @staticmethod
    def peek(texts: Iterable[str | Sequence[str]]) -> tuple[Iterator[Any], bool]:
        """An iterator over all the texts, and whether they are lists of words, judging by the first."""
        one = isinstance(texts, str | bytes | os.PathLike)
        require(not one, "encode_texts takes many texts: give encode_texts([text]), or for a file call encode(path).")
        table = isinstance(texts, Mapping) or hasattr(texts, "columns")
        require(not table, 'encode_texts takes texts, not a table: give one column, as in encode_texts(table["text"]).')
        require(isinstance(texts, Iterable), f"encode_texts takes strings or lists of words, not {texts!r:.60}.")
        rest = iter(texts)
        first = next(rest, "")
        return chain([first], rest), not isinstance(first, str)

    def cuts(self, first_source: int, scratch: Path) -> Iterator[RawPiece]:
        checked = (self._checked(text, number) for number, text in enumerate(self.texts, 1))
        chunks = _given(checked) if self.as_given else self.reading.documents(checked)
        return cut_pieces([chunks], 0, 1, self.tokenizer, self.splitting)

    def _checked(self, text: Any, number: int) -> str:
        """Check a text and return it as a string. Words are joined by NUL to stay as given, or else by spaces."""
        if isinstance(text, Mapping):
            raise SettingError(f'Text {number:,} is a dict. Give encode_texts(record["text"] for record in records).')
        if isinstance(text, os.PathLike):
            raise SettingError(f"Text {number:,} is a path. To read files, call encode.")
        try:
            if isinstance(text, str) == self.lists:
                raise TypeError
            if self.lists:
                words = token_list(text)
                text = ("\0" if self.as_given else " ").join(words)
                self.check.add(words if self.as_given else [])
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
    """Chunk lines of NUL-separated words. A word may hold spaces; blank ones (a parser's line breaks) are dropped."""
    for line in lines:
        words = line.replace("\n", " ").replace("\r", " ").split("\0")
        for start in range(0, len(words), _WORDS):
            kept = [word for word in words[start : start + _WORDS] if word.strip(" \t\f\v")]
            yield Chunk("\0".join([*kept, ""]).encode())
        yield Chunk(b"\n")


class Origin(msgspec.Struct):
    """What a corpus was made from. It is kept apart from the manifest, which depends on the words alone."""

    tokenizer: Tokenizer
    reading: ReadOptions
    signature: str | None
    pieces: list[str] = []
    summary: InputSummary = msgspec.field(default_factory=InputSummary, name="tally")
    batches: list[int] = []  # the first file of each, if a cluster has read them

    def write(self, folder: Path) -> None:
        with publishing(folder / ORIGIN_FILE) as draft:
            draft.write_bytes(msgspec.json.encode(self, order="deterministic"))
