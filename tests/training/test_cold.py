import numpy as np
import pytest
import zarr

from streamvec.run import tables
from streamvec.training import cold
from streamvec.training.cold import ColdInMemory, ColdOnDisk


@pytest.mark.parametrize("width", [5, 608, 1024])
@pytest.mark.parametrize("place", ["memory", "disk", "portable disk"])
def test_scattered_rows_come_back(tmp_path, monkeypatch, place, width):
    monkeypatch.setenv("STREAMVEC_PORTABLE", str(int("portable" in place)))
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 100 * width)
    monkeypatch.setattr(cold, "_REQUEST_ROWS", 4)
    random, expected = np.random.default_rng(0), np.zeros((103, width), np.float32)
    store = ColdInMemory(expected.copy()) if place == "memory" else ColdOnDisk.create(tmp_path, 103, width)
    expected[10:90] = random.random((80, width))
    store.write(10, expected[10:90])
    ids = np.sort(random.choice(103, 40, replace=False)).astype(np.uint32)
    store.request(ids)
    store.gather(ids, rows := np.empty((40, width), np.float32))
    store.scatter(ids, rows + 1)
    expected[ids] += 1
    np.testing.assert_array_equal(store.read(3, 103), expected[3:])
    if place != "memory":
        np.testing.assert_array_equal(zarr.open_array(tmp_path, mode="r")[:, :width], expected)
