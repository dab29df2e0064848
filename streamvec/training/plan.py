"""How a run spends its memory and disk. A pure function of the budget and the settings, so that results repeat."""

import math
from dataclasses import dataclass

from streamvec.corpus.shards import BLOCK
from streamvec.models.base import Recipe
from streamvec.models.frequencies import Frequencies
from streamvec.units import MIB
from streamvec.workers.budget import fit_workers, interpreter_bytes

LONGEST_SLICE, _LONGEST_ROUND = 16, 1024  # blocks
_FEWEST_HOT = 10_000  # with fewer, too many negatives would come from the round's own words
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
    hot_tokens: float  # the hot words' share of the tokens trained on

    @property
    def slots(self) -> int:
        return self.hot + self.spare

    @property
    def table_bytes(self) -> int:
        return self.words * self.row_bytes

    @property
    def working_bytes(self) -> int:
        return (self.words - self.hot) * self.row_bytes


def make_plan(recipe: Recipe, frequencies: Frequencies, blocks: int, workers: int | None, budget: int) -> Plan:
    words, row_bytes = frequencies.spectrum.words, 4 * recipe.width
    slot_bytes = row_bytes + 4 * recipe.CONSTANTS + _SLOT_BYTES
    fewest_spare = BLOCK + recipe.sampled_rows  # so that any one block fits

    def fixed(workers: int) -> int:
        sample = 2 * min(recipe.sampled_rows, words) * row_bytes
        scratch = (2 * recipe.window + 100) * row_bytes + LONGEST_SLICE * BLOCK * recipe.scratch_per_token
        tables = 4 * frequencies.subsampled_words
        return interpreter_bytes(workers) + workers * (_TASK_BYTES + scratch) + sample + tables

    fewest_slots = min(words, _FEWEST_HOT + fewest_spare)
    workers = fit_workers(workers, budget, lambda count: fixed(count) + fewest_slots * slot_bytes)
    slots = min((budget - fixed(workers)) // slot_bytes, words)
    round_blocks = min(max(blocks // recipe.rounds_per_epoch, 1), _LONGEST_ROUND)

    def cold_per_block(hot: int) -> float:
        return frequencies.kept_between(hot, words) / blocks

    spare = 0
    if slots < words:
        # A longer round reads a row once for more of its tokens, but takes slots from the hot words.
        wanted = math.ceil(round_blocks * cold_per_block(slots - slots // 4)) + recipe.sampled_rows
        spare = max(min(wanted, slots // 4), fewest_spare)
        # Rare words come in bursts, so more tokens than slots will fit. A round stops at the block that does not.
        round_blocks = min(round_blocks, math.ceil(2 * spare / cold_per_block(slots - spare)))
    hot_tokens = frequencies.kept_between(0, slots - spare) / frequencies.kept_tokens
    memory = fixed(workers) + slots * slot_bytes
    return Plan(workers, memory, words, row_bytes, slots - spare, spare, round_blocks, hot_tokens)
