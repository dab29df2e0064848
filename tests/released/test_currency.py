"""A corpus that a release made is current for the same text and options, on any later Python."""

import shutil
from pathlib import Path

import numpy as np

import streamvec


def test_the_same_text_leaves_a_released_corpus_as_it_is(tmp_path):
    corpus = shutil.copytree(Path(__file__).with_name("0.1") / "corpus", tmp_path / "corpus")
    topics, random = (
        ("violin piano opera cello", "jaguar tiger lion puma", "café naïve москва 漢字"),
        np.random.default_rng(0),
    )
    lines = [" ".join(random.choice(topics[line % 3].split(), 8)) for line in range(400)]
    streamvec.encode_texts(lines, corpus, progress=(events := []).append)
    assert [event.message for event in events] == [f"{corpus} is up to date."]
