"""Matrix factorisation by stochastic gradient descent."""

from typing import Annotated, ClassVar

import numpy as np

from konomi.kernels import sgd
from konomi.kernels.simd import padded
from konomi.models.base import Epochs, Factor, Model, Penalty, Rate, Search, setting
from konomi.models.scorers.factors import Factors, check_finite, rating_factors, with_biases
from konomi.models.training import Context, Training


class MF(Model):
    """Matrix factorisation of ratings: mu + b_u + b_i + p·q.

    Each step lowers one rating's squared error plus l2 times the squared parameters it touches (Koren, Bell and
    Volinsky 2009). Ratings are first rescaled to a range of 4, so the settings mean the same on any scale.
    """

    kinds: ClassVar[tuple[str, ...]] = ("ratings",)

    factors: Annotated[Factor, Search(4, 128, costly=True)] = 100
    epochs: Annotated[Epochs, Search(20, 300, costly=True)] = 20
    learning_rate: Annotated[Rate, Search(0.004, 0.04)] = 0.005
    l2: Annotated[Penalty, Search(0.015, 0.2)] = 0.02
    biases: bool = setting(True, "With false, the estimate is p·q alone.")

    def companions(self, train: Training) -> list[Model]:
        """One that estimates ratings well, as one tuned to rank does not. It tells a blend what will be liked."""
        return [MF(factors=32, epochs=30, learning_rate=0.01, l2=0.06)]

    def work(self, train: Training) -> float:
        return train.n_rows * self.epochs * (10 + self.factors / 6)

    def memory(self, train: Training) -> int:
        return 16 * train.n_rows + 14 * (train.n_users + train.n_items) * self.factors

    def fit(self, train: Training, context: Context) -> Factors:
        centre, unit = (train.mean, train.unit) if self.biases else (0.0, max(map(abs, train.scale)) / 5 or 1.0)
        cells = sgd.grid(train.matrix.holding((train.matrix.data - centre) / unit), context.seed(), context.threads)
        users, items = (
            sgd.Side(start(context.rng, present, self.factors, 0.1), np.zeros(len(present), np.float32))
            for present in (train.matrix.lengths, train.counts)
        )

        def scorer() -> Factors:
            check_finite(users.vectors, items.vectors)
            p, q = users.vectors[:, : self.factors] * unit, items.vectors[:, : self.factors]
            if self.biases:
                p, q = with_biases(p, q, users.biases * unit, centre + items.biases * unit)
            return rating_factors(train, p, q, self.factors)

        steps = self.learning_rate, self.learning_rate * self.biases, self.l2
        for epoch in range(self.epochs):
            sgd.squared_epoch(cells, users, items, steps, context.rng, context.threads)
            check_finite(items.biases)
            context.step(epoch + 1, self.epochs, scorer)
        return scorer()


def start(rng: np.random.Generator, counts: np.ndarray, factors: int, deviation: float) -> np.ndarray:
    """Padded random vectors. Those with no training rows stay at zero, since no step would ever mend them."""
    vectors = padded(rng.standard_normal((len(counts), factors), np.float32))
    vectors *= np.where(counts > 0, deviation, 0).astype(np.float32)[:, None]
    return vectors
