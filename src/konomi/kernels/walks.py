"""Walks of two steps on a sparse graph."""

import numpy as np

from konomi.kernels import pool
from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import index, kernel


def squared_at_cells(matrix: Csr, most: int, threads: int) -> np.ndarray:
    """head @ head at the entries of the square `matrix`, where head is the first `most` entries of each of its rows."""
    out = np.empty_like(matrix.data)
    tasks = pool.balanced(matrix.indptr, max(200_000, matrix.width))  # each clears a row of sums
    pool.run(lambda rows: _squared(matrix, most, *rows, np.zeros(matrix.width, np.float32), out), tasks, threads)
    return out


@kernel
def _squared(matrix: Csr, most: int, start: int, stop: int, sums: np.ndarray, out: np.ndarray) -> None:
    indptr, indices = matrix.indptr, matrix.indices
    for row in range(start, stop):
        for at in span(matrix, row):  # the other sums are never read, so they need no clearing
            sums[index(indices[at])] = 0
        for first in range(indptr[row], min(indptr[row] + most, indptr[row + 1])):
            middle, weight = indices[first], matrix.data[first]
            for second in range(index(indptr[middle]), index(min(indptr[middle] + most, indptr[middle + 1]))):
                sums[index(indices[second])] += weight * matrix.data[second]
        for at in span(matrix, row):
            out[at] = sums[index(indices[at])]
