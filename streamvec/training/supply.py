"""While one round trains, threads write back the cold rows of the last, plan the next and read its rows."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import NamedTuple

from streamvec.run.checkpoints import Position
from streamvec.training.job import Job
from streamvec.training.rounds import Round, Share, plan_round
from streamvec.training.staging import Staging
from streamvec.training.text import Text
from streamvec.training.working_set import WorkingSet
from streamvec.workers.pool import Pool


class Ready(NamedTuple):
    round: Round
    working: WorkingSet  # with the round's rows in place
    fetched: int  # cold rows


@dataclass
class Supply:
    job: Job
    text: Text
    share: Share
    working: WorkingSet
    staging: Staging | None
    pool: Pool
    threads: Executor  # at least two, because one waits for another
    _next: Future[tuple[Round | None, int]] | None = None

    def rounds(self, start: Position) -> Iterator[Ready]:
        """If there are cold rows, each must have ended before the next is taken."""
        round, fetched = self.threads.submit(self._turn_over, start).result()
        while round:
            working = self.working
            if self.staging:
                self.staging.trade(round.cold, self.pool)
                working = working.holding(round, self.job)
            self._next = self.threads.submit(self._turn_over, round.end)
            yield Ready(round, working, fetched)
            round, fetched = self._next.result()

    def flush(self) -> None:
        """Bring the table of cold rows up to date."""
        if self._next and self.staging:
            self._next.result()
            self.threads.submit(self.staging.write_held).result()

    def _turn_over(self, start: Position) -> tuple[Round | None, int]:
        planned = self.threads.submit(self._plan, start)
        if self.staging:
            self.staging.unload()
        round = planned.result()
        return round, self.staging.load(round.cold) if round and self.staging else 0

    def _plan(self, start: Position) -> Round | None:
        if start == self.share.end:
            return None
        return plan_round(start, self.share, self.text, self.job.plan, self.job.sampled_words)
