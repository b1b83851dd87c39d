"""Bayesian personalised ranking."""

from typing import Annotated, Literal

from konomi.kernels import sgd
from konomi.kernels.simd import LANES
from konomi.models.base import Epochs, Factor, Model, Penalty, Rate, Search, setting
from konomi.models.mf import start
from konomi.models.scorers.factors import check_finite
from konomi.models.scorers.pairwise import Pairwise, pairwise
from konomi.models.training import Context, Training


class BPR(Model):
    """Matrix factorisation that learns to rank what a user has above what they lack.

    Each step raises log sigmoid(p·(q_i - q_j) + b_i - b_j), less l2 times the squared parameters, for an item i that
    the user has and a random item j that they do not (Rendle et al. 2009).
    """

    cost = "heavy"

    input: Annotated[Literal["presence", "liked"] | None, Search(choices=("presence", "liked"))] = setting(
        None, "What to learn from: every row alike (the default), or liked ratings only."
    )
    factors: Annotated[Factor, Search(15, 127, costly=True)] = 63
    epochs: Annotated[Epochs, Search(20, 150, costly=True)] = 50
    learning_rate: Annotated[Rate, Search(0.01, 0.1)] = 0.03
    l2: Annotated[Penalty, Search(0.002, 0.05)] = 0.01

    def work(self, train: Training) -> float:
        return train.n_rows * self.epochs * (25 + self.factors / 3)

    def memory(self, train: Training) -> int:
        return 6 * train.n_rows + (7 * train.n_users + 9 * train.n_items) * (self.factors + 1)

    def fit(self, train: Training, context: Context) -> Pairwise:
        matrix, width = train.read(self.reads(train)), (self.factors // LANES + 1) * LANES
        users, items = (start(context.rng, counts, width, 0.05) for counts in (matrix.lengths, train.counts))
        users[:, self.factors :], items[:, self.factors :], users[:, -1] = 0, 0, 1

        def scorer() -> Pairwise:
            check_finite(users, items)
            p, q = users[:, : self.factors], items[:, : self.factors]
            return pairwise(train, p, q, items[:, -1], self.l2, self.reads(train))

        for epoch in range(self.epochs):
            sgd.pairwise_epoch(matrix, users, items, (self.learning_rate, self.l2), context.rng, context.threads)
            context.step(epoch + 1, self.epochs, scorer)
        return scorer()
