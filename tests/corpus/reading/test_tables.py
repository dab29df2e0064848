"""CSV and TSV, and --where on every kind of record."""

import csv
import datetime
import gzip
import io
import json
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from support import cli, decoded_lines, encode_lines, files_of

import streamvec
from streamvec import SettingError, StreamvecError
from streamvec.corpus.reading import tables

TEXTS = ['Café, "one"; two\r\nline\ttwo', "", "long " * 50_000, "text"]
RECORDS = [
    {"id": 2**60 + n, "year": year, "day": datetime.date(year, 1, 2), "by": by, "ok": n < 2, "text": f"w{n}"}
    for n, (year, by) in enumerate([(999, "Ann Lee"), (1990, "Bo"), (2001, None), (2020, "Ann Lee")])
]


def table(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


def talks(**dialect):
    return table([("", "id", "text", "note"), *((n, n, text, "unwanted") for n, text in enumerate(TEXTS))], **dialect)


def encoded(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return streamvec.encode(folder / name, folder / "corpus", workers=1, **options)


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


SAME = {
    "commas.csv": talks(),
    "semicolons.CSV": "sep=;\r\n" + talks(delimiter=";"),
    "tabs.tsv": talks(delimiter="\t"),
    "bars.csv": talks(delimiter="|", quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "title.csv": "Talks, 2020\n,,,\n\n" + talks() + ",,,\n",
    "excel.csv": talks().encode("utf-8-sig"),
    "unicode-text.tsv": talks(delimiter="\t").encode("utf-16"),
    "joined.csv": talks() + talks().partition("\n")[0],
    "spaced.csv": talks().replace(",text,note", ", text , note", 1),
    "capitals.csv": talks().replace("id,text", "ID,TEXT", 1),
    "spark.csv": talks().replace('""one""', r"\"one\""),
    "packed.csv.gz": gzip.compress(talks().encode()),
    "packed.zip": zipped("talks.csv", talks()),
}


@pytest.mark.parametrize("name", SAME)
def test_a_column_gives_the_same_corpus_as_its_text(tmp_path, name):
    corpus = encoded(tmp_path, name, SAME[name])
    assert files_of(corpus) == files_of(encode_lines(TEXTS, tmp_path / "plain"))
    assert (streamvec.info(corpus)["files"], streamvec.info(corpus)["skipped"]) == (
        {"CSV": 1},
        {"records_without:text": 1},
    )


def test_a_table_of_one_column_keeps_its_commas(tmp_path):
    corpus = encoded(tmp_path, "one.csv", 'body\na, b; c\n"d\ne"\n', field="body")
    assert decoded_lines(corpus) == [["a", "b", "c"], ["d"], ["e"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("My talks\nid;Body text\n1;a, b, c, d e f g h\n", "no column `text`.*'id', 'Body text', or --format text"),
        ('id,text\n1,a\n2,"never closed\n3,b\n', "line 3: cannot read this row"),
        ("id,text\n1,a\n2,b, and more\n", "line 3: .*3 cells, and the header has 2"),
        ("id,type,body\n1,image,a\n2,text,b\n3,video,c\n", "no column `text`.*'id', 'type', 'body'"),
        ("sender,type,content\nann,text,see you soon\nbo,image,a\n", "no column `text`.*'sender', 'type', 'content'"),
        ("kind\ntext\nimage\n", "no column `text`.*'kind'"),
        ("Text,TEXT\na,b\n", "no column `text`.*'Text', 'TEXT'"),
        ('id\ttext\n1\t"red\n2\tfox\n3\tden"\n', "line 2: .*a quote joins it to line 4"),
        ("text,text\na,b\n", "several columns called `text`"),
        ("id,text\n1,\n", "No record has text in `text`"),
        ("\n", "no words"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(StreamvecError, match=message):
        encoded(tmp_path, "talks.csv", content)


@pytest.mark.parametrize(
    ("format", "content", "words"),
    [
        ("text", '["a", "b"] is a list', "a b is a list"),
        ("text", '{"text": "x"} is JSON', "text x is json"),
        ("csv", "id,text\n1,a b", "a b"),
        ("jsonl", '{}\n{"text": "a b"}', "a b"),
        ("html", "a <b>b</b>", "a b"),
    ],
)
def test_format_overrules_what_a_file_looks_like(tmp_path, format, content, words):
    assert decoded_lines(encoded(tmp_path, "file.tsv", content, format=format)) == [words.split()]


def parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "r.csv": table([RECORDS[0].keys(), *(record.values() for record in RECORDS)]),
    "r.jsonl": "\n".join(json.dumps(record, default=str) for record in RECORDS),
    "r.parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("year>=1990", "123"),
        (["year > 1e3", "year<2020"], "12"),
        ("year=1990.0", "1"),
        (f"id={2**60 + 1}", "1"),
        ("by=Ann Lee", "03"),
        ("by!='Ann Lee'", "12"),
        ("by=", "2"),
        ("by<Bo", "03"),
        ("day<=2001-01-02", "012"),
        ("ok=TRUE", "01"),
    ],
)
def test_where_keeps_some_records_and_counts_the_rest(tmp_path, name, where, kept):
    corpus = encoded(tmp_path, name, SAVED[name], where=where)
    assert decoded_lines(corpus) == [[f"w{n}"] for n in kept]
    assert streamvec.info(corpus)["skipped"] == {"records_failing_where": 4 - len(kept)}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer=1", "value in `yaer`.*id, year, day"),
        ("year>3000", "leaves out all 4"),
        ("id>1,000", "cannot put"),
        ("year", "such as 'year>=1990'"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_named(tmp_path, name, where, message):
    with pytest.raises(StreamvecError, match=message):
        encoded(tmp_path, name, SAVED[name], where=where)


def numbered(values):
    return table([("x", "text"), *((value, f"w{n}") for n, value in enumerate(values))])


@pytest.mark.parametrize(
    ("values", "where", "kept"),
    [
        (["Wed Oct 10 20:19:24 +0000 2018", "Mon Jan 04 09:00:00 +0000 2021"], ">=2020-01-01", "1"),
        (["1420070400", "1609459200", "1420070400000", "1609459200.5"], "<2020-01-01", "02"),
        (["4 Mar 1990", "1 Jun 2021", "31/01/2024", "20240131", "1999", "2000.0"], ">=2000-01-01", "1235"),
        (["2020-01-31T09:00:00", "2020-02-01", "2020-01-31T23:59:59.5-05:00"], "<=2020-01-31", "02"),
        (["2020-01-31T09:00:00", "Jan 31, 2020", "2020/2/1", "unknown"], "=2020-01-31", "01"),
        (["2020-01-31T09:00:00", "2020-02-01"], ">January 2020", "1"),
        (["2020-01-31T09:00:00+02:00", "2020-01-31 09:00:00"], ">2020-01-31T08:00Z", "1"),
        (["1999-12-31", "2000-06-01", "2001-01-01"], "<=2000", "01"),
        (["1,200.5", "1,000,000", "999"], ">1000", "01"),
        (["1", "other", "1.0", "True"], "!=1", "1"),
    ],
)
def test_the_typed_value_sets_the_type(tmp_path, values, where, kept):
    corpus = encoded(tmp_path, "r.csv", numbered(values), where=f"x{where}")
    assert decoded_lines(corpus) == [[f"w{n}"] for n in kept]


@pytest.mark.parametrize(
    ("value", "where", "message"),
    [
        ("unknown", ">=2000", "'unknown' is not a"),
        ("7,5", ">10", "two ways"),
        ("01/02/2024", ">2020-01-01", "two ways"),
        ("01/02/2024", "=2024-01-02", "two ways"),
        ("4 Mar 90", ">2020-01-01", "two ways"),
        ("May", ">2020-01-01", "not a whole date"),
        ("43831", ">2020-01-01", "not a date"),
        ("2020", ">=2020-06-01", "not that exact"),
    ],
)
def test_a_value_of_another_type_is_an_error_with_its_line(tmp_path, value, where, message):
    with pytest.raises(StreamvecError, match=f"line 3: --where cannot compare `x`.*{message}"):
        encoded(tmp_path, "r.csv", numbered(["", value]), where=f"x{where}")


@pytest.mark.parametrize(
    ("values", "kind", "where"),
    [
        ([0.7, 0.6], pyarrow.float32(), ">=0.7"),
        ([[0.7], [0.6]], pyarrow.list_(pyarrow.float32()), "=0.7"),
        ([b"en", b"de"], pyarrow.binary(), "=en"),
        ([1609459200_000000001, 1], pyarrow.timestamp("ns"), ">=2021-01-01"),
        ([1609459200_000000001, 1], pyarrow.timestamp("ns", "UTC"), "=2021-01-01"),
    ],
)
def test_parquets_types_compare_as_they_were_written(tmp_path, values, kind, where):
    data = pyarrow.table({"x": pyarrow.array(values, kind), "text": ["yes", "no"]})
    pyarrow.parquet.write_table(data, file := io.BytesIO())
    assert decoded_lines(encoded(tmp_path, "r.parquet", file.getvalue(), where=f"x{where}")) == [["yes"]]


def test_a_field_makes_a_table_of_a_text_file(tmp_path):
    assert decoded_lines(encoded(tmp_path, "r.txt", "id,body\n1,fox", field="body")) == [["fox"]]
    with pytest.raises(StreamvecError, match=r"--field needs .* is text"):
        encoded(tmp_path, "r.txt", "id,body\n1,fox", field="body", format="text", force=True)


def test_a_missing_value_is_in_no_period(tmp_path):
    assert decoded_lines(encoded(tmp_path, "r.csv", "year,text\nNA,a\n1999,b", where="year>=1945")) == [["b"]]


def test_where_sees_into_lists_and_refuses_a_page(tmp_path):
    lines = '{"tags": ["a", "b"], "text": "yes"}\n{"tags": ["c"], "text": "no"}'
    assert decoded_lines(encoded(tmp_path, "r", lines, where="tags=b")) == [["yes"]]
    with pytest.raises(StreamvecError, match=r"--where needs .* is HTML"):
        encoded(tmp_path, "r", "<html>prose", where="tags=b", force=True)
    with pytest.raises(SettingError, match="--format must be"):
        encoded(tmp_path, "r", "prose", format="tsv")


def test_a_partitioned_parquet_folder(tmp_path):
    data, seen = pyarrow.Table.from_pylist([*RECORDS, RECORDS[0] | {"year": None}]), []
    pyarrow.parquet.write_to_dataset(data, folder := tmp_path / "data", ["year"], metadata_collector=seen)
    pyarrow.parquet.write_metadata(data.drop_columns("year").schema, folder / "_metadata", seen)
    pyarrow.parquet.write_metadata(data.schema, folder / "_common_metadata")
    corpus = streamvec.encode(folder, tmp_path / "corpus", where="year>2000", workers=1)
    assert decoded_lines(corpus) == [["w2"], ["w3"]]


def test_the_command_shows_what_was_left_out_and_another_condition_is_another_corpus(tmp_path):
    job = "encode", "-", "-o", tmp_path / "corpus", "--format", "csv", "--workers", 1, "--where"
    assert "records failing --where (1)" in cli(*job, "year>=1990", input=SAVED["r.csv"]).stdout
    assert "--force" in cli(*job, "year<1990", input=SAVED["r.csv"], status=1).stderr


@pytest.mark.parametrize(("above", "line"), [("", 1), ("id,text\n", 2), ("id,text\n1,first\n", 3)])
def test_an_oversized_cell_near_the_header_is_refused_with_its_line(tmp_path, above, line):
    cell = "long " * (tables._LONGEST_CELL // 5 + 1)
    with pytest.raises(StreamvecError, match=f"line {line}: .*larger than field limit"):
        encoded(tmp_path, "big.csv", f"{above}2,{cell}\nid,text\n3,last\n")


def test_a_default_that_is_given_is_not_ignored(tmp_path):
    job = "encode", tmp_path / "r.txt", "-o", tmp_path / "corpus", "--workers", 1, "--field", "text"
    assert decoded_lines(encoded(tmp_path, "r.txt", "id,text\n1,fox")) == [["id", "text"], ["1", "fox"]]
    assert "--force" in cli(*job, status=1).stderr
    cli(*job, "--force")
    assert decoded_lines(streamvec.Corpus(tmp_path / "corpus")) == [["fox"]]


def test_a_default_that_changes_nothing_leaves_the_corpus_current(tmp_path):
    encoded(tmp_path, "r.csv", "id,text\n1,fox")
    streamvec.encode(tmp_path / "r.csv", tmp_path / "corpus", field="text", progress=(events := []).append)
    assert "up to date" in events[-1].message
