"""Stochastic gradient descent for factorisation machines (Rendle 2010).

Attributes are shared by many users and items, so this runs on one thread. Each feature has its own AdaGrad step, since
a genre is met thousands of times as often as an id.
"""

import math
from typing import NamedTuple

import numpy as np

from konomi.kernels.csr import Csr, search, span
from konomi.kernels.jit import helper, index, kernel
from konomi.kernels.noise import below
from konomi.kernels.simd import LANES, load, prefetch, splat, store, total

_USER, _LIKED, _OTHER, _FIRST, _SECOND = range(5)  # rows of the scratch array


class Machine(NamedTuple):
    vectors: np.ndarray  # features x factors, padded
    weights: np.ndarray
    squares: np.ndarray  # features x 2: AdaGrad's sums, for the weight and the vector
    user_features: Csr
    item_features: Csr  # in the same columns as the users'
    rate: np.float32
    l2: np.ndarray  # per feature


@helper
def _gather(model: Machine, features: Csr, row: int, work: np.ndarray, to: int) -> float:
    """Sum one side's vectors into `work[to]`. Returns its linear part plus the pairs within it."""
    linear, pairs = np.float32(0), splat(0)
    for at in span(features, row):
        linear += model.weights[index(features.indices[at])] * features.data[at]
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
        prefetch(model.squares, feature, 0)
        prefetch(model.weights, feature)
        prefetch(model.l2, feature)
        for column in range(0, model.vectors.shape[1], LANES):
            prefetch(model.vectors, feature, column)


@kernel
def _step(model: Machine, features: Csr, row: int, error: float, within: float, work: np.ndarray, pull: int) -> None:
    """Move one side's features. A vector's slope is x (work[pull] - within x v); a weight's is within x."""
    for at in span(features, row):
        feature, x = index(features.indices[at]), features.data[at]
        slope = error * x * within - model.l2[feature] * model.weights[feature]
        model.squares[feature, 0] += slope * slope
        model.weights[feature] += model.rate * slope / math.sqrt(model.squares[feature, 0])
        towards, back = splat(error * x), splat(error * x * x * within + model.l2[feature])
        rate, squares = splat(model.rate / math.sqrt(model.squares[feature, 1])), splat(0)
        for column in range(0, work.shape[1], LANES):
            vector = load(model.vectors, feature, column)
            slopes = towards * load(work, pull, column) - back * vector
            squares += slopes * slopes
            store(model.vectors, feature, column, vector + rate * slopes)
        model.squares[feature, 1] += total(squares) / np.float32(max(work.shape[1], 1))


@kernel
def epoch(
    model: Machine,
    matrix: Csr,
    users: np.ndarray,
    order: np.ndarray,
    negatives: np.ndarray,
    seed: int,
    work: np.ndarray,
) -> None:
    """One pass over the entries in `order`: the squared loss, or with `negatives` to draw from, the pairwise one.

    `users` holds each entry's row and `work` is five padded rows of scratch.
    """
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
            if matrix.indptr[user + 1] - matrix.indptr[user] == len(negatives):
                continue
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
