"""What a notebook shows for a store and for its answers."""

from xml.etree import ElementTree

import numpy as np
from support import make_store

import streamvec

WORDS = ["<script>alert(1)</script>", "a&b", "violin", "piano"]


def cells(shown):
    return [[cell.text for cell in row] for row in ElementTree.fromstring(shown._repr_html_()).iter("tr")]


def test_a_store_and_its_answers_are_small_tables_of_text(tmp_path):
    plain = make_store(tmp_path / "plain", np.arange(1, 81).reshape(4, 20), WORDS)
    (tmp_path / "names").write_text("19\t<b>strings")
    store = streamvec.open(streamvec.export(plain, tmp_path / "a&b", names=tmp_path / "names"))
    assert cells(store)[1] == [str(store.path), "4", "20", "1", "16"]

    parts = store.explain("violin")
    header, first, *rest = cells(parts)
    assert header == ["dim", "share", "values", "words"]
    assert first == ["19 <b>strings", f"{parts[0].share:.3g}", "60", ", ".join(WORDS[::-1])]
    assert len(rest) == 14
    assert "The first 15 of 20" in parts._repr_html_()

    assert cells(store.senses("violin"))[0] == ["share", "dims", "words"]
    assert cells(store.explain_text("violin", "piano"))[1][-2:] == ["violin 60", "piano 80"]
    assert cells(store.contrast("violin", "piano"))[0] == ["dim", "share", "value", "words"]
    assert store.explain("violin", k=0)._repr_html_() is None
