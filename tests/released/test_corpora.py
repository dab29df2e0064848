"""The corpora of every release open whole, and are never written to."""

import numpy as np
from released.releases import EXPECTED, HERE, MORE, copy_of, every_release, later_releases
from released.write import TOPICS
from support import files_of

import streamvec


@every_release
def test_a_corpus_opens_and_trains(version, tmp_path):
    corpus = streamvec.Corpus(copy_of(version, tmp_path) / "corpus")
    streamvec.verify(corpus)
    assert list(corpus.vocab()) == list(EXPECTED[version]["vocab"].items())
    assert streamvec.train(corpus, tmp_path / "run", epochs=1, workers=1).progress == 1
    assert files_of(corpus, ignoring=()) == files_of(HERE / version / "corpus", ignoring=())


@every_release
def test_the_same_text_leaves_a_corpus_as_it_is(version, tmp_path):
    corpus = copy_of(version, tmp_path) / "corpus"
    random = np.random.default_rng(0)
    lines = [" ".join(random.choice(TOPICS[line % 3].split(), 8)) for line in range(400)]
    events = []
    streamvec.encode_texts(lines, corpus, progress=events.append)
    assert [event.message for event in events] == [f"{corpus} is up to date."]


@later_releases
def test_a_corpus_keeps_its_phrases(version):
    corpus = streamvec.Corpus(HERE / version / "phrases")
    streamvec.verify(corpus)
    assert list(corpus.vocab()) == list(MORE[version]["vocab"].items())
    assert {"grand_piano", "snow_leopard"} <= MORE[version]["vocab"].keys()


@later_releases
def test_a_new_corpus_takes_the_phrases_of_a_released_run(version, tmp_path):
    plain = streamvec.encode_texts(["a grand piano and a snow leopard"], tmp_path / "plain", workers=1)
    run = HERE / version / "half" / "sparse-cbow"
    joined = streamvec.phrases(plain, tmp_path / "joined", passes=0, init_from=run, workers=1)
    assert dict(joined.vocab()) == {"a": 2, "and": 1, "grand_piano": 1, "snow_leopard": 1}
