"""`train`: resolve the options, open or create the run, find where it stands, and hand it to the supervisor."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import count
from pathlib import Path

from streamvec.config.models import Model
from streamvec.config.training import TrainingOptions
from streamvec.corpus.corpus import Corpus
from streamvec.errors import DamagedError, StreamvecError, advising, explained, flag
from streamvec.events import Listener, Notice, default_listener
from streamvec.models.frequencies import COMMON_WORDS
from streamvec.models.recipes import rule_of
from streamvec.sparsifying.twins import TOP_WORDS, count_twins, top_ranks
from streamvec.store.vectors import batch_words
from streamvec.system import locks, manifest
from streamvec.system.arrays import spans
from streamvec.system.atomic import StrPath, clear, discard, hidden_sibling
from streamvec.system.stopping import Deadline
from streamvec.training.cluster.trainer import DaskCluster
from streamvec.training.loop.rounds import require_positions
from streamvec.training.loop.supervisor import Supervisor
from streamvec.training.loop.trainer import open_local_trainer
from streamvec.training.paging.table import DivergedError
from streamvec.training.planning.job import Job, require_apart, resolve
from streamvec.training.planning.resources import OneMachine
from streamvec.training.run.checkpoints import Checkpoint
from streamvec.training.run.run import RUN_FILES, NumberedFolders, Run, RunFolder, RunManifest
from streamvec.training.run.tables import load_zarr
from streamvec.training.warm_start import warm_start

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

    An option that is left out takes its default or, with `resume`, the run's value. `streamvec train --help` lists
    the defaults, and the default model is SparseCBOW().
    Only a single worker gives the same vectors every time.

    With `init_from`, a finished run, this one starts from its vectors, and options that are left out come from it.
    A `model` gives all of its options, so it must be like that run's.

    `dask` is a scheduler's address, or "local". Then `workers` is the number of replicas, `memory` is for each, and
    they are merged `merges` times in an epoch.
    """
    given = {
        name: value for name, value in locals().items() if name not in ("corpus", "output", "time_limit", "progress")
    }
    options = TrainingOptions.of(**given)
    return Run(train_with(options, Corpus(corpus), Path(output), Deadline(time_limit), progress or default_listener))


def train_with(
    options: TrainingOptions, corpus: Corpus, output: Path, deadline: Deadline, progress: Listener
) -> RunFolder:
    """What `train` does, once its arguments are sorted."""
    how = "to continue" if options.resume else "with --resume in place of --force" if options.force else "with --resume"
    with claiming(output, options):
        return train_claimed(options, corpus, output, deadline, progress, f"Repeat the command {how}.")


def place_of(options: TrainingOptions, deadline: Deadline) -> OneMachine | DaskCluster:
    return OneMachine() if options.dask is None else DaskCluster(options.dask, deadline)


@contextmanager
def claiming(output: Path, options: TrainingOptions) -> Iterator[None]:
    """Keep other writers out of a run, and with `force` its readers too."""
    readers_out = locks.replacing(output) if options.force else nullcontext()
    with explained(f"write the run {output}"), locks.writing(output), readers_out:
        require_apart(options.init_from, output)
        if options.force and not manifest.is_vacant(output):
            manifest.require_only_our_files(output, RunManifest.KIND, RUN_FILES)
        yield


def train_claimed(
    options: TrainingOptions, corpus: Corpus, output: Path, deadline: Deadline, progress: Listener, advice: str
) -> RunFolder:
    """Train a run that has been claimed. The `advice` says how to continue it after a stop, once it exists."""
    place, run = place_of(options, deadline), None
    opener = place.open_trainer if isinstance(place, DaskCluster) else open_local_trainer
    open_trainer = partial(opener, progress=progress)
    with corpus.in_use(), advising(lambda: advice if run else "Repeat the command."):
        corpus.verify()
        with locks.reading(options.init_from) if options.init_from else nullcontext():
            job = resolve(corpus, output, options, place.fit_resources)
            if run := job.resumed:
                run.verify_vocabulary()
                _clear_working_rows(job)
                if run.is_finished:
                    progress(Notice(f"{output} is already finished."))
                    return run
            clear(hidden_sibling(output, "draft"))  # a killed copy of a parent is large
            job = place.fit_disk(job)
            if job.parent:
                with open_trainer(job) as trainer:
                    require_positions(job, trainer.pool)
                run = (job := warm_start(job, job.parent, progress)).resumed

        for attempt in count():
            checkpoint = _recover(run, progress) if run else None
            with open_trainer(job) as trainer, _tidying(job):
                load_zarr()  # while the workers load their kernels, and not when they could train
                if not checkpoint:
                    require_positions(job, trainer.pool)
                run = run or RunFolder.create(output, job.settings, corpus.vocabulary)
                run.update_manifest(
                    resources=job.settings.resources, recipe=job.settings.recipe, corpus_path=job.settings.corpus_path
                )
                with suppress(DivergedError), ThreadPoolExecutor(2) as threads:  # to publish and to measure
                    Supervisor(run, corpus, trainer, threads, progress, advice).train(checkpoint, deadline)
                    break
            job = _with_smaller_steps(job, attempt, progress)
    assert run
    _warn_of_result(run, progress)
    return run


