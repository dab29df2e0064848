"""The options of `train` that every model has."""

import os
from dataclasses import dataclass

from streamvec.config.option import Options, number, option, whole
from streamvec.config.units import parse_duration, parse_size

EPOCHS = 5


@dataclass(frozen=True, kw_only=True)
class Schedule(Options):
    """The options beside the model's that decide the vectors. They cannot change when a run is resumed."""

    epochs: int = option(None, "N", f"Passes over the corpus. Default: {EPOCHS}, or more for a small one.", whole())
    sample: float = option(1e-4, "T", "Subsample words more frequent than this; 0 is off.", number(zero=True, below=1))
    lr: float = option(None, "STEP", "First step size of the word vectors.", number())
    seed: int = option(1, "N", "Training is repeatable only with 1 worker.", whole(0))
    min_count: int = option(5, "N", "Leave out rarer words.", whole())
    max_vocab: int | None = option(None, "N", "Keep only the N most frequent words.", whole(2))
    hot_words: int = option(
        None,
        "N",
        "Train the N most frequent words together, and fit the rest afterwards. Default: all that --memory holds, "
        "or fewer on a cluster.",
        whole(2),
    )


@dataclass(frozen=True, kw_only=True)
class Resources(Options):
    """What a run may use. They can change each time that it is resumed, and None leaves one to the machine."""

    workers: int | None = option(
        None, "N", "Processes, or replicas with --dask. Default: one for each CPU, or Dask worker.", whole()
    )
    memory: int | None = option(
        None,
        "SIZE",
        "Budget of all processes, or of each Dask worker, such as 512M or 2G. Default: half the machine's.",
        parse_size,
        is_parsed=True,
    )
    scratch: str | None = option(
        None,
        "DIR",
        "A fast disk for the uses of rare words, or for each Dask worker's text. Default: inside the run.",
        lambda _, path: os.path.abspath(path),
    )
    checkpoint_every: float | None = option(
        None, "SECONDS", "Default: 600, or longer if checkpoints are slow.", parse_duration, is_parsed=True
    )
    keep_snapshots: int | None = option(None, "N", "Keep only the last N epochs' vectors. Default: all.", whole())
    merges: int | None = option(
        None, "N", "With --dask: how often replicas merge in an epoch. Default: more with more replicas.", whole()
    )
    replicas: int | None = None  # what `workers` becomes with --dask
    on_cluster: bool = False
