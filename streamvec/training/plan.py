"""How a run spends its memory and disk. A pure function of the budget and the settings, so that results repeat."""

import math
from dataclasses import dataclass

from streamvec.arrays import layout_bytes
from streamvec.corpus.shards import BLOCK
from streamvec.models.base import Recipe
from streamvec.models.frequencies import Frequencies
from streamvec.training.cold import PAGE_ROWS, padded_width
from streamvec.units import MIB
from streamvec.workers.budget import fit_workers, interpreter_bytes

LONGEST_SLICE = 16  # blocks
_FEWEST_HOT = 10_000  # with fewer, too many negatives would come from the round's own words
_SPARE_PER_WORKER = 5_000
_SLOT_BYTES = 64  # beside a slot's row and constants: its noise, and the lists that plan a round
_COPIED_ROWS, _COPIED_BYTES = 1024, 3 * MIB  # more would cost more to reconcile than they save
_FEWEST_TURNS = 100  # slices of a worker in an epoch; with fewer, its copy would lag too far behind
_TASK_BYTES = 20 * MIB  # a band of rows on its way to a snapshot


@dataclass(frozen=True)
class Plan:
    workers: int
    memory: int  # the most that the run takes
    words: int
    row_bytes: int
    hot: int  # the most frequent words, whose rows stay in memory
    spare: int  # slots for the other words of a round
    round_blocks: int  # at most
    adjust_blocks: int  # the model adjusts itself after a round that reaches a multiple of this, or an epoch's end
    hot_tokens: float  # the hot words' share of the tokens trained on
    cold_in_memory: bool = False
    copied: int = 0  # the most frequent words, of whose rows each worker has a copy

    @property
    def slots(self) -> int:
        return self.hot + self.spare

    @property
    def table_bytes(self) -> int:
        return self.words * self.row_bytes

    @property
    def working_bytes(self) -> int:
        """On disk."""
        return 0 if self.cold_in_memory else (self.words - self.hot) * 4 * padded_width(self.row_bytes // 4)


def task_memory(workers: int) -> int:
    """The least that so many workers need, with no rows."""
    return interpreter_bytes(workers) + workers * _TASK_BYTES


def make_plan(
    recipe: Recipe, frequencies: Frequencies, blocks: int, workers: int | None, budget: int, cpus: int | None = None
) -> Plan:
    words, row_bytes = frequencies.spectrum.words, 4 * recipe.width
    slot_bytes = row_bytes + 4 * recipe.CONSTANTS + layout_bytes(recipe.scratch_layout(1)) + _SLOT_BYTES
    spare_bytes = slot_bytes + 4 * padded_width(recipe.width)  # with its staged row
    fewest_spare = BLOCK + recipe.sampled_rows  # so that any one block fits

    def copied(workers: int) -> int:
        wanted = recipe.COPIES and 1 < workers <= blocks // (_FEWEST_TURNS * LONGEST_SLICE)
        return min(_COPIED_ROWS, _COPIED_BYTES // row_bytes, words) if wanted else 0

    def fixed(workers: int) -> int:
        sample = 2 * min(recipe.sampled_rows, words) * max(row_bytes, 8 * recipe.dim)
        scratch = (2 * recipe.window + 100) * row_bytes + LONGEST_SLICE * BLOCK * recipe.scratch_per_token
        scratch += copied(workers) * (slot_bytes + row_bytes)
        tables = 4 * frequencies.subsampled_words + 3 * layout_bytes(recipe.state_layout(words))
        return task_memory(workers) + workers * scratch + sample + tables

    least = (recipe.hot_words or _FEWEST_HOT) * slot_bytes + fewest_spare * spare_bytes
    all_hot = words <= (recipe.hot_words or words)
    least = min(least, words * slot_bytes) if all_hot else least
    workers = fit_workers(workers, budget, lambda count: fixed(count) + least, cpus)
    room = budget - fixed(workers)
    adjust_blocks = round_blocks = min(max(blocks // recipe.rounds_per_epoch, 1), recipe.longest_round)

    def cold_per_block(hot: int) -> float:
        return frequencies.spectrum.between(hot, words).tokens / blocks

    if all_hot and words * slot_bytes <= room:
        hot, spare = words, 0
    elif recipe.hot_words:
        hot = recipe.hot_words
        wanted = max(math.ceil(round_blocks * cold_per_block(hot)) + recipe.sampled_rows, fewest_spare)
        spare = min(wanted, (room - hot * slot_bytes) // spare_bytes, words - hot)
    else:
        # Rare words seldom recur in a round, so slots save more reads if they are hot.
        spare = max(min(room // 8 // spare_bytes, _SPARE_PER_WORKER * workers), fewest_spare)
        hot = (room - spare * spare_bytes) // slot_bytes // PAGE_ROWS * PAGE_ROWS
    if hot + spare < words:
        # Rare words come in bursts, so more tokens than slots will fit. A round stops at the block that does not.
        round_blocks = min(round_blocks, math.ceil(1.5 * spare / cold_per_block(hot)))
    hot_tokens = frequencies.kept_between(0, hot) / frequencies.kept_tokens
    memory, cold_bytes = fixed(workers) + hot * slot_bytes + spare * spare_bytes, (words - hot) * row_bytes
    cold_in_memory = memory + cold_bytes <= budget
    memory += cold_bytes * cold_in_memory
    return Plan(
        workers,
        memory,
        words,
        row_bytes,
        hot,
        spare,
        round_blocks,
        adjust_blocks,
        hot_tokens,
        cold_in_memory,
        copied(workers),
    )
