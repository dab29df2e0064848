import numpy as np
import pytest
import zarr

from streamvec import DamagedError
from streamvec.training.run import tables
from streamvec.training.run.tables import Table


def test_rows_written_in_place_are_what_zarr_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 500)
    table, expected = Table.create(tmp_path / "rows", (103, 5), "<f4"), np.zeros((103, 5), np.float32)
    expected[10:90] = np.random.default_rng(0).random((80, 5))
    table.write(10, expected[10:90])

    array = zarr.open_array(tmp_path / "rows", mode="r")
    assert array.nchunks == 5
    np.testing.assert_array_equal(array[:], expected)
    np.testing.assert_array_equal(Table.open(tmp_path / "rows").read(3, 103), expected[3:])


def test_a_short_chunk_is_not_read_as_zeros(tmp_path):
    table = Table.create(tmp_path / "rows", (10, 5), "<f4")
    table.file(0).write_bytes(b"\0" * 100)
    with pytest.raises(DamagedError, match="cut short"):
        table.read(0, 10)
