"""Factors that were learned from pairs: an item that the user has, against one that they lack."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.models.scorers.base import Shape
from konomi.models.scorers.factors import Products
from konomi.models.training import Input, Training

_NEGATIVES = 400


@dataclass(frozen=True, eq=False)
class Pairwise(Products, tag="Pairwise"):
    """The last column pairs the items' biases with a 1.

    Someone new gets the p that maximises the mean, over their items i and the `negatives` j that they lack, of
    log sigmoid(p·(q_i - q_j) + b_i - b_j), less l2 |p|² / 2.
    """

    negatives: Annotated[np.ndarray, Shape("negatives", "int32", into="items")]
    l2: float

    def __post_init__(self) -> None:
        if self.items.shape[1] != self.n_factors + 1:
            raise ValueError("the vectors do not match the number of factors")

    def _fold_in(self, items: np.ndarray, values: np.ndarray) -> np.ndarray:
        p = np.append(np.zeros(self.n_factors, np.float32), np.float32(len(items) > 0))
        had, lacked = self.items[items[:: len(items) // 2000 + 1]], self.items[np.setdiff1d(self.negatives, items)]
        for _ in range(8 if self.n_factors and len(had) and len(lacked) else 0):  # Newton's method
            wrong = (1 - np.tanh(((had @ p)[:, None] - lacked @ p) / 2)) / 2
            unsure = wrong * (1 - wrong)
            slope = (wrong.sum(axis=1) @ had - wrong.sum(axis=0) @ lacked) / wrong.size - self.l2 * p
            across = had.T @ (unsure @ lacked)
            bend = (had.T * unsure.sum(axis=1)) @ had + (lacked.T * unsure.sum(axis=0)) @ lacked - across - across.T
            bend = bend[:-1, :-1] / wrong.size + max(self.l2, 1e-3) * np.eye(self.n_factors)
            p[:-1] += (step := np.linalg.solve(bend, slope[:-1]))
            if step @ step < 1e-3 * (p @ p):
                break
        return p


def pairwise(train: Training, p: np.ndarray, q: np.ndarray, biases: np.ndarray, l2: float, input: Input) -> Pairwise:
    """The negatives are spread evenly from the rarest item to the most popular, as a uniform draw would be."""
    order = np.argsort(train.counts, kind="stable")[np.count_nonzero(train.counts == 0) :]
    negatives = np.unique(order[((np.arange(_NEGATIVES) + 0.5) / _NEGATIVES * len(order)).astype(int)]).astype(np.int32)
    sides = (p, np.ones(len(p), np.float32)), (q, biases)
    users, items = (np.column_stack(side).astype(np.float32, copy=False) for side in sides)
    return Pairwise(users, items, p.shape[1], negatives, float(l2), input=input, liked=train.liked)
