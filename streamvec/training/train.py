"""`train`: plan the job, open or create the run, find where it stands, and hand it to the supervisor."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from streamvec.corpus.corpus import Corpus
from streamvec.errors import DamagedError, StreamvecError, advising, explained, flag, require
from streamvec.events import Listener, Notice, default_listener
from streamvec.models.frequencies import COMMON_WORDS
from streamvec.models.model import Model, SparseModel
from streamvec.store.clarity import count_twins, top_ranks
from streamvec.store.vectors import batch_words
from streamvec.system import locks, manifest
from streamvec.system.arrays import spans
from streamvec.system.atomic import StrPath, clear, discard, hidden_sibling, resolved
from streamvec.system.stopping import Deadline
from streamvec.training.job import Job
from streamvec.training.planning import plan
from streamvec.training.request import STEPS, Request, defaults_of, with_steps_times
from streamvec.training.rounds import require_positions
from streamvec.training.run.checkpoints import Checkpoint
from streamvec.training.run.rows import DivergedError
from streamvec.training.run.run import RUN_FILES, NumberedFolders, Run, RunManifest
from streamvec.training.run.tables import load_zarr
from streamvec.training.supervisor import Supervisor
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
    hot_words: int | None = None,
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
    """Train `model` on a corpus, writing checkpoints and snapshots of the vectors to the folder `output`.

    An option that is left out takes its default or, with `resume`, the run's value. `streamvec train --help` lists
    the defaults, and the default model is SparseCBOW().
    Only a single worker gives the same vectors every time.

    With `init_from`, a finished run, this one starts from its vectors, and options that are left out come from it.

    `dask` is a scheduler's address, or "local". Then `workers` is the number of replicas, `memory` is for each, and
    they are merged `merges` times in an epoch.
    """
    options = {
        name: value for name, value in locals().items() if name not in ("corpus", "output", "time_limit", "progress")
    }
    request = Request.of(**options)
    return train_with(request, Corpus(corpus), Path(output), Deadline(time_limit), progress or default_listener)


def train_with(request: Request, corpus: Corpus, output: Path, deadline: Deadline, progress: Listener) -> Run:
    """What `train` does, once its arguments are sorted."""
    how = "to continue" if request.resume else "with --resume in place of --force" if request.force else "with --resume"
    with claiming(output, request):
        return train_claimed(request, corpus, output, deadline, progress, f"Repeat the command {how}.")


@contextmanager
def claiming(output: Path, request: Request) -> Iterator[None]:
    """Keep other writers out of a run, and with `force` its readers too."""
    readers_out, parent = locks.replacing(output) if request.force else nullcontext(), request.init_from
    with explained(f"write the run {output}"), locks.writing(output), readers_out:
        is_within = parent and manifest.kind_of(parent) and resolved(output).is_relative_to(resolved(parent))
        require(not is_within, "--init-from leaves its run as it is. Give another output.")
        if request.force and not manifest.is_vacant(output):
            manifest.require_only_our_files(output, RunManifest.KIND, RUN_FILES)
        yield


def train_claimed(
    request: Request, corpus: Corpus, output: Path, deadline: Deadline, progress: Listener, advice: str
) -> Run:
    """Train a run that has been claimed. The `advice` says how to continue it after a stop, once it exists."""
    run = None
    with corpus.in_use(), advising(lambda: advice if run else "Repeat the command."):
        corpus.verify()
        with locks.reading(request.init_from) if request.init_from else nullcontext():
            job, place, run, parent = plan(corpus, output, request, deadline)
            if run:
                run.verify_vocabulary()
                clear(output / "working")
                if run.is_finished:
                    progress(Notice(f"{output} is already finished."))
                    return run
            clear(hidden_sibling(output, "draft"))  # a killed copy of a parent is large
            place.require_disk(job)
            _announce(job, run, progress)
            if parent:
                with place.open_trainer(job, progress) as trainer:
                    require_positions(job, trainer.pool)
                job = warm_start(job, parent, progress)
                run = Run(output)

        for attempt in count():
            checkpoint = _recover(run, progress) if run else None
            with place.open_trainer(job, progress) as trainer, _tidying(job):
                load_zarr()  # while the workers load their kernels, and not when they could train
                if not checkpoint:
                    require_positions(job, trainer.pool)
                run = run or Run.create(output, job.settings, corpus.vocabulary)
                run.update_manifest(config=job.config, corpus_path=job.settings.corpus_path, is_finished=False)
                with suppress(DivergedError), ThreadPoolExecutor(2) as threads:  # to publish and to measure
                    Supervisor(run, job, trainer, threads, progress, advice).finish(checkpoint, deadline)
                    break
            job = _with_smaller_steps(job, attempt, progress)
    assert run
    if run.is_finished:
        _report_result(run, progress)
    return run


def _announce(job: Job, resumed: Run | None, progress: Listener) -> None:
    """Say what was chosen for the user."""
    if not resumed and (chosen := defaults_of(job.config)):
        progress(Notice(f"For {job.corpus.tokens:,} tokens and these options, the defaults are {chosen}."))
    if job.hot < (resumed.manifest.hot_words if resumed else job.words):
        rest = f"The other {job.words - job.hot:,} will be fitted afterwards"
        progress(Notice(f"The {job.hot:,} most frequent words train together. {rest}."))


def _recover(run: Run, progress: Listener) -> Checkpoint | None:
    """Clear away what is damaged in a run that is not finished, and return the last checkpoint that is whole."""
    run.checkpoints.remove_drafts()
    run.snapshots.remove_drafts()
    last, start, numbers = run.snapshots.path(run.manifest.epochs), run.warm_start(), run.checkpoints.numbers()
    if last.exists():
        with locks.replacing(last):
            progress(Notice(f"{last} is damaged, and will be written again.", warning=True))
            discard(last)
    if start:
        start.verify()
    if run.snapshots.numbers() and not numbers:
        progress(Notice(f"{run.path} has no checkpoint. Training from the beginning.", warning=True))
    for number in reversed(numbers):
        try:
            checkpoint = run.checkpoint(number)
            checkpoint.verify()
        except DamagedError as error:
            fallback = "Using the checkpoint before." if number != numbers[0] else "Training from the beginning."
            progress(Notice(f"{error} {fallback}", warning=True))
            with locks.replacing(run.checkpoints.path(number)):
                discard(run.checkpoints.path(number))
        else:
            progress(Notice(f"Resuming {run.path} at {run.progress:.1%}."))
            return checkpoint
    return start


@contextmanager
def _tidying(job: Job) -> Iterator[None]:
    """However an attempt ends, remove its scratch files."""
    try:
        yield
    except StreamvecError:
        job.corpus.require_unchanged()  # if it has changed, that is the cause
        raise
    finally:
        clear(job.output / "working")
        NumberedFolders(job.output / "snapshots").remove_drafts()
        if job.scratch_folder:
            with suppress(OSError):  # it may hold uses of cold words, which a resumed run goes on from
                job.scratch_folder.rmdir()


def _with_smaller_steps(job: Job, attempt: int, progress: Listener) -> Job:
    """No one step suits every text: a few words, or long repeats of one, need less. So default steps back off."""
    given = [flag(name) for name in STEPS if name in job.config.given]
    if given or attempt == _RETRIES:
        smaller = " and ".join(given or ["--lr"])
        raise StreamvecError(
            f"Training diverged: this run's steps are too large. Start over with --force and a smaller {smaller}."
        )
    config = with_steps_times(job.config, 1 / 3)
    progress(Notice(f"The default step is too large for this text. Going on with --lr {config.schedule.lr:.3g}."))
    return job.with_settings(config=config)


def _report_result(run: Run, progress: Listener) -> None:
    snapshot, model = run.snapshot(), run.manifest.config.model
    made = snapshot.manifest
    if made.empty:
        progress(Notice(f"Words with no vector, such as those that are always alone on their line: {made.empty:,}."))
    if not isinstance(model, SparseModel):
        return
    wanted = model.exported_sparsity
    if wanted is not None and abs(made.sparsity - wanted) > 0.01:
        too_many = made.sparsity > wanted
        why = "Give --signed: negative values become zeros too." if too_many else "Each word keeps at least one value."
        progress(Notice(f"The vectors have {made.sparsity:.1%} zeros, not {wanted:.1%}. {why}", warning=True))
    batches = spans(min(made.words, COMMON_WORDS), batch_words(made.dim))
    twins = count_twins(top_ranks(snapshot.read(*batch).to_dense(made.dim) for batch in batches))
    if twins > made.dim / 10:
        fact = f"{twins} of the {made.dim} dimensions are twins: they share half their top words with another."
        progress(Notice(f"{fact} Give a lower --dim, or more text.", warning=True))
