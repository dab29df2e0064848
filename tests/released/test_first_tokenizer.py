"""What a release made goes on splitting text by that release's rule."""

from pathlib import Path

import pytest
from support import encode_lines, warnings_of

import streamvec
from streamvec.store.file import open_file

RELEASE = Path(__file__).with_name("0.1")


def test_a_released_store_splits_as_it_did_and_its_run_continues_under_the_new_rule(tmp_path):
    with streamvec.open(RELEASE / "exact.store") as store:
        assert (store.transform(["violin·piano"]) != store.transform(["violin piano"])).nnz == 0
    corpus, events = encode_lines(["violin·piano cello opera"] * 50, tmp_path), []
    parent = RELEASE / "finished"
    run = streamvec.train(corpus, tmp_path / "run", init_from=parent, workers=1, progress=events.append)
    assert "tokenizer" not in warnings_of(events)
    with streamvec.open(streamvec.export(run, tmp_path / "store")) as store:
        assert (store.transform(["violin·piano"]) != store.matrix(["violin·piano"])).nnz == 0
        assert "jaguar" in store


@pytest.mark.parametrize(
    ("store", "words"),
    [
        ("0.1/exact.store", ["1041", "2210", "1", "000", "ﬁn", "a", "b", "i\u0307", "it's"]),
        ("0.2/named.store", ["1041,2210", "1,000", "fin", "a·b", "i", "it's"]),
    ],
)
def test_each_release_keeps_its_own_rule(store, words):
    tokenizer = open_file(RELEASE.parent / store).manifest.tokenizer
    assert tokenizer.split("1041,2210 1,000 ﬁn a·b İ it’s") == words
