"""The stores of every release open whole, and are never written to."""

import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from released.releases import EXPECTED, HERE, MORE, assert_answers, assert_holds, each_in, every_release
from released.write_more import answers
from support import files_of, flip_byte, python

import streamvec
from streamvec.migrate.stores import converted_record
from streamvec.store import records
from streamvec.store.file import StoreManifest, open_file

both_kinds = pytest.mark.parametrize("name", ["indexed", "exact"])
# Root may write anywhere, so beside the modes, a hook stops the process at its first attempt to change a file.
READ_ONLY = """
import os, sys, streamvec
def forbid_changes(event, arguments):
    if event in ("os.mkdir", "os.rename", "os.remove") or (event == "open" and arguments[2] & os.O_ACCMODE):
        os.write(2, repr((event, arguments)).encode())
        os._exit(1)
sys.dont_write_bytecode = True
sys.addaudithook(forbid_changes)
os.chdir(sys.argv[1])
for name in ("corpus", "indexed.store", "exact.store"):
    streamvec.verify(name)
print(len(list(streamvec.Corpus("corpus").vocab())), len(streamvec.open("indexed.store").similar("violin", 99)))
"""


@every_release
@both_kinds
def test_a_store_answers(version, name):
    path = HERE / version / f"{name}.store"
    streamvec.verify(path)
    assert_holds(path, EXPECTED[version][name])
    with streamvec.open(path) as store, ThreadPoolExecutor(1) as thread:
        assert {word for word, _ in store.similar("Violin", 3)} == {"piano", "opera", "cello"}
        for word, cosine in thread.submit(store.similar, "tiger", 99).result():
            assert cosine == pytest.approx(store.similarity("tiger", word), abs=1e-5)
        assert {word: store.count(word) for word in store} == EXPECTED[version]["vocab"]
        assert "tiger" in store.explain("tiger", k=1)[0].words
        assert "unknown" not in store
    assert open_file(path).manifest.tokens == sum(EXPECTED[version]["vocab"].values())


@each_in("stores")
def test_a_store_keeps_its_phrases_names_and_guesses(version, name):
    path = HERE / version / name
    streamvec.verify(path)
    assert_answers(path, MORE[version]["stores"][name], 1e-5)
    assert answers(path)["features"] == MORE[version]["stores"][name]["features"]


@every_release
def test_read_only_files_open_and_nothing_is_written_that_a_kill_could_leave(version, tmp_path):
    shutil.copytree(HERE / version / "corpus", tmp_path / "corpus")
    for name in ("indexed.store", "exact.store"):
        shutil.copy(HERE / version / name, tmp_path)
    before = files_of(tmp_path, ignoring=())
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o555)
    assert python(READ_ONLY, tmp_path) == "12 11\n"
    assert files_of(tmp_path, ignoring=()) == before


@pytest.mark.parametrize(
    ("store", "words"),
    [
        ("0.1/exact.store", ["1041", "2210", "1", "000", "ﬁn", "a", "b", "i\u0307", "it's"]),
        ("0.2/named.store", ["1041,2210", "1,000", "fin", "a·b", "i", "it's"]),
        ("0.3/named.store", ["1041", "2210", "1,000", "fin", "a·b", "i", "it's"]),
    ],
)
def test_a_store_and_its_copy_split_text_by_their_releases_rule(store, words, tmp_path):
    for path in (HERE / store, streamvec.export(HERE / store, tmp_path / "copy")):
        assert open_file(path).manifest.tokenizer.split("1041,2210 1,000 ﬁn a·b İ it’s") == words


@pytest.mark.parametrize(("version", "format"), [("0.1", 1), ("0.2", 2), ("0.3", 3)])
@both_kinds
def test_export_upgrades_a_store_in_place(version, format, name, tmp_path):
    def content():
        with streamvec.open(path) as store:
            return [(word, store.count(word), store[word], store.similar(word, 3)) for word in store]

    path = shutil.copy(HERE / version / f"{name}.store", tmp_path)
    before = content()
    assert streamvec.info(path)["format_version"] == format
    streamvec.export(path, path, force=True)
    assert streamvec.info(path)["format_version"] == StoreManifest.VERSION
    assert content() == before


@both_kinds
def test_a_flipped_value_in_format_1_is_damage(tmp_path, name):
    path = Path(shutil.copy(HERE / "0.1" / f"{name}.store", tmp_path))
    with streamvec.open(path) as store:
        record = b"violin" + struct.pack("<IQ", store.rank("violin"), store.count("violin"))
    flip_byte(path, path.read_bytes().index(record) + len(record) + 4)  # in the first value
    with pytest.raises(streamvec.DamagedError):
        streamvec.open(path)["violin"]


@pytest.mark.parametrize("dims", [[], [0], [254], [255], [3, 258, 768], [899], range(600), range(700), range(900)])
def test_records_of_format_1_with_long_gaps_or_few_zeros(dims):
    values = np.arange(1, len(dims) + 1, dtype="<f2")
    gaps = b"".join(b"\xff" * (gap // 255) + bytes([gap % 255]) for gap in np.diff([0, *dims]).tolist())
    old = struct.pack("<IQbH", 7, 99, 1, len(dims)) + values.tobytes() + gaps
    record = converted_record(old, 900, values.itemsize)
    alone = records.unpack(record, 900, values.dtype)
    among_many = records.unpack_many([record], 900, values.dtype)[1].unscaled()
    for vector in (alone, among_many):
        assert (vector.indices.tolist(), vector.values.tolist()) == (list(dims), (2 * values).tolist())
