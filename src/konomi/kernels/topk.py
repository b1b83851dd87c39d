"""The best k of each row, from dense scores, sparse scores, or one order that all rows share."""

from typing import NamedTuple

import numpy as np

from konomi.kernels import scratch
from konomi.kernels.csr import Csr, search, span
from konomi.kernels.jit import helper, index, kernel, plain
from konomi.kernels.simd import LANES, load, reaches, splat

LOWEST = np.finfo(np.float32).min  # so that neither -inf nor NaN is ever picked


class Top(NamedTuple):
    """Each row's picks, best first. Past a row's length, columns are -1."""

    columns: np.ndarray  # int32, rows x k
    scores: np.ndarray  # float32, rows x k
    lengths: np.ndarray  # int32 per row

    @classmethod
    def empty(cls, rows: int, k: int) -> "Top":
        columns = np.empty((rows, k), np.int32)
        columns.fill(-1)
        return cls(columns, np.zeros((rows, k), np.float32), np.zeros(rows, np.int32))

    def sparse(self, width: int) -> Csr:
        filled = self.columns >= 0
        return Csr.of(self.lengths, self.columns[filled], self.scores[filled], width)


def choose(scores: np.ndarray | Csr, k: int, banned: Csr, allowed: np.ndarray, ties: np.ndarray) -> Top:
    """Each row's best k among the `allowed` columns, without its `banned` cells. 1-D scores serve all rows."""
    top = Top.empty(banned.height, k)
    if isinstance(scores, Csr):
        _from_sparse(scores, banned, allowed, ties, top)
    elif scores.ndim == 2:
        _from_dense(plain(scores, np.float32), banned, allowed, ties, top)
    else:
        chart = choose(
            scores[None], min(k + int(banned.lengths.max(initial=0)), len(scores)), Csr.empty(1), allowed, ties
        )
        follow(chart.columns[0, : chart.lengths[0]], scores, allowed, banned, top)
    return top


def follow(order: np.ndarray, scores: np.ndarray, allowed: np.ndarray, banned: Csr, top: Top) -> None:
    """Continue each short row with the `allowed` columns of `order`, at their `scores` but below its last."""
    head = order[leading(order, allowed, top.columns.shape[1] + int(banned.lengths.max(initial=0)))]
    _follow(head, plain(scores[head], np.float32), banned, scratch.slots(len(allowed)), top)


def from_groups(scores: Csr, groups: Csr, k: int, banned: Csr, allowed: np.ndarray, ties: np.ndarray) -> Top:
    """`choose`, where `scores` has a column for each row of `groups`: columns that score alike, in order of `ties`."""
    top = Top.empty(scores.height, k)
    _from_groups(scores, groups, banned, allowed, ties, top)
    return top


