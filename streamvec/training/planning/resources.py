"""What a job needs of the machine that trains it: workers and memory that fit, and room on the disk."""

import math
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from streamvec.config.training import Resources
from streamvec.config.units import format_size
from streamvec.errors import SettingError, StreamvecError
from streamvec.system import machine
from streamvec.system.atomic import folder_bytes
from streamvec.system.workers.pool import memory_budget
from streamvec.training.paging.cold import padded_width
from streamvec.training.planning.job import Fitted, Job, Planner


def require_scratch(job: Job) -> None:
    if scratch := job.settings.resources.scratch:
        nearest = _nearest_existing(Path(scratch))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StreamvecError(f"--scratch {scratch} is not a folder that can be written.")


def require_room(folder: Path, need: int) -> None:
    """What the folder holds already counts as free, since it is replaced or kept."""
    need -= folder_bytes(folder)
    if need > (free := shutil.disk_usage(_nearest_existing(folder)).free):
        raise StreamvecError(
            f"{folder} needs {format_size(need)} of disk, and {format_size(free)} is free. "
            "Make room, or shrink the run with --min-count, --max-vocab or --keep-snapshots."
        )


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())


class OneMachine:
    """Where a job runs without `--dask`."""

    def fit_resources(self, given: dict[str, Any], recorded: Resources | None, plan_for: Planner) -> Fitted:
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

    def disk_bytes(self, job: Job, unknown_density: float = 0) -> dict[str, int]:
        """The bytes for each part. What cannot be known counts at its least, so a run that fits is not refused."""
        settings, plan, layout, epochs = job.settings, job.plan, job.rule.layout, job.settings.schedule.epochs
        unknown = settings.options.get("l1") or settings.options.get("prune")
        density = max(unknown_density, 1 / job.rule.dim) if unknown else 1 - (settings.options.get("sparsity") or 0)
        snapshots = min(epochs, (settings.resources.keep_snapshots or epochs) + 1)
        words = max(settings.words, job.parent.manifest.words if job.parent else 0)
        return {
            "checkpoints": 2 * job.parameter_bytes,
            "snapshots": snapshots * words * 8 * (1 + math.ceil(density * job.rule.dim)),
            "working": plan.rows_on_disk * padded_width(layout) * layout.dtype.itemsize,
        } | ({"start": words * layout.row_bytes} if job.parent or settings.parent else {})

    def fit_disk(self, job: Job) -> Job:
        """The job, with as long a journal as the disk has ample room for. It is an error if the rest does not fit."""
        require_scratch(job)
        self._require_disk(job, self.disk_bytes(replace(job, plan=job.plan.with_journal(0))))
        while job.plan.journal_rows:
            parts = self.disk_bytes(job, unknown_density=1)
            with suppress(StreamvecError):
                self._require_disk(job, parts | {"working": parts["working"] * 5 // 4})
                break
            job = replace(job, plan=job.plan.with_journal(job.plan.journal_rows // 2))
        return job

    def _require_disk(self, job: Job, parts: dict[str, int]) -> None:
        if _nearest_existing(job.working_folder).stat().st_dev != _nearest_existing(job.output).stat().st_dev:
            require_room(job.working_folder, parts.pop("working"))
        require_room(job.output, sum(parts.values()))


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
