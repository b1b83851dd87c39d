"""From each row's best candidates to its list, under rules that depend on what is already in it."""

from typing import NamedTuple

import numpy as np

from konomi.kernels.csr import Csr, span
from konomi.kernels.jit import helper, kernel
from konomi.kernels.topk import Top

PAGE = 10  # places
MOST_ALIKE = 4  # on one page: an item and those named like it
SAME_FAMILY = 1 / 3  # the cosine of two names from which they are alike
REACH = 100  # each place goes to one of this many best candidates that the caps allow
MEMORY = 30  # for diversity, a candidate is compared with this many of the latest picks
_GONE = -1


class Limits(NamedTuple):
    """A matrix with no rows turns its rule off. Columns ascend."""

    labels: Csr  # items x labels; each entry holds how many items with that label a list may have
    names: Csr  # items x words, unit rows
    traits: Csr  # items x traits, rows of at most unit length
    diversity: float


class _Scratch(NamedTuple):
    state: np.ndarray  # per candidate: _GONE, or the last page that has no room for it, counted from 1
    nearest: np.ndarray  # per candidate: its highest likeness to a pick
    compared: np.ndarray  # per candidate: how many picks that covers
    used: np.ndarray  # per label
    alike: np.ndarray  # per place on this page: how many others on it are named like it


def arrange(pool: Top, own: np.ndarray, limits: Limits, k: int) -> tuple[Top, np.ndarray, np.ndarray]:
    """Lists of k from `pool`, whose first `own` candidates in each row all come before the others.

    Also returns how many of each list are of those, and whether a larger pool could change it. A list is the start of
    every longer one.
    """
    rows, size = pool.columns.shape
    lists, kept, starved = Top.empty(rows, k), np.zeros(rows, np.int32), np.zeros(rows, bool)
    state, compared, used, alike = (np.zeros(n, np.int32) for n in (size, size, limits.labels.width, PAGE))
    _arrange(pool, own, limits, _Scratch(state, np.zeros(size), compared, used, alike), lists, kept, starved)
    return lists, kept, starved


def mean_likeness(lists: np.ndarray, traits: Csr) -> np.ndarray:
    """Per list, the mean dot product over its pairs of items; 1 without a pair. An item past `traits` has none."""
    out = np.ones(len(lists))
    _mean_likeness(np.array(lists, np.int32), traits, np.zeros(traits.width), out)
    return out


@kernel
def _dot(matrix: Csr, one: int, other: int) -> float:
    at, to, total = matrix.indptr[one] + 0, matrix.indptr[other] + 0, 0.0
    while at < matrix.indptr[one + 1] and to < matrix.indptr[other + 1]:
        if matrix.indices[at] < matrix.indices[to]:
            at += 1
        elif matrix.indices[at] > matrix.indices[to]:
            to += 1
        else:
            total += matrix.data[at] * matrix.data[to]
            at, to = at + 1, to + 1
    return total


@helper
def _capped(labels: Csr, item: int, used: np.ndarray) -> bool:
    if len(labels.indptr) > 1:
        for at in span(labels, item):
            if used[labels.indices[at]] >= labels.data[at]:
                return True
    return False


@helper
def _crowds(names: Csr, item: int, page: np.ndarray, alike: np.ndarray) -> bool:
    """Whether it would give any item on the page, itself included, too many that are named like it."""
    if len(names.indptr) == 1 or len(page) < MOST_ALIKE:
        return False
    mine = 1
    for at in range(len(page)):
        if _dot(names, item, page[at]) >= SAME_FAMILY:
            mine += 1
            if mine > MOST_ALIKE or alike[at] + 1 >= MOST_ALIKE:
                return True
    return False


@kernel
def _next(pool: Top, row: int, first: int, own: int, picks: np.ndarray, limits: Limits, work: _Scratch) -> tuple:
    """The candidate for the next place, or -1; and whether the search ran to the end of the pool."""
    items, scores, size, weight = pool.columns[row], pool.scores[row], pool.lengths[row], limits.diversity
    page, number = picks[len(picks) // PAGE * PAGE :], len(picks) // PAGE + 1
    best, spare, best_value, seen = -1, -1, -np.inf, 0
    for at in range(first, size):
        if seen == REACH or (at == own and spare >= 0):
            return best if best >= 0 else spare, False
        if work.state[at] == _GONE or _capped(limits.labels, items[at], work.used):
            work.state[at] = _GONE
            continue
        spare, seen = spare if spare >= 0 else at, seen + 1
        start, stop = (0, own) if at < own else (own, size + 0)
        lowest = scores[min(start + REACH, stop) - 1]
        merit = (1 - weight) * (scores[at] - lowest) / max(scores[start] - lowest, 1e-30)
        if work.state[at] == number or merit - weight * work.nearest[at] <= best_value:
            continue
        if _crowds(limits.names, items[at], page, work.alike):
            work.state[at] = number
            continue
        if weight == 0:
            return at, False
        for earlier in range(max(work.compared[at], len(picks) - MEMORY), len(picks)):
            work.nearest[at] = max(work.nearest[at], _dot(limits.traits, items[at], picks[earlier]))
        work.compared[at] = len(picks)
        if merit - weight * work.nearest[at] > best_value:
            best, best_value = at, merit - weight * work.nearest[at]
    return best if best >= 0 else spare, True


@kernel
def _arrange(
    pool: Top, own: np.ndarray, limits: Limits, work: _Scratch, lists: Top, kept: np.ndarray, starved: np.ndarray
) -> None:
    labels, names = limits.labels, limits.names
    for row in range(len(own)):
        picks, scores, first = lists.columns[row], lists.scores[row], 0
        for at in range(pool.lengths[row]):
            work.state[at], work.nearest[at], work.compared[at] = 0, 0, 0
        for place in range(len(picks)):
            while first < pool.lengths[row] and work.state[first] == _GONE:
                first += 1
            at, ran_out = _next(pool, row, first, own[row] + 0, picks[:place], limits, work)
            starved[row] |= ran_out and pool.lengths[row] == len(work.state)
            if at < 0:
                break
            item, work.state[at] = pool.columns[row, at], _GONE
            # An item that had to wait takes the score of the one before it, so that scores never rise down a list.
            picks[place] = item
            scores[place] = min(pool.scores[row, at], scores[place - 1]) if place else pool.scores[row, at]
            lists.lengths[row] += 1
            if at < own[row]:
                kept[row] += 1
            if len(labels.indptr) > 1:
                for to in span(labels, item):
                    work.used[labels.indices[to]] += 1
            work.alike[place % PAGE] = 0
            for other in range(place // PAGE * PAGE, place):
                if len(names.indptr) > 1 and _dot(names, item, picks[other]) >= SAME_FAMILY:
                    work.alike[other % PAGE] += 1
                    work.alike[place % PAGE] += 1
        if len(labels.indptr) > 1:
            for place in range(lists.lengths[row]):
                for to in span(labels, picks[place]):
                    work.used[labels.indices[to]] = 0


@kernel
def _mean_likeness(lists: np.ndarray, traits: Csr, sums: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(lists)):
        total, size = 0.0, 0
        for item in lists[row]:
            if item >= 0:
                size += 1
            if 0 <= item < len(traits.indptr) - 1:
                for at in span(traits, item):
                    total += sums[traits.indices[at]] * traits.data[at]
                    sums[traits.indices[at]] += traits.data[at]
        for item in lists[row]:
            if 0 <= item < len(traits.indptr) - 1:
                for at in span(traits, item):
                    sums[traits.indices[at]] = 0
        if size > 1:
            out[row] = total / (size * (size - 1) / 2)
