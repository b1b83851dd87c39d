"""Random walks from item to user to item."""

from typing import Annotated

import numpy as np

from konomi.kernels import products
from konomi.models.base import Model, Recency, Search, Sets, setting
from konomi.models.knn import co_occurrences, sparse_work, weights_kept
from konomi.models.scorers.weights import SparseWeights
from konomi.models.training import Context, Training


class RP3Beta(Model):
    """A three-step random walk from the user, with a penalty on popular items.

    W_ij = n_j^-beta times the sum over users of (x_ui / n_i)^alpha (x_uj / n_u)^alpha, keeping each row's k largest
    (Paudel et al. 2016).
    """

    scoring_settings = ("recency",)

    input: Sets = None
    k: Annotated[int, Search(30, 600)] = setting(200, "The number of weights kept per item.", ge=1, le=1_000_000)
    alpha: Annotated[float, Search(0.2, 1.2)] = setting(0.6, "The power on each step's probability.", ge=0, le=4)
    beta: Annotated[float, Search(0, 0.7)] = setting(0.4, "The power of the penalty on popularity.", ge=0, le=4)
    recency: Recency = None

    def work(self, train: Training) -> float:
        return co_occurrences(train) + sparse_work(train, self.k)

    def memory(self, train: Training) -> int:
        return 28 * train.n_rows + 12 * weights_kept(train, self.k)

    def fit(self, train: Training, context: Context) -> SparseWeights:
        matrix = train.read(self.reads(train))
        by_item = matrix.holding(matrix.data**self.alpha).transpose()
        onwards = matrix.holding((matrix.data / np.repeat(matrix.row_sums(matrix.data), matrix.lengths)) ** self.alpha)
        totals = matrix.column_sums(matrix.data)
        sizes, own = (totals**self.alpha, totals**self.beta), np.arange(train.n_items)
        weights = products.nearest(by_item, onwards, sizes, self.k, own=own, threads=context.threads)
        return SparseWeights(self.reads(train), train.liked, self.recency, weights)
