import threading

import numpy as np
import pytest

from streamvec.models.layout import RowLayout, RowPart
from streamvec.training.paging import cold, direct
from streamvec.training.paging.cold import ColdInMemory, ColdOnDisk


@pytest.mark.parametrize("width", [5, 608, 1024])
@pytest.mark.parametrize("place", ["memory", "disk", "portable disk", "disk with no queue left"])
def test_scattered_rows_come_back(tmp_path, monkeypatch, place, width):
    monkeypatch.setenv("STREAMVEC_PORTABLE", str(int("portable" in place)))
    monkeypatch.setattr(cold, "_REQUESTED", 4)
    random, expected = np.random.default_rng(0), np.zeros((303, width), np.float32)
    layout = RowLayout(RowPart("word", width), padded=False)
    store = ColdInMemory(expected.copy()) if place == "memory" else ColdOnDisk.create(tmp_path / "w", 303, layout)
    if "no queue" in place:
        monkeypatch.setattr(direct, "_local", threading.local())
        monkeypatch.setattr(direct, "_DEPTH", 1 << 30)
    expected[10:290] = random.random((280, width))
    store.write(10, expected[10:290])
    ids = np.sort(random.choice(303, 140, replace=False)).astype(np.uint32)
    store.gather(ids, rows := cold.padded_rows(150, layout), places := random.permutation(150)[:140])
    np.testing.assert_array_equal(rows[places, :width], expected[ids])
    rows += 1
    store.scatter(ids, rows, places)
    expected[ids] += 1
    np.testing.assert_array_equal(store.read(3, 303), expected[3:])
