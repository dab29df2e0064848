import csv

import numpy as np
import pyarrow.parquet
import pytest

from streamvec import SettingError
from streamvec.vectors.tables import writing_table

FORMULAS = ["=1+1", "+a", "-2+3", "@SUM(A1)", " =a", "\t1", "\r1", "\uff1d1"]
PLAIN = ["-5", "+1.5e3", 'a,"b"\tc\nd\re', "a;=1", "café", "'a"]


def write(path, texts):
    numbers = np.random.default_rng(0).random((len(texts), 2), np.float32)
    with path.open("wb") as file, writing_table(file, path.suffix, {"=word": str, "count": int}, ["a", "b"]) as add:
        for part in (slice(0), slice(3), slice(3, None)):
            add([(text, -7) for text in texts[part]], numbers[part])
    return numbers


@pytest.mark.parametrize(("name", "separator"), [("table.csv", ","), ("table.tsv", "\t")])
def test_no_cell_becomes_a_formula_and_nothing_else_changes(name, separator, tmp_path):
    numbers = write(tmp_path / name, [*FORMULAS, *PLAIN, None])
    with (tmp_path / name).open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert header == ["'=word", "count", "a", "b"]
    assert [row[:2] for row in rows] == [[text, "-7"] for text in [*(f"'{each}" for each in FORMULAS), *PLAIN, ""]]
    assert np.array_equal(np.array([row[2:] for row in rows], np.float32), numbers)


def test_parquet_keeps_everything_as_it_is(tmp_path):
    numbers = write(tmp_path / "table.parquet", [*FORMULAS, None, "\udcff"])
    columns = pyarrow.parquet.read_table(tmp_path / "table.parquet").to_pydict()
    assert columns["=word"] == [*FORMULAS, None, "\\udcff"]
    assert (set(columns["count"]), columns["b"]) == ({-7}, numbers[:, 1].tolist())


def test_columns_have_distinct_names(tmp_path):
    with (tmp_path / "table.csv").open("wb") as file, pytest.raises(SettingError, match="2 columns named 'a'"):
        writing_table(file, ".csv", {"a": str}, ["a"])
