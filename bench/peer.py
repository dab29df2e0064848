"""Train gensim or fastText on a plain text file, as one process that can be timed and measured from outside."""

import argparse
import json
import time
from pathlib import Path

SETTINGS = {
    "cbow": {"sg": 0, "vector_size": 300, "window": 10, "negative": 10, "alpha": 0.05},
    "skipgram": {"sg": 1, "vector_size": 200, "window": 8, "negative": 8, "alpha": 0.025},
}


def gensim(options: argparse.Namespace) -> None:
    from gensim.models import Word2Vec

    common = {"epochs": options.epochs, "min_count": options.min_count, "workers": options.workers, "sample": 1e-4}
    model = Word2Vec(corpus_file=str(options.text), seed=options.seed, **common, **SETTINGS[options.model])
    if options.output:
        model.wv.save_word2vec_format(str(options.output), binary=True)


def gensim_scan(options: argparse.Namespace) -> None:
    """Prints the seconds of counting words alone, without the import."""
    from gensim.models import Word2Vec

    model, began = Word2Vec(), time.perf_counter()
    model.scan_vocab(corpus_file=str(options.text))
    print(time.perf_counter() - began)


def fasttext(options: argparse.Namespace) -> None:
    """Without character n-grams, which make it slower, unless --ngrams."""
    from fasttext import train_unsupervised
    from gensim.models import KeyedVectors

    like = SETTINGS[options.model]
    shape = {"dim": like["vector_size"], "ws": like["window"], "neg": like["negative"], "lr": like["alpha"]}
    common = {"epoch": options.epochs, "minCount": options.min_count, "thread": options.workers, "t": 1e-4}
    common, began = common | ({} if options.ngrams else {"maxn": 0}), time.perf_counter()
    model = train_unsupervised(str(options.text), model=options.model, verbose=0, **shape, **common)
    seconds = time.perf_counter() - began
    if options.output:
        asked = {
            word
            for file in options.ngrams or ()
            for line in file.read_text().splitlines()
            for word in line.lower().split()[:2]
        }
        for suffix, words in {".bin": model.words, ".all.bin": [*model.words, *asked - set(model.words)]}.items():
            if suffix == ".bin" or asked:
                vectors = KeyedVectors(like["vector_size"])
                vectors.add_vectors(words, [model[word] for word in words])
                vectors.save_word2vec_format(str(options.output.with_suffix(suffix)), binary=True)
    if options.ngrams:
        model.save_model(str(saved := options.output.with_suffix(".model")))
        options.output.with_suffix(".cost").write_text(json.dumps({"seconds": seconds, "bytes": saved.stat().st_size}))
        saved.unlink()


def main() -> None:
    jobs = {job.__name__: job for job in (gensim, gensim_scan, fasttext)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--output", type=Path, help="where to write word2vec binary vectors")
    parser.add_argument("--model", choices=SETTINGS, default="cbow")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--min-count", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--ngrams", nargs="+", type=Path, help="fastText's default n-grams; these sets' words get vectors"
    )
    parser.add_argument("--job", choices=jobs, default="gensim")
    options = parser.parse_args()
    jobs[options.job](options)


if __name__ == "__main__":
    main()
