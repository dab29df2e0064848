import numpy as np
import pytest
import zarr

from streamvec import DamagedError
from streamvec.run import tables
from streamvec.run.tables import Table


@pytest.mark.parametrize("portable", ["0", "1"])
def test_rows_written_in_place_are_what_zarr_reads(tmp_path, monkeypatch, portable):
    monkeypatch.setenv("STREAMVEC_PORTABLE", portable)
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 500)
    monkeypatch.setattr(tables, "_REQUEST_ROWS", 4)
    random = np.random.default_rng(0)
    table, expected = Table.create(tmp_path / "rows", (103, 5), "<f4"), np.zeros((103, 5), np.float32)
    expected[10:90] = random.random((80, 5))
    table.write(10, expected[10:90])
    ids = np.sort(random.choice(103, 40, replace=False)).astype(np.uint32)
    table.gather(ids, rows := np.empty((40, 5), np.float32))
    table.scatter(ids, rows + 1)
    expected[ids] += 1

    array = zarr.open_array(tmp_path / "rows", mode="r")
    assert array.nchunks == 5
    np.testing.assert_array_equal(array[:], expected)
    np.testing.assert_array_equal(Table.open(tmp_path / "rows").read(3, 103), expected[3:])


def test_a_short_chunk_is_not_read_as_zeros(tmp_path):
    table = Table.create(tmp_path / "rows", (10, 5), "<f4")
    table.file(0).write_bytes(b"\0" * 100)
    with pytest.raises(DamagedError, match="cut short"):
        table.read(0, 10)
