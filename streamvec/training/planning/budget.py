"""How a run spends its memory. It is a function of the budget and the settings alone, so that results repeat."""

import math
from dataclasses import dataclass, replace
from typing import Any

from streamvec.config.units import MIB
from streamvec.corpus.corpus import BLOCK
from streamvec.models.frequencies import Frequencies
from streamvec.models.rule import Rule
from streamvec.system.arrays import placeholder, total_bytes
from streamvec.system.workers.pool import fit_workers, interpreter_bytes
from streamvec.training.paging import journal
from streamvec.training.paging.cold import PAGE_ROWS, padded_width

LONGEST_SLICE = 16  # blocks

_FEWEST_HOT = 10_000  # with fewer, too many negatives would come from the round's own words
_SPARE_PER_WORKER = 5_000
_LONGEST_JOURNAL = 3  # times the cold words, beyond which it would take much disk and save little time
_SLOT_BYTES = 64  # beside a slot's row and constants: its noise, and the lists that plan a round
_COPIED_ROWS, _COPIED_BYTES = 1024, 3 * MIB  # more would cost more to reconcile than they save
_FEWEST_SLICES = 100  # of a worker in an epoch; with fewer, its copy would lag too far behind
_TASK_BYTES = 20 * MIB  # a batch of rows on its way to a snapshot
_SPELLING_BYTES = 6 * MIB  # that fitting the table takes beyond that


@dataclass(frozen=True)
class MemoryPlan:
    workers: int
    memory: int  # the most that the run takes
    words: int
    hot: int  # the most frequent words, whose rows stay in memory
    spare: int  # slots for the cold words of a round
    round_blocks: int  # at most
    adjust_blocks: int  # the rule adjusts itself after a round that reaches a multiple of this, or an epoch's end
    cold_in_memory: bool = False
    copied: int = 0  # the most frequent words, of whose rows each worker has a copy
    journal_rows: int = 0  # the cold words of all the rounds that are planned together, or 0 for no journal

    def with_journal(self, rows: int) -> "MemoryPlan":
        """The plan with a shorter journal, which gives the same results with less disk."""
        rows = min(rows, self.journal_rows)
        return replace(self, journal_rows=rows if _journal_pays(rows, self.words - self.hot, self.spare) else 0)

    @property
    def rows_on_disk(self) -> int:
        """At most. A journal starts with a place for each cold word."""
        cold = 0 if self.cold_in_memory else self.words - self.hot
        return 2 * cold + self.journal_rows if self.journal_rows else cold


