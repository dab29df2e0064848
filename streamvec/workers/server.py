"""The worker processes. The first loads the kernels and forks the others, which so share most of its memory.

It is started as `python -m`, because the server of `multiprocessing` would run the user's script again.
"""

import gc
import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any

from streamvec.errors import StreamvecError
from streamvec.workers.compiling import load_without_blas
from streamvec.workers.shared import SharedMemory, worker_number


def _die_with_parent(lifeline: int) -> None:
    """Exit when the parent closes the `lifeline` pipe or dies. Nothing is written to it, so a read waits until then."""

    def watch() -> None:
        os.read(lifeline, 1)
        with suppress(ChildProcessError):
            while True:
                os.wait()
        os._exit(0)

    threading.Thread(target=watch).start()


def _serve(connection: Connection, shared: SharedMemory) -> None:
    with suppress(EOFError, ConnectionError):
        connection.send_bytes(shared.pack((os.getpid(), None, 0.0)))
        unpack_task = lru_cache(1)(shared.unpack)  # since many calls in a row share one
        while True:
            connection.send_bytes(_run(connection.recv_bytes(), shared, unpack_task))


def _run(request: bytes, shared: SharedMemory, unpack_task: Callable[[bytes], Any]) -> bytes:
    """Run a packed task, and return the packed reply: its result, its error, and the seconds that it took."""
    began = time.perf_counter()
    try:
        packed_task, arguments = shared.unpack(request)
        function = unpack_task(packed_task)
        del request, packed_task
        return shared.pack((function(*arguments), None, time.perf_counter() - began))
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return shared.pack((None, error, 0.0))


def main(lifeline: int, memory: int, sockets: list[int], kernel_names: list[str]) -> None:
    # The parent decides when to stop: it may need its workers for a last checkpoint.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _die_with_parent(lifeline)
    try:
        load_without_blas(kernel_names)
    except StreamvecError as error:
        Connection(sockets[0]).send_bytes(pickle.dumps((None, error, 0.0)))
        return
    gc.freeze()  # or each worker's collector would write to, and so copy, every page of objects
    warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)  # the watcher holds no lock
    own = sockets[0]
    for socket in sockets[1:]:
        if os.fork() == 0:
            own = socket
            _die_with_parent(lifeline)
            break
    worker_number.set(sockets.index(own))
    for socket in set(sockets) - {own}:
        os.close(socket)
    _serve(Connection(own), SharedMemory(memory))


if __name__ == "__main__":
    try:
        main(**json.loads(sys.argv[1]))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
