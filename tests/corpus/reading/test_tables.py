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
from streamvec.corpus.reading import records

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


@pytest.mark.parametrize("value", ["01/02/2024", "7,5"])
def test_what_would_sort_wrongly_as_text_is_refused(tmp_path, value):
    with pytest.raises(StreamvecError, match=f"line 2: --where cannot put '{value}' in order"):
        encoded(tmp_path, "r.csv", f"x;text\n{value};a", where="x>10")


def test_a_missing_value_is_in_no_period(tmp_path):
    assert decoded_lines(encoded(tmp_path, "r.csv", "year,text\nNA,a\n1999,b", where="year>=1945")) == [["b"]]


def test_where_sees_into_lists_and_refuses_plain_text(tmp_path):
    lines = '{"tags": ["a", "b"], "text": "yes"}\n{"tags": ["c"], "text": "no"}'
    assert decoded_lines(encoded(tmp_path, "r", lines, where="tags=b")) == [["yes"]]
    with pytest.raises(StreamvecError, match=r"--where needs .* is text"):
        encoded(tmp_path, "r", "prose", where="tags=b", force=True)
    with pytest.raises(SettingError, match="--format must be"):
        encoded(tmp_path, "r", "prose", format="tsv")


def test_a_partitioned_parquet_folder(tmp_path):
    data, seen = pyarrow.Table.from_pylist(RECORDS), []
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
    cell = "long " * (records._LONGEST_CELL // 5 + 1)
    with pytest.raises(StreamvecError, match=f"line {line}: .*larger than field limit"):
        encoded(tmp_path, "big.csv", f"{above}2,{cell}\nid,text\n3,last\n")
