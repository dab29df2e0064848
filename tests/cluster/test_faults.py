"""What a cluster survives, and what it is refused for."""

import os
import shutil
import signal
import socket
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest
from support import cli, files_of, final_bits, flags_of, linux_only, python, running, start, wait_until, zipf_text

import streamvec
from streamvec.corpus.encoding import pieces
from streamvec.errors import SettingError
from streamvec.workers import cluster as module

MODEL = streamvec.SparseCBOW(dim=32, dense_start=0.3)
JOB = {"max_vocab": 5000, "hot_words": 3000, "epochs": 2, "sample": 1e-3, "workers": 3, "merges": 4}
FLAGS = *flags_of(MODEL), *(f"--{name.replace('_', '-')}={value}" for name, value in JOB.items()), "--resume"
BLIND = """
import sys

def hide(event, arguments):
    if event == "open" and str(arguments[0]).startswith({!r}):
        raise FileNotFoundError(arguments[0])

sys.addaudithook(hide)
"""


@pytest.fixture(scope="module")
def undisturbed(cluster, wide, tmp_path_factory):
    return final_bits(streamvec.train(wide, tmp_path_factory.mktemp("run"), MODEL, dask=cluster.address, **JOB))


def is_training(run):
    """Whether there has been a merge, and the replicas that start from it have yet to end."""
    return any(not (state.parent / "replica-1").exists() for state in run.glob("working/*/[0-9]*/state.npz"))


def in_mid_interval(wide, run, cluster):
    """A client whose replicas are training, after a checkpoint."""
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it as ignored
    options = *FLAGS, "--dask", cluster.address, "--checkpoint-every", 0.001
    process = start("train", wide.path, "-o", run, *options, preexec_fn=listen)
    wait_until((run / "checkpoints" / "2").exists)
    wait_until(lambda: is_training(run))
    return process


def test_a_killed_worker_costs_only_its_interval(own_cluster, wide, tmp_path, undisturbed):
    victim, _ = own_cluster.add_workers(2)
    with in_mid_interval(wide, tmp_path / "run", own_cluster) as client:
        victim.kill()
        assert client.wait(120) == 0, client.stderr.read()
    assert final_bits(tmp_path / "run") == undisturbed
    assert not (tmp_path / "run" / "working").exists()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_run_resumes_after_its_client(cluster, wide, tmp_path, undisturbed, number, status):
    with in_mid_interval(wide, tmp_path / "run", cluster) as client:
        client.send_signal(number)
        assert client.wait(60) == status
    assert 0 < streamvec.Run(tmp_path / "run").progress < 1
    assert final_bits(streamvec.train(wide, tmp_path / "run", dask=cluster.address, resume=True)) == undisturbed


def test_a_run_resumes_after_its_scheduler(own_cluster, cluster, wide, tmp_path, undisturbed):
    own_cluster.add_workers(2)
    with start("train", wide.path, "-o", tmp_path / "run", *FLAGS, "--dask", own_cluster.address) as client:
        wait_until((tmp_path / "run" / "snapshots" / "1").exists)
        own_cluster.scheduler.kill()
        complaint = client.communicate(timeout=120)[1]
    assert client.returncode == 1
    assert "Lost the Dask cluster" in complaint
    assert "Traceback" not in complaint
    assert 0.5 <= streamvec.Run(tmp_path / "run").progress < 1  # though no checkpoint was due
    assert final_bits(streamvec.train(wide, tmp_path / "run", dask=cluster.address, resume=True)) == undisturbed


def test_a_signal_ends_a_sync_interval_and_needs_no_worker(own_cluster, wide, tmp_path):
    workers, run = own_cluster.add_workers(2), tmp_path / "run"
    long = "--dim", 1000, "--window", 1000, "--negatives", 1000, "--sample", 0, "--merges", 1, "--epochs", 1
    with start("train", wide.path, "-o", run, *long, "--lr", 0.001, "--dask", own_cluster.address) as client:
        wait_until(lambda: is_training(run))
        client.terminate()
        assert client.wait(60) == 143
    assert 0 < streamvec.Run(run).progress < 0.1
    with in_mid_interval(wide, tmp_path / "other", own_cluster) as client:
        for worker in workers:
            worker.kill()
        client.terminate()
        assert "Saved a checkpoint" in client.communicate(timeout=30)[1]
    assert client.returncode == 143
    streamvec.verify(tmp_path / "other")


@pytest.mark.parametrize("stage", ["gathering", "fitting"])
def test_a_signal_among_the_cold_words_loses_nothing(cluster, wide, tmp_path, undisturbed, stage, request):
    def interrupt(event):
        if getattr(event, "stage", None) == stage:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
    request.addfinalizer(partial(signal.signal, signal.SIGINT, handler))
    train = partial(streamvec.train, wide, tmp_path, MODEL, dask=cluster.address, resume=True, **JOB)
    with pytest.raises(KeyboardInterrupt):
        train(progress=interrupt)
    assert streamvec.Run(tmp_path).progress == 0.99
    assert final_bits(train()) == undisturbed


