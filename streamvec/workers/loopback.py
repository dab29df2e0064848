"""A Dask cluster on this machine's loopback. It prints its address, and lasts until its standard input closes.

It is started as `python -m`, because Dask's workers would otherwise run the user's script again.
"""

import logging
import os
import signal
import sys

if __name__ == "__main__":
    from distributed import LocalCluster

    # Left to itself, Dask would look for a public address, and serve its dashboards there.
    cluster = LocalCluster(
        n_workers=int(sys.argv[1]),
        threads_per_worker=int(sys.argv[2]),
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
    try:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
    finally:
        os.killpg(0, signal.SIGKILL)  # this process leads a group of its own, and nothing in it is worth saving
