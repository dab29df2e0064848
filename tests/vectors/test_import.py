import gzip
import io
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import SHARED, cli, load_with_gensim, warnings_of

import streamvec
from streamvec import Notice, StreamvecError

WORDS, VECTORS = ["2", "naïve", "a\u00a0b", "nan"], np.array([[0, 1.5, -2], [3, 0, 0], [1e-5, 2, 0], [7, 8, 9]], "<f4")
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VECTORS, strict=True))
ROWS = [word.encode() + b" " + row.tobytes() for word, row in zip(WORDS, VECTORS, strict=True)]


def npz(**changes):
    matrix, file = csr_array(VECTORS), io.BytesIO()
    arrays = {name: getattr(matrix, name) for name in ("format", "shape", "indptr", "indices", "data")}
    np.savez(file, **{name: each for name, each in (arrays | {"words": WORDS} | changes).items() if each is not None})
    return file.getvalue()


def imported(tmp_path, content, **options):
    (tmp_path / "vectors").write_bytes(content if isinstance(content, bytes) else content.encode())
    return streamvec.open(streamvec.import_vectors(tmp_path / "vectors", tmp_path / "store", precision=32, **options))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(GLOVE, id="GloVe"),
        pytest.param("4 3\n" + GLOVE.replace("\n", " \n"), id="fastText"),
        pytest.param("\ufeff4 3\r\n" + GLOVE.replace("\n", "\r\n") + "\r\n", id="Windows"),
        pytest.param(("4 3\n" + GLOVE).encode("utf-16"), id="UTF-16"),
        pytest.param(("4 3\n" + GLOVE).replace("\n", "\r"), id="CR"),
        pytest.param(GLOVE.replace(" ", "\t").strip(), id="tabs"),
        pytest.param(",0,1,2\n" + GLOVE.replace(" ", ","), id="pandas"),
        pytest.param("word\t0\t1\t2\n" + GLOVE.replace(" ", "\t"), id="pandas with tabs"),
        pytest.param(GLOVE.replace(" ", ","), id="CSV without a header"),
        pytest.param("Vectors\n;a;b;c\n;;;\n" + GLOVE.replace(" ", ";").replace(".", ","), id="a spreadsheet"),
        pytest.param('"V1" "V2" "V3"\n' + GLOVE.replace("naïve", '"naïve"'), id="R"),
        pytest.param(b"4 3\n" + b"".join(ROWS), id="binary"),
        pytest.param(gzip.compress(b"4 3\n" + b"\n".join(ROWS) + b"\n"), id="binary with newlines, compressed"),
        pytest.param(npz(), id="npz"),
    ],
)
def test_formats(tmp_path, content):
    assert list(store := imported(tmp_path, content)) == WORDS
    assert (store.matrix().toarray() == VECTORS).all()


def test_a_table_may_have_an_index_counts_and_quoted_words(tmp_path):
    store = imported(tmp_path, ',x,y,word,count\n0,1,2,",",9\n1,3,4,"a ""b""",5\n2,5,6,7,20\n')
    assert list(store) == [",", 'a "b"', "7"]
    assert store.matrix().toarray().tolist() == [[1, 2], [3, 4], [5, 6]]
    assert streamvec.info(store)["provenance"]["ranked"] is False


@pytest.mark.parametrize("gap", [" ", "\t"])
def test_a_tab_ends_a_word(tmp_path, gap):
    store = imported(tmp_path, f"ENTITY/Apollo 11\t1{gap}2\nmoon\t3{gap}4\nWeb 2.0\t5{gap}6\n")
    assert list(store) == ["ENTITY/Apollo 11", "moon", "Web 2.0"]
    assert store.matrix().toarray().tolist() == [[1, 2], [3, 4], [5, 6]]


def test_words_are_taken_as_they_are(tmp_path):
    words = ["King", ". . .", "long" * 500, "long" * 501]
    store = imported(tmp_path, "".join(f"{word} {rank} 1\n" for rank, word in enumerate(words)))
    assert [store[word].toarray()[0] for word in words] == [0, 1, 2, 3]
    assert store.similar(words[2], 1)[0][0] == words[3]
    assert store.matrix(words[3:]).toarray().tolist() == [[3, 1]]
    assert "king" not in store
    assert "KING" not in store


