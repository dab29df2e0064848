"""Train gensim on a plain text file, as one process that can be timed and measured from outside."""

import argparse
from pathlib import Path

from gensim.models import Word2Vec

SETTINGS = {
    "cbow": {"sg": 0, "vector_size": 300, "window": 10, "negative": 10, "alpha": 0.05},
    "skipgram": {"sg": 1, "vector_size": 200, "window": 8, "negative": 8, "alpha": 0.025},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--output", type=Path, help="where to write word2vec binary vectors")
    parser.add_argument("--model", choices=SETTINGS, default="cbow")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--min-count", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    model = Word2Vec(
        corpus_file=str(options.text),
        epochs=options.epochs,
        min_count=options.min_count,
        sample=1e-4,
        workers=options.workers,
        seed=options.seed,
        **SETTINGS[options.model],
    )
    if options.output:
        model.wv.save_word2vec_format(str(options.output), binary=True)


if __name__ == "__main__":
    main()
