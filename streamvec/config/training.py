"""The options of `train`. A run's manifest records its `Schedule` and its `Resources`."""

import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from streamvec.config.models import Model, SparseCBOW, model_named, plain
from streamvec.config.units import parse_duration, parse_size
from streamvec.errors import flag, require, require_number, require_whole


@dataclass(frozen=True)
class Schedule:
    """The options beside the model's that decide the vectors. They cannot change when a run is resumed."""

    epochs: int = 5
    sample: float = 1e-4
    lr: float | None = None
    seed: int = 1
    min_count: int = 5
    max_vocab: int | None = None


@dataclass(frozen=True)
class Resources:
    """What a run may use. They can change each time that it is resumed."""

    workers: int | None  # None on a cluster
    memory: int | None  # on a cluster, only if it was given
    scratch: str | None = None
    checkpoint_every: float | None = None
    keep_snapshots: int | None = None
    replicas: int | None = None  # if they were given
    merges: int | None = None  # in an epoch


@dataclass(frozen=True)
class TrainingOptions:
    """What the user gave, checked. The rest comes from the defaults, or from a run that is resumed or continued."""

    model: Model | None  # if all of it was given, as from Python
    model_name: str | None
    model_options: dict[str, Any]
    schedule: dict[str, Any]
    resources: dict[str, Any]
    resume: bool
    force: bool
    dask: str | None
    init_from: Path | None

    @classmethod
    def of(cls, model: Model | str | None = None, resume: bool = False, force: bool = False, **given: Any) -> Self:
        """Sort keyword arguments into their groups. Those that are None were left out."""
        require(not (resume and force), "--resume continues a run and --force replaces it. Give only one of them.")
        require(isinstance(model, Model | str | None), f"The model must be such as SparseCBOW(), not {model!r}.")
        given = {name: plain(value) for name, value in given.items() if value is not None}
        schedule = {each.name: given.pop(each.name) for each in fields(Schedule) if each.name in given}
        resources = {
            name: given.pop(name) for name in {each.name for each in fields(Resources)} - {"replicas"} & set(given)
        }
        dask, init_from = given.pop("dask", None), Path(given.pop("init_from")) if "init_from" in given else None
        require(dask is not None or "merges" not in resources, "--merges applies only with --dask.")

        for name, least in (("epochs", 1), ("seed", 0), ("min_count", 1), ("max_vocab", 2)):
            require_whole(flag(name), schedule.get(name, least), least)
        require_number("--sample", schedule.get("sample", 0), zero=True, below=1)
        require_number("--lr", schedule.get("lr", 1))
        for name in ("workers", "keep_snapshots", "merges"):
            require_whole(flag(name), resources.get(name, 1))
        for name, parse in (("memory", parse_size), ("checkpoint_every", parse_duration)):
            if name in resources:
                resources[name] = parse(flag(name), resources[name])
        if "scratch" in resources:
            resources["scratch"] = os.path.abspath(resources["scratch"])

        if isinstance(model, Model):
            chosen = {name: value for name, value in asdict(model).items() if value is not None} | given
            return cls(
                None if given else model, model._NAME, chosen, schedule, resources, resume, force, dask, init_from
            )
        return cls(None, model, given, schedule, resources, resume, force, dask, init_from)

    @property
    def choices(self) -> dict[str, Any]:
        """All that was given and decides the vectors, by name."""
        return ({"model": self.model_name} if self.model_name else {}) | self.model_options | self.schedule

    def new_model(self) -> Model:
        return self.model or model_named(self.model_name or SparseCBOW._NAME, self.model_options)
