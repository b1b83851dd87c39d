"""Ratings estimated by a vote of neighbours.

estimate = base + spread · sum s d / sum s over the nearest k, where d = (r - base) / spread is a neighbour's deviation.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from konomi.kernels import agreement, pool
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Shape, at

Centering = Literal["none", "mean", "zscore", "baseline"]
RatingSimilarity = Literal["cosine", "msd", "pearson", "pearson_baseline"]
MEASURES = {
    "cosine": agreement.COSINE,
    "msd": agreement.MSD,
    "pearson": agreement.PEARSON,
    "pearson_baseline": agreement.SHRUNK_COSINE,
}
USER_DAMPING, ITEM_DAMPING = 15, 10  # of the biases
_PAIRS_AT_ONCE = 2_000_000  # of users, each of which takes about 30 bytes while it is sorted


def residuals(matrix: Csr, baseline: np.ndarray) -> tuple[Csr, np.ndarray]:
    """Ratings less the items' `baseline` (mu + b_i) and the bias that this leaves each user; and those biases."""
    centred = matrix.data - baseline[matrix.indices]
    biases = (matrix.row_sums(centred) / (USER_DAMPING + matrix.lengths)).astype(np.float32)
    return matrix.holding(centred - np.repeat(biases, matrix.lengths)), biases


def moments(matrix: Csr, mean: float, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and standard deviation, with the ones given where it has none."""
    lengths = np.maximum(matrix.lengths, 1)
    means = np.where(matrix.lengths > 0, matrix.row_sums(matrix.data) / lengths, mean)
    deviations = np.sqrt(matrix.row_sums((matrix.data - np.repeat(means, matrix.lengths)) ** 2) / lengths)
    return means.astype(np.float32), np.where(deviations > 1e-6 * deviation, deviations, deviation).astype(np.float32)


def user_deviations(
    matrix: Csr, centering: Centering, baseline: np.ndarray, deviation: float
) -> tuple[Csr, np.ndarray, np.ndarray]:
    """Deviations by user, with each user's part of the base and their spread. `baseline` is the items' part."""
    ones = np.ones(matrix.height, np.float32)
    if centering == "baseline":
        return *residuals(matrix, baseline), ones
    centred = matrix.holding(matrix.data - baseline[matrix.indices])
    if centering == "none":
        return centred, 0 * ones, ones
    means, spreads = moments(centred, 0, deviation)
    spreads = spreads if centering == "zscore" else ones
    return matrix.holding((centred.data - means[matrix.rows]) / spreads[matrix.rows]), means, spreads


@dataclass(frozen=True, eq=False)
class UserVotes(Scorer, tag="UserVotes"):
    """Similarities are computed for one block at a time, so no users x users array is ever held."""

    opinions: Annotated[Csr, Shape("users items")]  # deviations
    columns: Annotated[Csr, Shape("items users")]  # what similarities compare: ratings, or residuals
    baseline: Annotated[np.ndarray, Shape("items")]  # mu + b_i
    base: Annotated[np.ndarray, Shape("items")]  # the items' part of the base: `baseline`, or mu
    deviation: float
    similarity: RatingSimilarity
    centering: Centering
    k: int
    min_k: int
    shrinkage: float

    def score(self, block: Queries) -> np.ndarray:
        _, offsets, spreads = user_deviations(block.matrix, self.centering, self.base, self.deviation)
        scores = np.empty((len(block), self.opinions.width), np.float32)
        for ends in pool.spans(len(scores), _PAIRS_AT_ONCE // self.opinions.height + 1):
            rows = np.arange(*ends)
            nearest = self._nearest(block.take(rows))[1]
            scores[rows] = agreement.vote(nearest, self.opinions, self.k, max(self.min_k, 1))
        scores *= spreads[:, None]
        scores += offsets[:, None]
        scores += self.base
        return scores

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray:
        """Each neighbour's vote is divided among the shared items as they add to the similarity."""
        (history, nearest), parts = self._nearest(one), np.zeros((len(items), len(one.matrix.data)))
        spread = user_deviations(one.matrix, self.centering, self.base, self.deviation)[2][0]
        for row, item in enumerate(items):
            found = self.opinions.find(nearest.indices, np.full(len(nearest.indices), item))
            voters = np.flatnonzero(found >= 0)[: self.k]
            if len(voters) >= self.min_k:
                votes = spread * nearest.data[voters] * self.opinions.data[found[voters]] / nearest.data[voters].sum()
                for voter, vote in zip(nearest.indices[voters], votes, strict=True):
                    theirs = self.columns.find(history.indices, np.full(len(history.indices), voter))
                    x, y = history.data[theirs >= 0], self.columns.data[theirs[theirs >= 0]]
                    shares = (x - x.mean()) * (y - y.mean()) if self.similarity == "pearson" else x * y
                    shares = np.ones(len(x)) if self.similarity == "msd" or not shares.sum() else shares
                    parts[row, theirs >= 0] += vote * shares / shares.sum()
        return parts

    def _nearest(self, block: Queries) -> tuple[Csr, Csr]:
        history = residuals(block.matrix, self.baseline)[0] if self.similarity == "pearson_baseline" else block.matrix
        measure = MEASURES[self.similarity]
        return history, agreement.neighbours(history, self.columns, measure, self.shrinkage, block.users)


@dataclass(frozen=True, eq=False)
class ItemVotes(Scorer, tag="ItemVotes"):
    nearest: Annotated[Csr, Shape("items items")]  # every positive similarity, best first
    base: Annotated[np.ndarray, Shape("items")]
    spreads: Annotated[np.ndarray, Shape("items")]
    user_biases: bool
    k: int
    min_k: int

    def score(self, block: Queries) -> np.ndarray:
        deviations, biases = self._deviations(block.matrix)
        votes = agreement.vote(self.nearest, deviations.transpose(), self.k, max(self.min_k, 1))
        return np.ascontiguousarray(votes.T) * self.spreads + self.base + biases[:, None]

    def similar(self, items: np.ndarray) -> Csr:
        return self.nearest.take(items)

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray:
        weights = at(self.similar(items), np.arange(len(items))[:, None], one.matrix.indices)
        np.put_along_axis(weights, np.argsort(-weights, axis=1, kind="stable")[:, self.k :], 0, axis=1)
        weights *= np.count_nonzero(weights, axis=1, keepdims=True) >= self.min_k
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        return weights * self._deviations(one.matrix)[0].data * self.spreads[items, None]

    def _deviations(self, matrix: Csr) -> tuple[Csr, np.ndarray]:
        if self.user_biases:
            return residuals(matrix, self.base)
        deviations = (matrix.data - self.base[matrix.indices]) / self.spreads[matrix.indices]
        return matrix.holding(deviations), np.zeros(matrix.height, np.float32)
