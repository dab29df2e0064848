"""A reader that knows only docs/formats.md. It must not import from streamvec."""

import json
import struct
from itertools import pairwise

import lmdb
import numpy as np
import pytest
import xxhash
from support import make_store


def read_store(path):
    """The words and counts by rank, and the matrix twice: from the records and from the index."""
    content = path.read_bytes()
    assert content[-32:] == b"streamvec xxh128" + xxhash.xxh3_128_digest(content[:-32])
    with lmdb.open(str(path), subdir=False, readonly=True, lock=False, max_dbs=4) as file:
        tables = {name: file.open_db(name.encode(), create=False) for name in ("meta", "records", "bands", "index")}
        with file.begin() as transaction:
            meta, records, bands, index = (dict(transaction.cursor(table)) for table in tables.values())
    about = json.loads(meta[b"manifest"])
    value = np.dtype(f"<f{about['precision'] // 8}")
    counts, (by_word, by_dim) = {}, np.zeros((2, about["words"], about["dim"]))
    for band, (first, last) in enumerate(pairwise(about["bands"])):
        text, offsets = bands[struct.pack(">IB", band, 0)], np.frombuffer(bands[struct.pack(">IB", band, 1)], "<u4")
        for word in (text[start:stop] for start, stop in pairwise(offsets)):
            record = records[word if len(word) <= 511 else b"\xff" + xxhash.xxh3_128_digest(word)]
            rank, counts[word.decode()], exponent, n = struct.unpack_from("<IQbH", record)
            values, dim = iter(np.frombuffer(record, value, n, 15).tolist()), 0
            for gap in record[15 + n * value.itemsize :]:
                dim += gap
                if gap != 255:
                    by_word[rank, dim] = next(values) * 2.0**exponent

        inverse_lengths, exponents = np.split(
            np.frombuffer(index[struct.pack(">IH", band, 65535)], np.int8), [4 * (last - first)]
        )
        for dim in range(about["dim"]):
            postings = index.get(struct.pack(">IH", band, dim), b"")
            n = len(postings) // (value.itemsize + 2)
            places = np.frombuffer(postings, "<u2", n, n * value.itemsize)
            by_dim[first + places, dim] = np.frombuffer(postings, value, n)
        lengths = np.linalg.norm(by_dim[first:last], axis=1)
        assert (inverse_lengths.view("<f4") * lengths).tolist() == pytest.approx(np.sign(lengths))
        by_dim[first:last] *= 2.0 ** exponents[:, None]
    return counts, by_word, by_dim


@pytest.mark.parametrize("precision", [16, 32])
def test_the_documented_reader_gives_the_same_vectors(tmp_path, precision):
    random = np.random.default_rng(0)
    dense = random.normal(size=(50, 900)) * (random.random((50, 900)) < 0.004) * 10.0 ** np.arange(-25, 25)[:, None]
    with make_store(tmp_path / "store", dense, ["é" * (6 * n + 1) for n in range(50)], precision=precision) as store:
        expected, matrix = [(word, store.count(word)) for word in store], store.matrix().toarray()
    counts, by_word, by_dim = read_store(tmp_path / "store")
    assert list(counts.items()) == expected
    assert matrix.any()
    assert (by_word == matrix).all()
    assert (by_dim == matrix).all()