@pytest.mark.parametrize("together", [True, False], ids=["at once", "in turn"])
def test_a_task_that_runs_twice_is_applied_once(cluster, wide, tmp_path, monkeypatch, undisturbed, together):
    def twice(self, task, job, alone, **place):
        first = send(self, task, job, alone)
        if not together:
            first.result()
        second = send(self, task, job, alone)
        first.result()
        return second

    send, text = module.Cluster._send, zipf_text(tmp_path / "text.txt", 50_000, 5000)
    monkeypatch.setattr(module.Cluster, "_send", twice)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 50_000)
    assert final_bits(streamvec.train(wide, tmp_path / "run", MODEL, dask=cluster.address, **JOB)) == undisturbed
    there = streamvec.encode(text, tmp_path / "there", dask=cluster.address)
    assert files_of(there) == files_of(streamvec.encode(text, tmp_path / "here", workers=1))


def assert_refused(topics, folder, address, message):
    for work in (partial(streamvec.train, topics), partial(streamvec.encode, topics.path.with_name("text.txt"))):
        with pytest.raises(streamvec.StreamvecError, match=message):
            work(folder / "output", dask=address)
        assert not os.listdir(folder)


def test_an_unreachable_scheduler_is_refused(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert_refused(topics, tmp_path, f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "No Dask scheduler answers")


@pytest.mark.parametrize(
    ("preload", "message"),
    [
        (BLIND, "worker tcp://127.* cannot see the files in"),
        ("import streamvec\nstreamvec.__version__ = '0.0.0'", "worker tcp://127.* has streamvec 0.0.0, and this is"),
        ("import sys\nsys.modules['streamvec'] = None", "worker tcp://127.* has no working streamvec"),
    ],
    ids=["blind", "another version", "not installed"],
)
def test_an_unfit_worker_is_refused(own_cluster, topics, tmp_path, preload, message):
    (output := tmp_path / "shared").mkdir()
    (tmp_path / "preload.py").write_text(preload.format(str(output)))
    own_cluster.add_workers(1, "--preload", tmp_path / "preload.py")
    assert_refused(topics, output, own_cluster.address, message)


def test_waiting_for_a_first_worker_ends_at_the_time_limit(own_cluster, topics, tmp_path):
    events = []
    with pytest.raises(streamvec.TimeLimitReached, match="had no worker"):
        streamvec.train(topics, tmp_path / "run", dask=own_cluster.address, time_limit=0.5, progress=events.append)
    assert any("Waiting for a worker" in event.message for event in events)


@linux_only
def test_a_local_cluster_stays_on_loopback_and_dies_with_its_client(wide, tmp_path):
    run = tmp_path / "run"
    with start(
        "train",
        wide.path,
        "-o",
        run,
        "--dim",
        16,
        "--epochs",
        1000,
        "--dense-start",
        0,
        "--dask",
        "local",
        "--workers",
        2,
    ) as client:
        try:
            wait_until((run / "snapshots").exists)
            family, hosts = client.children(recursive=True), set()
            for process in (client, *family):
                with suppress(psutil.NoSuchProcess):
                    hosts |= {connection.laddr.ip for connection in process.net_connections("inet")}
        finally:
            client.kill()
    assert hosts == {"127.0.0.1"}
    assert len(family) >= 2
    wait_until(lambda: not any(map(running, family)), 30)


def test_only_a_cluster_needs_dask(topics, tmp_path):
    code = """
import sys, streamvec
sys.modules["dask"] = sys.modules["distributed"] = None
streamvec.build(sys.argv[1], sys.argv[2], epochs=1, workers=1)
try:
    streamvec.build(sys.argv[1], sys.argv[2], dask="local", force=True)
except streamvec.StreamvecError as error:
    print(error)
"""
    assert '"distributed>=' in python(code, topics.path.with_name("text.txt"), tmp_path / "out")
    assert "only with --dask" in cli("train", topics.path, "-o", tmp_path / "run", "--merges", 3, status=2).stderr


def test_the_corpus_of_a_cluster_run_is_not_replaced(cluster, wide, tmp_path):
    corpus = streamvec.Corpus(shutil.copytree(wide, tmp_path / "corpus"))
    with in_mid_interval(corpus, tmp_path / "run", cluster) as client:
        with pytest.raises(streamvec.StreamvecError, match="Another process is reading"):
            streamvec.encode_texts(["other words"], corpus, force=True, workers=1)
        client.terminate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_does_not_wait_for_a_frozen_scheduler(own_cluster, wide, tmp_path, number):
    own_cluster.add_workers(2)
    with in_mid_interval(wide, tmp_path / "run", own_cluster) as client:
        try:
            own_cluster.scheduler.suspend()
            time.sleep(1)
            client.send_signal(number)
            assert "Saved a checkpoint" in client.communicate(timeout=30)[1]
        finally:
            own_cluster.scheduler.resume()
    assert client.returncode == 128 + number
    streamvec.verify(tmp_path / "run")


@pytest.mark.parametrize(
    "address",
    ["", "head", "tcp://", "tcp://127.0.0.1:port", "127.0.0.1:99999", "my head:1", "http://127.0.0.1:8787", "-x"],
)
def test_a_malformed_address_is_bad_usage(topics, tmp_path, address):
    for work in (partial(streamvec.train, topics), partial(streamvec.encode, topics.path.with_name("text.txt"))):
        with pytest.raises(SettingError, match="must be local or an address"):
            work(tmp_path / "output", dask=address)
    assert not os.listdir(tmp_path)


def test_bad_usage_of_an_address_has_its_exit_status(topics, tmp_path):
    for options in (["--dask", "127.0.0.1", "--dry-run"], ["--dask", "pigeon://127.0.0.1:1"]):
        assert "tcp://head:8786" in cli("train", topics.path, "-o", tmp_path / "run", *options, status=2).stderr
