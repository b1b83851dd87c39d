"""The closed-form linear autoencoder."""

from typing import Annotated, Self

import numpy as np

from konomi.kernels import inverse, products
from konomi.kernels.csr import Csr
from konomi.models.base import Model, Recency, Search, Sets, setting
from konomi.models.knn import co_occurrences
from konomi.models.scorers.weights import DenseWeights, narrowed
from konomi.models.training import Context, Training


class EASE(Model):
    """Each item as a linear function of all the others, solved in closed form.

    P = (XᵀX + l2 I)⁻¹ and B_ij = -P_ij / P_jj with a zero diagonal; scores are XB (Steck 2019).
    """

    cost = "heavy"

    input: Sets = None
    l2: Annotated[float | None, Search(20, 10_000)] = setting(
        None, "The penalty on large weights. By default 35 times the root of the mean rows per item.", ge=0.01
    )
    recency: Recency = None
    max_items: int = setting(16_000, "Only this many of the most popular items are covered.", ge=1)

    def settled(self, train: Training) -> Self:
        return self.but(input=self.reads(train), l2=self._l2(train))

    def companions(self, train: Training) -> list[Model]:
        """Likes and lasting tastes beside the current visit, or the other way round."""
        if train.kind != "ratings":
            return []
        if self.reads(train) == "liked":
            return [self.but(input="presence", recency=self.recency and min(self.recency, 10))]
        return [self.but(input="liked", recency=self.recency and round(6 * self.recency, 1))]

    def memory(self, train: Training) -> int:
        return 4 * self._size(train) ** 2 + 4 * train.n_users**2 * self._few_users(train) + 16 * train.n_rows

    def work(self, train: Training) -> float:
        size = self._size(train)
        if self._few_users(train):
            return train.n_users**3 / 70 + size * (train.n_rows / 4 + 8 * size)
        return size**3 / 70 + co_occurrences(train) / 3

    def fit(self, train: Training, context: Context) -> DenseWeights:
        covered = np.sort(np.argsort(-train.counts, kind="stable")[: self._size(train)]).astype(np.int32)
        input, few_users = self.reads(train), self._few_users(train)

        def matrix() -> Csr:
            rows = train.read(input) if len(covered) == train.n_items else narrowed(train.read(input), covered)
            return rows.transpose() if few_users else rows

        def gram() -> np.ndarray:
            return products.lower_gram(matrix(), context.threads)

        key = "gram", input, len(covered), few_users
        weights = gram() if context.cache is None else context.shared(key, gram).copy()
        weights.flat[:: len(weights) + 1] += self._l2(train)
        inverse.invert(weights, context.threads, context.step)
        if few_users:  # Woodbury: l2 P = I - Xᵀ (XXᵀ + l2 I)⁻¹ X, and P's scale cancels below
            weights = products.sandwich(matrix(), weights, context.threads)
            weights.flat[:: len(weights) + 1] -= 1
        weights *= -1 / weights.diagonal()
        np.fill_diagonal(weights, 0)
        rated = np.count_nonzero(train.counts)
        facts = {"covers": f"the {len(covered):,} most popular of {rated:,} items"} if len(covered) < rated else {}
        return DenseWeights(input, train.liked, self.recency, weights, covered, train.n_items, facts=facts)

    def _l2(self, train: Training) -> float:
        return self.l2 or round(35 * (train.n_rows / np.count_nonzero(train.counts)) ** 0.5)

    def _few_users(self, train: Training) -> bool:
        """Whether to invert on the users' side, which is then far smaller. It loses digits under a tiny penalty."""
        return 2 * train.n_users < self._size(train) and self._l2(train) >= 10

    def _size(self, train: Training) -> int:
        return min(self.max_items, int(np.count_nonzero(train.counts)))