def _journal_pays(rows: int, cold: int, spare: int) -> bool:
    """It must last for several rounds, and save more than its passes over all the cold words cost."""
    return rows > max(cold // 4, 4 * spare)


def task_memory(workers: int) -> int:
    """The least that so many workers need, with no rows."""
    return interpreter_bytes(workers) + workers * _TASK_BYTES


def plan_memory(
    rule: Rule[Any],
    frequencies: Frequencies,
    blocks: int,
    workers: int | None,
    budget: int,
    cpus: int | None = None,
    journaled: bool = True,
) -> MemoryPlan:
    """Divide a budget between the workers, the hot words' rows, and spare slots for the cold words of a round.

    The workers' fixed costs come first. If the rest holds every row, all words are hot. Otherwise a small part of it
    becomes spare slots, the remainder goes to the most frequent words, and rounds are made short enough for their cold
    words to fit. A budget that cannot hold the fewest hot words and one block's cold ones is refused.
    """
    words, layout, rounds = frequencies.spectrum.words, rule.layout, rule.rounds
    scratch_bytes = total_bytes(rule.new_scratch(placeholder, 1).values())
    slot_bytes = layout.row_bytes + 4 * rule.needs.constants + scratch_bytes + _SLOT_BYTES
    spare_bytes = slot_bytes + padded_width(layout) * layout.dtype.itemsize  # with its row in the staging area
    fewest_spare = BLOCK + rounds.sampled_rows  # so that any one block fits

    def copied(workers: int) -> int:
        wanted = rule.needs.copies and 1 < workers <= blocks // (_FEWEST_SLICES * LONGEST_SLICE)
        return min(_COPIED_ROWS, _COPIED_BYTES // layout.row_bytes, words) if wanted else 0

    def fixed_bytes(workers: int) -> int:
        """All that does not depend on the number of slots."""
        sample = 2 * min(rounds.sampled_rows, words) * max(layout.row_bytes, 8 * rule.dim)
        each = (2 * rule.sampling.window + 100) * layout.row_bytes + LONGEST_SLICE * BLOCK * rule.needs.bytes_per_token
        each += max(rule.needs.fitting_bytes - _TASK_BYTES // 2, _SPELLING_BYTES * rule.blending.spelling)
        each += copied(workers) * (slot_bytes + layout.row_bytes)
        solving = max(2 * rule.needs.fitting_bytes - _TASK_BYTES // 2, 0)  # in the main process
        state = total_bytes(rule.new_state(placeholder, words).arrays().values())
        return task_memory(workers) + workers * each + sample + 4 * frequencies.subsampled_words + 3 * state + solving

    def cold_tokens_per_block(hot: int) -> float:
        return frequencies.spectrum.between(hot, words).tokens / blocks

    may_all_be_hot = words <= (rounds.hot_words or words)
    least = (rounds.hot_words or _FEWEST_HOT) * slot_bytes + fewest_spare * spare_bytes
    least = min(least, words * slot_bytes) if may_all_be_hot else least
    workers = fit_workers(workers, budget, lambda count: fixed_bytes(count) + least, cpus)
    room = budget - fixed_bytes(workers)
    adjust_blocks = round_blocks = min(max(blocks // rounds.rounds_per_epoch, 1), rounds.longest_round)

    def journal_size(hot: int, spare: int, room: int) -> tuple[int, int]:
        """Its rows, which last an epoch at most, and its memory out of `room`."""
        cold, fixed = words - hot, journal.BYTES_PER_WORD * (words - hot) + 2 * journal.BUFFER_BYTES
        epoch = frequencies.spectrum.between(hot, words).tokens + rounds.rounds_per_epoch * rounds.sampled_rows + spare
        rows = min(epoch, _LONGEST_JOURNAL * cold, (room - fixed) // journal.BYTES_PER_USE, 2**32 - 2 - words)
        return (
            (rows, fixed + rows * journal.BYTES_PER_USE) if journaled and _journal_pays(rows, cold, spare) else (0, 0)
        )

    journal_rows = journal_bytes = 0
    if may_all_be_hot and words * slot_bytes <= room:
        hot, spare = words, 0
    elif rounds.hot_words:  # the rule fixes the hot words, so give it the slots that its longest round could use
        hot = rounds.hot_words
        wanted = max(math.ceil(round_blocks * cold_tokens_per_block(hot)) + rounds.sampled_rows, fewest_spare)
        spare = min(wanted, (room - hot * slot_bytes) // spare_bytes, words - hot)
        if (left := room - hot * slot_bytes - spare * spare_bytes) < (words - hot) * layout.row_bytes:
            journal_rows, journal_bytes = journal_size(hot, spare, left)
    else:  # rare words seldom recur in a round, so slots save more reads if they are hot
        spare = max(min(room // 8 // spare_bytes, _SPARE_PER_WORKER * workers), fewest_spare)
        left = room - spare * spare_bytes
        share = min(left // 3, left - _FEWEST_HOT * slot_bytes)
        journal_rows, journal_bytes = journal_size(left // slot_bytes, spare, share)
        hot = (left - journal_bytes) // slot_bytes // PAGE_ROWS * PAGE_ROWS
    if hot + spare < words:
        # Rare words come in bursts, so more tokens than slots will fit. A round stops at the block that does not.
        round_blocks = min(round_blocks, math.ceil(1.5 * spare / cold_tokens_per_block(hot)))

    memory = fixed_bytes(workers) + hot * slot_bytes + spare * spare_bytes + journal_bytes
    cold_in_memory = memory + (cold_bytes := (words - hot) * layout.row_bytes) <= budget
    memory += cold_bytes * cold_in_memory
    return MemoryPlan(
        workers, memory, words, hot, spare, round_blocks, adjust_blocks, cold_in_memory, copied(workers), journal_rows
    )
