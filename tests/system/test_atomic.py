import pytest

from streamvec import StreamvecError
from streamvec.system import locks
from streamvec.system.atomic import publishing, publishing_once


def write_folder(target, name, fail=False):
    with publishing(target) as draft:
        draft.mkdir()
        (draft / name).touch()
        if fail:
            raise KeyboardInterrupt


@pytest.mark.parametrize("portable", ["0", "1"])
def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, portable):
    monkeypatch.setenv("STREAMVEC_PORTABLE", portable)
    write_folder(tmp_path / "out", "first")
    write_folder(tmp_path / "out", "second")
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path / "out", "third", fail=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "second"]


def test_an_output_that_is_a_link_is_written_where_it_points(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    write_folder(tmp_path / "link", "file")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real" / "file").exists()


def test_a_lock_keeps_others_out_and_leaves_nothing(tmp_path):
    with locks.writing(tmp_path / "out"):
        for _ in range(2):
            with pytest.raises(StreamvecError, match="Another process"), locks.writing(tmp_path / "out"):
                pass
    assert not list(tmp_path.iterdir())


def test_of_two_folders_published_at_once_the_first_stays(tmp_path):
    with publishing_once(tmp_path / "result") as slow, publishing_once(tmp_path / "result") as quick:
        for draft, name in ((slow, "slow"), (quick, "quick")):
            draft.mkdir()
            (draft / name).touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["result", "quick"]
