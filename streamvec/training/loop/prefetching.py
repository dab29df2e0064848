"""While one round trains, threads write back the cold rows of the last, plan the next and read its rows."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from streamvec.run.checkpoints import Position
from streamvec.training.loop.rounds import Assignment, CorpusSampler, Round, plan_round
from streamvec.training.loop.working_set import WorkingSet
from streamvec.training.paging.cold import ColdRows
from streamvec.training.paging.staging import Staging
from streamvec.training.planning.job import Job
from streamvec.workers.pool import Pool


class ReadyRound(NamedTuple):
    round: Round
    working: WorkingSet  # with the round's rows in place
    fetched: int  # cold rows


@dataclass
class Prefetcher:
    job: Job
    text: CorpusSampler
    assignment: Assignment
    working: WorkingSet
    cold: ColdRows | None
    pool: Pool
    threads: Executor  # at least two, because one waits for another

    def __post_init__(self) -> None:
        hot, area = self.working.hot, self.working.staged
        self._staging = self.cold and Staging(self.cold, hot, self.working.rows[hot:], area, self.job.rule.layout)

    def rounds(self, start: Position) -> Iterator[ReadyRound]:
        """If there are cold rows, each round must have ended before the next is taken."""
        self._next = self.threads.submit(self._prefetch, start)
        while (found := self._next.result()) is not None:
            (round, fetched), working = found, self.working
            if self._staging:
                self._staging.trade(round.cold, self.pool)
                working = working.holding(round, self.job)
            self._next = self.threads.submit(self._prefetch, round.end)
            yield ReadyRound(round, working, fetched)

    def flush(self) -> None:
        """Bring the table of cold rows up to date."""
        if self._staging:
            self._next.result()
            self.threads.submit(self._staging.write_held).result()

    def _prefetch(self, start: Position) -> tuple[Round, int] | None:
        planning = partial(plan_round, start, self.assignment, self.text, self.job.plan, self.job.sampled_words)
        planned = None if start == self.assignment.end else self.threads.submit(planning)
        if self._staging:
            self._staging.unload()
        if planned is None:
            return None
        return (round := planned.result()), self._staging.load(round.cold) if self._staging else 0
