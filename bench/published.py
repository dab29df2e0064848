"""The rows of both papers' tables: how each is made here, and what the paper found, on 1 to 1.6 billion words."""

from typing import NamedTuple


class Row(NamedTuple):
    command: str  # `train`, `sparsify` or a baseline, with its options
    published: tuple[float | None, ...] = ()
    of: str = ""  # the command whose vectors it codes, or whose λ it takes


CBOW = "train --model cbow"
SMALL_CBOW, SKIPGRAM = "train --model cbow --dim 200 --window 8 --negatives 8", "train --model skipgram"
PAPER_RULE = "train --rule paper"
SPVEC = "train --model spvec --no-spelling"

SUN_COLUMNS = "zeros", "Google", "WS-353", "SimLex", "RW", "DistRatio"
SUN = {
    "GloVe": Row("glove", (0, 69.6, 59.2, 32.4, 34.1, 1.07)),
    "CBOW": Row(CBOW, (0, 73.6, 67.2, 38.8, 45.2, 1.09)),
    "skip-gram": Row(f"{SKIPGRAM} --dim 300 --window 10 --negatives 10", (0, 72.1, 70.7, 36.1, 45.6, 1.12)),
    "PPMI, frequent contexts": Row("ppmi --sparsity 0.866", (86.6, 53.0, 62.4, 24.1, 30.5, None)),
    "PPMI, more contexts": Row("ppmi --sparsity 0.996", (99.6, 43.6, 59.0, 23.0, 28.0, None)),
    "NNSE": Row("nnse --sparsity 0.892", (89.2, 28.6, 68.6, 27.6, 41.8, 1.55)),
    "sparse coding of CBOW": Row("coding --sparsity 0.883", (88.3, 28.7, 59.9, 30.4, 38.8, 1.24), CBOW),
    "the same, overcomplete": Row("coding --dim 3000 --sparsity 0.959", (95.9, 67.4, 68.2, 39.1, 44.8, None), CBOW),
    "`sparsify` of CBOW": Row("sparsify --no-spelling --dim 300 --sparsity 0.9", of=CBOW),
    "Sparse CBOW": Row("train --no-spelling --sparsity 0.9"),
    "Sparse CBOW, `--rule paper`": Row(PAPER_RULE, (90.1, 70.1, 68.3, 44.5, 42.3, 1.39)),
    "plain SGD, same λ": Row("sgd", of=PAPER_RULE),
}
SWEEP = {str(share): Row(f"train --no-spelling --sparsity {share}") for share in (0.6, 0.7, 0.8, 0.85, 0.9, 0.95)}

CHEN_COLUMNS = "zeros", "Google", "MSR", "DistRatio"
CHEN = {
    "skip-gram": Row(SKIPGRAM, (0, 71.9, 66.5, 1.11)),
    "CBOW": Row(SMALL_CBOW, (0, 70.7, 65.2, 1.08)),
    "PPMI": Row("ppmi --sparsity 0.908", (90.8, 52.3, 37.4, 1.31)),
    "sparse coding of skip-gram": Row("coding --dim 1024 --sparsity 0.943", (94.3, 62.7, 58.8, 1.27), SKIPGRAM),
    "sparse coding of CBOW": Row("coding --dim 1024 --sparsity 0.936", (93.6, 65.4, 59.3, 1.21), SMALL_CBOW),
    "`sparsify` of skip-gram": Row("sparsify --no-spelling", of=SKIPGRAM),
    "SPVEC, NS": Row(f"{SPVEC} --sparsity 0.961", (96.1, 69.1, 63.3, 1.44)),
    "SPVEC, NCE": Row(f"{SPVEC} --loss nce --sparsity 0.951", (95.1, 68.9, 63.9, 1.46)),
    "SPVEC, shared, NS": Row(f"{SPVEC} --shared-codes --sparsity 0.963", (96.3, 69.3, 64.6, 1.47)),
    "SPVEC, shared, NCE": Row(f"{SPVEC} --shared-codes --loss nce --sparsity 0.965", (96.5, 69.6, 65.0, 1.51)),
}
