import subprocess
import sys
import tempfile

from streamvec.system import locks
from streamvec.system.temporary import temporary_folder

HOLDER = """
import sys
from streamvec.system.temporary import temporary_folder
with temporary_folder() as folder:
    (folder / "file").touch()
    print(folder.name, flush=True)
    sys.stdin.read()
"""


def test_a_temporary_folder_stays_while_its_process_lives_and_no_longer(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (tmp_path / "streamvec-notes").mkdir()
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        held = tmp_path / holder.stdout.readline().decode().strip()
        with temporary_folder() as own:
            assert own.stat().st_mode & 0o077 == 0
        assert (held / "file").exists()
        holder.kill()
    with temporary_folder():
        assert not held.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["streamvec-notes"]


def test_the_next_writer_deletes_what_a_killed_one_left_but_its_finished_work(tmp_path):
    for name in (".out.draft", ".out.work"):
        (tmp_path / name).mkdir()
    for name in (".out.draft/file", ".out.lock", ".out.token"):
        (tmp_path / name).touch()
    with locks.writing(tmp_path / "out"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == [".out.work"]
