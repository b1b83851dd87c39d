"""Nearest sessions and their items. Sums are kept in hash tables, so no cost grows with the log or the catalogue."""

from typing import NamedTuple

import numpy as np

from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, index, kernel, plain
from konomi.kernels.topk import Top, offer, settle


class _Sums(NamedTuple):
    """Sums by key, in the order that the keys first came."""

    slots: np.ndarray  # int32, a power of two of them: a position in the other arrays, or -1
    homes: np.ndarray  # int32: each key's slot
    keys: np.ndarray  # int32
    values: np.ndarray  # float32

    @classmethod
    def empty(cls, most: int) -> "_Sums":
        slots = np.full(2 << most.bit_length(), -1, np.int32)
        return cls(slots, np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.float32))


def nearest(history: Csr, users: np.ndarray, holders: Csr, owners: np.ndarray, k: int) -> tuple[Csr, np.ndarray]:
    """Per row, the k largest cells of history @ holders, best first, leaving out sessions that its user owns.

    With them comes, per cell, the first item of the row that the session holds. Of equal cells, those met first win.
    """
    reach = history.row_sums(holders.indptr[history.indices + 1] - holders.indptr[history.indices])
    most = max(int(reach.max(initial=0)), 1)
    top, sums = Top.empty(history.height, min(k, most)), _Sums.empty(most)
    shared, scratch = np.empty_like(top.columns), np.empty(most, np.int32)
    _nearest(
        history, plain(users, np.int32), holders, owners, sums, scratch, np.arange(most, dtype=np.int32), top, shared
    )
    return top.sparse(holders.width), shared[top.columns >= 0]


def votes(neighbors: Csr, shared: np.ndarray, sessions: Csr, order: np.ndarray, lag: float, window: int) -> Csr:
    """Per row and item, the sum over its neighbours of their value times exp(-steps from the shared item / lag).

    `sessions` has ascending items and holds their steps. `order` sorts each session's entries by step, and only the
    `window` entries on either side of the shared item get votes.
    """
    lengths = sessions.indptr[neighbors.indices + 1] - sessions.indptr[neighbors.indices]
    room = np.minimum(neighbors.row_sums(np.minimum(lengths, 2 * window + 1)), sessions.width)
    size = int(room.sum())
    out = Csr(np.zeros_like(neighbors.indptr), np.empty(size, np.int32), np.empty(size, np.float32), sessions.width)
    anchors = sessions.find(neighbors.indices, shared)
    _votes(neighbors, anchors, sessions, order, np.float32(lag), window, _Sums.empty(int(room.max(initial=0))), out)
    return Csr(out.indptr, out.indices[: out.indptr[-1]], out.data[: out.indptr[-1]], sessions.width)


@helper
def _add(sums: _Sums, size: int, key: int, value: float) -> int:
    """Add to a key's sum, and return how many keys there now are."""
    mask = index(len(sums.slots) - 1)
    slot = (index(key) * index(0x9E3779B97F4A7C15) >> index(32)) & mask  # Fibonacci hashing
    while sums.slots[slot] >= 0 and sums.keys[index(sums.slots[slot])] != key:
        slot = (slot + index(1)) & mask
    if sums.slots[slot] >= 0:
        sums.values[index(sums.slots[slot])] += value
        return size
    sums.slots[slot], sums.homes[size], sums.keys[size], sums.values[size] = size, slot, key, value
    return size + 1


@kernel
def _nearest(
    history: Csr,
    users: np.ndarray,
    holders: Csr,
    owners: np.ndarray,
    sums: _Sums,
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
                size = _add(sums, size, holders.indices[to], history.data[at] * holders.data[to])
            for new in range(before, size):
                met_at[new] = item
        for found in range(size):
            sums.slots[sums.homes[found]] = -1
            if sums.values[found] > bar and owners[sums.keys[found]] != users[row]:
                bar = max(offer(top, row, np.int32(found), sums.values[found], ties), np.float32(0))
        settle(top, row, ties)
        for pick in range(top.lengths[row]):
            found = top.columns[row, pick]
            top.columns[row, pick], shared[row, pick] = sums.keys[found], met_at[found]


@kernel
def _votes(
    neighbors: Csr,
    anchors: np.ndarray,
    sessions: Csr,
    order: np.ndarray,
    lag: float,
    window: int,
    sums: _Sums,
    out: Csr,
) -> None:
    steps = sessions.data
    for row in range(len(out.indptr) - 1):
        size = 0
        for at in span(neighbors, row):
            if anchors[at] < 0:  # only a damaged file lists a session under an item that it lacks
                continue
            start, stop = sessions.indptr[neighbors.indices[at]] + 0, sessions.indptr[neighbors.indices[at] + 1] + 0
            step = steps[anchors[at]]
            centre = start + int(min(max(step, 0), stop - start))
            for place in range(max(centre - window, start), min(centre + window + 1, stop)):
                entry = index(order[place])
                size = _add(
                    sums, size, sessions.indices[entry], neighbors.data[at] * np.exp(-abs(steps[entry] - step) / lag)
                )
        for found in range(size):
            sums.slots[sums.homes[found]] = -1
            out.indices[out.indptr[row] + found] = sums.keys[found]
            out.data[out.indptr[row] + found] = sums.values[found]
        out.indptr[row + 1] = out.indptr[row] + size
