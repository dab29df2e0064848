import os
import random
import resource
import shutil
import signal
import time
from contextlib import suppress
from functools import partial

import pytest
from support import (
    cli,
    final_bits,
    flags_of,
    flip_byte,
    last_checkpoint,
    linux_only,
    python,
    running,
    spvec_variants,
    start,
    wait_until,
)

import streamvec
from streamvec import Notice, SparseCBOW, TimeLimitReached
from streamvec.training.run.run import Run

MODEL = SparseCBOW(dim=32, dense_start=0.3)
JOB = {"min_count": 1, "epochs": 2, "sample": 1e-3, "workers": 1, "hot_words": 30_000}
FLAGS = ("--workers", 1, "--min-count", 1, "--epochs", 2, "--sample", 1e-3, "--hot-words", 30_000, "--resume")


@pytest.fixture(scope="module")
def unbroken(wide, tmp_path_factory):
    """What one worker gives when nothing goes wrong."""
    run = streamvec.train(wide, tmp_path_factory.mktemp("run"), MODEL, **JOB)
    assert not (run.path / "working").exists()
    return final_bits(run)


def advance(corpus, run, rounds, **options):
    for _ in range(rounds):
        with pytest.raises(TimeLimitReached):
            streamvec.train(corpus, run, MODEL, resume=True, time_limit=1e-9, **JOB | options)


def test_resuming_after_every_round_and_task_gives_the_same_bits(wide, tmp_path, unbroken):
    progress = [0]
    while progress[-1] < 1:
        with suppress(TimeLimitReached):
            streamvec.train(wide, tmp_path, MODEL, resume=True, time_limit=1e-9, **JOB)
        progress.append(streamvec.Run(tmp_path).progress)
    assert len(set(progress)) >= 60
    assert progress.count(0.99) >= 8
    assert final_bits(tmp_path) == unbroken


@pytest.mark.parametrize(
    "model", [MODEL, *spvec_variants(dim=32, atom_dim=16, window=2, dense_start=0.3)[3:]], ids=repr
)
def test_kills_at_any_moment_give_the_same_bits(wide, tmp_path, model):
    whole = streamvec.train(wide, tmp_path / "whole", model, **JOB)
    run, chance, kills, half_written = tmp_path / "run", random.Random(1), 0, 0
    arguments = ("train", wide.path, "-o", run, *flags_of(model), *FLAGS)
    signs = ("checkpoints/.*.draft", 2), ("snapshots/.*.draft", 1), ("checkpoints/cold/uses/*", 1), ("working/*/*", 2)
    for sign, count in (("", 0), *signs):
        before, seen = set(run.glob(sign)) if sign else set(), set()
        with start(*arguments, "--checkpoint-every", 0.001 if sign != signs[2][0] else 600) as process:
            wait_until(lambda: run.exists() or process.poll() is not None)
            while len(seen - before) < count and process.poll() is None:
                with suppress(FileNotFoundError):
                    seen |= set(run.glob(sign))
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
        kills, half_written = kills + (process.returncode < 0), half_written + any(run.glob("*/.*.draft"))
        streamvec.verify(run)
    assert kills >= 4
    assert half_written >= 1
    streamvec.train(wide, run, resume=True, checkpoint_every=600)
    assert final_bits(run) == final_bits(whole)
    assert not list(run.glob("*/.*"))


