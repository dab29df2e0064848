"""What a release made goes on splitting text by that release's rule."""

from pathlib import Path

from support import encode_lines, warnings_of

import streamvec

RELEASE = Path(__file__).with_name("0.1")


def test_a_released_store_splits_as_it_did_and_its_run_continues_under_the_new_rule(tmp_path):
    with streamvec.open(RELEASE / "exact.store") as store:
        assert (store.transform(["violin·piano"]) != store.transform(["violin piano"])).nnz == 0
        assert "rule" not in streamvec.info(store)["tokenizer"]
    corpus, events = encode_lines(["violin·piano cello opera"] * 50, tmp_path), []
    parent = RELEASE / "finished"
    run = streamvec.train(corpus, tmp_path / "run", init_from=parent, workers=1, progress=events.append)
    assert "tokenizer" not in warnings_of(events)
    with streamvec.open(streamvec.export(run, tmp_path / "store")) as store:
        assert (store.transform(["violin·piano"]) != store.matrix(["violin·piano"])).nnz == 0
        assert "jaguar" in store