def leading(order: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """Where the first `most` allowed columns stand in `order`."""
    places = np.empty(min(most, len(order)), np.int32)
    return places[: _leading(order, allowed, places)]


def descending(scores: np.ndarray) -> np.ndarray:
    """The int32 columns whose score can be picked, best first, and the lower of two equal ones first.

    Scores and columns are sorted as one integer, which is several times as fast as a stable argsort.
    """
    columns = np.flatnonzero(scores >= LOWEST)
    bits = (0 - scores[columns].astype(np.float32)).view(np.int32)
    rising = np.where(bits < 0, bits ^ np.int32(2**31 - 1), bits)  # the bits of negative floats run backwards
    return np.sort(rising.astype(np.int64) << 32 | columns).astype(np.int32)


# While a row is being filled, its picks form a heap with the worst at the root. Of equal scores, the column with the
# lower `ties` value is the better.


@helper
def _worse(score: float, column: int, other_score: float, other: int, ties: np.ndarray) -> bool:
    return score < other_score or (score == other_score and ties[column] > ties[other])


@kernel
def _sink(top: Top, row: int, at: int, size: int, column: int, score: float, ties: np.ndarray) -> None:
    columns, scores = top.columns[row], top.scores[row]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(scores[child + 1], columns[child + 1], scores[child], columns[child], ties):
            child += 1
        if not _worse(scores[child], columns[child], score, column, ties):
            break
        columns[at], scores[at] = columns[child], scores[child]
        at = child
    columns[at], scores[at] = column, score


@kernel
def _heapify(top: Top, row: int, ties: np.ndarray) -> None:
    size = np.int64(top.lengths[row])
    for at in range(size // 2 - 1, -1, -1):
        _sink(top, row, at, size, top.columns[row, at], top.scores[row, at], ties)


@kernel
def offer(top: Top, row: int, column: int, score: float, ties: np.ndarray) -> float:
    """Keep the column if it is among the best so far. Returns the score that the next one has to reach."""
    k, size = top.columns.shape[1], top.lengths[row]
    if size < k:
        top.columns[row, size], top.scores[row, size] = column, score
        top.lengths[row] += 1
        if size + 1 < k:
            return LOWEST  # type: ignore[return-value]
        _heapify(top, row, ties)
    elif _worse(top.scores[row, 0], top.columns[row, 0], score, column, ties):
        _sink(top, row, np.int64(0), k, column, score, ties)
    return top.scores[row, 0]


@kernel
def settle(top: Top, row: int, ties: np.ndarray) -> None:
    """Put a row's picks in order."""
    _heapify(top, row, ties)
    for last in range(top.lengths[row] - 1, 0, -1):
        column, score = top.columns[row, last], top.scores[row, last]
        top.columns[row, last], top.scores[row, last] = top.columns[row, 0], top.scores[row, 0]
        _sink(top, row, np.int64(0), last, column, score, ties)


@kernel
def _from_dense(scores: np.ndarray, banned: Csr, allowed: np.ndarray, ties: np.ndarray, top: Top) -> None:
    width = scores.shape[1]
    for row in range(len(scores)):
        bar, start, ban, last_ban = LOWEST, 0, banned.indptr[row] + 0, banned.indptr[row + 1]
        while start < width:
            lanes = splat(bar)
            while start + LANES <= width and not reaches(load(scores, row, start), lanes):
                start += LANES
            for column in range(index(start), index(min(start + LANES, width))):
                if scores[row, column] >= bar and allowed[column]:
                    while ban < last_ban and banned.indices[ban] < np.int32(column):
                        ban += 1
                    if ban == last_ban or banned.indices[ban] != np.int32(column):
                        bar = offer(top, row, np.int32(column), scores[row, column], ties)
            start += LANES
        settle(top, row, ties)


@kernel
def _from_sparse(scores: Csr, banned: Csr, allowed: np.ndarray, ties: np.ndarray, top: Top) -> None:
    for row in range(len(top.lengths)):
        bar = LOWEST
        for at in span(scores, row):
            column = scores.indices[at]
            if scores.data[at] >= bar and allowed[column] and search(banned, row, column) < 0:
                bar = offer(top, row, column, scores.data[at], ties)
        settle(top, row, ties)


@kernel
def _from_groups(scores: Csr, groups: Csr, banned: Csr, allowed: np.ndarray, ties: np.ndarray, top: Top) -> None:
    for row in range(len(top.lengths)):
        bar = LOWEST
        for at in span(scores, row):
            score, left = scores.data[at], top.columns.shape[1]
            for to in span(groups, scores.indices[at]):
                if not (left and score >= bar):
                    break
                if allowed[groups.indices[to]] and search(banned, row, groups.indices[to]) < 0:
                    bar, left = offer(top, row, groups.indices[to], score, ties), left - 1
        settle(top, row, ties)


@kernel
def _leading(order: np.ndarray, allowed: np.ndarray, places: np.ndarray) -> int:
    size = 0
    for at in range(len(order)):
        if size == len(places):
            break
        if allowed[index(order[at])]:
            places[size] = at
            size += 1
    return size


@kernel
def _follow(order: np.ndarray, scores: np.ndarray, banned: Csr, slots: np.ndarray, top: Top) -> None:
    k = top.columns.shape[1]
    for row in range(len(top.lengths)):
        before = size = top.lengths[row] + 0
        last = top.scores[row, size - 1] if size else np.float32(np.inf)
        ceiling = last - abs(last) * 1e-6 - 1e-30 if size else np.inf
        for at in range(before):
            slots[top.columns[row, at]] = at
        for at in range(len(order)):
            if size == k:
                break
            if slots[order[at]] < 0 and search(banned, row, order[at]) < 0:
                top.columns[row, size], top.scores[row, size] = order[at], min(scores[at], ceiling)
                size += 1
        for at in range(before):
            slots[top.columns[row, at]] = -1
        top.lengths[row] = size
