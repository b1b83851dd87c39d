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

    P = (XᵀX + D)⁻¹ and B_ij = -P_ij / P_jj with a zero diagonal; scores are XB (Steck 2019). D is l2 I, plus the
    diagonal of XᵀX times dropout / (1 - dropout) (Steck 2020). Tuning starts from some dropout and damping.
    """

    cost = "heavy"
    scoring_settings = ("recency",)

    input: Sets = None
    l2: Annotated[float | None, Search(20, 10_000)] = setting(
        None, "The penalty on large weights. By default 35 times the root of the mean rows per item.", ge=0.01
    )
    dropout: Annotated[float, Search(0, 0.7, start=0.3)] = setting(
        0, "Learn as if this share of each history were hidden. It penalises popular items more.", ge=0, le=0.99
    )
    damping: Annotated[float, Search(0, 1, start=0.3)] = setting(
        0, "A user counts as their number of rows to the minus this power, so that a few do not dominate.", ge=0, le=2
    )
    recency: Recency = None
    max_items: int = setting(16_000, "Only this many of the most popular items are covered.", ge=1)

    def resolved(self, train: Training) -> Self:
        return self.with_settings(input=self.reads(train), l2=self._l2(train))

    def companions(self, train: Training) -> list[Model]:
        """Likes and lasting tastes beside the current visit, or the other way round."""
        if train.kind != "ratings":
            return []
        if self.reads(train) == "liked":
            return [self.with_settings(input="presence", recency=self.recency and min(self.recency, 10))]
        return [self.with_settings(input="liked", recency=self.recency and round(6 * self.recency, 1))]

    def memory(self, train: Training) -> int:
        return 4 * self._size(train) ** 2 + 4 * train.n_users**2 * self._few_users(train) + 16 * train.n_rows

    def work(self, train: Training) -> float:
        size = self._size(train)
        if self._few_users(train):
            return train.n_users**3 / 70 + size * (train.n_rows / 4 + 8 * size)
        return size**3 / 70 + co_occurrences(train) / 3

    def fit(self, train: Training, context: Context) -> DenseWeights:
        covered = np.sort(np.argsort(-train.counts, kind="stable")[: self._size(train)]).astype(np.int32)
        input = self.reads(train)
        rows = train.read(input) if len(covered) == train.n_items else narrowed(train.read(input), covered)
        if self.damping:
            lengths, shares = rows.lengths, np.maximum(rows.lengths, 1.0) ** -self.damping
            shares *= max(lengths.sum(), 1) / max(shares @ lengths, 1e-9)  # so that l2 keeps its scale
            rows = rows.holding(rows.data * np.repeat(np.sqrt(shares, dtype=np.float32), lengths))
        if self._few_users(train):
            weights = self._by_users(rows, self._penalties(train, rows.column_sums(rows.data**2)), context)
        else:
            key = "gram", input, len(covered), self.damping
            weights = context.shared(key, lambda: products.lower_gram(rows, context.threads))
            weights = weights if context.cache is None else weights.copy()
            weights.flat[:: len(weights) + 1] += self._penalties(train, weights.diagonal())
            inverse.invert(weights, context.threads, context.step)
        weights *= -1 / weights.diagonal()
        np.fill_diagonal(weights, 0)
        rated = np.count_nonzero(train.counts)
        facts = {"covers": f"the {len(covered):,} most popular of {rated:,} items"} if len(covered) < rated else {}
        return DenseWeights(input, train.liked, self.recency, weights, covered, train.n_items, facts=facts)

    def _penalties(self, train: Training, squares: np.ndarray) -> np.ndarray:
        return self._l2(train) + squares * self.dropout / (1 - self.dropout)

    @staticmethod
    def _by_users(rows: Csr, penalties: np.ndarray, context: Context) -> np.ndarray:
        """-P, whose sign cancels in B. By Woodbury it is D⁻¹Xᵀ (I + X D⁻¹ Xᵀ)⁻¹ X D⁻¹ - D⁻¹."""
        columns = rows.transpose()
        own = np.repeat(penalties, columns.lengths)
        inner = products.lower_gram(columns.holding(columns.data / np.sqrt(own)), context.threads)
        inner.flat[:: len(inner) + 1] += 1
        inverse.invert(inner, context.threads, context.step)
        negated = products.sandwich(columns.holding(columns.data / own), inner, context.threads)
        negated.flat[:: len(negated) + 1] -= 1 / penalties
        return negated

    def _l2(self, train: Training) -> float:
        return self.l2 or round(35 * (train.n_rows / np.count_nonzero(train.counts)) ** 0.5)

    def _few_users(self, train: Training) -> bool:
        """Whether to invert on the users' side, which is then far smaller. It loses digits under a tiny penalty."""
        return 2 * train.n_users < self._size(train) and self._l2(train) >= 10

    def _size(self, train: Training) -> int:
        return min(self.max_items, int(np.count_nonzero(train.counts)))
