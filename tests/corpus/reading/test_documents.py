"""Documents, with their places and fields."""

from datetime import datetime

import pytest

from streamvec import StreamvecError
from streamvec.corpus.reading.documents import read_documents
from streamvec.corpus.reading.files import InputSummary
from streamvec.corpus.reading.formats import ReadOptions
from streamvec.corpus.reading.values import as_period


def documents(path, fields=(), unit=None, **options):
    found = read_documents([path], ReadOptions.of(**options), None, InputSummary(), fields, unit)
    return [(each.prose(), each.place, *each.values) for each in found]


def test_records_come_with_their_place_and_fields(tmp_path):
    (path := tmp_path / "talks.csv").write_text('year,party,text\n1990,Whig,"a\nb"\n1980,Tory,c\n2000,,\n')
    assert documents(path, ["party"], where="year>1985") == [("a\nb", "line 2", "Whig"), ("", "line 5", None)]
    with pytest.raises(StreamvecError, match=r"value in `side`.*year, party, text"):
        documents(path, ["side"])
    with pytest.raises(StreamvecError, match="--document is for plain text"):
        documents(path, unit="line")


def test_plain_text_is_split_by_the_unit(tmp_path):
    (path := tmp_path / "notes.txt").write_text("a\nb\n \nc")
    assert documents(path) == documents(tmp_path, unit="line") == [("a", "line 1"), ("b", "line 2"), ("c", "line 4")]
    assert documents(path, unit="paragraph") == [("a\nb", "line 1"), ("c", "line 4")]
    assert documents(tmp_path) == documents(path, unit="file") == [("a\nb\n \nc", "")]


def test_a_date_is_the_whole_period_that_it_names():
    assert as_period("Feb 2023") == (datetime(2023, 2, 1), datetime(2023, 2, 28, 23, 59, 59, 999_999))
