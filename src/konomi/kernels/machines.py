"""Stochastic gradient descent for factorisation machines (Rendle 2010).

As in `sgd`, users and items are cut into groups, and the tasks of a round share none. They would share attributes, so
each group learns on a copy of those, and the copies are averaged after each round. Each feature has its own AdaGrad
step, since a genre is met thousands of times as often as an id.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from konomi.kernels import pool, sgd
from konomi.kernels.csr import Csr, group, search, span
from konomi.kernels.jit import helper, index, kernel
from konomi.kernels.noise import below
from konomi.kernels.simd import LANES, load, padded, prefetch, splat, store, total

_USER, _LIKED, _OTHER, _FIRST, _SECOND = range(5)  # rows of the scratch array
# Columns of `Machine.scalars`: the squares are AdaGrad's sums, and the steps are those since the last averaging.
_WEIGHT, _WEIGHT_SQUARES, _VECTOR_SQUARES, _STEPS = range(4)
_PARTS = 4  # of each pass: otherwise a user's steps come in one run per item group, and lists are a little worse


class Machine(NamedTuple):
    """Features are numbered: users, items, attributes, and then the attributes again for each further group."""

    vectors: np.ndarray  # features x factors, padded
    scalars: np.ndarray  # padded, so that no two threads write to one cache line
    user_features: Csr
    item_features: Csr
    rate: np.float32
    l2: np.float32
    groups: int

    @classmethod
    def of(cls, vectors: np.ndarray, users: Csr, items: Csr, rate: float, l2: float, groups: int) -> "Machine":
        """From the first vectors of users, items and attributes, in that order."""
        attributes = vectors[users.height + items.height :]
        vectors = padded(np.vstack([vectors, *[attributes] * (groups - 1)]))
        scalars = padded(np.broadcast_to(np.array([0, 1, 1, 0], np.float32), (len(vectors), 4)))
        return cls(vectors, scalars, users, items, np.float32(rate), np.float32(l2), groups)

    @property
    def weights(self) -> np.ndarray:
        return self.scalars[:, _WEIGHT]

    @property
    def n_ids(self) -> int:
        return self.user_features.height + self.item_features.height


def n_groups(matrix: Csr) -> int:
    return sgd.n_groups(matrix, 8)


def epoch(model: Machine, matrix: Csr, negatives: np.ndarray, rng: np.random.Generator, threads: int) -> None:
    """One pass over the entries: the squared loss, or with items to draw `negatives` from, the pairwise one.

    Item groups are drawn anew for each pass, so that any two items can meet.
    """
    groups, users, seed = model.groups, matrix.rows, int(rng.integers(2**62))
    user_cuts = pool.cuts(matrix.indptr, groups)
    item_group = rng.permutation(matrix.width).astype(np.int32) % np.int32(groups)
    rivals = [negatives[item_group[negatives] == at] for at in range(groups)]
    grouped = model._replace(
        user_features=_on_copies(model, model.user_features, np.repeat(np.arange(groups), np.diff(user_cuts))),
        item_features=_on_copies(model, model.item_features, item_group),
    )

    def shuffled(at: int) -> list[np.ndarray]:
        """A user group's entries in random order, by item group."""
        start, stop = matrix.indptr[user_cuts[at : at + 2]].tolist()
        order, keys = np.arange(stop - start, dtype=np.int32), item_group[matrix.indices[start:stop]]
        np.random.default_rng([seed, at]).shuffle(order)
        if len(negatives) and matrix.lengths.max() >= min(
            map(len, rivals)
        ):  # a user who has a whole group has no rival
            cells = (users[start:stop] - user_cuts[at]) * groups + keys
            order = order[(np.bincount(cells)[cells] < np.array([len(each) for each in rivals])[keys])[order]]
        starts, order = group(keys, groups, order)
        return np.split(order + np.int32(start), starts[1:-1])

    def task(part: int, shift: int, at: int) -> None:
        mine, work = (at + shift) % groups, padded(np.zeros((5, model.vectors.shape[1])))
        if len(order := np.array_split(cells[at][mine], _PARTS)[part]):
            _descend(grouped, matrix, users, order, rivals[mine], seed + int(order[0]), work)

    cells = pool.run(shuffled, range(groups), threads)
    for part in range(_PARTS):
        for shift in rng.permutation(groups).tolist():
            pool.run(partial(task, part, shift), range(groups), threads)
            _average(model)


def _on_copies(model: Machine, features: Csr, row_groups: np.ndarray) -> Csr:
    """The features, with each row's attributes moved to its group's copy."""
    offsets = np.repeat(row_groups * (features.width - model.n_ids), features.lengths).astype(np.int32)
    return features._replace(indices=np.where(features.indices < model.n_ids, 0, offsets) + features.indices)


def _copies(model: Machine, table: np.ndarray) -> np.ndarray:
    """groups x attributes x columns."""
    return table[model.n_ids :].reshape(model.groups, model.user_features.width - model.n_ids, table.shape[1])


