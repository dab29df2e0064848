import pytest
from support import SHARED, warnings_of

from streamvec import StreamvecError
from streamvec.analysis.sets import read_analogies, read_pairs


def written(tmp_path, content):
    (tmp_path / "set").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "set"


@pytest.mark.parametrize(
    "content",
    [
        "Tiger cat 7.35\nCafé book 2",
        "# a comment\n# Word 1\tWord 2\tHuman (mean)\ntiger\tcat\t7.35\n\ncafe\u0301\tbook\t2\n",
        '\ufeffWord 1,Word 2,Human (mean)\r\n"tiger","cat",7.35\r\ncafé,book,2\r\n,,\r\n',
        "Word 1,Word 2,Human (mean),1,2,3\ntiger,cat,7.35,9,7,8\ncafé,book,2,1,2,3\n",
        "Word 1,Word 2,1,2,Human (mean)\ntiger,cat,9,7,7.35\ncafé,book,1,2,2\n",
        ",word1,word2,score\n0,tiger,cat,7.35\n1,café,book,2\n",
        ",0,1,2\n0,tiger,cat,7.35\n1,café,book,2\n",
        "1 tiger cat 7.35\n2 café book 2\n",
        "7.35\ttiger\tcat\n2\tcafé\tbook\n",
        "My set\nmade on,Monday\nsimilarity,sd,pos,left,right\n7.35,1.5,n,tiger,cat\n2,0.5,n,café,book\n",
        "w1,w2,label,num_ratings,mean_rt,rater1_score,gold\ntiger,cat,1,9,500,8,7.35\ncafé,book,0,9,400,1,2\n",
        "Wort1;Wort2;Ähnlichkeit\ntiger;cat;7,35\ncafé;book;2\n",
        '1\ttiger\tn\tcat\tn\t" a <b> tiger </b> ran\tmy <b> cat </b> sat\t7.35\t9\n'
        "2\tcafé\tn\tbook\tv\tin a <b> café </b>\twe <b> book </b> it\t2\t1\n",
        "#word1 word2 score\n#made in May 2020\ntiger cat 7.35\ncafé book 2\n",
        "tiger;cat;7,35\rcafé;book;2\r",
        "word1\tword2\tPOS\tSimLex999\tconc(w1)\ntiger\tcat\tN\t7.35\t4.1\ncafé\tbook\tN\t2\t3.3\n",
    ],
)
def test_pairs_as_people_save_them(tmp_path, content):
    assert read_pairs(written(tmp_path, content)) == [("tiger", "cat", 7.35), ("café", "book", 2)]


def test_a_hashtag_is_a_word(tmp_path):
    assert read_pairs(written(tmp_path, "#tag tea 3\na b 1\n")) == [("#tag", "tea", 3), ("a", "b", 1)]
    assert read_analogies(written(tmp_path, "#my comment\n#a a #b b\n")) == [("", ("#a", "a", "#b", "b"))]


@pytest.mark.parametrize(
    "content", ["a b 1\nc d\ne f nan\n", "c,d,\ne,f,n/a\na,b,1\n", "a\tb\t1\t5\nc\td\t\t6\ne\tf\t\n"]
)
def test_pairs_without_a_rating_are_skipped_and_counted(tmp_path, content):
    events = []
    assert read_pairs(written(tmp_path, content), events.append) == [("a", "b", 1)]
    assert "skipped: 2." in warnings_of(events)


def test_analogies_have_sections(tmp_path):
    path = written(tmp_path, "a b c d\r\n: Capital cities\r\n\r\nAthens\tGreece\tOslo\tNorway\r\n")
    assert read_analogies(path) == [("", tuple("abcd")), ("capital cities", ("athens", "greece", "oslo", "norway"))]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_pairs, "a b 1\nc 2\ne f 3\n", "line 2"),
        (read_pairs, "a b 1\nc d high\n", "line 2"),
        (read_pairs, "cat 0 pet 0 dog 1\n", "not clear which columns hold the words"),
        (read_pairs, ",sex,1\n", "line 1"),
        (read_pairs, "a b c d\n", "no line with two words and a rating"),
        (read_pairs, "simple,easy,?\nmoney,value,?\na,b,1\nc,d,2\n", "line 1"),
        (read_pairs, "w1,w2,foo,bar\na,b,1,2\n", "not clear which column"),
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
