"""The commands in a process that has only what Windows has. On Windows itself, nothing needs hiding."""

import builtins
import errno
import io
import json
import os
import pickle
import platform
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import psutil
import pytest

POSIX_MODULES = {"fcntl", "grp", "pwd", "resource", "termios"}
POSIX_NAMES = {
    os: "fork register_at_fork sched_getaffinity pread preadv pwrite pwritev posix_fadvise fdatasync uname killpg "
    "O_DIRECT O_DIRECTORY O_NOFOLLOW O_CLOEXEC O_NONBLOCK",
    signal: "SIGHUP SIGKILL SIGPIPE SIGALRM SIGUSR1 pthread_sigmask",
}


def imitate_windows():
    """Hide what Windows lacks, and refuse what it refuses of the files that this process has open."""
    import fcntl

    import numpy  # noqa: F401 - on Linux it calls os.uname, as the next line does once

    platform.uname()
    real_import, real_fsync, process = builtins.__import__, os.fsync, psutil.Process()

    def guarded_import(name, globals=None, *arguments, **options):
        # Libraries see that this is Linux, and may use its modules.
        if name in POSIX_MODULES and (globals or {}).get("__name__", "").startswith("streamvec"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return real_import(name, globals, *arguments, **options)

    def fsync(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Windows syncs only what is open for writing")
        real_fsync(descriptor)

    def audit(event, arguments):
        if event not in ("os.rename", "os.remove"):
            return
        paths = [Path(path).absolute() for path in arguments[: 2 if event == "os.rename" else 1]]
        if any(Path(file.path).is_relative_to(path) for file in process.open_files() for path in paths):
            raise PermissionError(errno.EACCES, "Windows keeps an open file, and its folders, in place")
        if event == "os.rename" and paths[1].is_dir():
            raise PermissionError(errno.EACCES, "Windows renames nothing over a folder")

    builtins.__import__, os.fsync, os.environ["STREAMVEC_PORTABLE"] = guarded_import, fsync, "1"
    sys.addaudithook(audit)
    for module, names in POSIX_NAMES.items():
        for name in names.split():
            vars(module).pop(name, None)


def run(line):
    from streamvec.cli.main import program

    with redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as end:
        program()(line.split())
    assert end.value.code == 0, line
    return printed.getvalue()


def ask():
    import streamvec

    Path("語.txt").write_bytes("3 3\r\nking 1 0 2\r\n語 1 0 1\r\nplum 0 1 0\r\n".encode())
    Path("pairs.txt").write_text("king plum 1\nking 語 9\n語 plum 2\n", encoding="utf-8")
    run("import 語.txt -o é語.lmdb")
    run("import 語.txt -o é語.lmdb --force")
    assert Path("é語.lmdb").stat().st_size < 100_000
    assert run("similar é語.lmdb king").startswith("語\t")
    for line in ("lookup {} 語", "analogy {} king 語 king", "explain {} king", "contrast {} king --negative plum"):
        run(line.format("é語.lmdb"))
    shutil.copy(Path(__file__).parent / "released" / "0.1" / "indexed.store", "old.lmdb")
    for name in ("dims", "info", "verify"):
        assert run(f"{name} é語.lmdb") and run(f"{name} old.lmdb")
    run("evaluate é語.lmdb --similarity pairs.txt")
    run("export é語.lmdb -o copy.vec")
    assert b"\r" not in Path("copy.vec").read_bytes()
    run("report old.lmdb -o old.html")
    run("--help")
    vectorizer = pickle.loads(pickle.dumps(streamvec.sklearn.SparseVectorizer("é語.lmdb", tokenizer="unicode").fit()))
    assert vectorizer.transform(["king", "plum"]).toarray().tolist() == [[1, 0, 2], [0, 1, 0]]
    with pytest.raises(streamvec.StreamvecError, match="Cannot write"):  # the vectorizer has it open
        streamvec.import_vectors("語.txt", "é語.lmdb", force=True)
    run("verify é語.lmdb")


def train():
    from support import topic_agreement, topic_lines

    import streamvec
    from streamvec.system import locks

    Path("text.txt").write_text("\n".join(topic_lines()))
    Path("é語/corpus").mkdir(parents=True)
    for force in ("", "--force"):
        run(f"build text.txt -o é語 --dim 32 --epochs 3 --lr 0.2 --sample 0 --workers 2 {force}")
    assert topic_agreement("é語") > 0.9
    run("verify é語")
    assert len(run("vocab é語/corpus").splitlines()) == 160
    assert json.loads(Path("é語/run/metrics.jsonl").read_text().splitlines()[-2])["working_seconds"] > 0
    with locks.reading(Path("é語/corpus")), pytest.raises(locks.InUseError, match="is reading"):
        streamvec.encode("text.txt", "é語/corpus", force=True)
    Path(".other.lock").touch()  # as a killed writer leaves it
    with locks.writing(Path("other")), pytest.raises(locks.InUseError, match="is writing"):
        streamvec.encode("text.txt", "other")
    assert not list(Path().rglob("*.lock"))
    with pytest.raises(streamvec.SettingError, match="WSL"):
        streamvec.encode("text.txt", "other", dask="local")


@pytest.mark.parametrize("steps", [ask, train])
def test_commands_need_nothing_that_windows_lacks(steps, tmp_path, tmp_path_factory):
    # The imitation cannot see other processes' locks, so it would take their temporary folders for abandoned.
    own = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("temporary"))}
    result = subprocess.run([sys.executable, __file__, steps.__name__], cwd=tmp_path, env=own, capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")


if __name__ == "__main__":
    if sys.platform != "win32":
        imitate_windows()
    globals()[sys.argv[1]]()
