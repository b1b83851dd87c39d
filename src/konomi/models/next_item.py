"""What follows what."""

from typing import Annotated

import numpy as np

from konomi.kernels import products, sequence
from konomi.models.base import Model, Recency, Search, setting
from konomi.models.fm import identity
from konomi.models.knn import co_occurrences, sparse_work
from konomi.models.scorers.weights import SparseWeights
from konomi.models.training import Context, Training


class NextItem(Model):
    """What people took next, after the items that this user took last.

    D_ij sums exp(-steps / lag) over the times that j came within 3 lags after i. The weights are
    D_ij (n_i + 20)^-0.75 (n_j + 20)^-beta, keeping each row's k largest, and the history fades with `recency`.
    """

    name = "next-item"

    recency: Annotated[Recency, Search(1.5, 40, early=True)] = 4
    lag: Annotated[float, Search(2, 30)] = setting(10, "In steps: how fast a successor's weight fades.", ge=0.5, le=100)
    back: Annotated[float, Search(0, 1)] = setting(0.3, "The weight of predecessors against successors.", ge=0, le=1)
    beta: Annotated[float, Search(0, 0.5)] = setting(0.2, "The power of the penalty on popularity.", ge=0, le=4)
    k: int = setting(500, "The number of weights kept per item.", ge=1, le=1_000_000)

    def unsuited(self, train: Training) -> str | None:
        return None if train.days else "needs times that put the rows in order, and this log has none"

    def companions(self, train: Training) -> list[Model]:
        """Other memories. Looking only forwards, beside looking both ways, shows what the user has passed by."""
        if not self.recency or self.recency >= 10:
            return []
        longer, shorter = round(6 * self.recency, 1), round(self.recency / 2, 2)
        return [
            self.with_settings(recency=longer, back=0.7),
            self.with_settings(recency=longer, back=0),
            self.with_settings(recency=shorter, back=0, beta=0.5),
        ]

    def work(self, train: Training) -> float:
        return train.n_rows * (100 + 15 * self.lag) + sparse_work(train, self.k)

    def memory(self, train: Training) -> int:
        pairs = min(6 * self.lag * train.n_rows, 0.7 * co_occurrences(train), 0.3 * train.n_items**2)
        return 22 * train.n_rows + 26 * int(pairs)

    def fit(self, train: Training, context: Context) -> SparseWeights:
        assert train.times is not None
        following = sequence.successors(
            train.matrix, train.times, round(3 * self.lag), self.lag, self.back, context.threads
        )
        sizes, own = ((train.counts + 20.0) ** 0.75, (train.counts + 20.0) ** self.beta), np.arange(train.n_items)
        weights = products.nearest(
            identity(train.n_items).matrix, following, sizes, self.k, own=own, threads=context.threads
        )
        return SparseWeights(self.reads(train), train.liked, self.recency, weights)