def test_a_control_character_in_a_word_does_not_make_the_file_binary(tmp_path):
    assert imported(tmp_path, "2 2\n\x01 0.5 1.5\nb 0.1 0.2\n")["\x01"].values.tolist() == [0.5, 1.5]


def test_the_first_of_a_repeated_word_wins_and_max_vocab_counts_distinct_words(tmp_path):
    events = []
    store = imported(tmp_path, "a 1 0\nb 2 0\na 3 0\nc 4 0\nd 5 0\n", max_vocab=3, progress=events.append)
    assert {word: vector.values.item() for word, vector in store.items()} == {"a": 1, "b": 2, "c": 4}
    assert [event.message[-3:] for event in events if isinstance(event, Notice)] == [" 1."]


def test_gloves_header_does_not_count_its_unknown_word(tmp_path):
    assert list(imported(tmp_path, "2 2\na 1 2\nb 3 4\n<unk> 2 3\n")) == ["a", "b", "<unk>"]


@pytest.mark.parametrize("dim", [2, 3, 50])
@pytest.mark.parametrize("end", [b"", b"\n"])
def test_binary_words_may_hold_spaces(tmp_path, dim, end):
    words = ["new york", "a b", "new car", "x ", "y  z", "são paulo fc", *(f"w{n}" for n in range(5000)), "the end"]
    vectors = np.random.default_rng(0).standard_normal((len(words), dim), np.float32)
    rows = (f"{word} ".encode() + row.tobytes() + end for word, row in zip(words, vectors, strict=True))
    store = imported(tmp_path, f"{len(words)} {dim}\n".encode() + b"".join(rows), errors="replace")
    assert list(store) == words
    assert (store.matrix().toarray() == vectors).all()


@pytest.mark.parametrize(
    "content",
    [
        "3 2\n 0.1 0.2\na 1 2\nb 3 4\n",
        "3 2\na 1 2\nwindows 10 0.5 0.6\nb 3 4\n",
        "3 2\nc 1\na 1 2\nb 3 4\n",
        "a 1 2\nc nan 1\nb 3 4\n",
        b"a 1 2\n\xff 1 1\nb 3 4\n",
        b"3 2\n"
        + b"".join(w + np.array(v, "<f4").tobytes() for w, v in {b"a ": [1, 2], b" ": [0, 1], b"b ": [3, 4]}.items()),
    ],
    ids=range(6),
)
def test_bad_rows_are_skipped_and_counted_on_request(tmp_path, content):
    with pytest.raises(StreamvecError, match="--skip-bad-rows"):
        imported(tmp_path, content)
    store = imported(tmp_path, content, skip_bad_rows=True, progress=(events := []).append)
    assert {word: vector.values.tolist() for word, vector in store.items()} == {"a": [1, 2], "b": [3, 4]}
    assert "Bad rows skipped: 1." in warnings_of(events)


def test_skipping_does_not_keep_a_bad_first_row_alone(tmp_path):
    with pytest.raises(StreamvecError, match="Most rows"):
        imported(tmp_path, "windows 10 0.5 0.6\na 1 2\nb 3 4\n", skip_bad_rows=True)


