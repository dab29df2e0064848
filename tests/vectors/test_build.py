import json
import re
import shutil
import unicodedata

import pytest
from support import cli, files_of, flip_byte, last_checkpoint, topic_lines

import streamvec


def test_build_continues_until_it_is_done(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines(700)))
    arguments, stops = (tmp_path / "text.txt", tmp_path / "out", streamvec.SparseCBOW(dim=16)), 0
    while not (store := tmp_path / "out" / "vectors.lmdb").exists():
        try:
            streamvec.build(*arguments, epochs=2, sample=0, workers=1, time_limit=1e-9)
        except streamvec.TimeLimitReached:
            assert (stops := stops + 1) < 20
            for look in (streamvec.info, streamvec.evaluate) if (tmp_path / "out" / "run").exists() else ():
                with pytest.raises(streamvec.StreamvecError, match="Repeat `streamvec build`"):
                    look(tmp_path / "out")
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
    assert shown["senses"]
    assert shown["cold_neighbours"]
    assert all(theme["beyond_chance"] for theme in shown["themes"])
    assert (tmp_path / shown["picture"]).stat().st_size
    assert "thread\t" + shown["neighbours"]["thread"][0] in cli("demo", cwd=tmp_path).stdout


def test_build_inside_its_input_repeats_and_renews_a_damaged_store(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines(300)))
    store = streamvec.build(tmp_path, tmp_path / "out", epochs=1, sample=0, workers=1)
    built = store.read_bytes()
    flip_byte(store)
    assert streamvec.build(tmp_path, tmp_path / "out").read_bytes() == built


@pytest.fixture
def built(tmp_path):
    """The arguments of a finished build. Its two workers would give other vectors if they trained again."""
    (tmp_path / "text.txt").write_text("\n".join(topic_lines(1500)))
    arguments = tmp_path / "text.txt", tmp_path / "out"
    streamvec.build(*arguments, dim=16, epochs=2, sample=0, workers=2, checkpoint_every=1e-9)
    return arguments


@pytest.mark.parametrize(
    ("removed", "damaged"),
    [
        ("run/checkpoints/*", None),
        (None, "run/checkpoints/*/rows/c/0/0"),
        (None, "run/checkpoints/*/manifest.json"),
        ("run/checkpoints", "run/snapshots/2/data/c/0"),
        ("run/*points", "run/manifest.json"),
        ("run", None),
    ],
)
def test_an_intact_store_outlives_damage_to_its_run(built, removed, damaged):
    out = built[1]
    before = (store := out / "vectors.lmdb").stat().st_mtime_ns
    for path in out.glob(removed) if removed else ():
        shutil.rmtree(path)
    for path in out.glob(damaged) if damaged else ():
        flip_byte(path)
    events = []
    assert streamvec.build(*built, dim=16, epochs=2, sample=0, progress=events.append).stat().st_mtime_ns == before
    assert not any(isinstance(event, streamvec.Progress) for event in events)
    with pytest.raises(streamvec.StreamvecError, match="--force"):
        streamvec.build(*built, dim=17)
    assert store.stat().st_mtime_ns == before


def test_a_run_that_lost_its_last_checkpoint_is_not_continued_from_the_one_before(built, tmp_path):
    shutil.rmtree(last_checkpoint(built[1] / "run"))
    with pytest.raises(streamvec.StreamvecError, match="lost its last checkpoint"):
        streamvec.train(built[1] / "corpus", tmp_path / "later", init_from=built[1] / "run")


@pytest.mark.parametrize("touched", [False, True])
def test_another_unicode_version_leaves_a_build_current(built, monkeypatch, touched):
    before = files_of(built[1], ignoring=())
    monkeypatch.setattr(unicodedata, "unidata_version", "99.0.0")
    if touched:
        built[0].touch()
    streamvec.build(*built)
    assert files_of(built[1], ignoring=()) == before


def test_the_advice_on_a_damaged_corpus_keeps_the_training(built):
    before = files_of(built[1])
    flip_byte(built[1] / "corpus" / "shards" / "000000.npy")
    with pytest.raises(streamvec.DamagedError) as refusal:
        streamvec.build(*built)
    shutil.rmtree(re.search("Delete (.*), and repeat", str(refusal.value))[1])
    streamvec.build(*built)
    assert files_of(built[1]) == before


