"""The defaults of `phrases` and of `sparsify`, which the commands' help shows without loading their code."""

THRESHOLD = 0.5
MIN_COUNT = 10
PASSES = 2

ATOMS = 1024
CODE_SPARSITY = 0.95
