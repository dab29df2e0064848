"""From an input to a corpus: reading it into pieces, which `steps` then puts together.

This process reads the text, and the workers tokenise it. On a cluster, workers also read batches of whole files.
"""

import copy
import os
import re
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, cast

import xxhash

from streamvec.corpus.encoding.inputs import Files, Input, Origin
from streamvec.corpus.encoding.pieces import Piece, RawPiece, write_piece
from streamvec.corpus.encoding.steps import Steps, begin_work, out_of_time
from streamvec.corpus.reading.files import sizes_and_times
from streamvec.events import Notice, Progress
from streamvec.system.atomic import discard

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
        name = _name(batch, number, cut)
        advanced |= not (work / name).exists()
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
        draft = self.steps.assemble(pieces, self.origin.tokenizer)
        self.origin.write(draft)
        return draft

    def _tokenize(self) -> list[Piece]:
        parts = self._parts()
        pieces = {part.prefix: self._left_by(part) for part in parts}
        self._report(chain(*pieces.values()))
        if self.steps.pool.is_remote and self.origin.batches:
            self._read_by_workers(cast(list[Files], parts[1:]), pieces)
        self._read_here(parts, pieces)
        self.input.summary = parts[0].summary
        for part in parts[1:]:
            self.input.summary.add(part.summary)
        return list(chain(*pieces.values()))

    def _parts(self) -> Sequence[Input]:
        """The input as it is, or in batches if this is a cluster or an earlier attempt was on one."""
        input, in_batches = self.input, self.steps.pool.is_remote or any(self._earlier)
        if in_batches and isinstance(input, Files) and self.origin.signature:
            starts = input.batch_starts(_next_source(self._left_by(input)))
            if len(starts) > 1:
                self.origin.batches = starts
                return input.split(starts)
        return [input]

    def _read_here(self, parts: Sequence[Input], pieces: dict[str, list[Piece]]) -> None:
        """Read what the `pieces`, by their part's prefix, do not hold yet."""
        work = self.steps.work
        owners = deque[list[Piece]]()
        finished = False

        def calls() -> Iterator[tuple[Any, ...]]:
            nonlocal finished
            for part in parts:
                if own := pieces[part.prefix]:
                    part.summary = copy.deepcopy(own[-1].summary)
                for number, cut in enumerate(part.cuts(_next_source(own), work), len(own)):
                    name = _name(part, number, cut)
                    if not (work / name).exists() and not self.steps.may_start():
                        return
                    owners.append(own)
                    yield _arguments(work, part, name, cut)
            finished = True

        for piece in self.steps.pool.map(write_piece, calls()):
            owners.popleft().append(piece)
            self._report([piece])
        if not finished:
            raise out_of_time()

    def _read_by_workers(self, batches: list[Files], pieces: dict[str, list[Piece]]) -> None:
        """Complete the `pieces` of the batches, but not of those that would keep one worker busy for too long."""
        steps, hidden, read = self.steps, False, False
        largest = sum(batch.size for batch in batches) / min(steps.pool.size, _MOST_SHARES)
        due = [
            each for each in batches if each.size <= largest and _next_source(pieces[each.prefix]) < len(each.sources)
        ]
        for earlier in steps.work.glob(".attempt-*"):
            earlier.unlink()
        attempt = steps.work / f".attempt-{secrets.token_hex(4)}"
        attempt.touch()
        until = time.time() + steps.deadline.left
        started = takewhile(lambda _: steps.may_start(), due)
        calls = ((steps.work, each.absolute(), sizes_and_times(each.sources), attempt, until) for each in started)
        try:
            for found, batch in zip(steps.pool.map(read_batch, calls), due, strict=False):
                if found:
                    self._report(found[len(pieces[batch.prefix]) :])
                    pieces[batch.prefix] = found
                hidden |= not found
                read |= bool(found)
        finally:
            attempt.unlink(missing_ok=True)
        steps.advanced = read
        if hidden:
            steps.progress(Notice("The workers cannot see all the input files, so this process reads those."))

    def _report(self, pieces: Iterable[Piece]) -> None:
        if tokens := sum(piece.tokens for piece in pieces):
            self._tokens += tokens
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
