"""A reader that knows only docs/formats.md. It must not import from streamvec."""

import json
import struct
import zlib
from itertools import accumulate, pairwise

import lmdb
import numpy as np
import pytest
import xxhash
from support import make_store


def checked(key, value):
    assert value[-4:] == struct.pack("<I", zlib.crc32(key + value[:-4]))
    return value[:-4]


def unpacked(packed, length, value):
    if len(packed) == length * value.itemsize:
        return np.frombuffer(packed, value)
    n, vector = len(packed) // (value.itemsize + 1), np.zeros(length)
    vector[list(accumulate(packed[n * value.itemsize :]))] = np.frombuffer(packed, value, n)
    return vector


def read_store(path):
    """The words and counts by rank, and the matrix twice: from the records and from the index."""
    content = path.read_bytes()
    assert content[-32:] == b"streamvec xxh128" + xxhash.xxh3_128_digest(content[:-32])
    with lmdb.open(str(path), subdir=False, readonly=True, lock=False, max_dbs=4) as file:
        tables = [file.open_db(name.encode(), create=False) for name in ("meta", "records", "bands", "index")]
        with file.begin() as transaction:
            about = json.loads(transaction.get(b"manifest", db=tables[0]))
            records, bands, index = ({k: checked(k, v) for k, v in transaction.cursor(each)} for each in tables[1:])
    value = np.dtype({8: "i1", 16: "<f2", 32: "<f4"}[about["precision"]])
    counts, (by_word, by_dim) = {}, np.zeros((2, about["words"], about["dim"]))
    for band, (first, last) in enumerate(pairwise(about["bands"])):
        text, lengths, runs = (bands[struct.pack(">IB", band, part)] for part in range(3))
        lengths = np.frombuffer(lengths, "u1" if len(lengths) == last - first else "<u4").tolist()
        shared = struct.unpack(f"<{len(runs) // 10}Q{len(runs) // 10}H", runs)
        count_from, count = dict(zip(shared[len(runs) // 10 :], shared, strict=False)), None
        for place, (start, stop) in enumerate(pairwise(accumulate(lengths, initial=0))):
            word = text[start:stop]
            counts[word.decode()] = count = count_from.get(place, count)
            record = records[word if len(word) <= 511 else b"\xff" + xxhash.xxh3_128_digest(word)]
            rank, exponent = struct.unpack_from("<Ib", record)
            by_word[rank] = unpacked(record[5:], about["dim"], value).astype(float) * 2.0**exponent

        inverse_lengths, exponents = np.split(
            np.frombuffer(index[struct.pack(">IH", band, 65535)], np.int8), [4 * (last - first)]
        )
        for dim in range(about["dim"]):
            by_dim[first:last, dim] = unpacked(index[struct.pack(">IH", band, dim)], last - first, value)
        lengths = np.linalg.norm(by_dim[first:last], axis=1)
        assert (inverse_lengths.view("<f4") * lengths).tolist() == pytest.approx(np.sign(lengths))
        by_dim[first:last] *= 2.0 ** exponents[:, None]
    return counts, by_word, by_dim


@pytest.mark.parametrize("precision", [8, 16, 32])
def test_the_documented_reader_gives_the_same_vectors(tmp_path, precision):
    random = np.random.default_rng(0)
    used = random.random((600, 900)) < 0.004
    used[7], used[:, 5] = True, True  # a row and a column that are stored whole
    dense = random.normal(size=used.shape) * used * 10.0 ** np.linspace(-25, 25, 600)[:, None]
    with make_store(tmp_path / "store", dense, ["é" * (n + 1) for n in range(600)], precision=precision) as store:
        expected, matrix = [(word, store.count(word)) for word in store], store.matrix().toarray()
    counts, by_word, by_dim = read_store(tmp_path / "store")
    assert list(counts.items()) == expected
    assert (abs(matrix - dense) <= abs(dense).max(axis=1, keepdims=True) / {8: 127, 16: 2000, 32: 1e7}[precision]).all()
    assert (by_word == matrix).all()
    assert (by_dim == matrix).all()
