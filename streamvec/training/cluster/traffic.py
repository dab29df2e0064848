"""The bytes that a run will read and write on a cluster's storage, and how fast that must be for the cluster to pay."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from streamvec.kernels import LANES
from streamvec.models.layout import RowLayout
from streamvec.system.arrays import placeholder, total_bytes
from streamvec.training.budget import FEWEST_HOT, Budget
from streamvec.training.cluster.base import DELTA_BITS, ROW_BITS, Quantizer
from streamvec.training.cluster.tasks import keeps_rounded_rows
from streamvec.training.cluster.trainer import default_merges, plan_interval
from streamvec.training.cold.uses import expected_bytes
from streamvec.training.job import Job
from streamvec.training.run.checkpoints import Position
from streamvec.workers.pool import memory_budget

WORDS_PER_SECOND = 20e6  # of the one machine that a cluster is set against: the default model on about 32 cores
_STORAGE_SPEED = 1e9  # bytes a second, for which the default number of hot words is chosen
_MERGING_SHARE = 1 / 3  # of the time that training takes
_HOT_PASSES = 20  # over the hot rows apart from merges: to make and rotate them, to save them, and for snapshots
_COLD_PASSES = 3  # over the cold rows: to write them, for their checksums, and for the last snapshot


def record_bytes(layout: RowLayout) -> tuple[int, int]:
    """The bytes of a row as a replica reads it, and of a delta with its place."""
    return Quantizer(layout, ROW_BITS).record_bytes, Quantizer(layout, DELTA_BITS).record_bytes + 4


def hot_words_that_pay(budget: Budget, replicas: int) -> int:
    """As many as can be merged in a fraction of the time that the replicas train, but no fewer than quality needs."""
    config, layout = budget.rule.config, budget.rule.layout
    rounded, delta = record_bytes(layout)
    merges = config.schedule.epochs * config.resources.merges if config.resources.merges else default_merges(replicas)
    bytes_per_word = merges * (replicas * (rounded + 2 * delta) + 2 * layout.row_bytes + rounded)
    seconds = config.schedule.epochs * budget.frequencies.histogram.tokens / (replicas * WORDS_PER_SECOND)
    return max(int(_MERGING_SHARE * seconds * _STORAGE_SPEED / bytes_per_word), FEWEST_HOT)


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
    """For a whole run, but for timed checkpoints."""

    @cache
    def touched(share: float) -> float:
        """How many rows a replica is expected to move in this share of an epoch."""
        return float(-np.expm1(-share * visits) @ frequencies.histogram.sizes)

    settings, frequencies, layout = job.settings, job.hot_frequencies, job.rule.layout
    counts, blocks = frequencies.histogram.counts, settings.corpus.blocks
    negatives = job.config.model.negatives / LANES * frequencies.kept_tokens
    visits = frequencies.kept(counts) + negatives * frequencies.noise(counts)
    rounded, delta = record_bytes(layout)
    readings = 1 if keeps_rounded_rows(job, memory_budget(job.config.resources.memory)) else 2
    state = total_bytes(job.new_state(placeholder).arrays().values())

    # The text is read to check it, to train, and to gather the cold words' uses, which are written and then read.
    text_passes = 1 + (1 if job.scratch_folder else settings.epochs) + (job.hot < job.words)
    moved = 4 * job.corpus.shards.length * text_passes + 2 * expected_bytes(job)
    moved += (_HOT_PASSES * job.hot + _COLD_PASSES * (job.words - job.hot)) * layout.row_bytes
    position, intervals = Position(), 0
    while position != settings.end:
        assignments = plan_interval(position, job, replicas)
        count, end = len(assignments), assignments[0].end
        share = ((end.block or blocks) - position.block) / blocks / count
        moved += count * (readings * job.hot * rounded + 2 * round(touched(share)) * delta + 3 * state)  # by replicas
        moved += job.hot * (2 * layout.row_bytes + rounded) + state  # by the merge
        position, intervals = end, intervals + 1
    return Traffic(replicas, intervals, moved, settings.corpus.tokens * settings.epochs)
