"""On NFS a folder cannot be deleted while a file of it is open. A mount by `bindfs` behaves alike."""

import errno
import os
import shutil
import subprocess

import pytest
from support import topic_lines, wait_until

import streamvec
from streamvec.system import locks
from streamvec.system.atomic import discard, publishing


@pytest.fixture
def mount(tmp_path):
    if not shutil.which("bindfs"):
        pytest.skip("needs bindfs, to mount a folder that behaves as NFS does")
    back, mount = tmp_path / "back", tmp_path / "mount"
    back.mkdir()
    mount.mkdir()
    with subprocess.Popen(["bindfs", "-f", "--no-allow-other", back, mount], stderr=subprocess.PIPE) as server:
        try:
            wait_until(lambda: os.path.ismount(mount) or server.poll() is not None)
            if server.poll() is not None:
                pytest.skip(f"bindfs cannot mount here: {server.stderr.read().decode().strip()}")
            yield mount
        finally:
            server.terminate()  # which unmounts


def write_folder(target):
    with publishing(target) as draft:
        draft.mkdir()
        (draft / "manifest.json").touch()


def hidden(folder):
    return sorted(path.name for path in folder.rglob(".*") if path.is_dir())


def test_the_mount_keeps_the_folder_of_an_open_file(mount):
    write_folder(mount / "out")
    with (mount / "out" / "manifest.json").open(), pytest.raises(OSError) as refusal:
        shutil.rmtree(mount / "out")
    assert refusal.value.errno == errno.ENOTEMPTY


@pytest.mark.parametrize("change", [discard, write_folder])
def test_a_locked_folder_is_deleted_at_once(mount, change):
    write_folder(mount / "out")
    with locks.replacing(mount / "out"):
        change(mount / "out")
        assert hidden(mount) == []


def test_a_file_that_another_program_has_open_stops_no_replacement(mount):
    write_folder(mount / "out")
    with (mount / "out" / "manifest.json").open():
        write_folder(mount / "out")
        write_folder(mount / "out")
        assert len(hidden(mount)) == 1
    write_folder(mount / "out")
    assert hidden(mount) == []


def test_every_output_is_written_and_replaced(mount):
    text, out = mount / "text.txt", mount / "out"
    text.write_text("\n".join(topic_lines()))
    model = streamvec.SparseCBOW(dim=32, sparsity=0.875)
    job = {"model": model, "epochs": 4, "sample": 0, "keep_snapshots": 1, "checkpoint_every": 1e-9}
    for force in (False, True):
        store = streamvec.build(text, out, phrases=True, workers=1 + force, force=force, **job)
        with streamvec.open(store) as reader:
            streamvec.export(out / "run", store, precision=8, force=True)
            assert reader.similar("t1w1")
        streamvec.sparsify(store, mount / "sparse.lmdb", dim=16, sparsity=0.875, force=force)
        streamvec.train(out / "corpus", mount / "continued", init_from=out / "run", workers=1, force=force)
    streamvec.verify(out)
    assert max(int(path.name) for path in (out / "run" / "checkpoints").iterdir()) >= 3
    assert hidden(mount) == []
