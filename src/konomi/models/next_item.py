"""What follows what."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from konomi.kernels import products, sequence
from konomi.kernels.csr import Csr
from konomi.models.base import Model, Recency, Search, setting
from konomi.models.fm import identity
from konomi.models.knn import sparse_work, weights_kept
from konomi.models.scorers.weights import SparseWeights
from konomi.models.training import Context, Training


class NextItem(Model):
    """What people took next, after the items that this user took last.

    D_ij sums exp(-steps / lag) over the times that j came within 3 lags after i. The weights are
    D_ij (n_i + 20)^-0.75 (n_j + 20)^-beta, keeping each row's k largest, and the history fades with `recency`: a form
    of the sequential rules of Ludewig and Jannach 2018. Every event is a step, so with --repeats an item can follow
    itself. Events at one time have no order.
    """

    name = "next-item"
    scoring_settings = ("recency",)

    recency: Annotated[Recency, Search(1.5, 40, early=True)] = 4
    lag: Annotated[float, Search(2, 30)] = setting(
        10, "In steps: how fast a successor's weight fades. Below 0.5, only the very next item counts.", ge=0.1, le=100
    )
    back: Annotated[float, Search(0, 1)] = setting(0.3, "The weight of predecessors against successors.", ge=0, le=100)
    beta: Annotated[float, Search(0, 0.5)] = setting(0.2, "The power of the penalty on popularity.", ge=0, le=4)
    k: int = setting(500, "The number of weights kept per item.", ge=1, le=1_000_000)

    def unsuited(self, train: Training) -> str | None:
        return None if train.days else "needs times that put the rows in order, and this log has none"

    def search(self, train: Training, for_ratings: bool) -> dict[str, Search]:
        """Where histories are short, a lag of 2 already spans most of one, so shorter lags are tried too."""
        ranges = super().search(train, for_ratings)
        shortest = min(max(train.n_rows / train.n_users / 10, 0.3), ranges["lag"].low)
        return ranges | {"lag": replace(ranges["lag"], low=shortest)}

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
        return len(train.events.items) * (100 + 15 * self.lag) + sparse_work(train, self.k)

    def memory(self, train: Training) -> int:
        pairs = weights_kept(train, train.n_items // 2, round(6 * self.lag))
        choosing = 6 * min(train.n_items, 100_000) * min(self.k, train.n_items)  # two blocks of rows at a time
        return 22 * max(train.n_rows, len(train.events.items)) + 13 * pairs + choosing

    def fit(self, train: Training, context: Context) -> SparseWeights:
        following = context.shared((self.name, self.lag, self.back), lambda: self._successors(train, context.threads))
        sizes = (train.counts + 20.0) ** 0.75, (train.counts + 20.0) ** self.beta
        own = np.full(train.n_items, -1) if train.repeats else np.arange(train.n_items)
        weights = products.nearest(
            identity(train.n_items).matrix, following, sizes, self.k, own=own, threads=context.threads
        )
        return SparseWeights(self.reads(train), train.liked, self.recency, weights, every_event=True)

    def _successors(self, train: Training, threads: int) -> Csr:
        events, window = train.events, max(round(3 * self.lag), 1)
        assert events.times is not None
        steps = Csr(events.indptr, events.items, events.values, train.n_items)
        return sequence.successors(steps, events.times, window, self.lag, self.back, threads)
