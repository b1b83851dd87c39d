"""Implicit alternating least squares."""

from typing import Annotated, Self

import numpy as np

from konomi.kernels import als
from konomi.models.base import Epochs, Factor, Model, Penalty, Search, Sets, setting
from konomi.models.mf import start
from konomi.models.scorers.factors import Factors
from konomi.models.training import Context, Input, Training


class IALS(Model):
    """Matrix factorisation of who has what, by alternating least squares.

    Minimises the sum over rows of w (p·q - 1)², plus alpha0 times the sum over all pairs of (p·q)², plus for each user
    and item l2 (its rows + alpha0 times the size of the other side) times its squared length (Rendle et al. 2021).
    """

    cost = "heavy"

    input: Sets = None
    factors: Annotated[Factor, Search(8, 256, costly=True)] = 64
    epochs: Epochs = 10
    l2: Annotated[Penalty, Search(0.0005, 0.05)] = 0.01
    alpha0: Annotated[float | None, Search(0.002, 2)] = setting(
        None, "The weight of the pairs that are not in the log. By default the root of the share that are.", gt=0
    )

    def resolved(self, train: Training) -> Self:
        return self.with_settings(input=self.reads(train), alpha0=self._alpha0(train))

    def reads(self, train: Training) -> Input:
        return self.input or ("counts" if train.kind == "events" else "presence")

    def work(self, train: Training) -> float:
        return self.epochs * self.factors * (0.8 * train.n_rows + 0.2 * self.factors * (train.n_users + train.n_items))

    def memory(self, train: Training) -> int:
        return 12 * train.n_rows + 7 * (train.n_users + train.n_items) * self.factors

    def fit(self, train: Training, context: Context) -> Factors:
        by_user = train.read(self.reads(train))
        by_item = by_user.transpose()
        users, items = (
            start(context.rng, side.lengths, self.factors, 0.1 / self.factors**0.5) for side in (by_user, by_item)
        )
        n_items, alpha0 = int(np.count_nonzero(train.counts)), self._alpha0(train)

        def scorer() -> Factors:
            p, q = users[:, : self.factors].copy(), items[:, : self.factors].copy()
            penalty = alpha0 * ((q.T @ q) + self.l2 * n_items * np.eye(self.factors))
            folding = np.zeros(self.factors), penalty
            return Factors(p, q, self.factors, *folding, "values", self.l2, input=self.reads(train), liked=train.liked)

        for epoch in range(self.epochs):
            for own, other, rows, n_others in [
                (users, items, by_user, n_items),
                (items, users, by_item, train.n_users),
            ]:
                penalties = self.l2 * (rows.lengths + alpha0 * n_others)
                als.improve(rows, other, alpha0 * (other.T @ other), penalties, 3, own, context.threads)
            context.step(epoch + 1, self.epochs, scorer)
        return scorer()

    def _alpha0(self, train: Training) -> float:
        """A weight that suits a dense log would shrink every vector of a sparse one to nothing."""
        density = train.n_rows / train.n_users / np.count_nonzero(train.counts)
        return self.alpha0 or float(f"{density**0.5:.2g}")