def test_commands_take_the_folder_for_its_store(built, tmp_path):
    out = built[1]
    assert cli("similar", out, "t1w1").stdout == cli("similar", out / "vectors.lmdb", "t1w1").stdout != ""
    assert streamvec.info(out)["kind"] == "store"
    assert streamvec.evaluate(out)["words"] == 160
    refusal = cli("similar", streamvec.export(out, tmp_path / "vectors.bin"), "t1w1", status=1).stderr
    assert "`streamvec import`" in refusal
    flip_byte(out / "run" / "snapshots" / "1" / "data" / "c" / "0")
    with pytest.raises(streamvec.DamagedError, match="snapshots/1"):
        streamvec.verify(out)


def name_a_dimension(out):
    (names := out.with_name("names.tsv")).write_text("3\tstrings")
    return streamvec.export(out, out, names=names)


def test_build_keeps_a_store_that_was_changed(built):
    store = name_a_dimension(built[1])
    before = streamvec.export(store, store, precision=8, index=False, force=True).read_bytes()
    assert streamvec.build(*built).read_bytes() == before
    facts = streamvec.info(streamvec.build(*built, precision=32))
    assert (facts["precision"], facts["indexed"], facts["named_dims"]) == (32, False, 1)


def test_build_keeps_other_vectors_in_the_place_of_its_store(built, topics_store, tmp_path):
    store, run = built[1] / "vectors.lmdb", built[1] / "run"
    early = streamvec.export(built[1], tmp_path / "early", epoch=1)
    imported = streamvec.import_vectors(streamvec.export(run, tmp_path / "v.txt"), tmp_path / "imported")
    for has_run in (True, False):
        for other in (imported, topics_store, early):
            shutil.copy(other, store)
            with pytest.raises(streamvec.StreamvecError, match="Move it away"):
                streamvec.build(*built)
            assert store.read_bytes() == other.read_bytes()
            assert run.exists() == has_run
        shutil.rmtree(run, ignore_errors=True)


@pytest.mark.parametrize("named_since", [False, True])
def test_a_forced_build_that_is_continued_replaces_only_the_store_that_it_found(built, named_since):
    def stop(event):
        if isinstance(event, streamvec.Progress) and event.stage == "training":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        streamvec.build(*built, dim=24, epochs=2, sample=0, workers=1, force=True, progress=stop)
    assert streamvec.open(built[1]).dim == 16
    if named_since:
        store = name_a_dimension(built[1])
        with pytest.raises(streamvec.StreamvecError, match="Move it away"):
            streamvec.build(*built)
        store.unlink()
    assert streamvec.open(streamvec.build(*built)).dim == 24
    assert not list(built[1].glob(".*outdated"))


def test_names_follow_the_dimensions_through_init_from(built, tmp_path):
    text, out = built
    name_a_dimension(out)
    later = streamvec.build(text, tmp_path / "later", init_from=out, epochs=1, workers=1)
    assert streamvec.open(later).names == {3: "strings"}
    cli("train", out, "-o", tmp_path / "child", "--init-from", out, "--epochs", 1, "--workers", 1)
    grandchild = streamvec.train(out, tmp_path / "grandchild", init_from=tmp_path / "child", epochs=1, workers=1)
    assert streamvec.open(streamvec.export(grandchild, tmp_path / "store")).names == {3: "strings"}

    streamvec.build(text, out, dim=16, epochs=1, sample=0, seed=7, workers=1, force=True)
    name_a_dimension(out)
    assert streamvec.open(streamvec.export(grandchild, tmp_path / "unrelated")).names == {}


def test_commands_take_the_folder_for_its_corpus(built, tmp_path):
    out = built[1]
    assert cli("vocab", out).stdout.count("\n") == 160
    assert streamvec.phrases(out, tmp_path / "joined", workers=1).tokens > 0
    assert streamvec.compare(out, out, out)["compared"] == 160
    assert streamvec.evaluate(out, coherence=out)["coherence"]["corpus"] == str(out / "corpus")
    with pytest.raises(streamvec.StreamvecError, match="Give its run"):
        streamvec.Run(out)
