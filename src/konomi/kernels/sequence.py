"""The order within each history. Entries that share a time are treated alike, so only real order counts."""

import numpy as np

from konomi.kernels import pool
from konomi.kernels.csr import Csr, group, span
from konomi.kernels.jit import helper, index, kernel, plain
from konomi.kernels.simd import prefetch

_FAINTEST = np.log(1e-6)


def sort_rows(indptr: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The entries' positions, sorted within each row by int64 `keys`. Equal keys keep their order."""
    order = np.arange(len(keys), dtype=np.int32)
    _sort_rows(indptr, keys, order, np.empty_like(order))
    return order


def by_user_and_time(users: np.ndarray, n_users: int, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Where each user's rows start, and all rows by user, then time. Equal times keep their order."""
    indptr, order = group(users, n_users)
    if times is not None:
        _sort_rows(indptr, plain(times, np.int64), order, np.empty_like(order))
    return indptr, order


def steps_back(indptr: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each entry, the number of later entries in its row, plus half of the others at the same time."""
    out = np.empty(len(times), np.float32)
    _steps_back(indptr, times, sort_rows(indptr, times), out)
    return out


def faded(matrix: Csr, steps: np.ndarray, recency: float) -> Csr:
    """Each entry times exp(-steps / recency), without those that fade to under a millionth.

    Steps count from each row's least, so that a long history entered all at once does not fade to nothing.
    """
    out = Csr(
        np.zeros(len(matrix.indptr), np.int32), np.empty_like(matrix.indices), np.empty_like(matrix.data), matrix.width
    )
    size = _faded(matrix, steps, np.float32(recency), out)
    return Csr(out.indptr, out.indices[:size], out.data[:size], matrix.width)


def successors(matrix: Csr, times: np.ndarray, window: int, lag: float, back: float, threads: int) -> Csr:
    """A column x column matrix: (i, j) sums exp(-steps / lag) over the rows where j came up to `window` steps after i.

    A j that came before i adds `back` times as much. Among n entries at one time, any two are taken to be n / 3 steps
    apart, as on average they would be, and either way round with equal odds. A row may hold a column several times.
    """
    order = sort_rows(matrix.indptr, times)
    ordered = Csr(matrix.indptr, matrix.indices[order], np.empty_like(matrix.data), matrix.width)
    _steps_back(matrix.indptr, times[order], np.arange(len(order), dtype=np.int32), ordered.data)
    starts, places = group(ordered.indices, matrix.width)
    owners, decay = ordered.rows, np.exp(-np.arange(2 * window + 1) / 2 / lag).astype(np.float32)

    def block(rows: tuple[int, int]) -> Csr:
        mine = starts[rows[0] : rows[1] + 1]
        room = int(np.minimum(np.diff(mine).astype(np.int64) * 4 * window, matrix.width).sum()) + 1
        out = Csr(np.zeros_like(mine), np.empty(room, np.int32), np.empty(room, np.float32), matrix.width)
        _successors(ordered, owners, mine, places, decay, np.float32(back), np.zeros(matrix.width, np.float32), out)
        return Csr(out.indptr, out.indices[: out.indptr[-1]], out.data[: out.indptr[-1]], matrix.width)

    return Csr.stack(pool.run(block, pool.balanced(starts), threads))


@kernel
def _sort_rows(indptr: np.ndarray, times: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        start, stop, run = indptr[row] + 0, indptr[row + 1] + 0, 1
        rising = start + 1
        while rising < stop and times[index(order[rising - 1])] <= times[index(order[rising])]:
            rising += 1
        while rising < stop and run < stop - start:  # a merge sort, from runs of one; most logs come sorted
            for left in range(start, stop, 2 * run):
                middle, end = min(left + run, stop), min(left + 2 * run, stop)
                a, b = left, middle
                for to in range(left, end):
                    first = b == end or (a < middle and times[index(order[a])] <= times[index(order[b])])
                    spare[to] = order[a if first else b]
                    a, b = a + first, b + 1 - first
            for at in range(start, stop):
                order[at] = spare[at]
            run *= 2


@kernel
def _steps_back(indptr: np.ndarray, times: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        first, stop = indptr[row] + 0, indptr[row + 1] + 0
        while first < stop:
            after = first + 1
            while after < stop and times[order[after]] == times[order[first]]:
                after += 1
            for at in range(first, after):
                out[order[at]] = stop - after + (after - first - 1) / 2
            first = after


@kernel
def _faded(matrix: Csr, steps: np.ndarray, recency: float, out: Csr) -> int:
    size = 0
    for row in range(len(matrix.indptr) - 1):
        least = np.float32(np.inf)
        for at in span(matrix, row):
            least = min(least, steps[at])
        for at in span(matrix, row):
            power = (least - steps[at]) / recency
            if power > _FAINTEST:
                out.indices[index(size)], out.data[index(size)] = matrix.indices[at], matrix.data[at] * np.exp(power)
                size += 1
        out.indptr[row + 1] = size
    return size


@helper
def _add(sums: np.ndarray, out: Csr, size: int, column: int, weight: float) -> int:
    """Add to a column's sum. `out` lists the `size` columns that have any, and the new size is returned."""
    out.indices[index(size)] = column
    size += sums[index(column)] == 0 and weight > 0
    sums[index(column)] += weight
    return size


@kernel
def _successors(
    ordered: Csr,
    owners: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    decay: np.ndarray,
    back: float,
    sums: np.ndarray,
    out: Csr,
) -> None:
    size, steps = 0, ordered.data
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            here, soon = places[at], places[min(at + 3, len(places) - 1)]
            prefetch(owners, soon)
            for near in (max(soon - 16, 0), soon + 0, min(soon + 16, len(steps) - 1)):
                prefetch(steps, near)
                prefetch(ordered.indices, near)
            start, stop = ordered.indptr[owners[here]], ordered.indptr[owners[here] + 1]
            first, after = here + 0, here + 1
            while first > start and steps[first - 1] == steps[here] and after - first < 2 * len(decay):
                first -= 1
            while after < stop and steps[after] == steps[here] and after - first < 2 * len(decay):
                after += 1
            halves = 2 * (after - first) // 3
            if halves >= len(decay):  # so many at one time that nothing is near
                continue
            for there in range(first, after):
                if there != here:
                    size = _add(sums, out, size, ordered.indices[index(there)], decay[halves] * (1 + back) / 2)
            for nearest, end, way, share in ((first - 1, start - 1, -1, back), (after, stop + 0, 1, np.float32(1))):
                for there in range(nearest, end, way):
                    gap = 2 * abs(steps[here] - steps[index(there)])
                    if gap >= len(decay):
                        break
                    size = _add(sums, out, size, ordered.indices[index(there)], decay[index(gap)] * share)
        for at in range(out.indptr[row], size):
            out.data[at], sums[out.indices[at]] = sums[out.indices[at]], 0
        out.indptr[row + 1] = size
