"""The gradient by which axes are fitted to words.

A word moves only its `strongest` axes, each by how far its coordinate there exceeds that on the next strongest:

    gradient[axis] += (coordinate[axis] - coordinate[next]) · word
"""

import numpy as np

from streamvec.kernels.compiler import Matrix, kernel


@kernel
def add_gradient(coordinates: Matrix, words: Matrix, strongest: int, gradient: Matrix) -> None:
    values, axes = np.empty(strongest + 1, np.float32), np.zeros(strongest + 1, np.int64)  # largest first
    for i in range(len(words)):
        values[:] = -np.inf
        for axis in range(coordinates.shape[1]):
            value, place = coordinates[i, axis], strongest
            if value > values[place]:
                while place and value > values[place - 1]:
                    values[place], axes[place] = values[place - 1], axes[place - 1]
                    place -= 1
                values[place], axes[place] = value, axis
        for n in range(strongest):
            moved, word, excess = gradient[axes[n]], words[i], values[n] - values[strongest]
            for j in range(len(word)):
                moved[j] += excess * word[j]
