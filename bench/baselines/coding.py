"""Sparse coding. Minimise ½‖X - A·D‖² + λ‖A‖₁, with no row of D longer than 1. NNSE also keeps A ≥ 0.

Each pass takes accelerated proximal steps on A, a batch of words at a time, and then solves for each atom in turn.
λ is steered to the wanted share of zeros. X's rows are first made unit-length, so that every word gets a code.
"""

import numpy as np
from scipy.linalg import eigvalsh

from streamvec.system.arrays import unit

_PASSES, _STEPS, _LAST_STEPS = 20, 15, 60
_BATCH = 500


def proximal_steps(
    vectors: np.ndarray, atoms: np.ndarray, codes: np.ndarray, l1: float, step: float, signed: bool, count: int
) -> np.ndarray:
    """FISTA, from `codes`."""
    ahead = codes
    for n in range(count):
        moved = ahead + (step * (vectors - ahead @ atoms)) @ atoms.T
        moved -= moved.clip(-step * l1 if signed else None, step * l1)
        ahead, codes = moved + n / (n + 3) * (moved - codes), moved
    return codes


def _fit_atoms(vectors: np.ndarray, atoms: np.ndarray, codes: np.ndarray, random: np.random.Generator) -> None:
    gram, products = codes.T @ codes, codes.T @ vectors
    for k in range(len(atoms)):
        if gram[k, k] > 0:
            atoms[k] += (products[k] - gram[k] @ atoms) / gram[k, k]
            atoms[k] /= max(np.linalg.norm(atoms[k]), 1)
        else:
            atoms[k] = random.choice(vectors)


def sparse_codes(dense: np.ndarray, dim: int, sparsity: float, signed: bool) -> np.ndarray:
    random, vectors = np.random.default_rng(0), unit(dense)
    atoms = unit(random.choice(vectors - vectors.mean(axis=0), dim, replace=dim > len(vectors)))
    codes, l1 = np.zeros((len(vectors), dim), np.float32), 0.02
    for left in reversed(range(_PASSES)):
        step = 1 / float(eigvalsh(atoms.T @ atoms)[-1])
        for batch in np.array_split(random.permutation(len(vectors)), -(-len(vectors) // _BATCH)):
            steps = _STEPS if left > 1 else _LAST_STEPS
            codes[batch] = found = proximal_steps(vectors[batch], atoms, codes[batch], l1, step, signed, steps)
            l1 *= float(np.clip(np.mean(found != 0) / (1 - sparsity), 0.5, 2)) ** 0.3
        if left:
            _fit_atoms(vectors, atoms, codes, random)
    return codes
