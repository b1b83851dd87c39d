"""Next baskets from a user's own item frequencies and their neighbours'."""

from typing import Annotated, ClassVar

import numpy as np

from konomi.kernels.csr import Csr
from konomi.models.base import Model, Search, setting
from konomi.models.scorers.basket_neighbors import BasketNeighbors, frequencies
from konomi.models.training import Context, Training


class TIFUKNN(Model):
    """What the user's recent baskets held, and those of the users who buy most alike.

    A user's baskets are cut into `groups` runs. Each run is the mean of its baskets, faded by basket_decay per basket,
    and the user's vector u is the mean of the runs, faded by group_decay per run. The score is alpha u + (1 - alpha)
    times the mean u of the k users nearest in Euclidean distance (TIFU-KNN: Hu et al. 2020).
    """

    name: ClassVar[str] = "tifu-knn"
    kinds: ClassVar[tuple[str, ...]] = ("events",)

    k: Annotated[int, Search(30, 1000)] = setting(300, "The number of neighbours.", ge=1, le=1_000_000)
    alpha: Annotated[float, Search(0.05, 0.95, early=True)] = setting(
        0.7, "The weight of the user's own baskets against the neighbours'.", ge=0, le=1
    )
    groups: int = setting(7, "The number of runs that a history is cut into.", ge=1, le=1_000_000)
    basket_decay: Annotated[float, Search(0.5, 1)] = setting(
        0.9, "A basket's weight against the next in its run.", gt=0, le=1
    )
    group_decay: Annotated[float, Search(0.4, 1)] = setting(0.9, "A run's weight against the next.", gt=0, le=1)

    def unsuited(self, train: Training) -> str | None:
        reason = None if train.ordered else "needs times that put the baskets in order, and this log has none"
        return super().unsuited(train) or reason

    def work(self, train: Training) -> float:
        overlaps = float(train.counts @ (train.counts / train.n_users))
        query = 3 * overlaps + 5 * train.n_users + 20 * min(self.k, train.n_users) * train.n_rows / train.n_users
        return 100 * len(train.events.items) + min(train.n_users, 4000) * query

    def memory(self, train: Training) -> int:
        return 25 * train.n_rows + 45 * len(train.events.items) + 120 * (train.n_users + train.n_items)

    def fit(self, train: Training, context: Context) -> BasketNeighbors:
        input, decays = self.reads(train), (self.basket_decay, self.group_decay)

        def vectors() -> tuple[Csr, Csr]:
            rows = frequencies(train.events, train.n_items, input, self.groups, decays)
            return rows, rows.transpose()

        rows, columns = context.shared((self.name, input, self.groups, decays), vectors)
        squares = rows.row_sums(rows.data**2)
        # Just enough to keep k other users above 0. The longest vector would do too, but could round the others away.
        constant = 2 * np.sort(squares)[: self.k + 1][-1]
        lengths = Csr.of(np.array([train.n_users]), np.arange(train.n_users), (constant - squares) / 2, train.n_users)
        return BasketNeighbors(rows, Csr.stack([columns, lengths]), self.k, self.alpha, self.groups, decays, input)
