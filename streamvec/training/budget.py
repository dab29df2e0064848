"""How a run spends its memory. Nothing here is measured, so the same budget, workers and settings give one plan."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

from streamvec.config.units import MIB
from streamvec.corpus.corpus import BLOCK
from streamvec.models.frequencies import COMMON_WORDS, Frequencies
from streamvec.models.rule import Rule
from streamvec.system.arrays import placeholder, total_bytes
from streamvec.workers.pool import fit_workers, interpreter_bytes

LONGEST_SLICE = 16  # blocks
FEWEST_HOT = COMMON_WORDS  # with fewer, the hot words' own vectors get worse
TASK_BYTES = 20 * MIB  # a batch of rows on its way to a snapshot

_WORD_BYTES = 48  # beside a hot word's row: its constants, and its place in the noise's table while that is built
_COPIED_ROWS, _COPIED_BYTES = 1024, 3 * MIB  # more would cost more to reconcile than they save
_FEWEST_SLICES = 100  # of a worker in an epoch; with fewer, its copy would lag too far behind
_RIDGE_BYTES = 64  # for each pair of dimensions, in the regression that estimates cold words' context vectors
_SPELLING_BYTES = 6 * MIB  # that fitting the table takes beyond a task's


@dataclass(frozen=True)
class MemoryPlan:
    workers: int
    hot: int  # the most frequent words, whose rows stay in memory
    copied: int  # the most frequent words, of whose rows each worker has a copy
    memory: int  # the most that training the hot words takes
    spare: int  # what the budget leaves for the uses of cold words once the hot words' rows have gone


def task_memory(workers: int) -> int:
    """The least that so many workers need, with no rows."""
    return interpreter_bytes(workers) + workers * TASK_BYTES


@dataclass(frozen=True)
class Budget:
    rule: Rule[Any]
    frequencies: Frequencies
    blocks: int  # of the corpus
    limit: int  # bytes

    def plan(self, workers: int | None, least: int, most: int, cpus: int | None = None) -> MemoryPlan:
        """As many words are hot as fit, from `least` to `most`. A budget that cannot hold `least` is refused.

        By default there is a worker for each CPU, as far as the workers leave a third of the budget for the rows.
        """
        wanted = min(max(self.limit // 3 // self.rule.layout.row_bytes, least), most)
        if workers is None and self._need(1, wanted) <= self.limit:
            workers = fit_workers(None, self.limit, lambda count: self._need(count, wanted), cpus)
        workers = fit_workers(workers or 1, self.limit, lambda count: self._need(count, least))
        hot = least - 1 + bisect_right(range(least, most + 1), self.limit, key=lambda hot: self._need(workers, hot))
        need = self._need(workers, hot)
        spare = self.limit - need + hot * self.rule.layout.row_bytes // 2 + workers * TASK_BYTES // 2
        return MemoryPlan(workers, hot, self._copied(workers, hot), need, spare)

    def holds(self, hot: int) -> bool:
        return self._need(1, hot) <= self.limit

    def _copied(self, workers: int, hot: int) -> int:
        pays = self.rule.needs(hot).copies and 1 < workers <= self.blocks // (_FEWEST_SLICES * LONGEST_SLICE)
        return min(_COPIED_ROWS, _COPIED_BYTES // self.rule.layout.row_bytes, hot) if pays else 0

    def _need(self, workers: int, hot: int) -> int:
        rule, needs, row = self.rule, self.rule.needs(hot), self.rule.layout.row_bytes
        scratch = total_bytes(placeholder(*each) for each in needs.scratch.values())
        state = total_bytes(rule.new_state(placeholder, hot).arrays().values())
        sample = 2 * min(needs.sampled_rows, hot) * max(4 * rule.layout.width, 8 * rule.model.dim)
        shared = hot * (row + _WORD_BYTES) + scratch + 3 * state + sample + 4 * self.frequencies.subsampled_words

        each = LONGEST_SLICE * BLOCK * needs.bytes_per_token + 512 * rule.layout.width
        each += max(needs.fitting_bytes - TASK_BYTES // 2, _SPELLING_BYTES * rule.model.spelling)
        each += 2 * self._copied(workers, hot) * row
        solving = max(2 * needs.fitting_bytes - TASK_BYTES // 2, 0)  # in the main process
        training = shared + workers * each + solving
        fitting = hot * row // 2 + _RIDGE_BYTES * rule.model.dim**2 if hot < self.frequencies.words else 0
        return task_memory(workers) + max(training, fitting)
