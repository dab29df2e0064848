"""`compare`: the words that two corpora use differently, and the dimensions that each has gained and lost."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamvec.analysis.usage import LEAST_PARTS, PARTS, PERMUTATIONS, Contexts, Ranked
from streamvec.config.units import MIB
from streamvec.corpus.corpus import Corpus
from streamvec.corpus.encoding.phrases import phrases
from streamvec.errors import StreamvecError, explained, require, require_whole
from streamvec.events import Listener, Notice, Progress, default_listener
from streamvec.store.bands import COMMON
from streamvec.store.file import open_file
from streamvec.store.store import Store
from streamvec.system.arrays import Array, spans
from streamvec.system.atomic import StrPath
from streamvec.system.manifest import kind_of
from streamvec.system.temporary import temporary_folder
from streamvec.workers.local import open_pool
from streamvec.workers.pool import fit_workers, interpreter_bytes, memory_budget

_MOST_WORDS = 200_000  # of each corpus
_LEVEL = 0.05  # the share of a list's words that may be there by chance; for a word that is asked about, its p-value
_FLOOR = 1e-5  # changes that differ by less than this differ by rounding
_SMALL = 200_000  # tokens, below which a corpus's parts are likely to share documents
_DIMS, _TOP_WORDS = 3, 5
_BINS = np.linspace(0, 2, 20_001)  # of the changes that chance gives
_OTHER_BYTES, _LEAST_WORDS = 100 * MIB, 500  # for the lists of words, the tables by rank, and batches


class _Measures(NamedTuple):
    """Each word's change, p-value and dimensions, and what chance gives for all the words together."""

    change: Array
    p_value: Array
    gained: Array
    lost: Array  # dimensions, or -1
    by_chance: Array  # for each bin, how many words' changes fall into it after a permutation, on average


