"""What the workers of one machine train on, in shared memory: the hot words' rows, and copies of the first of them.

Every worker writes the most frequent rows all the time, and they are slow to pass between cores that share no cache.
So each worker may have its own copy of those, which it reconciles with the shared rows after every slice.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamvec import kernels
from streamvec.corpus.vocabulary import BATCH
from streamvec.models.layout import Allocate, RunState
from streamvec.models.rule import Noise, Stage, Workspace
from streamvec.models.sgd import WORD_CONSTANTS, Slice
from streamvec.system.arrays import Array, spans, total_bytes
from streamvec.training.job import Job
from streamvec.training.randomness import key
from streamvec.training.rounds import CorpusSampler
from streamvec.workers.shared import worker_number


@dataclass(frozen=True)
class WorkingSet:
    """Every large array is shared, so sending this to a worker copies none of them."""

    rows: Array  # the hot words and then each worker's copy, so that a kernel need not know of the copies
    constants: Array  # likewise
    bases: Array  # each worker's copy as it was last reconciled
    noise: Noise
    scratch: dict[str, Array]
    state: RunState
    merge_bounds: Array
    negatives: int

    @classmethod
    def allocate(cls, job: Job, new: Allocate) -> Self:
        plan, layout = job.plan, job.rule.layout
        slots = job.hot + plan.workers * plan.copied
        return cls(
            rows=new((slots, layout.width), layout.dtype),
            constants=new((slots, WORD_CONSTANTS), "f4"),
            bases=new((plan.workers, plan.copied, layout.width), layout.dtype),
            noise=Noise(new((job.hot,), "f4"), new((job.hot,), "u4")),
            scratch={name: new(*kind) for name, kind in job.needs.scratch.items()},
            state=job.new_state(new),
            merge_bounds=layout.merge_bounds,
            negatives=job.config.model.negatives,
        )

    @property
    def nbytes(self) -> int:
        own = self.rows, self.constants, self.bases, *self.noise
        return total_bytes([*own, *self.scratch.values(), *self.state.arrays().values()])

    @property
    def space(self) -> Workspace:
        """The hot words, as a stage sees them."""
        hot = len(self.state.trained)
        return Workspace(self.rows[:hot], self.constants[:hot], self.noise, self.state.model, self.scratch)

    def prepare(self, job: Job) -> None:
        """Set the words' constants and the noise."""
        frequencies, sgd = job.hot_frequencies, job.rule.sgd
        for start, stop in spans(job.hot, BATCH):
            counts, novelty = frequencies.counts(start, stop), job.novelty(start, stop)
            self.constants[start:stop] = sgd.word_constants(counts, novelty, frequencies, self.negatives)
        kernels.sampling.fill_alias_table(frequencies.noise_table(), *self.noise)

    def train(
        self, stage: Stage, text: CorpusSampler, epoch: int, blocks: Array, fraction_done: float
    ) -> tuple[float, int]:
        """Train on a slice of a round. Return the summed loss and the number of predictions."""
        stream, noise_key = text.sample(epoch, blocks), key(text.seed, epoch, int(blocks[0]), "noise")
        kernels.sampling.mark(stream.words, self.state.trained)
        work = Slice(stream, self.noise.sampler(noise_key, self.negatives), noise_key, fraction_done)
        return self._train_on_copy(stage, work) if self.bases.size else stage.train(self.space, work)

    def _copy(self, worker: int) -> slice:
        """The rows of a worker's copy."""
        workers, copied, _ = self.bases.shape
        start = len(self.rows) - (workers - worker) * copied
        return slice(start, start + copied)

    def reset_copies(self) -> None:
        """Make every worker's copy equal to the shared rows and their constants."""
        for worker, base in enumerate(self.bases):
            base[:] = self.rows[self._copy(worker)] = self.rows[: len(base)]
            self.constants[self._copy(worker)] = self.constants[: len(base)]

    def _train_on_copy(self, stage: Stage, work: Slice) -> tuple[float, int]:
        """Train with the calling worker's copy in place of the rows that have one, and then reconcile it."""

        def redirected(words: Array) -> Array:
            return words + (words < len(base)) * np.uint32(copy.start)

        copy, base, draw = self._copy(worker_number.get()), self.bases[worker_number.get()], work.draw_negatives
        stream = work.stream._replace(words=redirected(work.stream.words))
        work = work._replace(stream=stream, draw_negatives=lambda count: redirected(draw(count)))
        loss = stage.train(replace(self.space, rows=self.rows, constants=self.constants), work)
        bits = self.rows.view(np.uint16)
        kernels.merging.reconcile(bits[: len(base)], bits[copy], base.view(np.uint16), self.merge_bounds)
        return loss
