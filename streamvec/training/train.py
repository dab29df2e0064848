"""`train`: open or create the run, find where it stands, and hand it to the director."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamvec import locks, manifest
from streamvec.arrays import spans
from streamvec.atomic import StrPath, aside, clear
from streamvec.corpus.folder import CorpusFolder
from streamvec.errors import StreamvecError, advising, explained, flag
from streamvec.events import Listener, Notice, ignore
from streamvec.models.base import Model
from streamvec.run.folder import FILES, RunFolder, RunManifest
from streamvec.run.run import Run
from streamvec.run.tables import load_zarr
from streamvec.stopping import Deadline
from streamvec.training.director import Director, Trainer
from streamvec.training.disk import require_disk
from streamvec.training.engine import open_engine
from streamvec.training.inheritance import create_heir
from streamvec.training.job import Job
from streamvec.training.plan import LONGEST_SLICE
from streamvec.training.preparation import prepare
from streamvec.training.recovery import recover
from streamvec.training.request import Request
from streamvec.training.rows import DivergedError
from streamvec.training.stretches import open_stretches
from streamvec.training.text import Text
from streamvec.workers.pool import Pool

_RETRIES = 8  # with ever smaller steps


def train(
    corpus: StrPath,
    output: StrPath,
    model: Model | None = None,
    *,
    epochs: int | None = None,
    sample: float | None = None,
    lr: float | None = None,
    seed: int | None = None,
    min_count: int | None = None,
    max_vocab: int | None = None,
    init_from: StrPath | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    scratch: StrPath | None = None,
    dask: str | None = None,
    merges: int | None = None,
    checkpoint_every: str | float | None = None,
    keep_snapshots: int | None = None,
    time_limit: str | float | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Listener | None = None,
) -> Run:
    """Train `model` on a corpus, writing checkpoints and a snapshot of each epoch to the folder `output`.

    An option that is left out takes its default or, with `resume`, the run's value. The defaults are SparseCBOW(),
    5 epochs, sample 1e-4, seed 1, min_count 5, a worker for each CPU and half the machine's memory.
    Only a single worker gives the same vectors every time.

    With `init_from`, a finished run, this one starts from its vectors, and options that are left out come from it.
    A `model` gives all of its options, so it must be like that run's.

    `dask` is a scheduler's address, or "local". Then `workers` is the number of replicas, `memory` is for each, and
    they are merged `merges` times in an epoch.
    """
    request = Request.of(
        model,
        resume,
        force,
        epochs=epochs,
        sample=sample,
        lr=lr,
        seed=seed,
        min_count=min_count,
        max_vocab=max_vocab,
        init_from=init_from,
        workers=workers,
        memory=memory,
        scratch=scratch,
        dask=dask,
        merges=merges,
        checkpoint_every=checkpoint_every,
        keep_snapshots=keep_snapshots,
    )
    return Run(train_run(request, CorpusFolder(corpus), Path(output), Deadline(time_limit), progress or ignore))


def train_run(
    request: Request, corpus: CorpusFolder, output: Path, deadline: Deadline, progress: Listener
) -> RunFolder:
    """What `train` does, once its arguments are sorted."""
    again = "Repeat the command"
    again += (
        " to continue."
        if request.resume
        else " with --resume in place of --force."
        if request.force
        else " with --resume."
    )
    with claiming(output, request.force):
        return carry_out(request, corpus, output, deadline, progress, again)


@contextmanager
def claiming(output: Path, force: bool) -> Iterator[None]:
    """Keep other writers out of a run, and with `force` its readers too."""
    with (
        explained(f"write the run {output}"),
        locks.writing(output),
        locks.replacing(output) if force else nullcontext(),
    ):
        if force and not manifest.is_vacant(output):
            manifest.require_ours(output, RunManifest.KIND, FILES)
        yield


def carry_out(
    request: Request, corpus: CorpusFolder, output: Path, deadline: Deadline, progress: Listener, again: str
) -> RunFolder:
    """Train a run that has been claimed. `again` says how to continue it after a stop."""
    run = None
    with corpus.in_use(), advising(lambda: again if run else "Repeat the command."):
        corpus.verify()
        with locks.reading(request.init_from) if request.init_from else nullcontext():
            job = prepare(corpus, output, request)
            if run := job.resumed:
                run.verify_vocabulary()
                _clear_working_rows(job)
                if run.is_finished:
                    progress(Notice(f"{output} is already finished."))
                    return run
            clear(aside(output, "draft"))  # a killed copy of an old run is large
            require_disk(job)
            if job.old:
                with _open_trainer(job, deadline, progress) as trainer:
                    _require_positions(job, trainer.pool)
                run = create_heir(job, job.old, progress)
                job = prepare(corpus, output, replace(request, resume=True, force=False))
        for retries in reversed(range(_RETRIES + 1)):
            checkpoint = recover(run, progress) if run else None
            if run and (start := run.start()):
                start.verify()
                checkpoint = checkpoint or start
            with _open_trainer(job, deadline, progress) as trainer:
                load_zarr()  # while the workers load their kernels, and not when they could train
                if not checkpoint:
                    _require_positions(job, trainer.pool)
                run = run or RunFolder.create(output, job.settings, corpus.vocabulary)
                run.record(resources=job.settings.resources)
                try:
                    _clear_working_rows(job)
                    with ThreadPoolExecutor(2) as threads:  # to publish and to measure
                        Director(run, corpus, trainer, threads, progress, again).finish(checkpoint, deadline)
                    break
                except DivergedError:
                    _lower_steps(run, retries, progress)
                except StreamvecError:
                    corpus.require_unchanged()  # which would be the cause
                    raise
                finally:
                    _clear_working_rows(job)
                    if run.progress < 1:
                        run.snapshots.sweep()
            job = prepare(corpus, output, replace(request, resume=True, force=False))
    assert run
    _check_sparsity(run, progress)
    return run


def _lower_steps(run: RunFolder, retries: int, progress: Listener) -> None:
    """No one step suits every text: a few words, or long repeats of one, need less. So default steps back off."""
    settings = run.manifest
    given = {"lr": settings.schedule.lr, "context_lr": settings.options.get("context_lr")}
    if (chosen := [flag(name) for name, value in given.items() if value]) or not retries:
        raise StreamvecError(
            "Training diverged: this run's steps are too large. "
            f"Start over with --force and a smaller {' and '.join(chosen or ['--lr'])}."
        ) from None
    run.record(recipe=settings.recipe | {name: settings.recipe[name] / 3 for name in given.keys() & settings.recipe})
    progress(
        Notice(f"The default step is too large for this text. Going on with --lr {run.manifest.recipe['lr']:.3g}.")
    )


def _open_trainer(job: Job, deadline: Deadline, progress: Listener) -> AbstractContextManager[Trainer]:
    if job.dask is None:
        return open_engine(job, job.working_folder, progress)
    return open_stretches(job, job.dask, deadline, progress)


def _check_sparsity(run: RunFolder, progress: Listener) -> None:
    if run.progress == 1 and (empty := run.snapshot().manifest.empty):
        progress(
            Notice(f"Words with an empty vector, such as those that never have a context: {empty:,}.", warning=True)
        )
    wanted = None if run.manifest.options.get("prune") else run.manifest.options.get("sparsity")
    if run.progress == 1 and wanted is not None and abs((found := run.snapshot().manifest.sparsity) - wanted) > 0.01:
        advice = (
            "Give --signed: negative values become zeros too."
            if found > wanted
            else "Each word keeps at least one value."
        )
        progress(Notice(f"The vectors have {found:.1%} zeros, not {wanted:.1%}. {advice}", warning=True))


def _clear_working_rows(job: Job) -> None:
    clear(job.working_folder)
    clear(job.output / "working")


def _has_positions(job: Job) -> bool:
    text = Text.prepare(job.corpus.shards, job.frequencies, job.recipe, job.seed, np.empty)
    return any(len(text.sample(0, np.arange(*span)).words) for span in spans(text.shards.blocks, LONGEST_SLICE))


def _require_positions(job: Job, pool: Pool) -> None:
    if not pool.submit(_has_positions, job).result():
        corpus, frequencies = job.corpus.manifest, job.frequencies
        advice = "Give --sample 0." if job.settings.schedule.sample else ""
        if frequencies.spectrum.tokens < corpus.tokens:
            advice += " Keep more words, with a lower --min-count or a higher --max-vocab."
        advice = advice.strip() if corpus.tokens > corpus.lines else "Give longer lines."
        raise StreamvecError(
            f"No line keeps two words to train on. Of {corpus.tokens:,} tokens on {corpus.lines:,} lines, "
            f"{frequencies.spectrum.tokens:,} are in the vocabulary and subsampling keeps about "
            f"{frequencies.kept_tokens:,.0f}. {advice}"
        )
