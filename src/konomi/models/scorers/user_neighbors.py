"""Scores from the users whose sets of items are most like the history."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Shape, at
from konomi.models.scorers.weights import weighed
from konomi.models.training import Input

SetSimilarity = Literal["cosine", "jaccard", "bm25"]


def sizes(matrix: Csr, similarity: SetSimilarity) -> np.ndarray:
    """Per row, what `products.nearest` scales by."""
    if similarity == "bm25":  # weighted already
        return np.ones(matrix.height, np.float32)
    squares = matrix.row_sums(matrix.data**2)
    return (squares if similarity == "jaccard" else np.sqrt(squares)).astype(np.float32)


def bm25(matrix: Csr) -> Csr:
    """Okapi weights with k1 = 1.2 and b = 0.75, taking rows as documents and columns as terms."""
    rarity = np.log1p(matrix.height / np.maximum(matrix.column_sums(), 1)).astype(np.float32)
    lengths = matrix.row_sums(matrix.data)
    damping = np.repeat(1.2 * (0.25 + 0.75 * lengths / (lengths.mean() or 1)), matrix.lengths)
    return matrix.holding(rarity[matrix.indices] * 2.2 * matrix.data / (matrix.data + damping))


@dataclass(frozen=True, eq=False)
class UserNeighbors(Scorer, tag="Peers"):
    """score = the sum, over the k most similar users, of similarity times their row. They are found when asked for."""

    rows: Annotated[Csr, Shape("users items")]
    columns: Annotated[Csr, Shape("items users")]  # what a history is multiplied by
    sizes: Annotated[np.ndarray, Shape("users")]
    similarity: SetSimilarity
    k: int
    shrinkage: float
    input: Input
    liked: float
    recency: float | None

    @property
    def dense(self) -> bool:
        return False

    def score(self, block: Queries) -> Csr:
        return products.times_sparse(self._nearest(block)[1], self.rows)

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray:
        history, nearest = self._nearest(one)
        overlap = at(self.columns.take(history.indices), np.arange(len(history.data))[:, None], nearest.indices)
        overlap = overlap * history.data[:, None]
        votes = at(self.rows.take(nearest.indices), np.arange(len(nearest.data))[:, None], items)
        parts = np.zeros((len(items), len(one.matrix.indices)), np.float32)
        shares = overlap / overlap.sum(axis=0) * nearest.data
        parts[:, np.searchsorted(one.matrix.indices, history.indices)] = (shares @ votes).T
        return parts

    def _nearest(self, block: Queries) -> tuple[Csr, Csr]:
        history = weighed(block, self.input, self.liked, self.recency)
        both, jaccard = (sizes(history, self.similarity), self.sizes), self.similarity == "jaccard"
        return history, products.nearest(
            history, self.columns, both, max(self.k, 1), own=block.users, shrinkage=self.shrinkage, jaccard=jaccard
        )
