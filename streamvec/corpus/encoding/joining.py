"""One pass of `phrases`: count pairs, choose some, and encode the text again with those joined."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import msgspec
import numpy as np

from streamvec import kernels
from streamvec.corpus.corpus import END_OF_LINE, Corpus, Shards
from streamvec.corpus.encoding import pairs
from streamvec.corpus.encoding.counting import merge_tree
from streamvec.corpus.encoding.pairs import Scoring, keys_of, ranks_in
from streamvec.corpus.encoding.pieces import PIECE_BYTES, Piece, RawPiece, write_piece
from streamvec.corpus.encoding.steps import Steps
from streamvec.corpus.reading.files import InputSummary
from streamvec.corpus.vocabulary import BATCH, Vocabulary
from streamvec.events import Notice
from streamvec.system.arrays import Array, ArrayFile, offsets_of, spans
from streamvec.system.atomic import publishing
from streamvec.system.manifest import digest
from streamvec.text.phrases import Phrases
from streamvec.text.tokenizer import JOINER, MAX_WORD_BYTES, Tokenizer

MOST_PAIRS = 300_000  # of a pass, so that they fit in memory here and in `transform`
PIECE = 1 << 19  # ids, or fewer where words are long
_FILTER_BITS = 22


@dataclass
class Pass:
    steps: Steps
    source: Corpus
    scoring: Scoring | None  # None if it finds no pairs of its own

    def run(self, before: Phrases, kept: Iterator[tuple[str, str]]) -> Path:
        """Build the next corpus inside the work folder, and return where. The `kept` pairs come before any others."""
        steps, shards, vocabulary = self.steps, self.source.shards, self.source.vocabulary
        phrases = before.with_pass(self._chosen(kept))
        table = steps.work / "joined.npy"
        with publishing(table) as draft:
            ArrayFile(draft, "<u8").append(_keys_in(vocabulary, phrases))
        text_bytes = sum(int(batch.counts @ np.diff(batch.offsets)) for batch in vocabulary.batches())
        size = min(PIECE, PIECE_BYTES * shards.length // text_bytes)
        parts = {f"{number:08}": span for number, span in enumerate(spans(shards.length, size))}
        calls = [(steps.work / name, (table, name, shards, vocabulary, *span)) for name, span in parts.items()]
        steps.run("joining", write_joined, calls)
        pieces = [Piece.read(steps.work, name) for name in parts]
        tokenizer = msgspec.structs.replace(self.source.manifest.tokenizer, phrases_digest=digest(phrases.passes))
        return steps.assemble(pieces, tokenizer, phrases, self.source.manifest.overlong_tokens)

    def _chosen(self, kept: Iterator[tuple[str, str]]) -> list[tuple[str, str]]:
        chosen = dict.fromkeys(kept)
        if not self.scoring:
            return list(chosen)
        keys = pairs.strongest_pairs(self._count(self.scoring), self.scoring, MOST_PAIRS + 1)
        found = filter(_is_joinable, _spelled(self.source.vocabulary, keys))
        chosen |= dict.fromkeys(found)
        if max(len(keys), len(chosen)) > MOST_PAIRS:
            message = f"A pass joins at most {MOST_PAIRS:,} pairs, and has left out the weakest beyond those."
            self.steps.progress(Notice(message, warning=True))
        return list(islice(chosen, MOST_PAIRS))

    def _count(self, scoring: Scoring) -> Path:
        steps, shards = self.steps, self.source.shards
        words = scoring.histogram.words_with_at_least(scoring.min_count)
        parts = {f"pairs-{number}": span for number, span in enumerate(spans(shards.length, pairs.PART))}
        calls = [(steps.work / name, (steps.work / name, shards, *span, words)) for name, span in parts.items()]
        steps.run("counting pairs", pairs.count_pairs, calls)
        levels = merge_tree(list(parts))
        for level in levels:
            steps.run("merging pairs", pairs.merge_pairs, [(steps.work / m.name, (steps.work, m)) for m in level])
        return steps.work / levels[-1][0].name


def _spelled(vocabulary: Vocabulary, keys: Array) -> Iterator[tuple[str, str]]:
    for span in spans(len(keys), BATCH):
        ranks, places = np.unique(np.column_stack(ranks_in(keys[slice(*span)])).ravel(), return_inverse=True)
        words = [word.decode() for word in vocabulary.spellings_at(ranks)]
        yield from ((words[left], words[right]) for left, right in places.reshape(-1, 2).tolist())


def _is_joinable(pair: tuple[str, str]) -> bool:
    """Numbers and punctuation make pairs in tables and references, which are seldom phrases."""
    return all(any(map(str.isalpha, word)) for word in pair) and len(JOINER.join(pair).encode()) <= MAX_WORD_BYTES


def _keys_in(vocabulary: Vocabulary, phrases: Phrases) -> Array:
    """The keys of the last pass's pairs, strongest first, but for those with a word that the vocabulary lacks."""
    last = len(phrases.passes) - 1
    ranks = dict.fromkeys(chain.from_iterable(phrases.pairs(last)), END_OF_LINE)
    first = 0
    for batch in vocabulary.batches():
        ranks.update((word, rank) for rank, word in enumerate(batch.decoded(), first) if word in ranks)
        first += len(batch.counts)
    found = np.fromiter(map(ranks.get, chain.from_iterable(phrases.pairs(last))), np.uint32).reshape(-1, 2)
    return keys_of(*found[(found != END_OF_LINE).all(axis=1)].T)


def _strengths(table: Array, keys: Array) -> Array:
    """Each key's place from the end of the table, or 0. Most are not there, which a hash tells sooner than a search."""

    def hashed(values: Array) -> Array:
        return (values * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _FILTER_BITS)).view(np.int64)

    order = np.argsort(table)
    strengths = np.zeros(len(keys), np.int32)
    is_taken = np.zeros(1 << _FILTER_BITS, bool)
    is_taken[hashed(table)] = True
    likely = np.flatnonzero(is_taken[hashed(keys)])
    places = order.take(np.searchsorted(table[order], keys[likely]), mode="clip")
    strengths[likely] = (len(table) - places) * (table[places] == keys[likely])
    return strengths


def write_joined(table: Path, name: str, shards: Shards, vocabulary: Vocabulary, start: int, stop: int) -> None:
    """Write the ids in start..stop as a piece, joined as by `Phrases.join`. A pair goes with its first word."""
    ids, file = shards.read(start - 2, stop + 2), ArrayFile(table, "<u8")
    strength = _strengths(file.read(0, len(file)), keys_of(ids[:-1], ids[1:]))
    joins = (strength[:-2] < strength[1:-1]) & (strength[1:-1] >= strength[2:])  # from the id before `start` on
    first, last = int(joins[0]), stop - start + int(joins[-1])
    ids, joins = ids[2:][first:last], np.append(joins[1:], False)[first:last]

    ranks, places = np.unique(ids, return_inverse=True)
    words = [*(word + b"\0" for word in vocabulary.spellings_at(ranks[ranks != END_OF_LINE])), b"\n"]
    bounds = offsets_of(np.array(list(map(len, words))))
    starts, stops = bounds[places], bounds[places + 1]
    text = kernels.text.join(np.frombuffer(b"".join(words), np.uint8), starts, stops)
    text[np.cumsum(stops - starts)[joins] - 1] = ord(JOINER)
    as_given = Tokenizer.named("whitespace")
    write_piece(table.parent, name, RawPiece(text.tobytes(), False, None), InputSummary(), (as_given, "given", "line"))
