"""Non-negative matrix factorisation."""

from typing import Annotated, Literal

import numpy as np

from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models.base import Epochs, Factor, Model, Penalty, Search, setting
from konomi.models.scorers.factors import Factors, rating_factors
from konomi.models.training import Context, Input, Training


class NMF(Model):
    """p·q with no negative entry in either, by multiplicative updates.

    Minimises the squared error plus, for each user and item, l2 times its rows times its squared length (Lee and Seung
    2001; Luo et al. 2014). Ratings are first rescaled to end at 5, and raised to start at 1 if they reach 0.
    """

    factors: Annotated[Factor, Search(3, 64, costly=True)] = 30
    epochs: Annotated[Epochs, Search(30, 200, costly=True)] = 100
    l2: Annotated[Penalty, Search(0.02, 0.3)] = 0.1
    missing: Annotated[Literal["ignore", "zero"] | None, Search(choices=("zero", "ignore"), needs="ratings")] = setting(
        None, "Fit the observed cells only, or take the empty ones for 0. By default ignore; on events, zero."
    )

    def reads(self, train: Training) -> Input:
        return "ratings" if train.kind == "ratings" else "counts"

    def estimates(self, train: Training) -> bool:
        """Fitted to zeros as well, it predicts which cells are filled, not the ratings in them."""
        return train.kind == "ratings" and self.missing != "zero"

    def unsuited(self, train: Training) -> str | None:
        if self.missing == "ignore" and train.kind == "events":
            return "cannot use missing=ignore on events, where only the empty cells tell items apart; use missing=zero"
        return super().unsuited(train)

    def search(self, train: Training, for_ratings: bool) -> dict[str, Search]:
        ranges = super().search(train, for_ratings)
        return {key: each for key, each in ranges.items() if not (for_ratings and key == "missing")}

    def work(self, train: Training) -> float:
        return self.epochs * (train.n_rows * (25 + self.factors) + 6 * self.factors * (train.n_users + train.n_items))

    def memory(self, train: Training) -> int:
        return 18 * train.n_rows + 100 * train.n_items + 20 * (train.n_users + train.n_items) * self.factors

    def fit(self, train: Training, context: Context) -> Factors:
        input, (low, high) = self.reads(train), train.scale
        offset = low - train.unit if low <= 0 else 0.0
        unit = (high - offset) / 5 if input == "ratings" else 1.0
        by_user = train.read(input)
        by_user = by_user.holding((by_user.data - offset) / unit)
        by_item, zeros = by_user.transpose(), self.missing == "zero" or input != "ratings"
        users, items = (
            context.rng.random((side.height, self.factors), np.float32) * (side.lengths > 0)[:, None]
            for side in (by_user, by_item)
        )

        def scorer() -> Factors:
            p = np.column_stack([users * unit, np.ones(len(users), np.float32)])
            q = np.column_stack([items, np.full(len(items), offset, np.float32)])
            if not zeros:
                return rating_factors(train, p, q, self.factors)
            penalty = np.pad(items.T.astype(np.float64) @ items, (0, 1))
            penalty[-1, -1] = 1e18  # pins the offset
            prior = np.append(np.zeros(self.factors), 1)
            return Factors(p, q, self.factors, prior, penalty, "zeros", self.l2, input=input, liked=train.liked)

        for epoch in range(self.epochs):
            users *= self._growth(by_user, users, items, zeros, context.threads)
            items *= self._growth(by_item, items, users, zeros, context.threads)
            context.step(epoch + 1, self.epochs, scorer)
        return scorer()

    def _growth(self, rows: Csr, own: np.ndarray, other: np.ndarray, zeros: bool, threads: int) -> np.ndarray:
        """The ratio of the gradient's two parts, which is 1 at a minimum."""
        if zeros:
            fitted = own @ (other.T @ other)
        else:
            fitted = products.times_dense(rows.holding(products.at_cells(rows, own, other, threads)), other, threads)
        penalty = (self.l2 * rows.lengths[:, None]).astype(np.float32) * own
        return products.times_dense(rows, other, threads) / (fitted + penalty + 1e-12)
