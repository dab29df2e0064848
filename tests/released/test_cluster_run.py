"""A run that version 0.1 began on two replicas, and stopped after two of its six epochs."""

import shutil
from pathlib import Path

import streamvec


def test_a_cluster_run_finishes_on_a_cluster(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("0.1-cluster"), tmp_path / "release")
    assert streamvec.Run(folder / "run").progress == 1 / 3
    events = []
    run = streamvec.train(folder / "corpus", folder / "run", dask="local", resume=True, progress=events.append)
    streamvec.verify(run)
    assert min(event.done / event.total for event in events if isinstance(event, streamvec.Progress)) == 1 / 3
    assert streamvec.info(run)["resources"]["replicas"] == 2
    with streamvec.open(streamvec.export(run, tmp_path / "store")) as store:
        assert {word for word, _ in store.similar("violin", 3)} == {"piano", "opera", "cello"}
