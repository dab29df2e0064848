"""Train one baseline on a corpus's most frequent words, and write it as a store with no index."""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import streamvec
from streamvec.corpus.corpus import Corpus
from streamvec.store.vectors import Batch, SparseRows
from streamvec.store.writer import Description, write_store
from streamvec.system.arrays import spans


def glove(corpus: Corpus, options: argparse.Namespace) -> np.ndarray:
    from baselines import counts, glove

    return glove.train(counts.cooccurrences(corpus, options.words, options.words), options.dim, 3 * options.epochs)


def ppmi(corpus: Corpus, options: argparse.Namespace) -> csr_array:
    from baselines import counts

    return counts.narrowed(counts.ppmi(corpus, options.words), options.sparsity)


def nnse(corpus: Corpus, options: argparse.Namespace) -> np.ndarray:
    from sklearn.decomposition import TruncatedSVD

    from baselines import coding, counts

    matrix = counts.ppmi(corpus, options.words)
    reduced = TruncatedSVD(min(1000, min(matrix.shape) - 1), n_iter=2, random_state=0).fit_transform(matrix)
    return coding.sparse_codes(reduced, options.dim, options.sparsity, signed=False)


def coding(corpus: Corpus, options: argparse.Namespace) -> np.ndarray:
    from baselines import coding

    with streamvec.open(options.of) as dense:
        return coding.sparse_codes(dense.matrix().toarray(), options.dim, options.sparsity, signed=True)


def sgd(corpus: Corpus, options: argparse.Namespace) -> np.ndarray:
    from baselines import sgd

    return sgd.train(corpus, options.words, options.dim, options.epochs, options.l1)


def save(vectors: np.ndarray | csr_array, corpus: Corpus, output: Path) -> None:
    def batch(start: int, stop: int) -> Batch:
        words, rows = corpus.vocabulary.read(start, stop), csr_array(vectors[start:stop]).sorted_indices()
        values = SparseRows(rows.indptr.astype(np.int64), rows.indices.astype(np.uint16), rows.data.astype(np.float32))
        return Batch(words.spellings(), words.counts, values)

    batches = (batch(*span) for span in spans(vectors.shape[0], 100))
    write_store(output, batches, Description(vectors.shape[1], corpus.manifest.tokenizer, {}), 16, False)


def main() -> None:
    methods = {method.__name__: method for method in (glove, ppmi, nnse, coding, sgd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Corpus)
    parser.add_argument("output", type=Path)
    parser.add_argument("method", choices=methods)
    parser.add_argument("--words", type=int, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--dim", type=int, default=300)
    parser.add_argument("--sparsity", type=float)
    parser.add_argument("--l1", type=float)
    parser.add_argument("--of", type=Path, help="the dense store to code")
    options = parser.parse_args()
    save(methods[options.method](options.corpus, options), options.corpus, options.output)


if __name__ == "__main__":
    main()
