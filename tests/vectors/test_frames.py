"""Vectors as CSV, TSV and Parquet tables, out and back in."""

import json

import numpy as np
import pandas as pd
import pytest
from support import cli, make_store

import streamvec
from streamvec import StreamvecError

WORDS = [
    "the",
    "=1+1",
    "'=1+1",
    "'tis",
    "-5",
    "'-5",
    "@x",
    "1,000",
    'a"b',
    "a;b",
    "a\tb",
    "new york",
    "NA",
    "007",
    "é漢",
]
SUFFIXES = "csv", "tsv", "parquet"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    vectors = np.random.default_rng(0).standard_normal((len(WORDS), 6)).clip(0)
    vectors[:, 2] = 0  # a dimension whose name is only its number
    return make_store(tmp_path_factory.mktemp("frames") / "store", vectors, WORDS)


def content(path):
    store = streamvec.open(path)
    return list(store), [store.count(word) for word in store], store.matrix().toarray().tolist()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_table_is_read_back_as_the_same_store(store, tmp_path, suffix):
    table = streamvec.export(store, tmp_path / f"vectors.{suffix}")
    back = streamvec.import_vectors(table, tmp_path / "back")
    assert content(back) == content(store)
    assert streamvec.open(back).id == store.id


def test_pandas_finds_named_columns_and_no_formula(store, tmp_path):
    exact = pd.read_parquet(streamvec.export(store, tmp_path / "v.parquet"))
    assert list(exact) == ["word", "count", *store.feature_names()]
    assert list(exact["word"]) == WORDS
    text = pd.read_csv(streamvec.export(store, tmp_path / "v.csv"), keep_default_na=False)
    assert list(text["word"][:7]) == ["the", "'=1+1", "''=1+1", "'tis", "-5", "''-5", "'@x"]
    for frame in exact, text:
        assert (frame.iloc[:, 2:].to_numpy(np.float32) == store.matrix().toarray()).all()


def test_a_runs_columns_are_named_as_its_stores(topics_run, topics_store, tmp_path):
    printed = json.loads(cli("export", topics_run.path, "-o", tmp_path / "v.TSV", "--json").stdout)
    frame, store = pd.read_csv(tmp_path / "v.TSV", sep="\t"), streamvec.open(topics_store)
    assert (printed["format"], len(frame)) == ("tsv", len(store))
    assert list(frame)[2:] == store.feature_names()


def test_new_names_make_a_table_out_of_date(store, tmp_path):
    copy = streamvec.export(store, tmp_path / "copy")
    table = streamvec.export(copy, tmp_path / "v.csv")
    (tmp_path / "names").write_text("0\tstrings")
    streamvec.export(copy, copy, names=tmp_path / "names")
    with pytest.raises(StreamvecError, match="--force"):
        streamvec.export(copy, table)
    assert streamvec.export(copy, table, force=True).read_text().startswith("word,count,0_strings,")


def test_only_parquet_takes_a_word_with_a_line_break(tmp_path):
    store = make_store(tmp_path / "store", [[1], [2]], ["a\nb", "c"])
    with pytest.raises(StreamvecError, match="line break"):
        streamvec.export(store, tmp_path / "v.csv")
    assert not (tmp_path / "v.csv").exists()
    table = streamvec.export(store, tmp_path / "v.parquet")
    assert content(streamvec.import_vectors(table, tmp_path / "back")) == content(store)


def test_tables_that_pandas_and_r_saved_are_read(tmp_path):
    frame = pd.DataFrame({"word": ["a", "b", "c"], "x": [1, 0, 2], "y": [0.5, 2, 0]}, index=[7, 3, 4])
    saved = (
        frame,
        frame.set_index("word"),
        frame.set_index("word").rename_axis(None),
        frame.astype({"word": "category"}),
    )
    for number, each in enumerate(saved):
        each.to_parquet(tmp_path / "v.parquet")
        back = streamvec.import_vectors(tmp_path / "v.parquet", tmp_path / f"back{number}")
        assert content(back) == (["a", "b", "c"], [0, 0, 0], [[1, 0.5], [0, 2], [2, 0]])
    (tmp_path / "r.csv").write_text('"","word","count","X0_a","X1"\n"1","a",1e+05,1,0\n"2","b",7,0.5,0\n')
    assert content(streamvec.import_vectors(tmp_path / "r.csv", tmp_path / "r"))[1] == [100_000, 7]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"word": ["a"], "vector": [[1.0, 2.0]]}, "'vector' holds list"),
        ({"x": [0.5], "y": [1.5]}, "a column of words"),
        ({"word": ["a", "b"], "x": [1.0, None]}, "row 2: 'b' has a value that is not a finite"),
        ({"word": ["a", None], "x": [1.0, 2.0]}, "row 2: a word must have"),
    ],
)
def test_a_wrong_parquet_table_is_refused_with_its_cause(tmp_path, columns, message):
    pd.DataFrame(columns).to_parquet(tmp_path / "v.parquet")
    with pytest.raises(StreamvecError, match=message):
        streamvec.import_vectors(tmp_path / "v.parquet", tmp_path / "back")


def test_a_parquet_file_that_is_cut_short_is_refused(store, tmp_path):
    (tmp_path / "cut").write_bytes(streamvec.export(store, tmp_path / "v.parquet").read_bytes()[:-20])
    with pytest.raises(StreamvecError, match=r"Cannot read .* as a Parquet table"):
        streamvec.import_vectors(tmp_path / "cut", tmp_path / "back")
