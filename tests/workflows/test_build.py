import json

import pytest
from support import cli, topic_lines

import streamvec


def test_build_continues_until_it_is_done(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines(700)))
    arguments, stops = (tmp_path / "text.txt", tmp_path / "out", streamvec.SparseCBOW(dim=16)), 0
    while not (store := tmp_path / "out" / "vectors.lmdb").exists():
        try:
            streamvec.build(*arguments, epochs=2, sample=0, workers=1, time_limit=1e-9)
        except streamvec.TimeLimitReached:
            assert (stops := stops + 1) < 20
    assert stops >= 6
    written = store.stat().st_mtime_ns
    assert streamvec.build(*arguments).stat().st_mtime_ns == written
    with pytest.raises(streamvec.StreamvecError, match="--epochs 2"):
        streamvec.build(*arguments, epochs=3)
    assert streamvec.info(streamvec.build(*arguments, epochs=3, sample=0, force=True))["provenance"]["epoch"] == 3


def test_the_demo_knows_its_subject(tmp_path):
    shown = json.loads(cli("demo", "--json", cwd=tmp_path).stdout)
    related = {
        "thread": {"threads", "lock", "threading", "main", "process", "worker"},
        "socket": {"sockets", "connection", "tcp", "connect", "connected", "udp"},
        "directory": {"directories", "path", "files", "subdirectory", "dir", "subdirectories"},
        "exception": {"exceptions", "raised", "valueerror", "runtimeerror", "oserror", "raise"},
    }
    for word, expected in related.items():
        assert expected & set(shown["neighbours"][word])
    assert len(shown["dimensions"]) >= 5
    assert "thread\t" + shown["neighbours"]["thread"][0] in cli("demo", cwd=tmp_path).stdout


def test_build_inside_its_input_repeats_and_renews_a_stale_store(tmp_path, topics_store):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines(300)))
    store = streamvec.build(tmp_path, tmp_path / "out", epochs=1, sample=0, workers=1)
    built = store.read_bytes()
    store.write_bytes(topics_store.read_bytes())
    assert streamvec.build(tmp_path, tmp_path / "out").read_bytes() == built
