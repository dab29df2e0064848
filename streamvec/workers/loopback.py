"""A Dask cluster on this machine's loopback, which admits only those who hold its TLS credentials.

It reads the credentials from its standard input, prints its address, and lasts until that input closes. It is started
as `python -m`, because Dask's workers would otherwise run the user's script again.
"""

import logging
import os
import pickle
import signal
import sys
import tempfile
import traceback

from streamvec.system.temporary import temporary_folder


def serve(workers: int, threads: int, scratch: str) -> None:
    import dask
    from distributed import LocalCluster

    os.environ["TMPDIR"] = tempfile.tempdir = scratch  # each of Dask's processes writes its key there, to load it
    no_pages: dict[str, list[str]] = {f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")}
    dask.config.set(no_pages, temporary_directory=scratch)  # its web pages would ask for no credentials
    # Left to itself, Dask would look for a public address, and serve its dashboards there.
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        processes=True,
        security=pickle.load(sys.stdin.buffer),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # in case the user's program ignores it
    try:
        with temporary_folder() as folder:
            serve(int(sys.argv[1]), int(sys.argv[2]), str(folder))
    except Exception:
        traceback.print_exc()  # before the signal below ends this process
    finally:
        # This process leads a group of its own, in which nothing is worth saving. Only the resource tracker of
        # `multiprocessing` outlasts this signal, to delete the workers' semaphores.
        os.killpg(0, signal.SIGTERM)
