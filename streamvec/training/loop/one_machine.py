"""What a job needs of this machine, when no cluster trains it."""

import os
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

from streamvec.errors import SettingError
from streamvec.events import Listener
from streamvec.options.training import Resources
from streamvec.system import machine
from streamvec.system.stopping import Deadline
from streamvec.training.loop.supervisor import Trainer
from streamvec.training.loop.trainer import open_local_trainer
from streamvec.training.planning.budget import MemoryPlan
from streamvec.training.planning.disk import disk_bytes, nearest_existing, require_room, require_scratch
from streamvec.training.planning.job import Job, Planner
from streamvec.workers.pool import memory_budget


class OneMachine:
    def fit_resources(
        self, given: dict[str, Any], recorded: Resources | None, plan_for: Planner
    ) -> tuple[Resources, MemoryPlan]:
        wanted = (_available(recorded) if recorded else {}) | given
        budget, workers = memory_budget(wanted.get("memory")), wanted.get("workers")
        try:
            plan = plan_for(workers, budget)
        except SettingError:
            if "workers" in given or workers is None:
                raise
            plan = plan_for(None, budget)  # the recorded workers no longer fit
        wanted |= {"workers": plan.workers, "memory": budget}
        return Resources(**wanted), plan

    def disk_bytes(self, job: Job) -> dict[str, int]:
        return disk_bytes(job)

    def require_disk(self, job: Job) -> None:
        require_scratch(job)
        parts = disk_bytes(job)
        if nearest_existing(job.working_folder).stat().st_dev != nearest_existing(job.output).stat().st_dev:
            require_room(job.working_folder, parts.pop("working"))
        require_room(job.output, sum(parts.values()))

    def open_trainer(self, job: Job, deadline: Deadline, progress: Listener) -> AbstractContextManager[Trainer]:
        return open_local_trainer(job, job.working_folder, progress)


def _available(recorded: Resources) -> dict[str, Any]:
    """The resources that a run recorded, as far as this machine has them."""
    resources = asdict(recorded)
    if recorded.workers:
        resources["workers"] = min(recorded.workers, machine.cpu_count())
    if recorded.memory and recorded.memory > machine.memory_limit():
        resources["memory"] = None
    if recorded.scratch and not os.path.isdir(recorded.scratch):
        resources["scratch"] = None
    return resources
