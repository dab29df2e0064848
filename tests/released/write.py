"""Write a folder of files as this version does, with what they hold: python tests/released/write.py NAME"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import streamvec

SHAPE = {"dim": 8, "window": 3, "negatives": 3}
CODES = SHAPE | {"atom_dim": 4, "sparsity": 0.6}
MODELS = {
    "sparse-cbow": streamvec.SparseCBOW(**SHAPE, sparsity=0.6),
    "sparse-cbow-paper": streamvec.SparseCBOW(**SHAPE, sparsity=0.3, rule="paper"),
    "spvec-nce": streamvec.SPVEC(**CODES, loss="nce", clusters=2),
    "spvec-paper": streamvec.SPVEC(**CODES, rule="paper", shared_codes=True),
    "cbow": streamvec.CBOW(**SHAPE),
    "skipgram": streamvec.SkipGram(**SHAPE),
}
TOPICS = "violin piano opera cello", "jaguar tiger lion puma", "café naïve москва 漢字"


def vectors(store):
    with streamvec.open(store) as opened:
        return {word: [round(value, 5) for value in vector.toarray().tolist()] for word, vector in opened.items()}


def main(folder):
    def text(topics):
        return (" ".join(random.choice(topics[line % 3].split(), 8)) for line in range(400))

    def record(name, corpus, model, **options):
        options |= {"epochs": 4, "sample": 0, "workers": 1, "memory": "1G", "keep_snapshots": 1}
        with suppress(streamvec.TimeLimitReached):
            streamvec.train(corpus, folder / "unfinished" / name, model, time_limit=1e-9, **options)
        whole = streamvec.train(corpus, scratch / name, model, **options)
        expected["finishing"][name] = vectors(streamvec.export(whole, scratch / f"{name}.lmdb", precision=32))

    random, scratch, expected = np.random.default_rng(0), folder / "scratch", {"finishing": {}}
    corpus = streamvec.encode_texts(text(TOPICS), folder / "corpus")
    later = streamvec.encode_texts(text([each.replace("cello", "flute") for each in TOPICS]), folder / "later")
    for name, model in MODELS.items():
        record(name, corpus, model)
    finished = shutil.copytree(scratch / "sparse-cbow", folder / "finished")
    record("continued", later, None, init_from=finished)
    expected["vocab"] = dict(corpus.vocab())
    for name, options in {"indexed": {}, "exact": {"precision": 32, "index": False}}.items():
        expected[name] = vectors(streamvec.export(finished, folder / f"{name}.store", **options))
    shutil.rmtree(scratch)
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    (output := Path(__file__).with_name(sys.argv[1])).mkdir()
    main(output)
