"""Nearest sessions."""

from typing import Annotated, NamedTuple

import numpy as np

from konomi.kernels import sequence
from konomi.kernels.csr import Csr, merge
from konomi.models.base import Model, Recency, Search, setting
from konomi.models.scorers.session_neighbors import QUERY_ITEMS, WINDOW, SessionNeighbors, first_entries
from konomi.models.training import Context, Training


class SessionKNN(Model):
    """What the most similar recent sessions held, near the item that they share with this one.

    With x the history faded by `recency`, a session s has the similarity sum_{i in s} x_i (n_i + 20)^-0.5 / sqrt(|s|),
    halved for each `half_life` of its age. Each item is looked up in its `sample` latest sessions. The k nearest vote
    for their items with similarity times exp(-steps from the shared item / lag), and the sum is scaled by
    (n_j + 20)^-beta (V-SKNN: Ludewig and Jannach 2018; STAN: Garg et al. 2019). Without a session column, each user's
    history is one session.
    """

    name = "session-knn"

    recency: Annotated[Recency, Search(0.7, 20, early=True)] = 2
    k: Annotated[int, Search(50, 1000)] = setting(200, "The number of neighbours.", ge=1, le=1_000_000)
    sample: int = setting(500, "The number of latest sessions kept per item.", ge=1, le=1_000_000)
    lag: Annotated[float, Search(1, 30)] = setting(
        5, "In steps: how fast a neighbour's vote fades, away from the shared item.", ge=0.5
    )
    beta: Annotated[float, Search(0, 0.5)] = setting(0.2, "The power of the penalty on popularity.", ge=0, le=4)
    half_life: Annotated[float | None, Search(0.05, 3, needs="times", per_span=True)] = setting(
        None, "In days: how fast old sessions fade, where all users share a timeline. By default the log's span.", gt=0
    )

    def unsuited(self, train: Training) -> str | None:
        return None if train.ordered else "needs times that put the rows in order, and this log has none"

    def search(self, train: Training, for_ratings: bool) -> dict[str, Search]:
        ranges = super().search(train, for_ratings)
        return {key: each for key, each in ranges.items() if key != "half_life" or train.timeline}

    def work(self, train: Training) -> float:
        length = train.n_rows / train.n_users
        holders = np.minimum(train.counts, self.sample) @ (train.counts / train.n_rows)
        query = 30 * min(length, QUERY_ITEMS) * holders + self.k * (200 + 15 * min(2 * length, 2 * WINDOW))
        return 200 * train.n_rows + min(train.n_users, 4000) * float(query)

    def memory(self, train: Training) -> int:
        return 26 * len(train.events.items) + 12 * train.n_users + 60 * train.n_items

    def fit(self, train: Training, context: Context) -> SessionNeighbors:
        found = context.shared((self.name, self.sample), lambda: _Sessions.of(train, self.sample))
        weights = np.maximum(found.steps.lengths, 1) ** -0.5
        if train.timeline:
            ages = (train.period[1] - found.ends) / ((self.half_life or train.days) * train.day)
            weights *= np.exp2(-ages.clip(0, 40))  # an item whose sessions are all old must not round to nothing
        sizes = train.counts + 20.0
        holders = found.holders.holding(weights[found.holders.indices] * (sizes**-0.5)[found.holders.rows])
        scales = (sizes**-self.beta).astype(np.float32)
        settings = self.k, self.lag, self.reads(train), train.liked, self.recency
        return SessionNeighbors(found.steps, found.order, found.owners, holders, scales, *settings)


class _Sessions(NamedTuple):
    """The arrays of `SessionNeighbors` that only `sample` affects, and when each session ended."""

    steps: Csr
    order: np.ndarray
    owners: np.ndarray
    holders: Csr
    ends: np.ndarray

    @classmethod
    def of(cls, train: Training, sample: int) -> "_Sessions":
        matrix, times, owners = _by_session(train)
        steps, order = (
            matrix.holding(sequence.steps_back(matrix.indptr, times)),
            sequence.sort_rows(matrix.indptr, -times),
        )
        ends = times[order[matrix.indptr[:-1]]].clip(*train.period)
        latest = np.argsort(-ends, kind="stable").astype(np.int32)
        latest = latest[matrix.lengths[latest] > 1]  # a session of one item has nothing to suggest
        holders = matrix.take(latest).transpose()
        holders = first_entries(holders, np.arange(len(holders.data), dtype=np.int32), sample)
        return cls(steps, order, owners, holders._replace(indices=latest[holders.indices], width=len(owners)), ends)


def _by_session(train: Training) -> tuple[Csr, np.ndarray, np.ndarray]:
    """sessions x items, each entry's latest time, and each session's user. A user's rows without a session make one."""
    events, matrix, times = train.events, train.matrix, train.times
    owners = np.arange(train.n_users, dtype=np.int32)
    if events.sessions is not None:
        keys, rows = np.unique((events.rows.astype(np.int64) << 32) + events.sessions + 1, return_inverse=True)
        matrix, times = merge(rows, events.items, events.values, events.times, (len(keys), train.n_items), add=True)
        owners = (keys >> 32).astype(np.int32)
    assert times is not None
    return matrix, times, owners
