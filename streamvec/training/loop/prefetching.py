"""While one round trains, threads write back the cold rows of the last, plan the next and read its rows."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from streamvec.system.workers.pool import Pool
from streamvec.training.loop.rounds import Assignment, CorpusSampler, Round, plan_round
from streamvec.training.loop.working_set import WorkingSet
from streamvec.training.paging.cold import ColdOnDisk, ColdRows, Staging
from streamvec.training.paging.journal import MOST_ROUNDS, Journal
from streamvec.training.planning.budget import MemoryPlan
from streamvec.training.planning.job import Job
from streamvec.training.run.checkpoints import Position


class ReadyRound(NamedTuple):
    round: Round
    working: WorkingSet  # which holds its rows
    fetched: int  # cold rows


def _rounds(job: Job, text: CorpusSampler, start: Position, assignment: Assignment) -> Iterator[Round]:
    position = start
    while position != assignment.end and position.epoch == start.epoch:
        yield (round := plan_round(position, assignment, text, job.plan, job.sampled_words))
        position = round.end


def _ahead(rounds: Iterator[Round], plan: MemoryPlan, pause: Callable[[], bool]) -> Iterator[Round]:
    """As many of the rounds as a journal holds."""
    room = plan.journal_rows
    for round in islice(rounds, MOST_ROUNDS):
        yield round
        if (room := room - len(round.cold)) < plan.spare or pause():
            return


@dataclass
class Prefetcher:
    """It serves the rounds from `start` until the assignment or the epoch ends, or until the journal is full."""

    job: Job
    text: CorpusSampler
    start: Position
    assignment: Assignment
    working: WorkingSet
    cold: ColdRows | None
    pool: Pool
    threads: Executor  # at least two, because one waits for another
    pause: Callable[[], bool] = bool  # which cuts the planning short

    def __post_init__(self) -> None:
        hot, area = self.working.hot, self.working.staged
        self._planned, self._journal = _rounds(self.job, self.text, self.start, self.assignment), None
        if (plan := self.job.plan).journal_rows and isinstance(self.cold, ColdOnDisk):
            self._planned = iter(ahead := list(_ahead(self._planned, plan, self.pause)))
            if plan.with_journal(sum(len(each.cold) for each in ahead)).journal_rows and not self.pause():
                self._journal = Journal(self.cold, [each.cold for each in ahead], hot, area, self.threads)
        table = self._journal or self.cold
        self._staging = table and Staging(table, hot, self.working.rows[hot:], area, self.job.rule.layout)

    def rounds(self) -> Iterator[ReadyRound]:
        """If there are cold rows, each round must have ended before the next is taken."""
        self._next = self.threads.submit(self._prefetch)
        while (found := self._next.result()) is not None:
            (round, fetched), working = found, self.working
            if self._staging:
                self._staging.trade(round.cold, self.pool)
                working = working.holding(round, self.job)
            self._next = self.threads.submit(self._prefetch)
            yield ReadyRound(round, working, fetched)

    def finish(self) -> None:
        """Bring the table of cold rows up to date with the rounds that were taken. No more may be."""
        self._next.result()
        if self._staging:
            self._staging.trade(self.working.cold[:0], self.pool)
            self.threads.submit(self._staging.unload).result()
        if self._journal:
            self._journal.write_back()

    def _prefetch(self) -> tuple[Round, int] | None:
        planned = self.threads.submit(next, self._planned, None)
        if self._staging:
            self._staging.unload()
        if (round := planned.result()) is None:
            return None
        if self.job.plan.journal_rows:  # its text was last read long ago
            self.text.shards.request_blocks(round.blocks)
        return round, self._staging.load(round.cold) if self._staging else 0