def test_another_encoding_from_a_pipe(tmp_path):
    cli("import", "-", "-o", tmp_path / "store", "--encoding", "cp1251", input="мир 1 2\n", encoding="cp1251")
    assert list(streamvec.open(tmp_path / "store")) == ["мир"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("99999999999999 3\n" + GLOVE, "holds 4 rows, but its header promises 99,999,999,999,999"),
        (GLOVE + "short 1 2\n", "line 5: expected a word and 3 numbers"),
        (GLOVE + "long 0.5 1 2 3\n", "line 5"),
        ("1 3\nsparse 0 0.5 0 0\n", "line 2"),
        ("0.1234\t0.5\n0.2345\t0.6\n", "must start with its word"),
        ("0.1\t0.5\t1\n-2\t0.6\t1\n", "metadata.tsv"),
        ("0,1,2\n0.1,0.5,1\n0.2,0.6,1\n", "must start with its word"),
        (",0,1\na,1,2\nb,3,\nc,5,6\n", "line 3: expected a word and 2 numbers"),
        (GLOVE.replace("1.5", "1,5"), "line 1"),
        (GLOVE + "bad 1 nan 2\n", "row 5: 'bad'"),
        (GLOVE + "bad 1 1e39 2\n", "row 5: 'bad'"),
        (GLOVE.encode() + b"x" * (17 << 20), "line 5: a row may be at most 16 MiB"),
        (GLOVE.encode("latin-1"), "row 2.*--encoding"),
        (b"4 3\n" + b"".join(ROWS)[:-1], "row 4.*cut short"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", r"fastText model.*\.vec"),
        (np.array([10, 5, 5, 5, 5, 1, 2, 2, 1000, 3, 6], "<i4").tobytes(), r"fastText model.*\.vec"),
        ("3 3\n" + GLOVE, "holds 4 rows, but its header promises 3"),
        (pickle.dumps(WORDS), "is a pickle"),
        (npz(words=None), "lacks words"),
        (npz(words=np.array(WORDS, object)), "`words` must not have the type object"),
        (npz(shape=[2**60, 3]), "rows and 4 words"),
        (npz(indices=np.arange(8)), "out of range"),
        (npz()[:-30], "cut short"),
        ("", "nor vectors"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(StreamvecError, match=message):
        imported(tmp_path, content)
    assert [path.name for path in tmp_path.iterdir()] == ["vectors"]


@pytest.mark.parametrize("path", sorted(SHARED.glob("formats/*")), ids=lambda path: path.name)
def test_other_tools_files_give_the_values_that_gensim_reads(tmp_path, path):
    no_header, events = path.name in ("similarity.nodims", "test_glove.txt"), []
    expected = load_with_gensim(path, binary=path.suffix == ".bin", no_header=no_header, unicode_errors="replace")
    if broken := "incomplete" in path.name:
        with pytest.raises(StreamvecError, match=r"row 2.*--errors replace"):
            imported(tmp_path, path.read_bytes())
    store = imported(tmp_path, path.read_bytes(), errors="replace", progress=events.append)
    assert list(store) == expected.index_to_key
    np.testing.assert_array_equal(store.matrix().toarray(), expected.vectors)
    assert bool(warnings_of(events)) == broken


def made_up_words(count):
    letters = np.random.default_rng(0).choice(list("abcdefghéABCDEFGH"), (count, 7))
    return list(dict.fromkeys(map("".join, letters)))


@pytest.mark.parametrize(
    ("arrange", "is_ranked"),
    [
        pytest.param(list, True, id="by frequency"),
        pytest.param(lambda w: w[:100] + sorted(w[100:200]) + sorted(w[200:]), True, id="with sorted ties"),
        pytest.param(sorted, False, id="sorted"),
        pytest.param(lambda w: ["zzz", "<unk>", *sorted(w)], False, id="after special words"),
        pytest.param(lambda w: sorted(w, reverse=True), False, id="reversed"),
        pytest.param(lambda w: sorted(w, key=lambda x: x.lower().replace("é", "e")), False, id="as a dictionary"),
        pytest.param(lambda w: list(map(str, range(300))), False, id="ids"),
    ],
)
def test_a_sorted_file_is_not_taken_to_be_ranked(tmp_path, arrange, is_ranked):
    words = arrange(made_up_words(600))
    content = "".join(f"{word} 1 2\n" for word in words)
    assert list(store := imported(tmp_path, content)) == words
    assert streamvec.info(store)["provenance"].get("ranked", True) == is_ranked
    if not is_ranked:
        with pytest.raises(streamvec.SettingError, match="not in order of frequency"):
            imported(tmp_path, content, max_vocab=300, force=True)


@pytest.mark.parametrize(("counts", "is_ranked"), [([9, 5, 5, 1], True), ([5, 9, 5, 1], False)])
def test_counts_tell_whether_a_file_is_ranked(tmp_path, counts, is_ranked):
    assert streamvec.info(imported(tmp_path, npz(counts=counts)))["provenance"].get("ranked", True) == is_ranked
