"""Refusing a corpus whose text was not split into words that can be trained on.

Only the manifest and a sample of the tokens are read. Every limit lies far beyond what real text reaches.
"""

from typing import NamedTuple

import numpy as np
import regex

from streamvec.corpus.corpus import END_OF_LINE, Corpus
from streamvec.errors import StreamvecError
from streamvec.text.tokenizer import MAX_WORD_BYTES

_FEWEST_TOKENS_PER_LINE = 1.2  # below this, over 80% of the lines have one word
_MOST_DISTINCT = 0.9  # of the tokens
_ENOUGH_TOKENS = 1000  # in fewer, words need not repeat
_MOST_UNSEGMENTED = 0.5  # of the text's bytes
_RARE = 5  # uses of a word
_PLACES, _IDS = 128, 32  # the sample is this many ids from each of this many places
# Longer than all but a few words of the scripts that put no spaces between them.
_UNSPACED = r"[\p{Han}\p{Hiragana}][\p{Han}\p{Hiragana}\p{Katakana}ー]{5,}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{16,}"
_SPLITTING = "Choose a --tokenizer or --token-pattern that splits the text into words, or from Python give strings"


class _Sampled(NamedTuple):
    word: str
    in_sample: int
    in_corpus: int

    @property
    def size(self) -> int:
        """Its bytes in the sample."""
        return self.in_sample * len(self.word.encode())


def require_trainable(corpus: Corpus) -> None:
    """Raise, naming the cause and the cure, if training on this corpus could only give meaningless vectors."""
    if fault := _fault(corpus):
        raise StreamvecError(f"Cannot train on {corpus.path}: {fault} Then encode it again, with --force.")


def _fault(corpus: Corpus) -> str | None:
    about, sample = corpus.manifest, _sample(corpus)
    unsegmented = [each for each in sample if regex.search(_UNSPACED, each.word)]
    if about.tokenizer.name != "unicode":  # the user has said what a word is, and a long one that recurs is a name
        unsegmented = [each for each in unsegmented if each.in_corpus < _RARE]
    if sum(each.size for each in unsegmented) > _MOST_UNSEGMENTED * sum(each.size for each in sample):
        return (
            "it is Chinese, Japanese, Thai or the like without spaces, so whole phrases became words, such as "
            f"{unsegmented[-1].word!r:.40}. Give --tokenizer icu, which segments it, or if those are your words, "
            "--tokenizer whitespace."
        )
    if about.overlong_tokens > about.tokens:
        return f"most of its tokens were dropped for being over {MAX_WORD_BYTES} bytes long. {_SPLITTING}."
    example = f"{sample[len(sample) // 2].word!r:.60}"
    if about.tokens < _FEWEST_TOKENS_PER_LINE * about.lines:
        return (
            f"nearly every line has one word, such as {example}, and a word is learned from the others on its line. "
            "If the text has a word on each line, give --boundary paragraph. If it is a table, name the --field that "
            f"holds running text. Otherwise its lines were not split. {_SPLITTING}."
        )
    if about.tokens >= _ENOUGH_TOKENS and about.words > _MOST_DISTINCT * about.tokens:
        return (
            f"nearly every token is unique, such as {example} ({about.words:,} distinct among {about.tokens:,}), and "
            "a word is learned from many uses. If these are ids or measurements, name the --field that holds running "
            f"text. Otherwise its lines were not split. {_SPLITTING}."
        )
    return None


def _sample(corpus: Corpus) -> list[_Sampled]:
    """The words at evenly spaced places in the text, most frequent first."""
    shards, vocabulary = corpus.shards, corpus.vocabulary
    starts = range(0, shards.length, max(shards.length // _PLACES, _IDS))
    ids = np.concatenate([shards.read(start, start + _IDS) for start in starts])
    ranks, uses = np.unique(ids[ids != END_OF_LINE], return_counts=True)
    words = map(bytes.decode, vocabulary.spellings_at(ranks))
    counts = (vocabulary.counts.read(rank, rank + 1).item() for rank in ranks.tolist())
    return list(map(_Sampled, words, uses.tolist(), counts))
