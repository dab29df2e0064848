"""The rows that a round trains on, in shared memory: the hot words, spare slots for its cold ones, and copies.

Every worker writes the most frequent rows all the time, and they are slow to pass between cores that share no cache.
So each worker may have its own copy of those, which it reconciles with the shared rows after every slice.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamvec import kernels
from streamvec.corpus.vocabulary import BATCH
from streamvec.models.layout import Allocate, State
from streamvec.models.rule import Noise, Rule, Slice, Workspace
from streamvec.system.arrays import Array, spans, total_bytes
from streamvec.system.workers.shared import worker_number
from streamvec.training.loop.rounds import CorpusSampler, Round
from streamvec.training.paging.cold import padded_width
from streamvec.training.planning.job import Job
from streamvec.training.randomness import key


@dataclass(frozen=True)
class WorkingSet:
    """Every array is shared, so sending this to a worker copies none of them."""

    rows: Array  # the hot words, the spare slots, and then each worker's copy, so that a kernel need not know of it
    staged: Array  # cold rows on their way to or from the spare slots
    bases: Array  # each worker's copy as it was last reconciled
    constants: Array
    chance: Array  # with `alias` and `cold_noise`, the noise
    alias: Array
    cold_noise: Array
    cold: Array  # the word in each spare slot
    scratch: dict[str, Array]
    state: State

    @classmethod
    def allocate(cls, job: Job, new: Allocate) -> Self:
        plan, layout, slots = job.plan, job.rule.layout, job.plan.hot + job.plan.spare
        return cls(
            rows=new((slots + plan.workers * plan.copied, layout.width), layout.dtype),
            staged=new((plan.spare, padded_width(layout)), layout.dtype),
            bases=new((plan.workers, plan.copied, layout.width), layout.dtype),
            constants=new((slots + plan.workers * plan.copied, job.rule.needs.constants), "f4"),
            chance=new((plan.hot + 1,), "f4"),
            alias=new((plan.hot + 1,), "u4"),
            cold_noise=new((plan.spare,), "f8"),
            cold=new((plan.spare,), "u4"),
            scratch=job.rule.new_scratch(new, slots),
            state=job.new_state(new),
        )

    @property
    def nbytes(self) -> int:
        own = (each for each in vars(self).values() if isinstance(each, np.ndarray))
        return total_bytes([*own, *self.scratch.values(), *self.state.arrays().values()])

    @property
    def hot(self) -> int:
        return len(self.chance) - 1

    @property
    def space(self) -> Workspace[Any]:
        """The slots in use, as the rule sees them."""
        used, noise = self.hot + len(self.cold), Noise(self.chance, self.alias, self.cold_noise)
        scratch = {name: each[:used] for name, each in self.scratch.items()}
        return Workspace(self.rows[:used], self.constants[:used], scratch, self.state, noise)

    def prepare_hot(self, job: Job) -> None:
        """Set the hot words' constants and the noise."""
        for start, stop in spans(self.hot, BATCH):
            self.constants[start:stop] = job.word_constants(np.arange(start, stop))
        kernels.sampling.fill_alias_table(job.frequencies.noise_table(self.hot), self.chance, self.alias)

    def holding(self, round: Round, job: Job) -> "WorkingSet":
        """Describe the spare slots as a round's cold words, and return the working set cut to those."""
        size = len(round.cold)
        filled = replace(self, cold=self.cold[:size], cold_noise=self.cold_noise[:size])
        filled.cold[:] = round.cold
        counts = job.frequencies.spectrum.counts_of(round.cold)
        self.constants[self.hot : self.hot + size] = job.word_constants(round.cold)
        # A cold negative comes from the round's own tokens. These weights leave the noise unchanged on average.
        np.cumsum(round.occurrences * job.frequencies.noise(counts) / counts, out=filled.cold_noise)
        return filled

    def slots_of(self, words: Array) -> Array:
        slots, cold = words.copy(), words >= self.hot
        slots[cold] = self.hot + np.searchsorted(self.cold, words[cold])
        return slots

    def train(
        self, rule: Rule[Any], text: CorpusSampler, epoch: int, blocks: Array, fraction_done: float
    ) -> tuple[float, int]:
        """Train on a slice of the round. Return the summed loss and the number of predictions."""
        stream = text.sample(epoch, blocks)
        stream, noise_key = (
            stream._replace(words=self.slots_of(stream.words)),
            key(text.seed, epoch, int(blocks[0]), "noise"),
        )
        work = Slice(stream, self.space.noise.sampler(noise_key, rule.sampling.negatives), noise_key, fraction_done)
        return self.train_on_copy(rule, work) if self.bases.size else rule.train(self.space, work)

    def _copy(self, worker: int) -> slice:
        """The slots of a worker's copy."""
        workers, copied, _ = self.bases.shape
        return slice(start := len(self.rows) - (workers - worker) * copied, start + copied)

    def reset_copies(self) -> None:
        """Make every worker's copy equal to the shared rows and their constants."""
        for worker, base in enumerate(self.bases):
            base[:] = self.rows[self._copy(worker)] = self.rows[: len(base)]
            self.constants[self._copy(worker)] = self.constants[: len(base)]

    def train_on_copy(self, rule: Rule[Any], work: Slice) -> tuple[float, int]:
        """Train with the calling worker's copy in place of the rows that have one, and then reconcile it."""

        def redirected(slots: Array) -> Array:
            return slots + (slots < len(base)) * np.uint32(copy.start)

        copy, base, draw = self._copy(worker_number.get()), self.bases[worker_number.get()], work.draw_negatives
        stream = work.stream._replace(words=redirected(work.stream.words))
        work = work._replace(stream=stream, draw_negatives=lambda count: redirected(draw(count)))
        loss = rule.train(replace(self.space, rows=self.rows, constants=self.constants), work)
        kernels.merging.reconcile(self.rows[: len(base)], self.rows[copy], base, rule.layout.merge_bounds)
        return loss
