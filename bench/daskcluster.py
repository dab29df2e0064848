"""`dask scheduler` and `dask worker` as a user starts them, on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

# Left to itself, Dask would look for a public address, and serve its dashboards there.
_LOOPBACK = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
# Its profiler and its check on the event loop wake a hundred times a second, and many processes share these cores.
_UNWATCHED = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s"}


class DaskCluster:
    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.workers: list[psutil.Popen] = []
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file := self._folder / "scheduler")
        while not (file.exists() and file.read_text().endswith("}")):
            self._wait_for([self.scheduler])
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, count: int, *options: object, threads: int = 1) -> list[psutil.Popen]:
        """Return once they have joined."""
        from distributed import Client

        options = "--nthreads", threads, "--no-nanny", "--memory-limit", 0, "--local-directory", self._folder, *options
        with Client(self.address, set_as_default=False) as client:
            before = set(client.nthreads())
            added = [self._start("worker", self.address, *options) for _ in range(count)]
            while len(set(client.nthreads()) - before) < count:
                self._wait_for(added)
        self.workers += added
        return added

    def _start(self, role: str, *options: object) -> psutil.Popen:
        command = [sys.executable, "-m", "dask", role, *_LOOPBACK, *map(str, options)]
        with (self._folder / "log").open("ab") as log:
            process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=os.environ | _UNWATCHED)
        self._stack.enter_context(process)
        self._stack.callback(lambda: process.poll() is None and process.kill())
        return process

    def _wait_for(self, processes: list[psutil.Popen]) -> None:
        if any(process.poll() is not None for process in processes):
            raise RuntimeError((self._folder / "log").read_text())
        time.sleep(0.05)


@contextmanager
def dask_cluster(workers: int, threads: int = 1) -> Iterator[DaskCluster]:
    with ExitStack() as stack:
        cluster = DaskCluster(stack)
        cluster.add_workers(workers, threads=threads)
        yield cluster
