"""Add what came after version 0.1 to a folder of write.py: python tests/released/write_more.py NAME

That is a corpus with phrases, runs that are past their dense start or have cold words, a cluster's run, and more
kinds of store.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import streamvec

SHAPE = {"dim": 8, "window": 3, "negatives": 3}
MODELS = {
    "sparse-cbow": streamvec.SparseCBOW(**SHAPE, sparsity=0.6, dense_start=0.3),
    "spvec": streamvec.SPVEC(**SHAPE, atom_dim=4, sparsity=0.6, dense_start=0.3),
}
JOB = {"epochs": 6, "sample": 0, "memory": "1G", "keep_snapshots": 1, "resume": True}
TOPICS = "violin,violins,violinist,grand piano", "tiger,tigers,tigress,snow leopard", "café,cafés,москва,漢字"


def answers(path):
    """What a store says, as plain values."""
    with streamvec.open(path) as store:
        can_guess = streamvec.info(path)["spelling"]
        return {
            "counts": {word: store.count(word) for word in store},
            "features": list(store.feature_names()),
            "vectors": store.matrix().toarray().tolist(),
            "text": store.transform(["Grand Piano, tiger!"], pooling="mean").toarray().tolist(),
            "guess": store.guess("tigerlike").toarray().tolist() if can_guess else [],
        }


def train_half(corpus, run, model, **options):
    while not run.exists() or streamvec.Run(run).progress < 0.5:
        with suppress(streamvec.TimeLimitReached):
            streamvec.train(corpus, run, model, time_limit=1e-9, **JOB, **options)


def main(folder, scratch):
    random, expected = np.random.default_rng(0), {"finishing": {}}
    lines = (" ".join(random.choice(TOPICS[line % 3].split(","), 8)) for line in range(400))
    corpus = streamvec.phrases(streamvec.encode_texts(lines, scratch / "corpus"), folder / "phrases", passes=1)
    expected["vocab"] = dict(corpus.vocab())
    runs = [*((name, model, None) for name, model in MODELS.items()), ("cold", MODELS["sparse-cbow"], 9)]
    for name, model, hot in runs:
        train_half(corpus, folder / "half" / name, model, workers=1, hot_words=hot)
        whole = streamvec.train(corpus, (folder if hot else scratch) / name, model, workers=1, hot_words=hot, **JOB)
        expected["finishing"][name] = answers(streamvec.export(whole, scratch / f"{name}.store", precision=32))
    train_half(corpus, folder / "half" / "cluster", MODELS["sparse-cbow"], dask="local", workers=2)

    (names := scratch / "names.tsv").write_text("0\tfirst\n7\tпоследнее\n", "utf-8")
    dense = streamvec.train(corpus, scratch / "cbow", streamvec.CBOW(**SHAPE), workers=1, **JOB)
    stores = (
        streamvec.export(scratch / "sparse-cbow", folder / "named.store", precision=8, names=names),
        streamvec.export(dense, folder / "dense.store"),
        streamvec.sparsify(dense, folder / "sparsified.store", dim=8, sparsity=0.6),
    )
    expected["stores"] = {path.name: answers(path) for path in stores}
    (folder / "more.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(__file__).with_name(sys.argv[1]), Path(temporary))
