"""The bytes that a run will read and write on a cluster's storage, and how fast that must be for the cluster to pay."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from streamvec.kernels import LANES
from streamvec.system.arrays import placeholder, total_bytes
from streamvec.system.workers.pool import memory_budget
from streamvec.training.cluster.base import DELTA_BITS, ROW_BITS, Quantizer
from streamvec.training.cluster.tasks import keeps_rounded_rows
from streamvec.training.cluster.trainer import plan_interval
from streamvec.training.planning.job import Job
from streamvec.training.run.checkpoints import Position

WORDS_PER_SECOND = 20e6  # of the one machine that a cluster is set against: the default model on about 32 cores
_OTHER_PASSES = 8  # over the parameters: to make them, to rotate them, for the last snapshot and for a checkpoint


@dataclass(frozen=True)
class Traffic:
    replicas: int
    intervals: int
    bytes: int  # read and written in the whole run
    words: int  # the corpus's tokens times the epochs

    @property
    def break_even(self) -> float | None:
        """The storage's bytes a second at which moving the bytes takes as long as the replicas save."""
        saved = self.words / WORDS_PER_SECOND * (1 - 1 / self.replicas)
        return self.bytes / saved if saved else None


def estimate_traffic(job: Job, replicas: int) -> Traffic:
    """For a whole run. It leaves out cold rows, which belong on the workers' own disks, and timed checkpoints."""

    @cache
    def touched(share: float) -> float:
        """How many rows a replica is expected to move in this share of an epoch."""
        return float(-np.expm1(-share * visits) @ frequencies.spectrum.sizes)

    settings, frequencies, layout, words = job.settings, job.frequencies, job.rule.layout, job.plan.words
    counts, epochs = frequencies.spectrum.counts, settings.schedule.epochs
    negatives = job.rule.sampling.negatives / LANES * frequencies.kept_tokens
    visits = frequencies.kept(counts) + negatives * frequencies.noise(counts)
    rounded, delta = words * Quantizer(layout, ROW_BITS).record_bytes, Quantizer(layout, DELTA_BITS).record_bytes + 4
    readings = 1 if keeps_rounded_rows(job, memory_budget(settings.resources.memory)) else 2
    state = total_bytes(job.new_state(placeholder).arrays().values())

    moved = 4 * job.corpus.shards.length * epochs + (epochs + _OTHER_PASSES) * job.parameter_bytes
    position, intervals = Position(), 0
    while position != settings.end:
        count, end = len(shares := plan_interval(position, job, replicas)), shares[0].end
        share = ((end.block or settings.corpus.blocks) - position.block) / settings.corpus.blocks / count
        moved += count * (readings * rounded + 2 * round(touched(share)) * delta + 3 * state)  # for the replicas
        moved += 2 * job.parameter_bytes + rounded + state  # for the merge
        position, intervals = end, intervals + 1
    return Traffic(replicas, intervals, moved, settings.corpus.tokens * epochs)
