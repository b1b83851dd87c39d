"""One side of an alternating least-squares sweep, by conjugate gradients (Takács, Pilászy and Tikk 2011)."""

import numpy as np

from konomi.kernels import pool
from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel
from konomi.kernels.simd import LANES, load, padded, prefetch, splat, store, total

_POINT, _RESIDUAL, _DIRECTION, _PRODUCT = range(4)  # rows of the scratch array
_AHEAD = 12  # entries: how early a vector is asked for


def improve(
    weights: Csr, other: np.ndarray, gram: np.ndarray, penalties: np.ndarray, steps: int, own: np.ndarray, threads: int
) -> None:
    """Move each row p of `own` towards the solution of (gram + penalty I + sum w q qᵀ) p = sum w q.

    The sums run over the row's entries w in `weights`, with q the matching rows of `other`. All arrays are padded.
    """
    gram, penalties = padded(gram), penalties.astype(np.float32)

    def block(rows: tuple[int, int]) -> None:
        _improve(weights, other, gram, penalties, steps, *rows, padded(np.zeros((4, own.shape[1]))), own)

    cost = weights.indptr + np.arange(len(weights.indptr)) * own.shape[1] // 2  # a row pays for the gram product too
    pool.run(block, pool.balanced(cost, 100_000), threads)


@helper
def _dot(work: np.ndarray, a: int, b: int) -> float:
    sums = splat(0)
    for column in range(0, work.shape[1], LANES):
        sums += load(work, a, column) * load(work, b, column)
    return total(sums)


@helper
def _combine(work: np.ndarray, to: int, keep: float, source: int, scale: float) -> None:
    for column in range(0, work.shape[1], LANES):
        store(work, to, column, splat(keep) * load(work, to, column) + splat(scale) * load(work, source, column))


@helper
def _add_four(work: np.ndarray, table: np.ndarray, rows: tuple, scales: tuple) -> None:
    a, b, c, d = splat(scales[0]), splat(scales[1]), splat(scales[2]), splat(scales[3])
    for column in range(0, work.shape[1], LANES):
        sums = load(work, _PRODUCT, column) + a * load(table, rows[0], column) + b * load(table, rows[1], column)
        store(work, _PRODUCT, column, sums + c * load(table, rows[2], column) + d * load(table, rows[3], column))


@helper
def _whole(table: np.ndarray, row: int) -> tuple:
    return load(table, row, 0), load(table, row, LANES), load(table, row, 2 * LANES), load(table, row, 3 * LANES)


@helper
def _plus(sums: tuple, scale: float, vector: tuple) -> tuple:
    by = splat(scale)
    return sums[0] + by * vector[0], sums[1] + by * vector[1], sums[2] + by * vector[2], sums[3] + by * vector[3]


@helper
def _apply_in_registers(
    weights: Csr, row: int, other: np.ndarray, gram: np.ndarray, penalty: float, target: float, work: np.ndarray
) -> None:
    """`_apply` for the default width, 64. Whole vectors then fit in registers, which saves a third of the time."""
    x, zero, last = _whole(work, _DIRECTION), splat(0), index(len(weights.indices) - 1)
    sums = _plus((zero, zero, zero, zero), penalty, x)
    for at in range(4 * LANES):
        sums = _plus(sums, work[_DIRECTION, at], _whole(gram, at))
    for at in span(weights, row):
        ahead = index(weights.indices[min(at + index(_AHEAD), last)])
        for column in range(0, 4 * LANES, LANES):
            prefetch(other, ahead, column)
        q = _whole(other, index(weights.indices[at]))
        dot = total((x[0] * q[0] + x[1] * q[1]) + (x[2] * q[2] + x[3] * q[3]))
        sums = _plus(sums, weights.data[at] * (dot - target), q)
    for part, lanes in enumerate(sums):
        store(work, _PRODUCT, part * LANES, lanes)


@kernel
def _apply(
    weights: Csr, row: int, other: np.ndarray, gram: np.ndarray, penalty: float, target: float, work: np.ndarray
) -> None:
    """product = (gram + penalty I) direction + sum w (q·direction - target) q, four vectors at a time."""
    x, width, zero = work[_DIRECTION], work.shape[1], np.float32(0)
    if width == 4 * LANES:
        _apply_in_registers(weights, row, other, gram, penalty, target, work)
        return
    for column in range(0, width, LANES):
        store(work, _PRODUCT, column, splat(penalty) * load(work, _DIRECTION, column))
    for at in range(0, width, 4):
        _add_four(work, gram, (at, at + 1, at + 2, at + 3), (x[at], x[at + 1], x[at + 2], x[at + 3]))
    last, rows, w = weights.indptr[row + 1] - 1, weights.indices, weights.data
    for at in range(weights.indptr[row], last + 1, 4):
        second, third, fourth = index(min(at + 1, last)), index(min(at + 2, last)), index(min(at + 3, last))
        four = rows[index(at)], rows[second], rows[third], rows[fourth]
        if at + _AHEAD <= last:
            for column in range(0, width, LANES):
                for ahead in range(_AHEAD - 4, _AHEAD):
                    prefetch(other, rows[index(at + ahead)], column)
        a = b = c = d = splat(0)
        for column in range(0, width, LANES):
            lanes = load(work, _DIRECTION, column)
            a += lanes * load(other, four[0], column)
            b += lanes * load(other, four[1], column)
            c += lanes * load(other, four[2], column)
            d += lanes * load(other, four[3], column)
        scales = (
            w[index(at)] * (total(a) - target),
            w[second] * (total(b) - target) if at + 1 <= last else zero,
            w[third] * (total(c) - target) if at + 2 <= last else zero,
            w[fourth] * (total(d) - target) if at + 3 <= last else zero,
        )
        _add_four(work, other, four, scales)


@kernel
def _improve(
    weights: Csr,
    other: np.ndarray,
    gram: np.ndarray,
    penalties: np.ndarray,
    steps: int,
    start: int,
    stop: int,
    work: np.ndarray,
    own: np.ndarray,
) -> None:
    one, zero = np.float32(1), np.float32(0)
    for row in range(start, stop):
        for column in range(0, own.shape[1], LANES):
            store(work, _POINT, column, load(own, row, column))
            store(work, _DIRECTION, column, load(own, row, column))
        _apply(weights, row, other, gram, penalties[row], one, work)
        _combine(work, _RESIDUAL, zero, _PRODUCT, -one)
        _combine(work, _DIRECTION, zero, _RESIDUAL, one)
        norm = _dot(work, _RESIDUAL, _RESIDUAL)
        for _ in range(steps):
            if norm < 1e-20:
                break
            _apply(weights, row, other, gram, penalties[row], zero, work)
            length = norm / _dot(work, _DIRECTION, _PRODUCT)
            _combine(work, _POINT, one, _DIRECTION, length)
            _combine(work, _RESIDUAL, one, _PRODUCT, -length)
            norm, previous = _dot(work, _RESIDUAL, _RESIDUAL), norm
            _combine(work, _DIRECTION, norm / previous, _RESIDUAL, one)
        for column in range(0, own.shape[1], LANES):
            store(own, row, column, load(work, _POINT, column))
