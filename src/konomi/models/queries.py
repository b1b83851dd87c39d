"""Whom lists are asked for. Known, new and replayed users all come to a scorer in this form."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from konomi.data.events import Events
from konomi.kernels.csr import Csr, runs


@dataclass(frozen=True, eq=False)
class Queries:
    """A row per query: a user or nobody, and their events so far.

    Most scorers read only the merged `matrix`, so the events and the ids are fetched when first asked for.
    """

    matrix: Csr  # queries x items, items ascending: the latest rating, or the summed counts
    times: np.ndarray | None  # int64 per entry: its latest event
    users: np.ndarray  # int32 per query: who it is, as a row in training, or -1
    changed: np.ndarray  # bool per query: this history is not one that was trained on
    fetch_events: Callable[[], Events]
    fetch_ids: Callable[[np.ndarray], list[Any]]  # the user ids of some rows
    excluded: Csr | None = None  # queries x items, items ascending: never to be listed

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def events(self) -> Events:
        return self.fetch_events()

    @cached_property
    def readings(self) -> dict[Hashable, Any]:
        """The histories as scorers have read them so far. A blend's members read them in only a few ways."""
        return {}

    @cached_property
    def baskets_back(self) -> np.ndarray:
        return self.events.baskets_back

    @property
    def user_ids(self) -> list[Any]:
        """The log's own ids; None for someone without one."""
        return self.fetch_ids(np.arange(len(self)))

    def now(self, trained_until: int) -> np.ndarray:
        """Each query's time: the end of the training log, or its own latest event if that is later."""
        now, filled = np.full(len(self), trained_until, np.int64), self.matrix.lengths > 0
        if self.times is not None:
            now[filled] = np.maximum(np.maximum.reduceat(self.times, self.matrix.indptr[:-1][filled]), trained_until)
        return now

    def take(self, rows: np.ndarray) -> "Queries":
        """These rows. Row -1 is nobody, with no history."""
        indptr, entries = runs(self.matrix.indptr, rows)
        nobody = rows < 0
        users = self.users[rows]
        users[nobody] = -1
        return Queries(
            Csr(indptr, self.matrix.indices[entries], self.matrix.data[entries], self.matrix.width),
            None if self.times is None else self.times[entries],
            users,
            self.changed[rows] | nobody,
            lambda: self.events.take(rows),
            lambda some: self.fetch_ids(rows[some]),
            None if self.excluded is None else self.excluded.take(rows),
        )

    def plus(self, fresh: Events, add: bool) -> "Queries":
        """With a row of `fresh` added to each history. `add` sums repeated pairs, as for counts."""
        if not len(fresh.items):
            return self
        events = self.events.plus(fresh)
        matrix, times = events.merged(self.matrix.width, add)
        changed = self.changed | (fresh.lengths > 0)
        return Queries(matrix, times, self.users, changed, lambda: events, self.fetch_ids, self.excluded)

    def excluding(self, cells: Csr) -> "Queries":
        """With these cells never to be listed either."""
        return replace(self, excluded=cells if self.excluded is None else self.excluded.union(cells))
