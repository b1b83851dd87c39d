"""Users' events as they happened. The users x items matrix is derived from these."""

from typing import NamedTuple

import numpy as np

from konomi.kernels import sequence
from konomi.kernels.csr import Csr, merge, merge_sorted, rows_of, runs


class Events(NamedTuple):
    """A row per user: their events oldest first, repeats included. Equal times, or none, keep the order of the file."""

    indptr: np.ndarray  # int32, users + 1
    items: np.ndarray  # int32 per event
    values: np.ndarray  # float32 per event: a rating, or a count times the weight of its type
    times: np.ndarray | None = None  # int64 per event
    sessions: np.ndarray | None = None  # int32 per event: a number for its visit or order, or -1
    types: np.ndarray | None = None  # uint8 per event: a position in `Training.event_weights`

    @classmethod
    def of(
        cls,
        users: np.ndarray,
        n_users: int,
        items: np.ndarray,
        values: np.ndarray,
        times: np.ndarray | None = None,
        sessions: np.ndarray | None = None,
        types: np.ndarray | None = None,
    ) -> "Events":
        """From columns in any order."""
        indptr, order = sequence.by_user_and_time(users, n_users, times)
        return cls(indptr, items, values, times, sessions, types)._at(indptr, order)

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The row of each event."""
        return rows_of(self.indptr)

    @property
    def basket_starts(self) -> np.ndarray:
        """Per event: it opens a basket. That is one session, or else one time; without either, a whole history."""
        starts = np.zeros(len(self.items) + 1, bool)
        if self.times is not None:
            starts[1:-1] = self.times[1:] != self.times[:-1]
        if self.sessions is not None:
            starts[1:-1] = (self.sessions[1:] != self.sessions[:-1]) | (starts[1:-1] & (self.sessions[1:] < 0))
        starts[self.indptr] = True
        return starts[:-1]

    @property
    def baskets_back(self) -> np.ndarray:
        """Per event: how many of its user's baskets came after its own."""
        opened = self.basket_starts.cumsum(dtype=np.int32)
        return opened[(self.indptr[1:] - 1).repeat(self.lengths)] - opened

    def baskets(self, n_items: int) -> tuple[Csr, np.ndarray]:
        """baskets x items, with how often each item is in each; and the row that each basket belongs to."""
        starts = self.basket_starts
        basket, ones = np.cumsum(starts, dtype=np.int32) - 1, np.ones(len(starts), np.float32)
        return merge(basket, self.items, ones, None, (int(starts.sum()), n_items), add=True)[0], self.rows[starts]

    def merged(self, n_items: int, add: bool) -> tuple[Csr, np.ndarray | None]:
        """users x items with the summed values if `add`, or else the latest; and each entry's latest time."""
        order = sequence.sort_rows(self.indptr, self.items.astype(np.int64))  # by item, with no catalogue-wide pass
        return merge_sorted(Csr(self.indptr, self.items, self.values, n_items), order, self.times, add)

    def take(self, rows: np.ndarray, lengths: np.ndarray | None = None) -> "Events":
        """These rows, or the first `lengths` events of each. Row -1 is empty."""
        return self._at(*runs(self.indptr, rows, lengths))

    def where(self, keep: np.ndarray) -> "Events":
        """Only the events that `keep` marks."""
        kept = keep.nonzero()[0]
        return self._at(kept.searchsorted(self.indptr).astype(np.int32), kept)

    def plus(self, other: "Events") -> "Events":
        """Each row's events from both. At equal times, those of `other` come last."""
        columns = [
            None if mine is None or theirs is None else np.concatenate([mine, theirs])
            for mine, theirs in zip(self[1:], other[1:], strict=True)
        ]
        return Events.of(np.concatenate([self.rows, other.rows]), other.n_users, *columns)  # type: ignore[arg-type]

    def _at(self, indptr: np.ndarray, places: np.ndarray | slice) -> "Events":
        return Events(indptr, *(None if column is None else column[places] for column in self[1:]))  # type: ignore[arg-type]


def fingerprints(users: np.ndarray, items: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """64 bits per event, equal for the same user, item and time. The odd factor spreads the pair over all of them."""
    pairs = (users.astype(np.uint64) << np.uint64(32)) + items.astype(np.uint64)
    return pairs if times is None else pairs * np.uint64(0x9E3779B97F4A7C15) + times.astype(np.uint64)


def repeated(users: np.ndarray, items: np.ndarray, times: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Per event: its user had that item at an earlier time. `shape` is users x items."""
    # Merging keeps each pair's latest time, which of the negated times is its first.
    pairs, negated = merge(users, items, np.ones(len(items), np.float32), -times, shape, add=False)
    assert negated is not None
    return times > -negated[pairs.find(users, items)]
