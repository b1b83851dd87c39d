"""Nearest neighbours, by user and by item."""

from dataclasses import replace
from typing import Annotated, Literal, Self, cast

import numpy as np

from konomi.kernels import agreement, pool, products
from konomi.kernels.csr import Csr
from konomi.models.base import Model, Recency, Search, setting
from konomi.models.bias import biases
from konomi.models.scorers import votes
from konomi.models.scorers.base import Scorer
from konomi.models.scorers.user_neighbors import SetSimilarity, UserNeighbors, bm25, sizes
from konomi.models.scorers.weights import SparseWeights
from konomi.models.training import Context, Input, Training

_FOR_RATINGS, _FOR_SETS = ("pearson_baseline", "pearson", "msd", "cosine"), ("cosine", "jaccard", "bm25")


class _Knn(Model):
    input: Annotated[Input | None, Search(choices=("ratings", "presence", "liked", "counts"))] = setting(
        None, "What to learn from. By default ratings where there are some, else presence."
    )
    k: Annotated[int | None, Search(10, 600)] = setting(
        None, "The number of neighbours. By default 40 on ratings and 100 otherwise.", ge=1, le=1_000_000
    )
    min_k: int = setting(
        1, "On ratings: with fewer neighbours than this, the estimate is the base alone.", ge=1, le=10**6
    )
    similarity: Annotated[
        Literal["cosine", "msd", "pearson", "pearson_baseline", "jaccard", "bm25"] | None, Search(choices=_FOR_SETS)
    ] = setting(None, "On ratings pearson_baseline (default), pearson, msd or cosine; else cosine, jaccard or bm25.")
    shrinkage: Annotated[float | None, Search(1, 300)] = setting(
        None, "Distrust of small overlaps. On ratings only pearson_baseline has it, 100 by default; else 10.", ge=0
    )
    centering: Annotated[votes.Centering, Search(choices=("baseline", "mean", "zscore"), needs="ratings")] = setting(
        "baseline", "On ratings: what is taken off the neighbours' ratings before the vote, and added back after it."
    )
    recency: Recency = None

    def reads(self, train: Training) -> Input:
        on_ratings = train.kind == "ratings" and self.similarity not in _FOR_SETS[1:]
        return self.input or ("ratings" if on_ratings else train.usual_input)

    def unsuited(self, train: Training) -> str | None:
        usable = _FOR_RATINGS if self.estimates(train) else _FOR_SETS
        if self.similarity not in (None, *usable):
            return f"cannot use similarity={self.similarity} on {self.reads(train)}; choose from {', '.join(usable)}"
        if self.recency and self.estimates(train):
            return "cannot use recency on ratings; add input=presence or input=liked"
        return super().unsuited(train)

    def search(self, train: Training, for_ratings: bool) -> dict[str, Search]:
        ranges = super().search(train, for_ratings)
        if for_ratings:
            ranges.pop("recency", None)
            return ranges | {"similarity": Search(choices=_FOR_RATINGS[:3]), "k": Search(10, 150)}
        ranges.pop("centering", None)
        inputs = tuple(each for each in ranges["input"].choices if each != "ratings")
        return ranges | {"input": replace(ranges["input"], choices=inputs)}

    def resolved(self, train: Training) -> Self:
        if self.estimates(train):
            return super().resolved(train)
        similarity, k, shrinkage = self._neighborhood(train)
        return self.with_settings(input=self.reads(train), similarity=similarity, k=k, shrinkage=shrinkage)

    def _neighborhood(self, train: Training) -> tuple[str, int, float]:
        similarity, k, shrinkage = ("pearson_baseline", 40, 100) if self.estimates(train) else ("cosine", 100, 10)
        return (
            self.similarity or similarity,
            self.k or k,
            float(shrinkage if self.shrinkage is None else self.shrinkage),
        )


class UserKNN(_Knn):
    """People like you liked these.

    On ratings, the k users most similar to u among those who rated i vote on it, each with their deviation from the
    base that `centering` sets (Resnick et al. 1994). Otherwise an item's score is the summed similarity of those among
    u's k nearest users who have it.
    """

    name = "user-knn"
    cost = "heavy"

    def work(self, train: Training) -> float:
        # Fitting is free. The work is in finding neighbours for the users that are asked about, some thousands.
        meetings = float((train.counts.astype(np.float64) ** 2).sum()) * min(1, 10_000 / train.n_users)
        return 50.0 * train.n_rows + meetings * (6 if self.estimates(train) else 1.5)

    def memory(self, train: Training) -> int:
        return 16 * train.n_rows + 40 * train.n_users

    def fit(self, train: Training, context: Context) -> Scorer:
        (similarity, k, shrinkage), input = self._neighborhood(train), self.reads(train)
        if input != "ratings":
            rows, measure = train.read(input), cast(SetSimilarity, similarity)
            columns = (bm25(rows) if measure == "bm25" else rows).transpose()
            return UserNeighbors(
                rows, columns, sizes(rows, measure), measure, k, shrinkage, input, train.liked, self.recency
            )
        baseline, deviation = biases(train.matrix)[1], float(train.matrix.data.std()) or 1.0
        base = baseline if self.centering == "baseline" else np.full(train.n_items, train.mean, np.float32)
        return votes.UserVotes(
            votes.user_deviations(train.matrix, self.centering, base, deviation)[0],
            _compared(train, similarity, baseline).transpose(),
            *(baseline, base, deviation, cast(votes.RatingSimilarity, similarity)),
            *(self.centering, k, self.min_k, shrinkage),
        )


