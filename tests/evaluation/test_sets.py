import pytest
from support import SHARED

from streamvec import StreamvecError
from streamvec.evaluation.sets import read_analogies, read_pairs


def written(tmp_path, content):
    (tmp_path / "set").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "set"


@pytest.mark.parametrize(
    "content",
    [
        "Tiger cat 7.35\nCafé book 2",
        "# a comment\n# Word 1\tWord 2\tHuman (mean)\ntiger\tcat\t7.35\n\ncafe\u0301\tbook\t2\n",
        '\ufeffWord 1,Word 2,Human (mean)\r\n"tiger","cat",7.35\r\ncafé,book,2\r\n,,\r\n',
        "tiger;cat;7,35\rcafé;book;2\r",
        "word1\tword2\tPOS\tSimLex999\tconc(w1)\ntiger\tcat\tN\t7.35\t4.1\ncafé\tbook\tN\t2\t3.3\n",
    ],
)
def test_pairs_as_people_save_them(tmp_path, content):
    assert read_pairs(written(tmp_path, content)) == [("tiger", "cat", 7.35), ("café", "book", 2)]


def test_analogies_have_sections(tmp_path):
    path = written(tmp_path, "a b c d\r\n: Capital cities\r\n\r\nAthens\tGreece\tOslo\tNorway\r\n")
    assert read_analogies(path) == [("", tuple("abcd")), ("capital cities", ("athens", "greece", "oslo", "norway"))]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_pairs, "a b 1\nc d\n", "line 2"),
        (read_pairs, "a b 1\nc d nan\n", "line 2"),
        (read_pairs, "a\tb\t1\t5\nc\td\t\t6\n", "line 2"),
        (read_pairs, "love,sex,n/a\ntiger,cat,7\n", "line 1"),
        (read_pairs, ",sex,1\n", "line 1"),
        (read_pairs, "a b c d\n", "no line with two words and a rating"),
        (read_pairs, "1 a b 5\n2 c d 6\n", "numbers in its first column"),
        (read_pairs, "café b 1".encode("latin-1"), "line 1: this is not UTF-8"),
        (read_analogies, "a b c d\na b 3\n", "line 2: an analogy is four words"),
        (read_analogies, "", "no analogies"),
    ],
)
def test_faults_are_named(tmp_path, read, content, message):
    with pytest.raises(StreamvecError, match=message):
        read(written(tmp_path, content))


@pytest.mark.skipif(not SHARED.exists(), reason="needs the published sets")
@pytest.mark.parametrize(
    ("published", "clean"),
    [
        ("simlex999-commented.txt", "simlex999.txt"),
        ("wordsim353.tsv", "ws353.txt"),
        ("ws353-combined.csv", "ws353.txt"),
    ],
)
def test_published_sets(published, clean):
    assert sorted(read_pairs(SHARED / "eval" / "as-published" / published)) == sorted(
        read_pairs(SHARED / "eval" / clean)
    )
