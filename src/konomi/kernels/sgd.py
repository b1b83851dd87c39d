"""Stochastic gradient descent on factors, in parallel without locks.

Users and items are cut into equally many groups. In each round every user group works on a different item group,
so no two tasks share a vector, and the result is the same at any thread count (Gemulla et al. 2011).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from konomi.kernels import pool
from konomi.kernels.csr import Csr, group, span
from konomi.kernels.jit import helper, index, kernel
from konomi.kernels.noise import below
from konomi.kernels.simd import LANES, load, prefetch, splat, store, total

_RUN = 512  # entries shuffled together: so few users that their vectors stay in the fastest cache


class Side(NamedTuple):
    vectors: np.ndarray  # padded
    biases: np.ndarray


class Grid(NamedTuple):
    """A matrix's entries by (user group, item group), shuffled in short runs."""

    starts: np.ndarray  # groups x (groups + 1)
    users: np.ndarray
    items: np.ndarray
    values: np.ndarray


def n_groups(matrix: Csr, most: int) -> int:
    """As many groups as leave each task worth handing to a thread: an even number, or one."""
    return min(most, 2 * round(math.sqrt(len(matrix.data) / 200_000))) or 1


def grid(matrix: Csr, seed: int, threads: int) -> Grid:
    groups = n_groups(matrix, 32)
    user_cuts = pool.cuts(matrix.indptr, groups)
    item_cuts = pool.cuts(np.concatenate([[0], np.cumsum(matrix.column_sums())]), groups)
    item_group = np.repeat(np.arange(groups, dtype=np.int32), np.diff(item_cuts))
    entries = np.empty_like(matrix.indices), np.empty_like(matrix.indices), np.empty_like(matrix.data)
    out = Grid(np.zeros((groups, groups + 1), np.int64), *entries)
    pool.run(lambda at: _fill_grid(matrix, user_cuts, at, item_group, seed, out), range(groups), threads)
    return out


def squared_epoch(
    cells: Grid,
    users: Side,
    items: Side,
    steps: tuple[float, float, float],
    rng: np.random.Generator,
    threads: int,
) -> None:
    """One pass over (value - b_u - b_i - p·q)². `steps` holds the vectors' rate, the biases' rate and the penalty."""
    groups, (rate, bias_rate, l2) = len(cells.starts), np.array(steps, np.float32)

    def task(shift: int, at: int) -> None:
        start, stop = cells.starts[at, (at + shift) % groups :][:2]
        _squared(cells, start, stop, users, items, rate, bias_rate, l2)

    _rounds(task, groups, rng, threads)


def pairwise_epoch(
    matrix: Csr,
    users: np.ndarray,
    items: np.ndarray,
    steps: tuple[float, float],
    rng: np.random.Generator,
    threads: int,
) -> None:
    """One pass of BPR: each entry against one random item that its user lacks. `steps` holds the rate and the penalty.

    The last column of `users` is held at 1, which makes that of `items` the bias. Item groups are drawn anew for each
    pass, so that any two items can meet.
    """
    groups, (rate, l2) = n_groups(matrix, 8), np.array(steps, np.float32)
    user_cuts, seed = pool.cuts(matrix.indptr, groups), int(rng.integers(2**62))
    item_group = rng.permutation(matrix.width).astype(np.int32) % np.int32(groups)
    starts, members = group(item_group, groups)
    order = [rng.permutation(np.arange(*user_cuts[at : at + 2], dtype=np.int32)) for at in range(groups)]

    def task(shift: int, at: int) -> None:
        mine = (at + shift) % groups
        candidates = members[starts[mine] : starts[mine + 1]]
        scratch = np.full(matrix.width, -1, np.int32), np.empty((len(candidates) + 1, 2), np.int32)
        _pairwise(matrix, order[at], item_group, mine, candidates, users, items, rate, l2, seed + shift, *scratch)

    _rounds(task, groups, rng, threads)


def _rounds(task: Callable[[int, int], None], groups: int, rng: np.random.Generator, threads: int) -> None:
    """`task(shift, user group)` for every pair, one shift at a time.

    Moving vectors between cores is dear. So a thread keeps its user groups, and with shifts of one parity in a row,
    mostly its item groups too.
    """

    def share(shift: int, first: int) -> None:
        for at in range(first, groups, threads):
            task(shift, at)

    for shift in sorted(rng.permutation(groups).tolist(), key=lambda shift: shift % 2):
        pool.run(partial(share, shift), range(min(threads, groups)), threads)