def _average(model: Machine) -> None:
    """Set an attribute's copies to their mean, weighted by their steps: a rare one keeps all that it learned."""
    vectors, scalars = _copies(model, model.vectors), _copies(model, model.scalars)
    steps = scalars[..., _STEPS] + np.float32(1e-9)
    for copies in vectors, scalars:
        copies[:] = np.einsum("ga,gac->ac", steps / steps.sum(axis=0), copies)
    scalars[..., _STEPS] = 0


@helper
def _gather(model: Machine, features: Csr, row: int, work: np.ndarray, to: int) -> float:
    """Sum one side's vectors into `work[to]`. Returns its linear part plus the pairs within it."""
    linear, pairs = np.float32(0), splat(0)
    for at in span(features, row):
        linear += model.scalars[index(features.indices[at]), _WEIGHT] * features.data[at]
    for column in range(0, work.shape[1], LANES):
        sums = splat(0)
        for at in span(features, row):
            term = splat(features.data[at]) * load(model.vectors, features.indices[at], column)
            pairs += sums * term
            sums += term
        store(work, to, column, sums)
    return linear + total(pairs)


@helper
def _fetch(model: Machine, features: Csr, later: int, sooner: int) -> None:
    prefetch(features.indptr, later)
    if features.indptr[sooner] < features.indptr[sooner + 1]:
        feature = features.indices[features.indptr[sooner]]
        prefetch(model.scalars, feature, 0)
        for column in range(0, model.vectors.shape[1], LANES):
            prefetch(model.vectors, feature, column)


@kernel
def _step(model: Machine, features: Csr, row: int, error: float, within: float, work: np.ndarray, pull: int) -> None:
    """Move one side's features. A vector's slope is x (work[pull] - within x v); a weight's is within x."""
    for at in span(features, row):
        feature, x = index(features.indices[at]), features.data[at]
        slope = error * x * within - model.l2 * model.scalars[feature, _WEIGHT]
        model.scalars[feature, _WEIGHT_SQUARES] += slope * slope
        model.scalars[feature, _WEIGHT] += model.rate * slope / math.sqrt(model.scalars[feature, _WEIGHT_SQUARES])
        towards, back = splat(error * x), splat(error * x * x * within + model.l2)
        squares = splat(0)
        for column in range(0, work.shape[1], LANES):
            slopes = towards * load(work, pull, column) - back * load(model.vectors, feature, column)
            squares += slopes * slopes
        # The sum counts the step being taken, which bounds it. Otherwise large attributes can make a fit diverge.
        model.scalars[feature, _VECTOR_SQUARES] += total(squares) / np.float32(max(work.shape[1], 1))
        model.scalars[feature, _STEPS] += np.float32(1)
        rate = splat(model.rate / math.sqrt(model.scalars[feature, _VECTOR_SQUARES]))
        for column in range(0, work.shape[1], LANES):
            vector = load(model.vectors, feature, column)
            store(model.vectors, feature, column, vector + rate * (towards * load(work, pull, column) - back * vector))


@kernel
def _descend(
    model: Machine,
    matrix: Csr,
    users: np.ndarray,
    order: np.ndarray,
    negatives: np.ndarray,
    seed: int,
    work: np.ndarray,
) -> None:
    """A step for each entry in `order`. `users` holds each entry's row, and every one of them lacks some negative."""
    one, draw, ranking = np.float32(1), 0, len(negatives) > 0
    for step in range(len(order)):
        # Rows come in random order, so each would wait on memory. An id is the first feature of its side.
        far, near, at = order[min(step + 12, len(order) - 1)], order[min(step + 6, len(order) - 1)], order[step]
        prefetch(users, far)
        prefetch(matrix.indices, far)
        prefetch(matrix.data, far)
        _fetch(model, model.user_features, users[near], users[order[min(step + 3, len(order) - 1)]])
        _fetch(model, model.item_features, matrix.indices[near], matrix.indices[order[min(step + 3, len(order) - 1)]])
        user, item, other = users[at], matrix.indices[at], matrix.indices[at]
        estimate = _gather(model, model.user_features, user, work, _USER)
        liked = _gather(model, model.item_features, item, work, _LIKED)
        if ranking:
            while search(matrix, user, other) >= 0:
                other, draw = negatives[below(seed, draw, len(negatives))], draw + 1
            estimate = -_gather(model, model.item_features, other, work, _OTHER)
        dot = splat(0)
        for column in range(0, work.shape[1], LANES):
            p, q, rival = load(work, _USER, column), load(work, _LIKED, column), load(work, _OTHER, column)
            dot += p * (q - rival)
            store(work, _FIRST, column, p + q)
            store(work, _SECOND, column, splat(0) - p - rival)
            store(work, _LIKED, column, q - rival)
        estimate += liked + total(dot)
        error = one / (one + math.exp(estimate)) if ranking else matrix.data[at] - estimate
        _step(model, model.item_features, item, error, one, work, np.int64(_FIRST))
        if ranking:  # whatever concerns the user alone cancels in the difference
            _step(model, model.item_features, other, error, -one, work, np.int64(_SECOND))
            _step(model, model.user_features, user, error, np.float32(0), work, np.int64(_LIKED))
        else:
            _step(model, model.user_features, user, error, one, work, np.int64(_FIRST))
