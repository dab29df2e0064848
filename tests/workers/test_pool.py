import operator
import os

import numpy as np
import pytest

from streamvec.events import default_listener
from streamvec.workers.local import open_pool


@pytest.mark.parametrize("workers", [1, 3])
def test_results_come_in_order_and_arrays_are_shared(workers):
    with open_pool(workers, [], default_listener, 4096) as pool:
        assert pool.map_all(operator.neg, [(n,) for n in range(50)]) == [-n for n in range(50)]
        assert set(pool.map_all(os.getpid, [()] * 50)) == set(pool.pids[-workers:])
        shared = pool.shared.allocate((4, 3), np.float32)
        pool.map_all(np.copyto, [(shared[:, column], column) for column in range(3)])
        assert shared.tolist() == [[0, 1, 2]] * 4
        large = [(bytes(size),) for size in (10, 2_000_000) * 10]  # in both directions, and beyond a socket's buffer
        assert [(each,) for each in pool.map(bytes, large, queued=True)] == large
        assert list(map(len, pool.map(bytes, [(2_000_000,)] * 10, queued=True))) == [2_000_000] * 10
        with pytest.raises(ZeroDivisionError):
            pool.map_all(operator.truediv, [(1, 0)])
