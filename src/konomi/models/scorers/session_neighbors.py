"""Scores from the recent sessions that are most like the end of the history."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.kernels import sequence, sessions
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Shape, at
from konomi.models.scorers.weights import weighed_events
from konomi.models.training import Input

# These two bound the cost of a query, however long its history and its neighbours are.
QUERY_ITEMS = 20  # the weightiest items of a history, by which neighbours are found
WINDOW = 30  # the items on either side of the shared one that a neighbour votes for


@dataclass(frozen=True, eq=False)
class SessionNeighbors(Scorer, tag="SessionNeighbors"):
    """score = the sum, over the k most similar sessions, of similarity times exp(-steps from the shared item / lag)."""

    steps: Annotated[Csr, Shape("sessions items")]  # how many of the session's items came later
    order: Annotated[np.ndarray, Shape("entries", "int32", into="entries")]  # each session's entries, latest first
    owners: Annotated[np.ndarray, Shape("sessions", "int32", into="users")]
    holders: Annotated[Csr, Shape("items sessions")]  # each item's latest sessions: what a history is multiplied by
    scales: Annotated[np.ndarray, Shape("items")]  # the penalty on popularity
    k: int
    lag: float
    input: Input
    liked: float
    recency: float | None

    def __post_init__(self) -> None:
        if len(self.order) != len(self.steps.data):
            raise ValueError("the order does not match the sessions")

    @property
    def dense(self) -> bool:
        return False

    def score(self, block: Queries) -> Csr:
        return self._votes(*self._nearest(self._history(block), block))

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray:
        history = self._history(one)
        nearest, shared = self._nearest(history, one)
        each = np.arange(len(shared) + 1, dtype=np.int32)
        votes = at(self._votes(nearest.holding(1)._replace(indptr=each), shared), each[:-1, None], items)
        overlap = at(self.holders.take(history.indices), np.arange(len(history.data))[:, None], nearest.indices)
        parts = np.zeros((len(items), len(one.matrix.indices)), np.float32)
        parts[:, np.searchsorted(one.matrix.indices, history.indices)] = (overlap * history.data[:, None] @ votes).T
        return parts

    def _history(self, block: Queries) -> Csr:
        """Weightiest first."""
        history = weighed_events(block, self.input, self.liked, self.recency)
        bits = history.data.view(np.int32).astype(np.int64)  # positive floats sort as their bits do
        return first_entries(history, sequence.sort_rows(history.indptr, -bits), QUERY_ITEMS)

    def _nearest(self, history: Csr, block: Queries) -> tuple[Csr, np.ndarray]:
        return sessions.nearest(history, block.users, self.holders, self.owners, max(self.k, 1))

    def _votes(self, nearest: Csr, shared: np.ndarray) -> Csr:
        votes = sessions.votes(nearest, shared, self.steps, self.order, self.lag, WINDOW)
        return votes.holding(votes.data * self.scales[votes.indices])


def first_entries(matrix: Csr, order: np.ndarray, most: int) -> Csr:
    """Each row's entries in this `order`, up to the `most`-th."""
    kept = order[np.arange(len(order), dtype=np.int32) - np.repeat(matrix.indptr[:-1], matrix.lengths) < most]
    return Csr.of(np.minimum(matrix.lengths, most), matrix.indices[kept], matrix.data[kept], matrix.width)
