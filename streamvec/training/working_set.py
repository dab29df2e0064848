"""The rows that a round trains on, in shared memory: the hot words, slots for the round's cold ones, and copies."""

from dataclasses import dataclass, replace

import numpy as np

from streamvec import kernels
from streamvec.arrays import Array, Layout, spans
from streamvec.corpus.vocabulary import BATCH
from streamvec.models.base import Noise, Recipe, Slice, State, Workspace
from streamvec.training.cold import padded_width
from streamvec.training.copies import Copy
from streamvec.training.job import Job
from streamvec.training.order import key
from streamvec.training.plan import Plan
from streamvec.training.rounds import Round
from streamvec.training.text import Text
from streamvec.workers.shared import SharedMemory, worker_number


@dataclass(frozen=True)
class WorkingSet:
    """Every array is shared, so sending this to a worker copies none of them."""

    rows: Array
    staged: Array  # cold rows on their way to or from the spare slots
    bases: Array  # of each worker's copy
    constants: Array
    chance: Array  # with `alias` and `cold_noise`, the noise
    alias: Array
    cold_noise: Array
    cold: Array  # the word in each spare slot
    scratch: State
    state: State

    @staticmethod
    def layouts(plan: Plan, recipe: Recipe) -> tuple[Layout, Layout, Layout]:
        """Of its own arrays, the model's scratch and the model's state."""
        rows = plan.slots + plan.workers * plan.copied
        own: Layout = {
            "rows": ((rows, recipe.width), "f4"),
            "staged": ((plan.spare, padded_width(recipe.width)), "f4"),
            "bases": ((plan.workers, plan.copied, recipe.width), "f4"),
            "constants": ((rows, recipe.CONSTANTS), "f4"),
            "chance": ((plan.hot + 1,), "f4"),
            "alias": ((plan.hot + 1,), "u4"),
            "cold_noise": ((plan.spare,), "f8"),
            "cold": ((plan.spare,), "u4"),
        }
        return own, recipe.scratch_layout(plan.slots), recipe.state_layout(plan.words)

    @classmethod
    def allocate(cls, plan: Plan, recipe: Recipe, memory: SharedMemory) -> "WorkingSet":
        own, scratch, state = map(memory.allocate_all, cls.layouts(plan, recipe))
        return cls(**own, scratch=scratch, state=state)

    @property
    def hot(self) -> int:
        return len(self.chance) - 1

    @property
    def space(self) -> Workspace:
        """The slots in use, as the model sees them."""
        used = self.hot + len(self.cold)
        scratch, noise = {name: each[:used] for name, each in self.scratch.items()}, (self.chance, self.alias)
        return Workspace(self.rows[:used], self.constants[:used], scratch, self.state, Noise(*noise, self.cold_noise))

    def _copy(self, worker: int) -> Copy:
        workers, copied, _ = self.bases.shape
        return Copy(self.rows, len(self.rows) - (workers - worker) * copied, self.bases[worker])

    def reset_copy(self, worker: int) -> None:
        """Once the hot words have their rows and constants."""
        (copy := self._copy(worker)).reset()
        self.constants[copy.slots] = self.constants[: len(copy.base)]

    def prepare_hot(self, job: Job) -> None:
        for start, stop in spans(self.hot, BATCH):
            self.constants[start:stop] = job.constants(np.arange(start, stop))
        kernels.sampling.fill_alias_table(job.frequencies.noise_table(self.hot), self.chance, self.alias)

    def holding(self, round: Round, job: Job) -> "WorkingSet":
        """Describe the spare slots as a round's cold words, and return the working set cut to those."""
        size = len(round.cold)
        filled = replace(self, cold=self.cold[:size], cold_noise=self.cold_noise[:size])
        filled.cold[:] = round.cold
        counts = job.frequencies.spectrum.counts_of(round.cold)
        self.constants[self.hot : self.hot + size] = job.constants(round.cold)
        # A cold negative comes from the round's own tokens. These weights leave the noise unchanged on average.
        np.cumsum(round.occurrences * job.frequencies.noise(counts) / counts, out=filled.cold_noise)
        return filled

    def slots_of(self, words: Array) -> Array:
        slots, cold = words.copy(), words >= self.hot
        slots[cold] = self.hot + np.searchsorted(self.cold, words[cold])
        return slots

    def train(self, recipe: Recipe, text: Text, epoch: int, blocks: Array, progress: float) -> tuple[float, int]:
        """Train on a slice of the round. Return the summed loss and the number of predictions."""
        stream = text.sample(epoch, blocks)
        stream = stream._replace(words=self.slots_of(stream.words))
        noise_key = key(text.seed, epoch, int(blocks[0]), "noise")
        return self.train_copy(
            recipe, Slice(stream, self.space.noise.drawer(noise_key, recipe.negatives), noise_key, progress)
        )

    def train_copy(self, recipe: Recipe, work: Slice) -> tuple[float, int]:
        """On the calling worker's copy of those rows that have one."""
        copy = self._copy(worker_number.get())
        loss = recipe.train(self.space._replace(rows=self.rows, constants=self.constants), copy.redirected(work))
        copy.reconcile()
        return loss