def compare(
    store: StrPath,
    first: StrPath,
    second: StrPath,
    *,
    k: int = 20,
    min_count: int = 50,
    words: str | Iterable[str] = (),
    memory: str | int | None = None,
    progress: Listener | None = None,
) -> dict[str, Any]:
    """The k words whose use differs most from the first corpus to the second, or else the given `words`.

    No word is listed if none differs beyond chance, and otherwise each says whether it does.
    docs/guides/two-periods.md has the method, and docs/commands.md the result's keys.
    """
    first, second = Path(first), Path(second)
    require_whole("-k", k, 0)
    require_whole("--min-count", min_count)
    asked, progress = [words] if isinstance(words, str) else list(words), progress or default_listener
    require(all(isinstance(word, str) for word in asked), f"Give words, not {words!r:.60}.")
    with Store(store) as vectors, ExitStack() as stack, explained(f"compare {first} and {second}"):
        fixed = interpreter_bytes(1) + _OTHER_BYTES + 4 * (vectors.dim + 1) * min(len(vectors), COMMON)
        budget, per_word = memory_budget(memory), 4 * 2 * PARTS * (vectors.dim + 1)
        fit_workers(1, budget, lambda _: fixed + _LEAST_WORDS * per_word)
        corpora = [_opened(path, vectors, stack, memory, progress) for path in (first, second)]
        one, other = (corpus.manifest.tokenizer.without_phrases() for corpus in corpora)
        if not one.has_options_of(other):
            effect = "so words would seem to change only because they were split differently"
            raise StreamvecError(f"{first} and {second} have different tokenizers, {effect}. Encode them alike.")
        chosen = _spelled(asked, corpora) if asked else _shared_words(corpora, min_count)
        counts = np.column_stack([Ranked.of(corpus, chosen).counts for corpus in corpora])
        if asked and not counts.all(axis=1).any():
            absent = (
                f"{w!r} does not occur in {first if n else second}"
                for w, n in zip(chosen, counts[:, 0] == 0, strict=True)
            )
            raise StreamvecError(f"No word can be compared: {'; '.join(islice(absent, 5))}.")
        contexts = Contexts.of(vectors, corpora)
        for path, corpus, found in zip((first, second), corpora, contexts.found, strict=True):
            _check_size(path, corpus.tokens, int(found.counts.sum()), progress)
        with open_pool(1, ["contexts"], progress):
            measures = _measure(contexts, chosen, (budget - fixed) // per_word, progress)

        order = np.argsort(-measures.change, kind="stable")  # which puts NaN last
        beyond = (measures.p_value <= _LEVEL) & (measures.change > _FLOOR) if asked else _discoveries(measures, order)
        compared = int(np.isfinite(measures.change).sum())
        if not compared and not asked:
            raise StreamvecError(f"No word is in {LEAST_PARTS} of the {PARTS} parts of each corpus. Give more text.")
        results = [
            {
                "word": chosen[word],
                "change": None if np.isnan(measures.change[word]) else measures.change.item(word),
                "beyond_chance": beyond.item(word),
                "counts": counts[word].tolist(),
                "gained": _named(vectors, measures.gained[word]),
                "lost": _named(vectors, measures.lost[word]),
            }
            for word in (order if asked else order[: min(k, compared) if beyond.any() else 0]).tolist()
        ]
    return {"compared": compared, "beyond_chance": int(beyond.sum()), "results": results}


def _opened(path: Path, store: Store, stack: ExitStack, memory: str | int | None, progress: Listener) -> Corpus:
    """The corpus, or if it lacks the store's phrases, a temporary copy in which they are joined."""
    corpus, theirs = Corpus(path), open_file(store.path).manifest.tokenizer
    if theirs and not theirs.without_phrases().has_options_of(corpus.manifest.tokenizer.without_phrases()):
        progress(Notice(f"{path} was split with another tokenizer than {store.path}, so fewer words may match.", True))
    if (ours := corpus.manifest.tokenizer.phrases_digest) and ours != (theirs and theirs.phrases_digest):
        if not kind_of(path / "plain"):  # where a build keeps its text without phrases
            effect = "so words would seem to change only because they were joined differently"
            raise StreamvecError(f"{path} has other phrases than {store.path}, {effect}. Give the plain corpus.")
        corpus, ours = Corpus(path / "plain"), None
    if theirs and theirs.phrases_digest and not ours:

        def show_progress(event: Progress | Notice) -> None:
            if isinstance(event, Progress):
                progress(event)

        copy = stack.enter_context(temporary_folder()) / "corpus"
        corpus = phrases(corpus, copy, passes=0, init_from=store, memory=memory, progress=show_progress)
    stack.enter_context(corpus.in_use())
    corpus.verify()
    return corpus


def _check_size(path: StrPath, tokens: int, known: int, progress: Listener) -> None:
    if not (share := known / tokens):
        raise StreamvecError(f"{path} has none of the store's most frequent words, so its uses cannot be measured.")
    if share < 0.5:
        progress(Notice(f"Only {share:.0%} of the tokens of {path} are among the store's most frequent words.", True))
    if tokens < _SMALL:
        effect = "If they are a few long documents, what is peculiar to those will count as beyond chance."
        progress(Notice(f"{path} has only {tokens:,} tokens. {effect}", warning=True))


def _spelled(words: list[str], corpora: list[Corpus]) -> list[str]:
    """Each word as it is given, or else as the first corpus would write it."""
    tokenizer, unique = corpora[0].manifest.tokenizer, list(dict.fromkeys(words))
    is_known = Ranked.of(corpora[0], unique).counts
    return list(dict.fromkeys(w if known else tokenizer.spelling(w) for w, known in zip(unique, is_known, strict=True)))


def _shared_words(corpora: list[Corpus], min_count: int) -> list[str]:
    second = {word for word, _ in corpora[1].vocab(top=_MOST_WORDS, min_count=min_count)}
    if not (words := [word for word, _ in corpora[0].vocab(top=_MOST_WORDS, min_count=min_count) if word in second]):
        raise StreamvecError(f"No word occurs {min_count:,} times in each corpus. Give a lower --min-count.")
    return words


def _measure(contexts: Contexts, words: list[str], most: int, progress: Listener) -> _Measures:
    """The corpora are read once for each `most` words."""
    groups, done = list(spans(len(words), most)), 0
    total = len(groups) * sum(corpus.shards.length for corpus in contexts.corpora)

    def read(ids: int) -> None:
        nonlocal done
        done += ids
        progress(Progress("comparing", done, total, "words"))

    parts, by_chance = [], np.zeros(len(_BINS))
    for uses in chain.from_iterable(contexts.uses(words[start:stop], read) for start, stop in groups):
        true, permuted = np.hsplit(uses.changes(), [1])
        gains = uses.gains() * np.isfinite(true)
        p_value = (1 + (permuted >= true - _FLOOR).sum(axis=1)) / (1 + np.isfinite(permuted).sum(axis=1))
        parts.append((true[:, 0].copy(), p_value, _largest(gains), _largest(-gains)))
        by_chance += np.bincount(_bin_of(permuted[permuted > 0]), minlength=len(_BINS)) / PERMUTATIONS
    return _Measures._make([*map(np.concatenate, zip(*parts, strict=True)), by_chance])


def _bin_of(values: Array) -> Array:
    return (np.nan_to_num(values) / _BINS[1]).astype(int).clip(0, len(_BINS) - 1)


def _largest(values: Array) -> Array:
    dims = np.argsort(-values, axis=1)[:, :_DIMS]
    return np.where(np.take_along_axis(values, dims, axis=1) > 0, dims, -1)


def _discoveries(measures: _Measures, order: Array) -> Array:
    """A mask of the longest list of the most changed words whose false discovery rate is within the level."""
    change = measures.change[order]
    expected = np.cumsum(measures.by_chance[::-1])[::-1][_bin_of(change)]
    passing = np.flatnonzero((expected <= _LEVEL * np.arange(1, len(order) + 1)) & (change > _FLOOR))
    mask = np.zeros(len(order), bool)
    mask[order[: passing.max(initial=-1) + 1]] = True
    return mask


def _named(store: Store, dims: Array) -> list[dict[str, Any]]:
    return [
        {"dim": dim, "name": store.names.get(dim), "words": [word for word, _ in store.top_words(dim, _TOP_WORDS)]}
        for dim in dims[dims >= 0].tolist()
    ]
