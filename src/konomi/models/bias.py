"""User and item biases."""

from typing import ClassVar

import numpy as np

from konomi.kernels.csr import Csr
from konomi.models.base import Cost, Model
from konomi.models.scorers.factors import Factors, with_biases
from konomi.models.scorers.votes import ITEM_DAMPING, USER_DAMPING
from konomi.models.training import Context, Training


class Bias(Model):
    """mu + b_u + b_i: how generous the user is and how good the item, with no tastes.

    Ten sweeps from zero, items first: b_i = sum(r - mu - b_u) / (10 + n_i), then b_u = sum(r - mu - b_i) / (15 + n_u).
    Koren 2010, "Factor in the neighbors".
    """

    kinds: ClassVar[tuple[str, ...]] = ("ratings",)
    cost: ClassVar[Cost] = "trivial"

    def fit(self, train: Training, context: Context) -> Factors:
        user_biases, baseline = biases(train.matrix)
        users, items = with_biases(np.zeros((train.n_users, 0)), np.zeros((train.n_items, 0)), user_biases, baseline)
        return Factors(users, items, 0, np.array([0.0, 1.0]), np.diag([USER_DAMPING, 1e18]), "ones")


def biases(matrix: Csr) -> tuple[np.ndarray, np.ndarray]:
    """b_u, and mu + b_i."""
    lengths, counts, mean = matrix.lengths, matrix.column_sums(), matrix.data.mean(dtype=np.float64)
    by_user = matrix.row_sums(matrix.data) - mean * lengths
    by_item = matrix.column_sums(matrix.data) - mean * counts
    present, users = matrix._replace(data=np.ones(len(matrix.data))).scipy(), np.zeros(matrix.height)
    for _ in range(10):
        items = (by_item - present.T @ users) / (ITEM_DAMPING + counts)
        users = (by_user - present @ items) / (USER_DAMPING + lengths)
    return users.astype(np.float32), (mean + items).astype(np.float32)
