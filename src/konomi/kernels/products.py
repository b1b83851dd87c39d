"""Products with a sparse matrix on the left."""

import numpy as np

from konomi.kernels import pool, scratch
from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel, plain
from konomi.kernels.simd import LANES, load, prefetch, splat, store
from konomi.kernels.topk import Top, offer, settle

_LARGE = 1_500_000  # entries


def times_sparse(left: Csr, right: Csr) -> Csr:
    """left @ right, with columns in no particular order."""
    room = _room(left, right) + 1
    out = Csr(np.zeros(len(left.indptr), np.int32), np.empty(room, np.int32), np.empty(room, np.float32), right.width)
    _times_sparse(left, right, scratch.sums(right.width), out)
    return Csr(out.indptr, out.indices[: out.indptr[-1]], out.data[: out.indptr[-1]], right.width)


def times_dense(left: Csr, right: np.ndarray, threads: int = 1) -> np.ndarray:
    """left @ right."""
    right = plain(right, np.float32)
    out = np.empty((left.height, right.shape[1]), np.float32)
    tasks = pool.balanced(left.indptr, 200_000) if threads > 1 else [(0, left.height)]
    pool.run(lambda rows: _times_dense(left, right, *rows, out), tasks, threads)
    return out


def sandwich(outer: Csr, inner: np.ndarray, threads: int) -> np.ndarray:
    """outer @ inner @ outerᵀ, dense, for a symmetric `inner`."""
    out = np.empty((outer.height, outer.height), np.float32)

    def strip(ends: tuple[int, int]) -> None:
        out[:, slice(*ends)] = times_dense(outer, times_dense(outer.take(np.arange(*ends)), inner).T)

    pool.run(strip, pool.spans(outer.height, 256), threads)
    return out


def at_cells(cells: Csr, left: np.ndarray, right: np.ndarray, threads: int = 1) -> np.ndarray:
    """(left @ right.T) at the entries of `cells` alone."""
    left, right = plain(left, np.float32), plain(right, np.float32)
    out = np.empty_like(cells.data)
    pool.run(lambda rows: _at_cells(cells, left, right, *rows, out), pool.balanced(cells.indptr), threads)
    return out


def lower_gram(matrix: Csr, threads: int) -> np.ndarray:
    """The lower triangle of matrixᵀ @ matrix, dense. Columns must ascend within a row."""
    columns, out = matrix.transpose(), np.zeros((matrix.width, matrix.width), np.float32)
    columns, matrix = _lean(columns, matrix)
    pool.run(lambda rows: _lower_gram(columns, matrix, *rows, out), pool.balanced(columns.indptr)[::-1], threads)
    return out


def nearest(
    left: Csr,
    right: Csr,
    sizes: tuple[np.ndarray, np.ndarray],
    k: int,
    *,
    own: np.ndarray,
    shrinkage: float = 0.0,
    jaccard: bool = False,
    threads: int = 1,
) -> Csr:
    """Per row, the k largest positive cells of left @ right after scaling, best first, never the column `own[row]`.

    With a and b a row's and a column's entry in `sizes`, a cell x becomes x / (a b + shrinkage), or for `jaccard`
    x / (a + b - x + shrinkage).
    """
    row_sizes, column_sizes = (plain(side, np.float32) for side in sizes)
    ties, own = scratch.counting(right.width), plain(own, np.int32)

    left, right = _lean(left, right)

    def block(rows: tuple[int, int]) -> Csr:
        top, sums = Top.empty(rows[1] - rows[0], min(k, right.width)), scratch.sums(right.width)
        found = Csr(left.indptr, *scratch.cells(right.width + 1), 0)
        scaling = row_sizes, column_sizes, np.float32(shrinkage), jaccard
        _nearest(left, right, *scaling, own, rows[0], ties, sums, found, top)
        return top.sparse(right.width)

    parts = pool.run(block, pool.balanced(left.indptr), threads)
    return parts[0] if len(parts) == 1 else Csr.stack(parts)


def _lean(left: Csr, right: Csr) -> tuple[Csr, Csr]:
    """The same product in fewer bytes, since a large one waits on memory. In `right`, no data stands for all ones."""
    if len(left.data) < _LARGE:
        return left, right
    if _rows_are_constant(right):
        firsts = right.data.take(right.indptr[:-1], mode="clip")
        left = left if (firsts == 1).all() else left.holding(left.data * firsts[left.indices])
        right = right._replace(data=right.data[:0])
    return left, right._replace(indices=right.indices.astype(np.uint16)) if right.width <= 2**16 else right


@kernel
def _rows_are_constant(matrix: Csr) -> bool:
    for row in range(len(matrix.indptr) - 1):
        for at in span(matrix, row):
            if matrix.data[at] != matrix.data[matrix.indptr[row]]:
                return False
    return True


@helper
def _fetch(left: Csr, at: int, right: Csr) -> None:
    """Ask for the start of the row of `right` that will be needed a few entries on."""
    middle = left.indices[min(at + index(4), index(len(left.indices) - 1))]
    for ahead in (0, 32, 64):
        prefetch(right.indices, min(right.indptr[middle] + ahead, len(right.indices) - 1))