@kernel
def _fill_grid(matrix: Csr, user_cuts: np.ndarray, mine: int, item_group: np.ndarray, seed: int, out: Grid) -> None:
    starts, first, last = out.starts[mine], user_cuts[mine], user_cuts[mine + 1]
    for at in range(matrix.indptr[first], matrix.indptr[last]):
        starts[item_group[matrix.indices[at]]] += 1
    starts[0] += matrix.indptr[first]
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for user in range(first, last):  # each cell fills from its end, which leaves `starts` at its start
        for at in span(matrix, user):
            cell = item_group[index(matrix.indices[at])]
            starts[cell] -= 1
            to = index(starts[cell])
            out.users[to], out.items[to], out.values[to] = user, matrix.indices[at], matrix.data[at]
    for cell in range(len(starts) - 1):
        for a in range(index(starts[cell]), index(starts[cell + 1])):
            b = a - below(seed, a, (a - index(starts[cell])) % index(_RUN) + index(1))
            out.users[a], out.users[b] = out.users[b], out.users[a]
            out.items[a], out.items[b] = out.items[b], out.items[a]
            out.values[a], out.values[b] = out.values[b], out.values[a]


@helper
def _fetch(vectors: np.ndarray, row: int) -> None:
    for column in range(0, vectors.shape[1], LANES):
        prefetch(vectors, row, column)


@helper
def _error(users: Side, user: int, items: Side, item: int, rest: float, rate: float, l2: float) -> float:
    """What the biases leave of `rest`. They take their step on the way."""
    a, b = users.biases[index(user)], items.biases[index(item)]
    error = rest - a - b
    users.biases[index(user)], items.biases[index(item)] = a + rate * (error - l2 * a), b + rate * (error - l2 * b)
    return error


@helper
def _move(p: np.ndarray, user: int, q: np.ndarray, item: int, column: int, keep: Any, step: Any) -> None:
    a, b = load(p, user, column), load(q, item, column)
    store(p, user, column, keep * a + step * b)
    store(q, item, column, keep * b + step * a)


@kernel
def _squared(
    cells: Grid, start: int, stop: int, users: Side, items: Side, rate: float, bias_rate: float, l2: float
) -> None:
    p, q, keep, at = users.vectors, items.vectors, splat(1 - rate * l2), start
    while at < stop:
        # A step mostly waits for its dot product. Two that share no vector can wait together, with the same result.
        following = min(at + 1, stop - 1)
        u, i, v, j = cells.users[at], cells.items[at], cells.users[following], cells.items[following]
        first = second = splat(0)
        for column in range(0, p.shape[1], LANES):
            first += load(p, u, column) * load(q, i, column)
            second += load(p, v, column) * load(q, j, column)
        both = u != v and i != j
        step = splat(rate * _error(users, u, items, i, cells.values[at] - total(first), bias_rate, l2))
        if both:
            other = splat(rate * _error(users, v, items, j, cells.values[following] - total(second), bias_rate, l2))
            for column in range(0, p.shape[1], LANES):
                _move(p, u, q, i, column, keep, step)
                _move(p, v, q, j, column, keep, other)
        else:
            for column in range(0, p.shape[1], LANES):
                _move(p, u, q, i, column, keep, step)
        at += 1 + both


@kernel
def _pairwise(
    matrix: Csr,
    order: np.ndarray,
    item_group: np.ndarray,
    mine: int,
    candidates: np.ndarray,
    p: np.ndarray,
    q: np.ndarray,
    rate: float,
    l2: float,
    seed: int,
    owner: np.ndarray,
    pairs: np.ndarray,
) -> None:
    keep = splat(1 - rate * l2)
    for user in order:
        n_pairs, draw = 0, np.int64(user) << 32
        for at in span(matrix, user):
            pairs[index(n_pairs), 0] = matrix.indices[at]
            n_pairs += item_group[index(matrix.indices[at])] == mine
        if n_pairs == len(candidates):
            continue
        for pair in range(n_pairs):
            owner[pairs[pair, 0]] = user
        for pair in range(n_pairs):
            other = pairs[pair, 0]
            while owner[other] == user:
                other, draw = candidates[below(seed, draw, len(candidates))], draw + 1
            pairs[pair, 1] = other
        for pair in range(n_pairs):
            liked, other = pairs[pair, 0], pairs[pair, 1]
            ahead = min(pair + 2, n_pairs - 1)
            _fetch(q, pairs[ahead, 0])
            _fetch(q, pairs[ahead, 1])
            margin = splat(0)
            for column in range(0, p.shape[1], LANES):
                margin += load(p, user, column) * (load(q, liked, column) - load(q, other, column))
            step = splat(rate / (np.float32(1) + math.exp(total(margin))))
            for column in range(0, p.shape[1], LANES):
                a, b, c = load(p, user, column), load(q, liked, column), load(q, other, column)
                store(p, user, column, keep * a + step * (b - c))
                store(q, liked, column, keep * b + step * a)
                store(q, other, column, keep * c - step * a)
            p[user, -1] = 1
