"""What subsampling and the noise make of a word's count. All models share this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamvec.corpus.vocabulary import CountHistogram
from streamvec.system.arrays import Array

COMMON_WORDS = 30_000
NOISE_POWER = 0.75
_OFTEN = 500  # times in an epoch


@dataclass(frozen=True)
class Frequencies:
    histogram: CountHistogram  # of the run's words
    sample: float

    @property
    def words(self) -> int:
        return self.histogram.words

    def counts(self, start: int, stop: int) -> Array:
        """Those of the words with these ranks."""
        part = self.histogram.between(start, stop)
        return np.repeat(part.counts, part.sizes)

    def keep_chance(self, counts: Array) -> Array:
        """min(1, sqrt(t/f) + t/f) for a word of relative frequency f."""
        ratio = self.sample * self.histogram.tokens / counts
        return np.minimum(np.sqrt(ratio) + ratio, 1) if self.sample else np.ones(len(counts))

    def kept(self, counts: Array) -> Array:
        return counts * self.keep_chance(counts)

    def noise(self, counts: Array) -> Array:
        """p_noise, which is proportional to count^0.75."""
        return counts**NOISE_POWER / float(self.histogram.counts**NOISE_POWER @ self.histogram.sizes)

    def noise_table(self) -> Array:
        """p_noise of every word."""
        return np.repeat(self.noise(self.histogram.counts), self.histogram.sizes)

    def first(self, words: int) -> "Frequencies":
        """Those of the most frequent words, as if the others were not in the vocabulary."""
        return Frequencies(self.histogram.between(0, words), self.sample)

    def density_of_first(self, words: int) -> float:
        """The non-zeros of the most frequent words' vectors, over those of all words.

        Under one threshold, a word's non-zeros are close to proportional to log(1 + count)^1.5.
        """
        parts = self.histogram.between(0, words), self.histogram
        first, every = (np.average(np.log1p(part.counts) ** 1.5, weights=part.sizes) for part in parts)
        return float(first / every)

    def kept_between(self, start: int, stop: int) -> float:
        """The tokens that an epoch keeps of the words ranked start..stop."""
        part = self.histogram.between(start, stop)
        return float(self.kept(part.counts) @ part.sizes)

    @cached_property
    def kept_tokens(self) -> float:
        return self.kept_between(0, self.histogram.words)

    @cached_property
    def subsampled_words(self) -> int:
        """They are the most frequent ones."""
        return int(self.histogram.sizes[self.keep_chance(self.histogram.counts) < 1].sum())

    def commonness(self, counts: Array) -> Array:
        """kept(w) over its mean among the COMMON_WORDS most frequent words.

        In a tiny vocabulary over much text, such as one of letters, all words are common, and would diverge if not.
        """
        kept, words = self.kept_between(0, COMMON_WORDS), min(COMMON_WORDS, self.histogram.words)
        return self.kept(counts) / min(kept / words, max(kept / COMMON_WORDS, _OFTEN))

    def bias(self, counts: Array, negatives: int) -> Array:
        """log(p_kept / (k · p_noise)): the best logit for a word when nothing is known of its context."""
        return np.log(self.kept(counts) / self.kept_tokens / (negatives * self.noise(counts)))
