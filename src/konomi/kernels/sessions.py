"""Nearest sessions and their items. No cost grows with the log or the catalogue."""

import numpy as np

from konomi.kernels import scratch
from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel, plain
from konomi.kernels.simd import prefetch
from konomi.kernels.topk import Top, offer, settle


def nearest(history: Csr, users: np.ndarray, holders: Csr, owners: np.ndarray, k: int) -> tuple[Csr, np.ndarray]:
    """Per row, the k largest cells of history @ holders, best first, leaving out sessions that its user owns.

    With them comes, per cell, the first item of the row that the session holds. Of equal cells, those met first win.
    """
    reach = history.row_sums(holders.indptr[history.indices + 1] - holders.indptr[history.indices])
    most = max(int(reach.max(initial=0)), 1)
    top, met = Top.empty(history.height, min(k, most)), Csr(history.indptr, *scratch.cells(most), 0)
    shared, met_at, slots = np.empty_like(top.columns), np.empty(most, np.int32), scratch.slots(holders.width)
    _nearest(history, plain(users, np.int32), holders, owners, slots, met, met_at, scratch.counting(most), top, shared)
    return top.sparse(holders.width), shared[top.columns >= 0]


def votes(neighbors: Csr, shared: np.ndarray, sessions: Csr, order: np.ndarray, lag: float, window: int) -> Csr:
    """Per row and item, the sum over its neighbours of their value times exp(-steps from the shared item / lag).

    `sessions` has ascending items and holds their steps. `order` sorts each session's entries by step, and only the
    `window` entries on either side of the shared item get votes.
    """
    lengths = sessions.indptr[neighbors.indices + 1] - sessions.indptr[neighbors.indices]
    size = int(np.minimum(neighbors.row_sums(np.minimum(lengths, 2 * window + 1)), sessions.width).sum()) + 1
    out = Csr(
        np.zeros(len(neighbors.indptr), np.int32), np.empty(size, np.int32), np.empty(size, np.float32), sessions.width
    )
    anchors = sessions.find(neighbors.indices, shared)
    decay = np.exp(np.arange(4 * window + 1, dtype=np.float32) / np.float32(-2 * lag))  # by half steps
    _votes(neighbors, anchors, sessions, order, np.float32(lag), window, decay, scratch.sums(sessions.width), out)
    return Csr(out.indptr, out.indices[: out.indptr[-1]], out.data[: out.indptr[-1]], sessions.width)


@helper
def _add(slots: np.ndarray, met: Csr, size: int, key: int, value: float) -> int:
    """Add to a key's sum among the first `size` entries of `met`, and return how many there now are."""
    if slots[index(key)] >= 0:
        met.data[index(slots[index(key)])] += value
        return size
    slots[index(key)], met.indices[size], met.data[size] = size, key, value
    return size + 1


@kernel
def _nearest(
    history: Csr,
    users: np.ndarray,
    holders: Csr,
    owners: np.ndarray,
    slots: np.ndarray,
    met: Csr,
    met_at: np.ndarray,
    ties: np.ndarray,
    top: Top,
    shared: np.ndarray,
) -> None:
    for row in range(len(users)):
        size, bar = 0, np.float32(0)
        for at in span(history, row):
            item, before = history.indices[at], size
            for to in span(holders, item):
                size = _add(slots, met, size, holders.indices[to], history.data[at] * holders.data[to])
            for new in range(before, size):
                met_at[new] = item
        for found in range(size):
            slots[met.indices[found]] = -1
            if met.data[found] > bar and owners[met.indices[found]] != users[row]:
                bar = max(offer(top, row, np.int32(found), met.data[found], ties), np.float32(0))
        settle(top, row, ties)
        for pick in range(top.lengths[row]):
            found = top.columns[row, pick]
            top.columns[row, pick], shared[row, pick] = met.indices[found], met_at[found]


@kernel
def _votes(
    neighbors: Csr,
    anchors: np.ndarray,
    sessions: Csr,
    order: np.ndarray,
    lag: float,
    window: int,
    decay: np.ndarray,
    sums: np.ndarray,
    out: Csr,
) -> None:
    steps, size = sessions.data, 0
    for row in range(len(out.indptr) - 1):
        for at in span(neighbors, row):
            _fetch(sessions, order, neighbors.indices[min(at + index(2), index(len(anchors) - 1))])
            if anchors[at] < 0:  # only a damaged file lists a session under an item that it lacks
                continue
            start, stop = sessions.indptr[neighbors.indices[at]] + 0, sessions.indptr[neighbors.indices[at] + 1] + 0
            step, similarity = steps[anchors[at]], neighbors.data[at]
            centre = start + int(min(max(step, 0), stop - start))
            for place in range(index(max(centre - window, start)), index(min(centre + window + 1, stop))):
                entry = index(order[place])
                gap, item = abs(steps[entry] - step), index(sessions.indices[entry])
                vote = similarity * (decay[index(2 * gap)] if 2 * gap < len(decay) else np.exp(-gap / lag))
                if vote > 0:
                    out.indices[index(size)] = item
                    size += sums[item] == 0
                    sums[item] += vote
        for at in range(out.indptr[row], size):
            out.data[at], sums[out.indices[at]] = sums[out.indices[at]], 0
        out.indptr[row + 1] = size


@helper
def _fetch(sessions: Csr, order: np.ndarray, session: int) -> None:
    """Ask for the start of a session that will be needed soon."""
    for at in range(sessions.indptr[session], min(sessions.indptr[session + 1], sessions.indptr[session] + 160), 16):
        prefetch(order, at)
        prefetch(sessions.indices, at)
        prefetch(sessions.data, at)
