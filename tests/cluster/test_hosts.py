"""A cluster across hosts, each of which is a network namespace with a cable to the head."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from support import command, final_bits, wait_until

import streamvec
from streamvec.training.run.run import Run

ADDRESSES = {"head": "10.0.0.1", "a": "10.0.0.2", "b": "10.0.0.3"}
SCHEDULER = f"tcp://{ADDRESSES['head']}:8786"
IMPATIENT = {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "6s", "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
JOB = {"min_count": 1, "epochs": 10, "sample": 1e-3, "workers": 2, "merges": 4}


class Hosts:
    def __init__(self, stack, log):
        self.stack, self.log, self.prefix = stack, log, f"streamvec-{secrets.token_hex(3)}-"
        for host in ADDRESSES:
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", self.prefix + host]).returncode:
                pytest.skip("network namespaces cannot be made here")
            stack.callback(subprocess.run, ["ip", "netns", "delete", self.prefix + host])
            self.ip(host, "link set lo up")
        for host in "ab":
            self.ip("head", f"link add to-{host} type veth peer name cable netns {self.prefix}{host}")
            self.ip("head", f"address add {ADDRESSES['head']} peer {ADDRESSES[host]} dev to-{host}")
            self.ip(host, f"address add {ADDRESSES[host]} peer {ADDRESSES['head']} dev cable")
            self.ip(host, "link set cable up")
            self.plug(host)

    def ip(self, host, arguments):
        subprocess.run(["ip", "-n", self.prefix + host, *arguments.split()], check=True)

    def plug(self, host, state="up"):
        self.ip("head", f"link set to-{host} {state}")

    def start(self, host, *arguments):
        whole = ["ip", "netns", "exec", self.prefix + host, *map(str, arguments)]
        process = subprocess.Popen(whole, stdout=self.log, stderr=self.log, env=os.environ | IMPATIENT, process_group=0)
        self.stack.enter_context(process)
        self.stack.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
        return process


def test_a_host_is_cut_off_and_comes_back(cluster, wide, tmp_path):
    def advance(checkpoints):
        def last():
            assert client.poll() is None, (tmp_path / "log").read_text()
            return max(Run(run).checkpoints.numbers(), default=0)

        wanted = last() + checkpoints
        wait_until(lambda: last() >= wanted)

    run, dask = tmp_path / "run", (sys.executable, "-m", "dask")
    with ExitStack() as stack:
        hosts = Hosts(stack, stack.enter_context((tmp_path / "log").open("w")))
        hosts.start("head", *dask, "scheduler", "--host", ADDRESSES["head"], "--no-dashboard")
        for host in "ab":  # A Dask worker that its scheduler has given up exits. A service manager would restart it.
            options = "--host", ADDRESSES[host], "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path / host
            hosts.start(host, "sh", "-c", 'while :; do "$@"; done', "sh", *dask, "worker", SCHEDULER, *options)
        wait_until(lambda: (tmp_path / "log").read_text().count("Registered to") == 2)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in JOB.items()]
        flags += ["--dim", 32, "--dask", SCHEDULER, "--checkpoint-every", 0.001]
        client = hosts.start("head", *command("train", wide.path, "-o", run, *flags))
        wait_until((run / "checkpoints" / "1").exists)

        hosts.plug("a", "down")  # too briefly for Dask to notice
        time.sleep(1)
        hosts.plug("a")
        advance(2)
        hosts.plug("a", "down")
        advance(3)  # on b alone
        hosts.plug("b", "down")
        hosts.plug("a")
        assert client.wait(180) == 0, (tmp_path / "log").read_text()  # on a alone
    model = streamvec.SparseCBOW(dim=32)
    assert final_bits(run) == final_bits(streamvec.train(wide, tmp_path / "calm", model, dask=cluster.address, **JOB))
