"""The users and what they have done: the part of a recommender that changes without any training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from konomi.data import extremes, ids
from konomi.data.events import Events, fingerprints
from konomi.data.ids import Lookup
from konomi.data.interactions import ANONYMOUS, Kind
from konomi.data.times import NO_TIME, STEP
from konomi.io.events import UNNAMED, cancelled, is_purchase
from konomi.kernels.csr import Csr, merge
from konomi.models import Queries, Training


class Feedback(NamedTuple):
    """What the log's rows mean, and so how later events are read."""

    kind: Kind
    scale: tuple[float, float]
    liked: float
    clock: bool
    timeline: bool
    event_weights: Mapping[str, float]
    weighted: bool

    @classmethod
    def of(cls, train: Training) -> "Feedback":
        return cls(*(getattr(train, name) for name in cls._fields))


class Fresh(NamedTuple):
    """Events that came after training, a row per user. An event with no time has NO_TIME."""

    events: Events  # in the order given; in a log of events, a value below 0 cancels a purchase
    dismissed: Csr | None = None  # seen and not liked

    def take(self, rows: np.ndarray) -> "Fresh":
        return Fresh(self.events.take(rows), None if self.dismissed is None else self.dismissed.take(rows))


@dataclass(frozen=True, eq=False)
class Histories:
    """Those who were trained on come first, in their order in training."""

    ids: pl.Series
    queries: Queries  # a row per id
    feedback: Feedback

    @cached_property
    def rows(self) -> Lookup:
        return Lookup(self.ids)

    @property
    def customers(self) -> np.ndarray:
        """Everyone's rows but those of the sessions that stand in for unknown users, unless there are only those."""
        if self.ids.dtype == pl.String and len(known := (~self.ids.str.starts_with(ANONYMOUS)).arg_true()):
            return known.to_numpy().astype(np.int32)
        return np.arange(len(self.ids), dtype=np.int32)

    @cached_property
    def end(self) -> int:
        """The time of the latest events, strays apart."""
        matrix, times = self.queries.matrix, self.queries.times
        return 0 if times is None else extremes.usual_times(matrix.rows, times)[1]

    def extended(self, rows: np.ndarray, fresh: Fresh) -> Queries:
        """The stored histories at `rows` (-1 for someone new), each with its row of `fresh` added.

        An event that is stored already, with the same item and time, counts once.
        """
        stored, events = self.queries.take(rows), fresh.events
        if stored.times is not None and events.times is not None:
            if len(stored.times) and (events.times != NO_TIME).any():
                new, old = (fingerprints(each.rows, each.items, each.times) for each in (events, stored.events))
                events = events.where(self._returns(events) | ~np.isin(new, old))
            events = events._replace(times=self._dated(stored, events))
        elif events.times is not None:  # the model reads no times, but they still say which rating is the latest
            events = Events.of(events.rows, len(rows), *events[1:])
        queries = stored.plus(events, add=self.feedback.kind == "events")
        if self._returns(events).any():
            queries = self._without_returned(queries)
        return queries if fresh.dismissed is None else queries.excluding(fresh.dismissed)

    def plus(self, user_ids: list[Any], fresh: Fresh) -> "Histories":
        """With fresh events for these users, a row of `fresh` each. Those who are new join at the end."""
        rows, known = self.rows(user_ids), len(self.ids)
        new = np.flatnonzero(rows < 0)
        everyone = ids.appended(self.ids, pl.Series([ids.as_text(user_ids[at]) for at in new], dtype=pl.String))
        source = np.full(len(everyone), -1, np.int32)
        source[rows[rows >= 0]], source[known:] = np.flatnonzero(rows >= 0), new
        stored = np.append(np.arange(known, dtype=np.int32), np.full(len(new), -1, np.int32))
        queries = replace(self.extended(stored, fresh.take(source)), fetch_ids=partial(ids.at, everyone))
        return Histories(everyone, queries, self.feedback)

    def with_width(self, n_items: int) -> "Histories":
        """For a catalogue that has grown."""
        old = self.queries
        excluded = None if old.excluded is None else old.excluded._replace(width=n_items)
        queries = replace(old, matrix=old.matrix._replace(width=n_items), fetch_events=lambda: old.events)
        wider = replace(self, queries=replace(queries, excluded=excluded))
        # These take a pass over all users, and do not depend on the catalogue.
        vars(wider).update({name: vars(self)[name] for name in ("rows", "end") if name in vars(self)})
        return wider

    def as_trained(self, n_users: int, n_items: int, superseded: Events | None) -> Training:
        """The training rows again, without attributes. `superseded` holds those of the histories that have changed."""
        queries, users = self.queries, np.arange(n_users, dtype=np.int32)
        if superseded is not None or len(queries) > n_users:
            events = queries.events.take(np.where(queries.changed[:n_users], -1, users))
            events = events if superseded is None else events.plus(superseded)
            matrix, times = events.merged(n_items, add=self.feedback.kind == "events")
            queries = Queries(matrix, times, users, np.zeros(n_users, bool), lambda: events, queries.fetch_ids)
        return Training(
            queries=replace(queries, matrix=queries.matrix._replace(width=n_items)), **self.feedback._asdict()
        )

    def _returns(self, events: Events) -> np.ndarray:
        return (events.values < 0) & (self.feedback.kind == "events")

    def _without_returned(self, queries: Queries) -> Queries:
        """Each return takes away the latest purchase of its item before it. Views and the like stay."""
        events = queries.events
        returns = events.values < 0
        purchases = np.array([is_purchase(kind) or kind == UNNAMED for kind in self.feedback.event_weights])
        bought = purchases[events.types] if events.types is not None and purchases.any() else np.ones_like(returns)
        at, gone = np.flatnonzero(returns | bought), returns.copy()
        pairs = events.rows[at].astype(np.int64) * queries.matrix.width + events.items[at]
        gone[at] |= cancelled(pairs, None if events.times is None else events.times[at], np.sign(events.values[at]))
        kept = events.where(~gone)
        matrix, times = kept.merged(queries.matrix.width, add=True)
        return replace(queries, matrix=matrix, times=times, fetch_events=lambda: kept)

    def _dated(self, stored: Queries, events: Events) -> np.ndarray:
        """The events' times. Those without one follow all that is known, a second or a step apart."""
        assert events.times is not None
        rows, undated = events.rows, events.times == NO_TIME
        if not undated.any():
            return events.times
        latest = stored.now(self.end if self.feedback.timeline else 0)
        np.maximum.at(latest, rows, events.times)
        places = np.arange(1, len(rows) + 1) - events.indptr[rows]
        return np.where(undated, latest[rows] + STEP * places, events.times)


def cells(rows: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> Csr:
    """These pairs as a matrix with ascending items, leaving out those where either is unknown (-1)."""
    known = (rows >= 0) & (items >= 0)
    return merge(rows[known], items[known], np.ones(known.sum(), np.float32), None, shape, add=False)[0]
