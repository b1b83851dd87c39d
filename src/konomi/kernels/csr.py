"""The sparse matrix that every kernel reads. A plain tuple: building SciPy's costs more than scoring one user."""

from typing import Any, NamedTuple

import numpy as np

from konomi.kernels.jit import helper, index, kernel, plain


class Csr(NamedTuple):
    indptr: np.ndarray  # int32, rows + 1
    indices: np.ndarray  # int32 per entry
    data: np.ndarray  # float32 per entry
    width: int

    @classmethod
    def of(cls, lengths: np.ndarray, indices: np.ndarray, data: np.ndarray, width: int) -> "Csr":
        """From each row's length and the entries in row order."""
        indptr = np.zeros(len(lengths) + 1, np.int32)
        np.add.accumulate(lengths, dtype=np.int32, out=indptr[1:])
        return cls(indptr, plain(indices, np.int32), plain(data, np.float32), int(width))

    @classmethod
    def from_row(cls, indices: np.ndarray, data: np.ndarray, width: int) -> "Csr":
        return cls.of(np.array([len(indices)]), indices, data, width)

    @classmethod
    def empty(cls, rows: int) -> "Csr":
        return cls(np.zeros(rows + 1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32), 0)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Csr":
        rows = matrix.tocsr().sorted_indices()
        return cls.of(np.diff(rows.indptr), rows.indices, rows.data, rows.shape[1])

    @classmethod
    def stack(cls, parts: "list[Csr]") -> "Csr":
        lengths, indices, data = zip(*((part.lengths, part.indices, part.data) for part in parts), strict=True)
        return cls.of(np.concatenate(lengths), np.concatenate(indices), np.concatenate(data), parts[0].width)

    def scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.data, self.indices, self.indptr), shape=(self.height, self.width))

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return rows_of(self.indptr)

    def row(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        start, stop = self.indptr[row : row + 2]
        return self.indices[start:stop], self.data[start:stop]

    def holding(self, data: np.ndarray | float) -> "Csr":
        """The same cells with other values."""
        values = np.empty(len(self.data), np.float32)
        values[:] = data
        return Csr(self.indptr, self.indices, values, self.width)

    def where(self, keep: np.ndarray) -> "Csr":
        """Only the entries that `keep` marks."""
        kept = keep.nonzero()[0]
        return Csr(kept.searchsorted(self.indptr).astype(np.int32), self.indices[kept], self.data[kept], self.width)

    def take(self, rows: np.ndarray) -> "Csr":
        """These rows. Row -1 is empty."""
        indptr, entries = runs(self.indptr, rows)
        return Csr(indptr, self.indices[entries], self.data[entries], self.width)

    def union(self, other: "Csr") -> "Csr":
        """The cells of either, with ascending columns. One that both have holds the sum."""
        parts = ((self.rows, other.rows), (self.indices, other.indices), (self.data, other.data))
        rows, columns, values = map(np.concatenate, parts)
        width = max(self.width, other.width)
        order = np.argsort(rows.astype(np.int64) * width + columns, kind="stable").astype(np.int32)
        return merge_sorted(Csr(self.indptr + other.indptr, columns, values, width), order, None, add=True)[0]

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """Per row, the float64 sum of a value given for each entry."""
        sums, filled = np.zeros(self.height), self.lengths > 0
        sums[filled] = np.add.reduceat(values, self.indptr[:-1][filled], dtype=np.float64)
        return sums

    def column_sums(self, values: np.ndarray | None = None) -> np.ndarray:
        """Per column, the float64 sum of a value given for each entry, or else the number of entries."""
        sums = np.zeros(self.width)
        for start in range(0, len(self.indices), 1 << 22):  # in runs, since bincount widens what it is given
            run = slice(start, start + (1 << 22))
            sums += np.bincount(self.indices[run], None if values is None else values[run], self.width)
        return sums

    def transpose(self) -> "Csr":
        out = Csr(_starts(self.indices, self.width), np.empty_like(self.indices), np.empty_like(self.data), self.height)
        _transpose(self, out, out.indptr.copy())
        return out

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where each (row, column) stands among the entries, or -1. Columns must ascend within a row."""
        out = np.empty(len(rows), np.int32)
        _find(self, plain(rows, np.int32), plain(columns, np.int32), out)
        return out


def rows_of(indptr: np.ndarray) -> np.ndarray:
    """The int32 row of each entry."""
    if len(indptr) == 2:  # one request
        return np.zeros(indptr[1], np.int32)
    return np.arange(len(indptr) - 1, dtype=np.int32).repeat(indptr[1:] - indptr[:-1])


def runs(
    indptr: np.ndarray, rows: np.ndarray, lengths: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray | slice]:
    """The index pointer of these rows alone, and where their entries stand: all, or the first `lengths` of each."""
    if len(rows) == 1 and rows[0] >= 0 and lengths is None:  # one request: a slice spares a dozen array operations
        start, stop = indptr[rows[0] : rows[0] + 2].tolist()
        return np.array([0, stop - start], np.int32), slice(start, stop)
    starts = indptr[rows]
    lengths = np.where(rows >= 0, indptr[rows + 1] - starts if lengths is None else lengths, 0)
    taken = np.zeros(len(rows) + 1, np.int32)
    np.cumsum(lengths, out=taken[1:])
    return taken, np.repeat(starts - taken[:-1].astype(np.intp), lengths) + np.arange(taken[-1])


def group(keys: np.ndarray, n_keys: int, order: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: where each key's run starts, and `order` (by default 0, 1, ...) sorted by its keys."""
    keys = plain(keys, np.int32)
    order = np.arange(len(keys), dtype=np.int32) if order is None else order
    starts, out = _starts(keys if len(order) == len(keys) else keys[order], n_keys), np.empty_like(order)
    _group(keys, order, starts.copy(), out)
    return starts, out


def merge(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    times: np.ndarray | None,
    shape: tuple[int, int],
    add: bool,
) -> tuple[Csr, np.ndarray | None]:
    """A log as a matrix with ascending columns, and each cell's latest time.

    A cell that comes several times holds the sum if `add`, or else the latest value.
    """
    starts, order = group(rows, shape[0], group(columns, shape[1])[1])
    return merge_sorted(Csr(starts, columns, values, shape[1]), order, times, add)


def merge_sorted(log: Csr, order: np.ndarray, times: np.ndarray | None, add: bool) -> tuple[Csr, np.ndarray | None]:
    """`merge`, given the `order` that sorts the entries by row and then column. `log.indptr` points into that."""
    log = Csr(log.indptr, plain(log.indices, np.int32), plain(log.data, np.float32), log.width)
    out = Csr(np.zeros(len(log.indptr), np.int32), np.empty_like(log.indices), np.empty_like(log.data), log.width)
    clock = np.zeros(0, np.int64) if times is None else plain(times, np.int64)
    latest = np.empty_like(clock)
    _merge(log, order, clock, add, out, latest)
    cells = out.indptr[-1]
    return Csr(out.indptr, out.indices[:cells], out.data[:cells], log.width), None if times is None else latest[:cells]


def _starts(keys: np.ndarray, n_keys: int) -> np.ndarray:
    starts = np.zeros(n_keys + 1, np.int32)
    _count(keys, starts)
    return starts


@helper
def span(matrix: Csr, row: int) -> range:
    """The positions of a row's entries."""
    return range(index(matrix.indptr[index(row)]), index(matrix.indptr[index(row) + index(1)]))


@helper
def search(matrix: Csr, row: int, column: int) -> int:
    at, stop = matrix.indptr[row] + 0, matrix.indptr[row + 1]
    left = stop - at
    while left > 1:
        half = left >> 1
        at += half if matrix.indices[index(at + half)] <= column else 0
        left -= half
    return at if at < stop and matrix.indices[at] == column else -1


@kernel
def _find(matrix: Csr, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(rows)):
        out[at] = search(matrix, rows[at], columns[at]) if rows[at] >= 0 else -1


@kernel
def _count(keys: np.ndarray, starts: np.ndarray) -> None:
    for at in range(len(keys)):
        starts[index(keys[at] + 1)] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]


@kernel
def _group(keys: np.ndarray, order: np.ndarray, cursor: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(order)):
        key = index(keys[index(order[at])])
        out[index(cursor[key])] = order[at]
        cursor[key] += 1


@kernel
def _transpose(matrix: Csr, out: Csr, cursor: np.ndarray) -> None:
    for row in range(out.width):
        for at in span(matrix, row):
            column = index(matrix.indices[at])
            to = index(cursor[column])
            out.indices[to], out.data[to] = row, matrix.data[at]
            cursor[column] += 1


@kernel
def _merge(log: Csr, order: np.ndarray, times: np.ndarray, add: bool, out: Csr, latest: np.ndarray) -> None:
    cell, timed, running = -1, len(times) > 0, 0.0
    for row in range(len(log.indptr) - 1):
        previous = -1
        for at in span(log, row):
            source = index(order[at])
            new = log.indices[source] != previous
            if new:
                cell, previous, running = cell + 1, log.indices[source], 0.0
                out.indices[cell] = previous
            later = new or not timed or times[source] >= latest[cell]
            running += log.data[source]
            if add or later:
                out.data[cell] = running if add else log.data[source]
            if timed and later:
                latest[cell] = times[source]
        out.indptr[row + 1] = cell + 1
