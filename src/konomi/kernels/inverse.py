"""Inverting a large positive definite matrix in place."""

from collections.abc import Callable
from functools import partial

import numpy as np

from konomi.kernels import pool

_TILE = 384


def invert(matrix: np.ndarray, threads: int, step: Callable[[int, int], None]) -> None:
    """Replace `matrix`, of which only the lower triangle is read, with its whole inverse.

    This is the symmetric sweep operator (Goodnight 1979) on tiles. It takes the n³ operations of LAPACK's Cholesky
    route, nearly all in plain matrix products, and gives the same bits at any thread count.
    """
    tiles = [slice(*ends) for ends in pool.spans(len(matrix), _TILE)]
    for done, pivot in enumerate(tiles):
        corner = np.tril(matrix[pivot, pivot]).astype(np.float64)
        inverse = np.linalg.inv(corner + np.tril(corner, -1).T).astype(np.float32)
        column = np.concatenate([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])
        pool.run(partial(_sweep, matrix, column, inverse, pivot), tiles[::-1], threads)
        step(done + 1, len(tiles))
    pool.run(partial(_negate_and_mirror, matrix), tiles[::-1], threads)


def _sweep(matrix: np.ndarray, column: np.ndarray, inverse: np.ndarray, pivot: slice, rows: slice) -> None:
    if rows == pivot:
        matrix[pivot, pivot] = -inverse
        return
    scaled = column[rows] @ inverse
    # Above the pivot's row, the pivot's column lies outside the triangle and its mirror image is kept instead.
    for start, stop in [(0, min(rows.stop, pivot.start)), (pivot.stop, rows.stop)]:
        for left in range(start, stop, 4 * _TILE):
            part = slice(left, min(left + 4 * _TILE, stop))
            matrix[rows, part] -= scaled @ column[part].T
    if rows.start > pivot.start:
        matrix[rows, pivot] = scaled
    else:
        matrix[pivot, rows] = scaled.T


def _negate_and_mirror(matrix: np.ndarray, rows: slice) -> None:
    corner = np.tril(matrix[rows, rows])
    matrix[rows, rows] = -corner - np.tril(corner, -1).T
    for ends in pool.spans(rows.start, _TILE):
        tile = matrix[rows, slice(*ends)]
        matrix[slice(*ends), rows] = np.negative(tile, out=tile).T
