"""What the user asked for."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamvec.errors import flag, require, require_number, require_whole
from streamvec.models.base import Model
from streamvec.models.registry import DEFAULT_MODEL, model_named
from streamvec.run.folder import Resources, Schedule
from streamvec.units import parse_duration
from streamvec.workers.budget import memory_budget


@dataclass(frozen=True, kw_only=True)
class Request:
    """Only the options that were given. On resuming, the others come from the run."""

    model: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    schedule: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)
    resume: bool = False
    force: bool = False
    dask: str | None = None
    init_from: Path | None = None

    @classmethod
    def of(cls, model: Model | str | None = None, resume: bool = False, force: bool = False, **given: Any) -> "Request":
        """Sort keyword arguments into their groups. Those that are None were left out."""
        require(not (resume and force), "--resume continues a run and --force replaces it. Give only one of them.")
        if isinstance(model, Model):
            given, model = asdict(model) | given, model._NAME
        require(model is None or isinstance(model, str), f"The model must be such as SparseCBOW(), not {model!r}.")
        given = {name: _plain(value) for name, value in given.items() if value is not None}
        schedule = {name: given.pop(name) for name in Schedule.__struct_fields__ if name in given}
        resources = {name: given.pop(name) for name in given.keys() & set(Resources.__struct_fields__) - {"replicas"}}
        dask, init_from = given.pop("dask", None), given.pop("init_from", None)
        require(dask is not None or "merges" not in resources, "--merges applies only with --dask.")
        for name, least in (("epochs", 1), ("seed", 0), ("min_count", 1), ("max_vocab", 2)):
            require_whole(flag(name), schedule.get(name, least), least)
        require_number("--sample", schedule.get("sample", 0), zero=True, below=1)
        require_number("--lr", schedule.get("lr", 1))
        for name in ("workers", "keep_snapshots", "merges"):
            require_whole(flag(name), resources.get(name, 1))
        readers: dict[str, Any] = {
            "memory": memory_budget,
            "checkpoint_every": lambda value: parse_duration("--checkpoint-every", value),
            "scratch": os.path.abspath,
        }
        resources |= {name: read(resources[name]) for name, read in readers.items() if name in resources}
        return cls(
            model=model,
            options=given,
            schedule=schedule,
            resources=resources,
            resume=resume,
            force=force,
            dask=dask,
            init_from=None if init_from is None else Path(init_from),
        )

    def new_model(self) -> Model:
        return model_named(self.model or DEFAULT_MODEL, self.options)


def _plain(value: Any) -> Any:
    """A sweep over np.linspace hands us NumPy's numbers, which JSON does not take."""
    return value.item() if isinstance(value, np.generic) else value
