"""Inverting a large positive definite matrix in place."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from konomi.kernels import pool

_TILE = 288


class _Pivot(NamedTuple):
    tile: slice
    column: np.ndarray  # the whole symmetric matrix's columns at `tile`
    inverse: np.ndarray  # of its square on the diagonal


def invert(matrix: np.ndarray, threads: int, step: Callable[[int, int], None]) -> None:
    """Replace `matrix`, of which only the lower triangle is read, with its whole inverse. It is float32, in C order.

    This is the symmetric sweep operator (Goodnight 1979) on tiles. It takes the n³ operations of LAPACK's Cholesky
    route, nearly all in plain matrix products, and gives the same bits at any thread count. On one thread `potrf` and
    `potri` are a little quicker (5.0 s to 5.4 s at n = 10,000), but on more their result depends on how many.
    """
    tiles = [slice(*ends) for ends in pool.spans(len(matrix), _TILE)]
    pivot = None
    for done, following in enumerate([*tiles, None]):
        # The next pivot is gathered while this one is applied, so that no thread waits between the two.
        size = following.stop - following.start if following else 0
        ready = following and _Pivot(following, np.empty((len(matrix), size), "f4"), np.empty((size, size), "f4"))
        pool.run(partial(_strip, matrix, pivot, ready), sorted(tiles, key=lambda tile: tile != following), threads)
        pivot = ready
        step(done + 1, len(tiles) + 1)
    pool.run(partial(_negate_and_mirror, matrix), tiles[::-1], threads)


def _strip(matrix: np.ndarray, pivot: _Pivot | None, following: _Pivot | None, tile: slice) -> None:
    """Sweep the columns at `tile`, from the diagonal down, and hand their part of the next pivot on."""
    if pivot and tile != pivot.tile:
        scaled = pivot.column[tile] @ pivot.inverse
        for rows in slice(tile.start, pivot.tile.start), slice(max(tile.start, pivot.tile.stop), None):
            _subtract_product(matrix[rows, tile], pivot.column[rows], scaled)
        if tile.start < pivot.tile.start:  # the pivot's column lies above the diagonal here: keep its mirror image
            matrix[pivot.tile, tile] = scaled.T
        else:
            matrix[tile, pivot.tile] = scaled
    elif pivot:
        matrix[tile, tile] = -pivot.inverse
    if following and tile == following.tile:
        corner = np.tril(matrix[tile, tile]).astype(np.float64)
        following.inverse[:] = np.linalg.inv(corner + np.tril(corner, -1).T)
        following.column[tile.stop :] = matrix[tile.stop :, tile]
        if pivot:  # this task has just written that part
            following.column[pivot.tile] = matrix[tile, pivot.tile].T
    elif following and pivot and tile.start < pivot.tile.start:
        following.column[tile] = matrix[following.tile, tile].T


def _subtract_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out -= left @ rightᵀ. NumPy would take a second pass over `out`, and SciPy's wrapper would copy it."""

    def strided(array: np.ndarray) -> tuple[Any, Any]:
        return array.ctypes, ctypes.byref(ctypes.c_int(array.strides[0] // 4))

    if out.size:  # BLAS reads C order as transposed
        sizes = (ctypes.byref(ctypes.c_int(size)) for size in (len(right), *left.shape))
        minus, one = (ctypes.byref(ctypes.c_float(value)) for value in (-1, 1))
        _sgemm()(b"T", b"N", *sizes, minus, *strided(right), *strided(left), one, *strided(out))


@cache
def _sgemm() -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(address)


def _negate_and_mirror(matrix: np.ndarray, rows: slice) -> None:
    corner = np.tril(matrix[rows, rows])
    matrix[rows, rows] = -corner - np.tril(corner, -1).T
    for ends in pool.spans(rows.start, _TILE):
        tile = matrix[rows, slice(*ends)]
        matrix[slice(*ends), rows] = np.negative(tile, out=tile).T