@kernel
def _product_row(left: Csr, row: int, right: Csr, sums: np.ndarray, out: Csr, size: int) -> int:
    """Append the non-zero cells of one row of left @ right to `out`, which has one place to spare."""
    if not len(right.indices):
        return size
    work = 0
    for at in span(left, row):
        weight, middle = left.data[at], left.indices[at]
        work += right.indptr[middle + 1] - right.indptr[middle]
        _fetch(left, at, right)
        if len(right.data):
            for to in span(right, middle):
                sums[index(right.indices[to])] += weight * right.data[to]
        else:
            for to in span(right, middle):
                sums[index(right.indices[to])] += weight
    if work >= right.width:
        for column in range(right.width):
            out.indices[index(size)], out.data[index(size)] = column, sums[column]
            size += sums[column] != 0
            sums[column] = 0
    else:
        for at in span(left, row):
            for to in span(right, left.indices[at]):
                column = index(right.indices[to])
                out.indices[index(size)], out.data[index(size)] = column, sums[column]
                size += sums[column] != 0
                sums[column] = 0
    return size


@kernel
def _room(left: Csr, right: Csr) -> int:
    """At most how many cells left @ right has."""
    total = 0
    for row in range(len(left.indptr) - 1):
        reach = 0
        for at in span(left, row):
            reach += right.indptr[left.indices[at] + 1] - right.indptr[left.indices[at]]
        total += min(reach, right.width)
    return total


@kernel
def _times_sparse(left: Csr, right: Csr, sums: np.ndarray, out: Csr) -> None:
    for row in range(len(left.indptr) - 1):
        out.indptr[row + 1] = _product_row(left, row, right, sums, out, np.int64(out.indptr[row]))


@helper
def _floor(values: np.ndarray, size: int, k: int, largest: float) -> float:
    """A bound that k values reach, and few more. Counting is so much cheaper than a heap that bisecting pays."""
    low, high, before = np.float32(0), np.float32(largest), np.int32(-1)
    for _ in range(14 if size > 2 * k else 0):
        middle, reached = (low + high) / np.float32(2), np.int32(0)
        for at in range(size):
            reached = np.int32(reached + np.int32(values[at] >= middle))
        low, high = (middle, high) if reached >= k else (low, middle)
        if k <= reached <= k + k // 8 or reached == before >= k:  # close enough, or a run of equal values
            break
        before = reached
    return low  # type: ignore[return-value]


@kernel
def _nearest(
    left: Csr,
    right: Csr,
    row_sizes: np.ndarray,
    column_sizes: np.ndarray,
    shrinkage: float,
    jaccard: bool,
    own: np.ndarray,
    start: int,
    ties: np.ndarray,
    sums: np.ndarray,
    found: Csr,
    top: Top,
) -> None:
    for pick in range(len(top.lengths)):
        row, values, largest = start + pick, found.data, np.float32(0)
        size = _product_row(left, row, right, sums, found, np.int64(0))
        for at in range(size):
            a, b, shared = row_sizes[row], column_sizes[index(found.indices[at])], values[at]
            values[at] = shared / ((a + b - shared if jaccard else a * b) + shrinkage)
            largest = max(largest, values[at])
        bar, worst = _floor(values, size, top.columns.shape[1] + 1, largest), np.int32(right.width)
        for at in range(size):
            column = found.indices[at]
            if (values[at] > bar or (values[at] == bar and column < worst)) and values[at] > 0 and column != own[row]:
                reached = offer(top, pick, column, values[at], ties)
                if reached >= bar:
                    bar, worst = reached, top.columns[pick, 0]
        settle(top, pick, ties)


@kernel
def _times_dense(left: Csr, right: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    width, column = right.shape[1], 0
    # One narrow strip of `right` at a time: it stays in cache from row to row, and the sums stay in registers.
    while column + 4 * LANES <= width:
        for row in range(start, stop):
            a = b = c = d = splat(0)
            for at in span(left, row):
                weight, middle = splat(left.data[at]), left.indices[at]
                a += weight * load(right, middle, column)
                b += weight * load(right, middle, column + LANES)
                c += weight * load(right, middle, column + 2 * LANES)
                d += weight * load(right, middle, column + 3 * LANES)
            for part, sums in enumerate((a, b, c, d)):
                store(out, row, column + part * LANES, sums)
        column += 4 * LANES
    for row in range(start, stop):
        for rest in range(index(column), index(width)):
            out[row, rest] = 0
        for at in span(left, row):
            scale, middle = left.data[at], index(left.indices[at])
            for rest in range(index(column), index(width)):
                out[index(row), rest] += scale * right[middle, rest]


@kernel
def _at_cells(cells: Csr, left: np.ndarray, right: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    for row in range(index(start), index(stop)):
        for at in span(cells, row):
            column, dot = index(cells.indices[at]), np.float32(0)
            for factor in range(left.shape[1]):
                dot += left[row, factor] * right[column, factor]
            out[at] = dot


@kernel
def _lower_gram(columns: Csr, matrix: Csr, start: int, stop: int, out: np.ndarray) -> None:
    weighted = len(matrix.data) > 0
    for row in range(start, stop):
        sums, square = out[row], 0.0
        for at in span(columns, row):
            _fetch(columns, at, matrix)
            weight, to = columns.data[at], index(matrix.indptr[columns.indices[at]])
            while matrix.indices[to] < row:  # ends at the latest on `row`, which this user has
                sums[index(matrix.indices[to])] += weight * matrix.data[to] if weighted else weight
                to += index(1)
            square += weight * matrix.data[to] if weighted else weight
        sums[row] = square
