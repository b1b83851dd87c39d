"""Neighbours on ratings: similarity over shared columns, and the weighted vote of the k nearest."""

import math

import numpy as np

from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel, plain
from konomi.kernels.simd import LANES, load, splat, store

COSINE, MSD, PEARSON, SHRUNK_COSINE = range(4)


def neighbours(rows: Csr, others: Csr, measure: int, shrinkage: float, own: np.ndarray) -> Csr:
    """For each row, every column of `others` with a positive similarity, best first. `own[row]` has similarity 1."""
    reach = np.minimum(rows.row_sums(others.lengths[rows.indices]), others.width)
    indptr, keys = np.zeros_like(rows.indptr), np.empty(int(reach.sum()), np.int64)
    scratch = np.zeros((others.width, LANES), np.float32), np.zeros((3, LANES), np.float32)
    met = np.empty(others.width + 1, np.int32)
    _similarities(rows, others, measure, float(shrinkage), plain(own, np.int32), *scratch, met, indptr, keys)
    for row in range(rows.height):
        keys[indptr[row] : indptr[row + 1]].sort()
    keys = keys[: indptr[-1]]
    return Csr(indptr, keys.astype(np.int32), (-(keys >> 32)).astype(np.int32).view(np.float32), others.width)


def vote(nearest: Csr, opinions: Csr, k: int, min_k: int) -> np.ndarray:
    """Per row and column, the weighted mean of the first k neighbours with an opinion; 0 if under `min_k` have."""
    out = np.empty((nearest.height, opinions.width), np.float32)
    scratch = np.empty(opinions.width, np.int32), np.empty((opinions.width, 2), np.float32)
    _vote(nearest, opinions, k, min_k, *scratch, np.empty(opinions.width + 1, np.int32), out)
    return out


@helper
def _similarity(sums: np.ndarray, measure: int, shrinkage: float) -> float:
    n, x, y = np.float64(sums[0]), np.float64(sums[1]), np.float64(sums[2])
    xx, yy, xy = np.float64(sums[3]), np.float64(sums[4]), np.float64(sums[5])
    if measure == MSD:
        return 1 / (1 + max(xx + yy - 2 * xy, 0.0) / n)
    if measure == PEARSON:
        spread_x, spread_y = n * xx - x * x, n * yy - y * y
        # Equal ratings that are not exact in float32 leave a spread of rounding error.
        if spread_x <= 1e-6 * n * xx or spread_y <= 1e-6 * n * yy:
            return 0.0
        return (n * xy - x * y) / math.sqrt(spread_x * spread_y)
    if xy <= 0 or (measure == SHRUNK_COSINE and n < 2):
        return 0.0
    return xy / math.sqrt(xx * yy) * ((n - 1) / (n - 1 + shrinkage) if measure == SHRUNK_COSINE else 1.0)


@kernel
def _similarities(
    rows: Csr,
    others: Csr,
    measure: int,
    shrinkage: float,
    own: np.ndarray,
    sums: np.ndarray,
    terms: np.ndarray,
    met: np.ndarray,
    indptr: np.ndarray,
    keys: np.ndarray,
) -> None:
    size = 0
    terms[0, 0] = terms[1, 2] = terms[2, 4] = 1
    for row in range(len(own)):
        n_met = 0
        for at in span(rows, row):
            # The six sums (1, x, y, x², y², xy) are lanes of one polynomial in y.
            x = rows.data[at]
            terms[0, 1], terms[0, 3], terms[1, 5] = x, x * x, x
            constant, linear, square = load(terms, 0, 0), load(terms, 1, 0), load(terms, 2, 0)
            for to in span(others, rows.indices[at]):
                other, y = index(others.indices[to]), splat(others.data[to])
                met[index(n_met)] = other
                n_met += sums[other, 0] == 0
                store(sums, other, 0, load(sums, other, 0) + constant + y * (linear + y * square))
        for at in range(n_met):
            other = met[at]
            similarity = np.float32(1.0 if other == own[row] else _similarity(sums[other], measure, shrinkage))
            store(sums, other, 0, splat(0))
            if similarity > 0:  # positive floats order as their bits do, so the key sorts best first, then by row
                keys[size] = (-np.int64(np.float32(similarity).view(np.int32)) << 32) + other
                size += 1
        indptr[row + 1] = size


@kernel
def _vote(
    nearest: Csr,
    opinions: Csr,
    k: int,
    min_k: int,
    counts: np.ndarray,
    sums: np.ndarray,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        for column in range(opinions.width):
            counts[column] = sums[column, 0] = sums[column, 1] = 0
        unfilled = opinions.width
        for at in span(nearest, row):
            # Two passes without branches: whether a column still needs votes is too hard to predict.
            n_wanted = 0
            for to in span(opinions, nearest.indices[at]):
                wanted[index(n_wanted)] = to
                n_wanted += counts[index(opinions.indices[to])] < k
            weight = nearest.data[at]
            for each in range(n_wanted):
                to = index(wanted[each])
                column = index(opinions.indices[to])
                counts[column] += 1
                unfilled -= counts[column] == k
                sums[column, 0] += weight * opinions.data[to]
                sums[column, 1] += weight
            if not unfilled:
                break
        for column in range(opinions.width):
            out[row, column] = sums[column, 0] / sums[column, 1] if counts[column] >= min_k else 0
