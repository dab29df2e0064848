"""Where a job runs, as far as planning is concerned: its resources, its hot words, and room on the disk."""

import math
import os
import shutil
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from streamvec.config.option import given
from streamvec.config.training import Resources
from streamvec.config.units import format_size
from streamvec.errors import SettingError, StreamvecError
from streamvec.events import Listener
from streamvec.system import machine
from streamvec.system.atomic import folder_bytes
from streamvec.training.budget import Budget, MemoryPlan
from streamvec.training.cold.uses import expected_bytes
from streamvec.training.job import Job
from streamvec.training.supervisor import Trainer
from streamvec.training.trainer import open_local_trainer


class OneMachine:
    """Where a job runs without `--dask`. `DaskCluster` overrides what differs on a cluster."""

    def resources(self, wanted: Resources, recorded: Resources) -> Resources:
        """What was given now, and otherwise what a resumed run was given before, as far as this machine has it."""
        if recorded.workers:
            recorded = replace(recorded, workers=min(recorded.workers, machine.cpu_count()))
        if recorded.memory and recorded.memory > machine.memory_limit():
            recorded = replace(recorded, memory=None)
        if recorded.scratch and not os.path.isdir(recorded.scratch):
            recorded = replace(recorded, scratch=None)
        return replace(recorded, **given(wanted))

    def most_hot_words(self, budget: Budget, resources: Resources) -> int:
        """How many words are hot by default, if the budget holds them."""
        return budget.frequencies.words

    def plan(self, budget: Budget, wanted: Resources, resources: Resources, least: int, most: int) -> MemoryPlan:
        try:
            return budget.plan(resources.workers, least, most)
        except SettingError:
            if wanted.workers == resources.workers:
                raise
            return budget.plan(None, least, most)  # the workers that a resumed run had before no longer fit

    def disk_bytes(self, job: Job) -> dict[str, int]:
        """The bytes for each part. What cannot be known counts at its least, so a run that fits is not refused."""
        config, row, sparsity = job.config, job.rule.layout.row_bytes, job.config.model.exported_sparsity
        nonzeros = 1 if sparsity is None else math.ceil((1 - sparsity) * config.model.dim)
        earlier = job.settings.epochs - job.settings.first_snapshot
        earlier = min(earlier, config.resources.keep_snapshots or earlier)
        vectors = job.settings.words + earlier * (job.settings.words if config.parent else job.hot)
        parts = {
            "checkpoints": (job.hot + job.words) * row,  # the hot words' twice
            "snapshots": vectors * 8 * (1 + nonzeros),
            "working": expected_bytes(job),
        }
        return parts | ({"start": job.settings.words * row} if config.parent else {})

    def require_disk(self, job: Job) -> None:
        require_scratch(job)
        parts, scratch = self.disk_bytes(job), job.scratch_folder
        if scratch and _nearest_existing(scratch).stat().st_dev != _nearest_existing(job.output).stat().st_dev:
            require_room(scratch, parts.pop("working"))
        require_room(job.output, sum(parts.values()))

    def open_trainer(self, job: Job, progress: Listener) -> AbstractContextManager[Trainer]:
        return open_local_trainer(job, progress)


def require_scratch(job: Job) -> None:
    scratch = job.config.resources.scratch
    if scratch:
        nearest = _nearest_existing(Path(scratch))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StreamvecError(f"--scratch {scratch} is not a folder that can be written.")


def require_room(folder: Path, need: int) -> None:
    """What the folder holds already counts as free, since it is replaced or kept."""
    need, free = need - folder_bytes(folder), shutil.disk_usage(_nearest_existing(folder)).free
    if need > free:
        raise StreamvecError(
            f"{folder} needs {format_size(need)} of disk, and {format_size(free)} is free. "
            "Make room, or shrink the run with --min-count, --max-vocab or --keep-snapshots."
        )


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
