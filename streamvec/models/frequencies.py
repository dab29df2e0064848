"""What subsampling and the noise make of a word's count. All models share this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamvec.corpus.vocabulary import FrequencySpectrum
from streamvec.system.arrays import Array

# Runs do not record these, so they are part of the run format.
COMMON_WORDS = 30_000
NOISE_POWER = 0.75
_OFTEN = 500  # times in an epoch


@dataclass(frozen=True)
class Frequencies:
    spectrum: FrequencySpectrum  # of the run's words
    sample: float

    def keep_chance(self, counts: Array) -> Array:
        """min(1, sqrt(t/f) + t/f) for a word of relative frequency f."""
        ratio = self.sample * self.spectrum.tokens / counts
        return np.minimum(np.sqrt(ratio) + ratio, 1) if self.sample else np.ones(len(counts))

    def kept(self, counts: Array) -> Array:
        return counts * self.keep_chance(counts)

    def noise(self, counts: Array) -> Array:
        """p_noise, which is proportional to count^0.75."""
        return counts**NOISE_POWER / float(self.spectrum.counts**NOISE_POWER @ self.spectrum.sizes)

    def noise_table(self, hot: int) -> Array:
        """p_noise of each of the first `hot` words, and then of all the others together."""
        first, others = self.spectrum.between(0, hot), self.spectrum.between(hot, self.spectrum.words)
        return np.append(np.repeat(self.noise(first.counts), first.sizes), self.noise(others.counts) @ others.sizes)

    def kept_between(self, start: int, stop: int) -> float:
        """The tokens that an epoch keeps of the words ranked start..stop."""
        part = self.spectrum.between(start, stop)
        return float(self.kept(part.counts) @ part.sizes)

    @cached_property
    def kept_tokens(self) -> float:
        return self.kept_between(0, self.spectrum.words)

    @cached_property
    def subsampled_words(self) -> int:
        """They are the most frequent ones."""
        return int(self.spectrum.sizes[self.keep_chance(self.spectrum.counts) < 1].sum())

    def commonness(self, counts: Array) -> Array:
        """kept(w) over its mean among the COMMON_WORDS most frequent words.

        In a tiny vocabulary over much text, such as one of letters, all words are common, and would diverge if not.
        """
        kept, words = self.kept_between(0, COMMON_WORDS), min(COMMON_WORDS, self.spectrum.words)
        return self.kept(counts) / min(kept / words, max(kept / COMMON_WORDS, _OFTEN))

    def bias(self, counts: Array, negatives: int) -> Array:
        """log(p_kept / (k · p_noise)): the best logit for a word when nothing is known of its context."""
        return np.log(self.kept(counts) / self.kept_tokens / (negatives * self.noise(counts)))