class ItemKNN(_Knn):
    """These are like the items you have.

    On ratings, the k items most similar to i among those that u rated vote on it (Sarwar et al. 2001). Otherwise each
    item in the history adds its similarity to its k nearest items (Deshpande and Karypis 2004).
    """

    name = "item-knn"
    scoring_settings = ("recency",)

    def work(self, train: Training) -> float:
        if self.estimates(train):
            return 3 * co_occurrences(train) + 0.5 * train.n_rows * train.n_items
        return co_occurrences(train) + sparse_work(train, self._neighborhood(train)[1])

    def memory(self, train: Training) -> int:
        if self.estimates(train):  # about half of the pairs that meet agree, and each is held twice while stacking
            return 30 * train.n_rows + 8 * pairs_met(train)
        return 14 * train.n_rows + 14 * weights_kept(train, self._neighborhood(train)[1])

    def fit(self, train: Training, context: Context) -> Scorer:
        (similarity, k, shrinkage), input = self._neighborhood(train), self.reads(train)
        if input != "ratings":
            weights = similar_rows(
                train.read(input).transpose(), cast(SetSimilarity, similarity), k, shrinkage, context
            )
            return SparseWeights(input, train.liked, self.recency, weights)
        baseline, by_item = biases(train.matrix)[1], train.matrix.transpose()
        key = self.name, similarity, shrinkage if similarity == "pearson_baseline" else 0
        compared = _compared(train, similarity, baseline)
        nearest = context.shared(key, lambda: _all_neighbours(compared, similarity, shrinkage, context.threads))
        means, spreads = votes.moments(by_item, train.mean, float(train.matrix.data.std()) or 1.0)
        base = {"none": np.full_like(means, train.mean), "baseline": baseline}.get(self.centering, means)
        spreads = spreads if self.centering == "zscore" else np.ones_like(spreads)
        return votes.ItemVotes(nearest, base, spreads, self.centering == "baseline", k, self.min_k)


def co_occurrences(train: Training) -> float:
    """The pairs of rows that share a user: the work in any item-to-item product."""
    return float((train.matrix.lengths.astype(np.float64) ** 2).sum())


def pairs_met(train: Training) -> int:
    """At most how many pairs of items share a user."""
    return int(min(co_occurrences(train), train.n_items**2))


def weights_kept(train: Training, k: int, window: int | None = None) -> int:
    """At most how many weights there are if each item keeps k, among the `window` nearest it in each history."""
    reach = train.derived(_reach) if window is None else _reach(train, window)
    return int(np.minimum(reach, min(k, train.n_items)).sum())


def _reach(train: Training, window: int | None = None) -> np.ndarray:
    """Per item, the other rows of its users."""
    lengths = train.matrix.lengths
    return (lengths - 1).clip(0, window).astype(np.float32) @ train.matrix.holding(1).scipy()


def sparse_work(train: Training, k: int) -> float:
    """The work in choosing k weights for each item, and in using them for some thousands of users."""
    return 3 * pairs_met(train) + min(k, train.n_items) * (
        200.0 * min(train.n_items, train.n_rows / 10) + train.n_rows * min(1, 4000 / train.n_users)
    )


def similar_rows(rows: Csr, similarity: SetSimilarity, k: int, shrinkage: float, context: Context) -> Csr:
    """Each row's k most similar other rows."""
    rows = bm25(rows) if similarity == "bm25" else rows
    size, own, jaccard = sizes(rows, similarity), np.arange(rows.height), similarity == "jaccard"
    return products.nearest(
        rows, rows.transpose(), (size, size), k, own=own, shrinkage=shrinkage, jaccard=jaccard, threads=context.threads
    )


def _compared(train: Training, similarity: str, baseline: np.ndarray) -> Csr:
    return votes.residuals(train.matrix, baseline)[0] if similarity == "pearson_baseline" else train.matrix


def _all_neighbours(matrix: Csr, similarity: str, shrinkage: float, threads: int) -> Csr:
    by_item = matrix.transpose()

    def block(ends: tuple[int, int]) -> Csr:
        items = np.arange(*ends)
        return agreement.neighbours(by_item.take(items), matrix, votes.MEASURES[similarity], shrinkage, items)

    return Csr.stack(pool.run(block, pool.spans(matrix.width, 128), threads))
