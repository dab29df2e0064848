"""The disk that a job needs, and whether it is there."""

import math
import os
import shutil
from pathlib import Path

from streamvec.atomic import folder_bytes
from streamvec.errors import StreamvecError
from streamvec.training.job import Job
from streamvec.units import format_size


def disk_bytes(job: Job, replicas: int | None = None) -> dict[str, int]:
    """What is not known in advance is counted at its least, so that a run which fits is never refused."""
    settings, plan, epochs = job.settings, job.plan, job.settings.schedule.epochs
    unknown = settings.options.get("l1") or settings.options.get("prune")
    density = 1 / job.recipe.dim if unknown else 1 - (settings.options.get("sparsity") or 0)
    snapshots = min(epochs, (settings.resources.keep_snapshots or epochs) + 1)
    words = max(settings.words, job.old.manifest.words if job.old else 0)
    parts = {
        "checkpoints": 2 * plan.table_bytes,
        "snapshots": snapshots * words * 8 * (1 + math.ceil(density * job.recipe.dim)),
        "working": plan.working_bytes,
    }
    if job.old or settings.parent:
        parts["start"] = words * plan.row_bytes
    if job.dask:  # two bases, and from each replica deltas of half the precision
        replicas = replicas or job.replicas or 1
        parts["merging"] = (4 + replicas) * plan.table_bytes // 2
        parts["working"] *= 0 if settings.resources.scratch else replicas
    return parts


def require_scratch(job: Job) -> None:
    if scratch := job.settings.resources.scratch:
        nearest = _existing(Path(scratch))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StreamvecError(f"--scratch {scratch} is not a folder that can be written.")


def require_disk(job: Job, replicas: int | None = None) -> None:
    parts = disk_bytes(job, replicas)
    if not job.dask:  # a worker's scratch is not on this machine
        require_scratch(job)
        if _existing(job.working_folder).stat().st_dev != _existing(job.output).stat().st_dev:
            _require_room(job.working_folder, parts.pop("working"))
    _require_room(job.output, sum(parts.values()))


def _require_room(folder: Path, need: int) -> None:
    """What the folder holds already counts as free, since it is replaced or kept."""
    need -= folder_bytes(folder)
    if need > (free := shutil.disk_usage(_existing(folder)).free):
        raise StreamvecError(
            f"{folder} needs {format_size(need)} of disk, and {format_size(free)} is free. "
            "Make room, or shrink the run with --min-count, --max-vocab or --keep-snapshots."
        )


def _existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
