import errno
import os

import numpy as np
import pytest

from streamvec.system.arrays import aligned
from streamvec.system.atomic import opened
from streamvec.training.paging import direct


def test_a_failed_request_is_an_error_and_spoils_no_later_one(tmp_path):
    (path := tmp_path / "rows").touch()
    if not direct.works_on(path):
        pytest.skip("this file system has no direct I/O")
    rows, places = aligned(3000, 128, boundary=direct.SECTOR), np.arange(3000)  # more than one queue's depth
    rows[:] = places[:, None]
    with opened(path, os.O_RDWR | os.O_DIRECT) as descriptor:
        with pytest.raises(OSError, match=os.strerror(errno.EIO)):
            direct.transfer(direct.READ, descriptor, np.array([1 << 20]), rows, places[:1])
        direct.transfer(direct.WRITE, descriptor, direct.SECTOR * places, rows, places[::-1])
    assert np.fromfile(path, np.float32)[::128].tolist() == places[::-1].tolist()
