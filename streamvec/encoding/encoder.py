"""From an input to a corpus: reading it into pieces, which `steps` then puts together.

This process reads the text, and the workers tokenise it. On a cluster, workers also read batches of whole files.
"""

import copy
import os
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import xxhash

from streamvec.encoding.inputs import Files, Input, Origin
from streamvec.encoding.pieces import Piece, RawPiece, write_piece
from streamvec.encoding.steps import Steps, begin_work, out_of_time
from streamvec.events import Progress
from streamvec.files.atomic import discard
from streamvec.reading.files import sizes_and_times

_UNSEGMENTED = 0.05  # warn if more than this share of the text has no spaces between words
_MOST_SHARES = 8  # about as many workers as one reading process can keep busy


def piece_names(input: Input, origin: Origin, scratch: Path) -> Iterator[str]:
    """The names that the input's pieces get when it is read in the batches of `origin`."""
    parts = input.split(origin.batches) if origin.batches and isinstance(input, Files) else [input]
    return (_name(part, *numbered) for part in parts for numbered in enumerate(part.cuts(0, scratch)))


def _name(input: Input, number: int, cut: RawPiece) -> str:
    return f"{input.prefix}{number:08}-{xxhash.xxh3_128_hexdigest(cut.text, cut.markup)}"


def _arguments(work: Path, input: Input, name: str, cut: RawPiece) -> tuple[Any, ...]:
    """Those of `write_piece`."""
    return work, name, cut, copy.deepcopy(input.summary), (input.tokenizer, input.splitting, input.reading.boundary)


def read_batch(work: Path, batch: Files, seen: object, attempt: Path, until: float) -> list[Piece] | None:
    """Read and tokenise whole files. Return None if this machine does not see them as the command has `seen` them.

    It stops at the clock time `until`, or when the file `attempt` is gone, since Dask cannot interrupt a task.
    """
    if seen is None or sizes_and_times(batch.sources) != seen:
        return None
    pieces, advanced = [], False
    for number, cut in enumerate(batch.cuts(0, work)):
        if not attempt.exists() or (advanced and time.time() > until):
            raise out_of_time()
        advanced |= not (work / (name := _name(batch, number, cut))).exists()
        pieces.append(write_piece(*_arguments(work, batch, name, cut)))
    return pieces


@dataclass
class Encoder:
    steps: Steps
    input: Input
    origin: Origin
    _tokens: int = 0  # read so far

    def run(self) -> Path:
        """Build the corpus inside the work folder, and return where."""
        begin_work(self.steps.work, self.origin)
        self.steps.discard_damaged()
        pieces = self._tokenize()
        self.input.require_fields()
        self.steps.progress(Progress("reading", self._tokens, self._tokens, "words"))
        if not self._tokens:
            discard(self.steps.work)
            raise self.input.no_words()
        self.origin.pieces, self.origin.summary = [piece.name for piece in pieces], self.input.summary
        unsegmented = sum(piece.unsegmented * piece.size for piece in pieces)
        self.origin.unsegmented = unsegmented > _UNSEGMENTED * sum(piece.size for piece in pieces)
        self.origin.write(draft := self.steps.assemble(pieces, self.origin.tokenizer))
        return draft

    def _tokenize(self) -> list[Piece]:
        input, left = self.input, self._left_by(self.input)
        if not (self.steps.pool.is_remote and isinstance(input, Files) and self.origin.signature):
            return self._read_here(input, left)
        if len(starts := input.batch_starts(_next_source(left))) < 2:
            return self._read_here(input, left)
        self.origin.batches, (_, *batches) = starts, input.split(starts)
        self._count(left, into=input)
        found = self._read_by_workers(batches)
        for batch in batches:
            left += found.get(batch.prefix) or self._read_here(batch, self._left_by(batch))
            input.summary.add(left[-1].summary)
        return left

    def _read_here(self, input: Input, pieces: list[Piece]) -> list[Piece]:
        """Read what comes after the `pieces` of an earlier attempt, and return all."""
        work, first_source, first_number, finished = self.steps.work, _next_source(pieces), len(pieces), False

        def calls() -> Iterator[tuple[Any, ...]]:
            nonlocal finished
            for number, cut in enumerate(input.cuts(first_source, work), first_number):
                if not (work / (name := _name(input, number, cut))).exists() and not self.steps.may_start():
                    return
                yield _arguments(work, input, name, cut)
            finished = True

        self._count(pieces, into=input)
        for piece in self.steps.pool.map(write_piece, calls()):
            pieces.append(piece)
            self._count([piece])
        if not finished:
            raise out_of_time()
        return pieces

    def _read_by_workers(self, batches: list[Files]) -> dict[str, list[Piece] | None]:
        """The pieces by their batch's prefix. It leaves out batches that are done, and any too large for one worker."""
        steps, found = self.steps, {}
        largest = sum(batch.size for batch in batches) / min(steps.pool.size, _MOST_SHARES)
        due = [
            each for each in batches if each.size <= largest and _next_source(self._left_by(each)) < len(each.sources)
        ]
        for earlier in steps.work.glob(".attempt-*"):
            earlier.unlink()
        (attempt := steps.work / f".attempt-{secrets.token_hex(4)}").touch()
        until = time.time() + steps.deadline.left
        started = takewhile(lambda _: steps.may_start(), due)
        calls = ((steps.work, each, sizes_and_times(each.sources), attempt, until) for each in started)
        try:
            for pieces, batch in zip(steps.pool.map(read_batch, calls), due, strict=False):
                found[batch.prefix] = pieces
                self._count(pieces or [])
        finally:
            attempt.unlink(missing_ok=True)
        steps.advanced = any(found.values())
        return found

    def _count(self, pieces: list[Piece], into: Input | None = None) -> None:
        """Report these pieces as read. An input that goes on from them takes their summary."""
        if pieces:
            if into:
                into.summary = copy.deepcopy(pieces[-1].summary)
            self._tokens += sum(piece.tokens for piece in pieces)
            self.steps.progress(Progress("reading", self._tokens, None, "words"))

    def _left_by(self, input: Input) -> list[Piece]:
        """The pieces of the files that an earlier attempt finished, which need not be read again.

        Its other pieces, and all pieces of streams, are known again by their text.
        """
        pieces: list[Piece] = []
        for number, name in enumerate(self._earlier.get(input.prefix, [])):
            if not name.startswith(f"{input.prefix}{number:08}-"):
                break
            pieces.append(Piece.read(self.steps.work, name))
        while pieces and pieces[-1].next_source is None:
            pieces.pop()
        return pieces

    @cached_property
    def _earlier(self) -> dict[str, list[str]]:
        """The names of an earlier attempt's pieces in order, by their prefix."""
        names = defaultdict(list)
        for name in sorted(os.listdir(self.steps.work)) if self.origin.signature else ():
            if match := re.fullmatch(r"(files-\d+-)?\d{8}-\w+", name):
                names[match[1] or ""].append(name)
        return names


def _next_source(pieces: list[Piece]) -> int:
    return (pieces[-1].next_source or 0) if pieces else 0
