"""Factorisation machines."""

from typing import Annotated

import numpy as np

from konomi.kernels import machines, products
from konomi.kernels.csr import Csr
from konomi.models.base import Epochs, Factor, Model, Penalty, Rate, Search, setting
from konomi.models.mf import start
from konomi.models.scorers.factors import Products, check_finite, rating_factors, with_biases
from konomi.models.scorers.pairwise import pairwise
from konomi.models.training import Context, Features, Input, Training


class FM(Model):
    """A factorisation machine over the user, the item and their attributes.

    w0 + sum w_j x_j + the sum over pairs of <v_j, v_j'> x_j x_j' (Rendle 2010), with the squared loss on ratings and
    the pairwise logistic loss otherwise. Every feature belongs to the user or to the item, so the result folds into
    plain factors, for items that nobody has rated too.
    """

    cost = "heavy"

    input: Annotated[Input | None, Search(choices=("ratings", "presence", "liked"))] = setting(
        None, "What to learn from. By default ratings where there are some, else presence."
    )
    factors: Annotated[Factor, Search(8, 64, costly=True)] = 32
    epochs: Annotated[Epochs, Search(10, 40, costly=True)] = 20
    learning_rate: Annotated[Rate, Search(0.02, 0.3)] = 0.1
    l2: Annotated[Penalty | None, Search(0.003, 0.2)] = setting(
        None, "The penalty on large weights. By default 0.1 on ratings and 0.02 otherwise."
    )
    side: Annotated[bool, Search(choices=(False, True), needs="attributes")] = setting(
        False, "Use the attributes of users and items, tags, and the user's mean rating."
    )
    interactions: bool = setting(True, "With false, only the linear part is left.")

    def reads(self, train: Training) -> Input:
        return self.input or ("ratings" if train.kind == "ratings" else "presence")

    def described(self, train: Training) -> np.ndarray:
        return train.has_attributes & self.side

    def work(self, train: Training) -> float:
        return train.n_rows * self.epochs * (80 + 2 * self.factors) * (3 if self.side else 1)

    def memory(self, train: Training) -> int:
        return 18 * train.n_rows + (train.n_users + train.n_items) * (60 + 14 * self.factors)

    def fit(self, train: Training, context: Context) -> Products:
        matrix, ranking = train.read(self.reads(train)), not self.estimates(train)
        targets = matrix if ranking else matrix.holding((matrix.data - train.mean) / train.unit)
        l2 = self.l2 if self.l2 is not None else 0.02 if ranking else 0.1
        machine = self._machine(train, context.rng, l2, machines.n_groups(matrix))
        negatives = np.flatnonzero(train.counts * ranking).astype(np.int32)

        def scorer() -> Products:
            check_finite(machine.vectors, machine.weights)
            factors = self.factors * self.interactions
            sides = machine.user_features, machine.item_features
            (p, a), (q, b) = (fold(side, machine.weights, machine.vectors[:, :factors]) for side in sides)
            if ranking:
                return pairwise(train, p, q, b, l2, self.reads(train))
            return rating_factors(
                train, *with_biases(p * train.unit, q, a * train.unit, train.mean + b * train.unit), factors
            )

        for epoch in range(self.epochs):
            machines.epoch(machine, targets, negatives, context.rng, context.threads)
            context.step(epoch + 1, self.epochs, scorer)
        return scorer()

    def _machine(self, train: Training, rng: np.random.Generator, l2: float, groups: int) -> machines.Machine:
        users, items = [identity(train.n_users)], [identity(train.n_items)]
        if self.side:
            users += filter(None, [train.user_features, _mean_rating(train) if train.kind == "ratings" else None])
            items += filter(None, [train.item_features])
        user_side, item_side = joined(users).matrix, joined(items).matrix
        n_users, n_items, width = train.n_users, train.n_items, user_side.width + item_side.width
        # The ids of both sides come first, then the users' attributes, then the items'.
        user_columns = np.r_[:n_users, n_users + n_items : user_side.width + n_items].astype(np.int32)
        item_columns = np.r_[n_users : n_users + n_items, user_side.width + n_items : width].astype(np.int32)
        user_side = user_side._replace(indices=user_columns[user_side.indices], width=width)
        item_side = item_side._replace(indices=item_columns[item_side.indices], width=width)
        met = user_side.column_sums() + item_side.column_sums(train.counts[item_side.rows])
        vectors = start(rng, met, self.factors * self.interactions, 0.05)
        return machines.Machine.of(vectors, user_side, item_side, self.learning_rate, l2, groups)


def identity(size: int) -> Features:
    """One feature per id."""
    matrix = Csr.of(np.ones(size, np.int32), np.arange(size), np.ones(size), size)
    return Features(matrix, np.zeros(size, np.int64), np.zeros(size, bool))


def joined(parts: list[Features]) -> Features:
    """Features side by side, their groups numbered on."""
    from scipy import sparse

    firsts = np.cumsum([0] + [part.groups.max() + 1 for part in parts])
    return Features(
        Csr.from_scipy(sparse.hstack([part.matrix.scipy() for part in parts], format="csr")),
        np.concatenate([part.groups + first for part, first in zip(parts, firsts, strict=False)]),
        np.concatenate([part.numeric for part in parts]),
    )


def fold(features: Csr, weights: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per row: the sum of its features' vectors, and their linear part plus the pairs among them."""
    sums = products.times_dense(features, np.column_stack([vectors, weights]))
    squares = products.times_dense(features.holding(features.data**2), (vectors**2).sum(axis=1, keepdims=True))
    return sums[:, :-1], sums[:, -1] + ((sums[:, :-1] ** 2).sum(axis=1) - squares[:, 0]) / 2


def _mean_rating(train: Training) -> Features:
    matrix = train.matrix
    means = matrix.row_sums(matrix.data - train.mean) / (matrix.lengths + 5) / train.unit
    column = Csr.of(np.ones(train.n_users, np.int32), np.zeros(train.n_users), means, 1)
    return Features(column, np.zeros(1, np.int64), np.ones(1, bool))