@pytest.mark.parametrize("name", ["rows/c/0/0", "rows/zarr.json", "thresholds/c/0", "manifest.json"])
@pytest.mark.parametrize(
    "damage", [flip_byte, os.remove, lambda path: os.truncate(path, 3)], ids=["alter", "lose", "cut"]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(topics, tmp_path, name, damage):
    advance(topics, tmp_path / "run", 2)
    damage(last_checkpoint(tmp_path / "run") / name)
    with pytest.raises(streamvec.DamagedError):
        streamvec.verify(tmp_path / "run")
    events = []
    run = streamvec.train(topics, tmp_path / "run", resume=True, progress=events.append)
    warning = next(event.message for event in events if isinstance(event, Notice) and event.warning)
    assert "checkpoints/2" in warning
    assert "Using the checkpoint before" in warning
    assert final_bits(run) == final_bits(streamvec.train(topics, tmp_path / "whole", MODEL, **JOB))


def test_a_lost_last_snapshot_is_made_again(topics, topics_run, tmp_path):
    shutil.rmtree(shutil.copytree(topics_run.path, tmp_path / "run") / "snapshots" / "3")
    with pytest.raises(streamvec.DamagedError):
        streamvec.verify(tmp_path / "run")
    assert final_bits(streamvec.train(topics, tmp_path / "run", resume=True)) == final_bits(topics_run)


@pytest.fixture
def trainer(wide, tmp_path):
    """Two workers, well into a run that would take long."""
    arguments = ("train", wide.path, "-o", tmp_path / "run", "--dim", 16, "--epochs", 10_000, "--keep-snapshots", 1)
    arguments += "--dense-start", 0
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it as ignored
    with start(*arguments, "--workers", 2, start_new_session=True, preexec_fn=listen) as process:
        try:
            wait_until((tmp_path / "run" / "snapshots").exists)
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def assert_resumes(wide, run):
    before = streamvec.Run(run).progress
    cli("train", wide.path, "-o", run, "--resume", "--time-limit", 0.001, status=75)
    assert streamvec.Run(run).progress > before


@pytest.mark.parametrize("which", [0, 1])
def test_a_dead_worker_is_an_error_and_the_run_resumes(wide, tmp_path, trainer, which):
    trainer.children(recursive=True)[which].kill()
    assert "A worker process died" in trainer.communicate(timeout=30)[1]
    assert trainer.returncode == 1
    assert_resumes(wide, tmp_path / "run")


@linux_only
def test_a_killed_trainer_leaves_no_worker_shared_memory_or_lock(wide, tmp_path, trainer):
    workers = trainer.children(recursive=True)
    assert len(workers) == 2
    shared = {each.path for each in trainer.memory_maps() if "streamvec" in each.path and "memfd" in each.path}
    assert shared == {"/memfd:streamvec"}  # it has no name in any file system, so it goes with its last user
    trainer.kill()
    wait_until(lambda: not any(map(running, workers)), 30)
    assert_resumes(wide, tmp_path / "run")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.parametrize("everyone", [False, True])
def test_a_signal_gives_a_checkpoint(tmp_path, trainer, number, status, everyone):
    for worker in trainer.children(recursive=True) * everyone:
        worker.send_signal(number)
    os.killpg(trainer.pid, number)
    assert "Saved a checkpoint" in trainer.communicate(timeout=60)[1]
    assert trainer.returncode == status
    assert streamvec.Run(tmp_path / "run").progress > 0
    streamvec.verify(tmp_path / "run")


def test_a_second_trainer_is_refused(wide, tmp_path, trainer):
    for option in ("--resume", "--force"):
        assert "Another process" in cli("train", wide.path, "-o", tmp_path / "run", option, status=1).stderr
    assert trainer.poll() is None


@linux_only
def test_a_full_disk_leaves_the_last_checkpoint(wide, tmp_path, unbroken):
    run = tmp_path / "run"
    arguments = ("train", wide.path, "-o", run, *flags_of(MODEL), *FLAGS)
    with start(*arguments, "--checkpoint-every", 0.001) as process:
        wait_until((run / "checkpoints" / "2").exists)
        process.rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # from now on, large writes fail
        assert "Free some disk space" in process.communicate()[1]
    assert process.returncode == 1
    assert 0 < streamvec.Run(run).progress < 1
    streamvec.verify(run)
    cli(*arguments, "--checkpoint-every", 600)
    assert final_bits(run) == unbroken


def test_a_run_finishes_on_another_cpu_and_a_smaller_machine(wide, tmp_path):
    advance(wide, tmp_path, 1, workers=min(os.cpu_count() + 1, 9), memory="9T")
    code = "import sys, streamvec; print(streamvec.train(*sys.argv[1:], resume=True).progress)"
    assert python(code, wide.path, tmp_path, env={"NUMBA_CPU_NAME": "generic"}) == "1.0\n"
    resources = Run(tmp_path).manifest.config.resources
    assert resources.workers <= os.cpu_count()
    assert resources.memory is None
