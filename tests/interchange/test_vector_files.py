import gzip

import numpy as np
import pytest
from gensim.models import KeyedVectors
from support import SHARED

from streamvec import StreamvecError
from streamvec.interchange.vector_files import read_vectors

WORDS, VECTORS = ["2", "naïve", "a\u00a0b", "nan"], np.array([[0, 1.5, -2], [3, 0, 0], [1e-5, 2, 0], [7, 8, 9]], "<f4")
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VECTORS, strict=True))
ROWS = [word.encode() + b" " + row.tobytes() for word, row in zip(WORDS, VECTORS, strict=True)]


def read(tmp_path, content):
    (tmp_path / "vectors").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(word.decode(), vector.tolist()) for word, vector in read_vectors(str(tmp_path / "vectors"))]


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "4 3\n" + GLOVE.replace("\n", " \n"),
        "\ufeff4 3\r\n" + GLOVE.replace("\n", "\r\n") + "\r\n",
        GLOVE.replace(" ", "\t").strip(),
        b"4 3\n" + b"".join(ROWS),
        gzip.compress(b"4 3\n" + b"\n".join(ROWS) + b"\n"),
    ],
    ids=["GloVe", "fastText", "Windows", "tabs", "binary", "binary with newlines, compressed"],
)
def test_formats(tmp_path, content):
    assert read(tmp_path, content) == list(zip(WORDS, VECTORS.tolist(), strict=True))


def test_a_word_may_hold_spaces(tmp_path):
    assert [word for word, _ in read(tmp_path, "a 1 2\n. . . 3 4\n")] == ["a", ". . ."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("99999999999999 3\n" + GLOVE, "holds 4 rows, but its header promises 99,999,999,999,999"),
        (GLOVE + "short 1 2\n", "line 5: expected a word and 3 numbers"),
        (GLOVE + "long 0.5 1 2 3\n", "line 5"),
        (GLOVE.replace("1.5", "1,5"), "line 1"),
        (GLOVE + "bad 1 nan 2\n", "row 5: 'bad'"),
        (b"4 3\n" + b"".join(ROWS)[:-1], "row 4.*cut short"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", r"fastText model.*\.vec"),
        (GLOVE.encode("utf-16"), "UTF-16"),
        (GLOVE.replace("\n", "\r"), "CR alone"),
        ("", "nor vectors"),
    ],
    ids=range(10),
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(StreamvecError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("path", sorted(SHARED.glob("formats/*")), ids=lambda path: path.name)
def test_other_tools_files_give_the_values_that_gensim_reads(path):
    no_header = path.name in ("similarity.nodims", "test_glove.txt")
    expected = KeyedVectors.load_word2vec_format(
        path, binary=path.suffix == ".bin", no_header=no_header, unicode_errors="replace"
    )
    words, vectors = zip(*read_vectors(str(path)), strict=True)
    assert [word.decode(errors="replace") for word in words] == expected.index_to_key
    np.testing.assert_array_equal(vectors, expected.vectors)
