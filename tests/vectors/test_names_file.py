import pytest

from streamvec import StreamvecError
from streamvec.vectors.names import read_names


@pytest.mark.parametrize(
    "content",
    [
        "0\tred, green\n2\tfox\n",
        '\ufeffdim,name\r\n0,"red, green"\r\n1,\r\n2,fox\r\n,\r\n',
        "sep=;\nMy names;\nDimension;Name\n0;red, green\n2;fox;\n",
        'name,note,dim\n"red, green",x,0\nfox,,2\n',
        '"0", "red, green"\n"2", "fox"',
    ],
)
def test_names_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "names").write_bytes(content.encode())
    assert read_names(str(tmp_path / "names"), 3) == {0: "red, green", 2: "fox"}


def test_a_name_is_not_cut_at_a_comma(tmp_path):
    (tmp_path / "names").write_text("dim,name\n0,red, green\n")
    with pytest.raises(StreamvecError, match="line 2"):
        read_names(str(tmp_path / "names"), 3)
