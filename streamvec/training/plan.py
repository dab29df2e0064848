"""How a run spends its memory and disk. A pure function of the budget and the settings, so that results repeat."""

import math
from dataclasses import dataclass

from streamvec.arrays import layout_bytes
from streamvec.corpus.shards import BLOCK
from streamvec.models.base import Recipe
from streamvec.models.frequencies import Frequencies
from streamvec.training.cold import disk_row_bytes
from streamvec.units import MIB
from streamvec.workers.budget import fit_workers, interpreter_bytes

LONGEST_SLICE = 16  # blocks
_FEWEST_HOT = 10_000  # with fewer, too many negatives would come from the round's own words
_SPARE_PER_WORKER = 5_000
_SLOT_BYTES = 64  # beside a slot's row and constants: its noise, and the lists that plan a round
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
    adjust_blocks: int  # the model adjusts itself at each multiple of this in an epoch, and at its end
    hot_tokens: float  # the hot words' share of the tokens trained on
    cold_in_memory: bool = False

    @property
    def slots(self) -> int:
        return self.hot + self.spare

    @property
    def table_bytes(self) -> int:
        return self.words * self.row_bytes

    @property
    def working_bytes(self) -> int:
        """On disk."""
        return 0 if self.cold_in_memory else (self.words - self.hot) * disk_row_bytes(self.row_bytes)


def make_plan(recipe: Recipe, frequencies: Frequencies, blocks: int, workers: int | None, budget: int) -> Plan:
    words, row_bytes = frequencies.spectrum.words, 4 * recipe.width
    slot_bytes = row_bytes + 4 * recipe.CONSTANTS + layout_bytes(recipe.scratch_layout(1)) + _SLOT_BYTES
    fewest_spare = BLOCK + recipe.sampled_rows  # so that any one block fits

    def fixed(workers: int) -> int:
        sample = 2 * min(recipe.sampled_rows, words) * max(row_bytes, 8 * recipe.dim)
        scratch = (2 * recipe.window + 100) * row_bytes + LONGEST_SLICE * BLOCK * recipe.scratch_per_token
        tables = 4 * frequencies.subsampled_words + 3 * layout_bytes(recipe.state_layout(words))
        return interpreter_bytes(workers) + workers * (_TASK_BYTES + scratch) + sample + tables

    fewest_slots = min(words, (recipe.hot_words or _FEWEST_HOT) + fewest_spare)
    workers = fit_workers(workers, budget, lambda count: fixed(count) + fewest_slots * slot_bytes)
    slots = min((budget - fixed(workers)) // slot_bytes, words)
    adjust_blocks = round_blocks = min(max(blocks // recipe.rounds_per_epoch, 1), recipe.longest_round)

    def cold_per_block(hot: int) -> float:
        return frequencies.spectrum.between(hot, words).tokens / blocks

    if recipe.hot_words:
        hot = min(recipe.hot_words, words)
        spare = min(max(math.ceil(round_blocks * cold_per_block(hot)) + recipe.sampled_rows, fewest_spare), slots - hot)
    else:
        # Rare words seldom recur in a round, so slots save more reads if they are hot.
        spare = 0 if slots == words else max(min(slots // 10, _SPARE_PER_WORKER * workers), fewest_spare)
        hot = slots - spare
    if hot + spare < words:
        # Rare words come in bursts, so more tokens than slots will fit. A round stops at the block that does not.
        round_blocks = min(round_blocks, math.ceil(1.5 * spare / cold_per_block(hot)))
    hot_tokens = frequencies.kept_between(0, hot) / frequencies.kept_tokens
    memory, cold_bytes = fixed(workers) + (hot + spare) * slot_bytes, (words - hot) * row_bytes
    cold_in_memory = memory + cold_bytes <= budget
    memory += cold_bytes * cold_in_memory
    return Plan(workers, memory, words, row_bytes, hot, spare, round_blocks, adjust_blocks, hot_tokens, cold_in_memory)