def _recover(run: RunFolder, progress: Listener) -> Checkpoint | None:
    """Clear away what is damaged in a run that is not finished, and return the last checkpoint that is whole."""
    run.checkpoints.remove_drafts()
    run.snapshots.remove_drafts()
    if (last := run.snapshots.path(run.manifest.schedule.epochs)).exists():
        with locks.replacing(last):
            progress(Notice(f"{last} is damaged, and will be written again.", warning=True))
            discard(last)
    if start := run.warm_start():
        start.verify()
    if run.snapshots.numbers() and not run.checkpoints.numbers():
        progress(Notice(f"{run.path} has no checkpoint. Training from the beginning.", warning=True))
    for number in reversed(numbers := run.checkpoints.numbers()):
        try:
            (checkpoint := Checkpoint(run.checkpoints.path(number))).verify()
        except DamagedError as error:
            fallback = "Using the checkpoint before." if number != numbers[0] else "Training from the beginning."
            progress(Notice(f"{error} {fallback}", warning=True))
            with locks.replacing(run.checkpoints.path(number)):
                discard(run.checkpoints.path(number))
        else:
            if run.fraction_done < 1:
                progress(Notice(f"Resuming {run.path} at {run.fraction_done:.1%}."))
            return checkpoint
    return start


@contextmanager
def _tidying(job: Job) -> Iterator[None]:
    """However an attempt ends, remove its scratch files."""
    _clear_working_rows(job)
    try:
        yield
    except StreamvecError:
        job.corpus.require_unchanged()  # if it has changed, that is the cause
        raise
    finally:
        _clear_working_rows(job)
        NumberedFolders(job.output / "snapshots").remove_drafts()


def _clear_working_rows(job: Job) -> None:
    clear(job.working_folder)
    clear(job.output / "working")


def _with_smaller_steps(job: Job, attempt: int, progress: Listener) -> Job:
    """No one step suits every text: a few words, or long repeats of one, need less. So default steps back off."""
    recipe, options = job.settings.recipe, job.settings.options
    steps = {"lr": job.settings.schedule.lr, "context_lr": options.get("context_lr")}
    if (given := [flag(name) for name, value in steps.items() if value]) or attempt == _RETRIES:
        smaller = " and ".join(given or ["--lr"])
        raise StreamvecError(
            f"Training diverged: this run's steps are too large. Start over with --force and a smaller {smaller}."
        )
    progress(Notice(f"The default step is too large for this text. Going on with --lr {recipe['lr'] / 3:.3g}."))
    return job.with_rule(rule_of(recipe | {name: recipe[name] / 3 for name in steps.keys() & recipe}))


def _warn_of_result(run: RunFolder, progress: Listener) -> None:
    if run.fraction_done < 1:
        return
    made, options = (snapshot := run.snapshot()).manifest, run.manifest.options
    if made.empty:
        progress(Notice(f"Words with an empty vector, such as those without a context: {made.empty:,}.", warning=True))
    wanted = None if options.get("prune") else options.get("sparsity")
    if wanted is not None and abs(made.sparsity - wanted) > 0.01:
        advice = (
            "Give --signed: negative values become zeros too."
            if made.sparsity > wanted
            else "Each word keeps at least one value."
        )
        progress(Notice(f"The vectors have {made.sparsity:.1%} zeros, not {wanted:.1%}. {advice}", warning=True))
    if "sparsity" in options and made.words >= TOP_WORDS * made.dim:  # with fewer words, dimensions must share some
        batches = spans(min(made.words, COMMON_WORDS), batch_words(made.dim))
        twins = count_twins(top_ranks(snapshot.read(*batch).to_dense(made.dim) for batch in batches))
        if twins > made.dim / 10:
            progress(
                Notice(
                    f"{twins} of the {made.dim} dimensions are twins: they share half their top words with another. "
                    f"Train with --epochs {2 * made.epoch} or more, with a lower --dim, or on more text.",
                    warning=True,
                )
            )
