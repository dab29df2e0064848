"""A store of format 1 is exported in the current format, as the same store."""

import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from support import flip_byte

import streamvec
from streamvec.store import records

OLD = Path(__file__).parent / "0.1"


@pytest.mark.parametrize(("name", "precision"), [("indexed", 16), ("exact", 32)])
def test_export_upgrades_a_store_in_place_and_its_pickles_still_load(tmp_path, name, precision):
    def content(store):
        return [(word, store.count(word), store[word], store.similar(word, 3)) for word in store]

    with streamvec.open(path := shutil.copy(OLD / f"{name}.store", tmp_path)) as old:
        before, pickled = content(old), pickle.dumps(old)
    assert streamvec.info(path)["format_version"] == 1
    streamvec.export(path, path, precision=precision, force=True)
    assert streamvec.info(path)["format_version"] == 3
    assert content(pickle.loads(pickled)) == before


@pytest.mark.parametrize("name", ["indexed", "exact"])
def test_a_flipped_value_in_format_1_is_damage(tmp_path, name):
    path = Path(shutil.copy(OLD / f"{name}.store", tmp_path))
    with streamvec.open(path) as store:
        record = b"violin" + struct.pack("<IQ", store.rank("violin"), store.count("violin"))
    flip_byte(path, path.read_bytes().index(record) + len(record) + 4)  # in the first value
    with pytest.raises(streamvec.DamagedError):
        streamvec.open(path)["violin"]


def test_a_run_that_is_exported_again_over_its_old_store_keeps_the_id(tmp_path):
    before = streamvec.info(path := shutil.copy(OLD / "indexed.store", tmp_path))
    after = streamvec.info(streamvec.export(shutil.copytree(OLD / "finished", tmp_path / "run"), path, force=True))
    assert (after["format_version"], after["id"]) == (3, before["id"])


@pytest.mark.parametrize("dims", [[], [0], [254], [255], [3, 258, 768], [899], range(600), range(700), range(900)])
def test_records_of_format_1_with_long_gaps_or_few_zeros(dims):
    values, kind = np.arange(1, len(dims) + 1, dtype="<f2"), np.dtype("<f2")
    gaps = b"".join(b"\xff" * (gap // 255) + bytes([gap % 255]) for gap in np.diff([0, *dims]).tolist())
    record = records.from_format_1(struct.pack("<IQbH", 7, 99, 1, len(dims)) + values.tobytes() + gaps, 900, kind)
    for vector in (records.unpack(record, 900, kind), records.unpack_many([record], 900, kind)[1].unscaled()):
        assert (vector.indices.tolist(), vector.values.tolist()) == (list(dims), (2 * values).tolist())
