"""The users and what they have done: the part of a recommender that changes without any training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from konomi.data import extremes, ids
from konomi.data.events import Events
from konomi.data.ids import Lookup
from konomi.data.interactions import Kind
from konomi.data.times import NO_TIME, STEP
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

    events: Events  # in the order given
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
                events = events.where(~np.isin(_fingerprints(events), _fingerprints(stored.events)))
            events = events._replace(times=self._dated(stored, events))
        elif events.times is not None:  # the model reads no times, but they still say which rating is the latest
            events = Events.of(events.rows, len(rows), *events[1:])
        queries = stored.plus(events, add=self.feedback.kind == "events")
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


def _fingerprints(events: Events) -> np.ndarray:
    """64 bits per event, from its row, item and time. The odd factor spreads the pair over all of them."""
    assert events.times is not None
    pairs = (events.rows.astype(np.uint64) << np.uint64(32)) + events.items.astype(np.uint64)
    return pairs * np.uint64(0x9E3779B97F4A7C15) + events.times.astype(np.uint64)
