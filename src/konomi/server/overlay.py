"""A loaded model as the store amends it: with its items, its users' fresh events, and without those who are deleted."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, cast

import numpy as np
import polars as pl

from konomi.data.events import Events
from konomi.errors import KonomiError
from konomi.io.store import item_table, user_hash
from konomi.progress import note
from konomi.recommender import incoming
from konomi.recommender.histories import Fresh, Histories, cells
from konomi.recommender.recommender import Recommender
from konomi.server.answers import Answers
from konomi.server.store import Changes, Event

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Overlay:
    def __init__(self, loaded: Answers, store_id: str) -> None:
        self.loaded = loaded
        # What the store held up to here was trained on, and must not count a second time.
        self.read_up_to: int = loaded.info.get("stores", {}).get(store_id, 0)
        self._lock = threading.Lock()
        self._with_items, self._revision = loaded, 0
        self._attributes: dict[str, dict[str, Any]] = {}  # as last given to the model

    def has(self, changes: Changes) -> bool:
        """Whether `with_items` has nothing to do."""
        return self._revision >= changes.revision

    def with_items(self, changes: Changes) -> Answers:
        if not self.has(changes):
            with self._lock:
                if not self.has(changes):
                    self._with_items, self._revision = self._changed(changes), changes.revision
        return self._with_items

    def answers(self, changes: Changes, user_ids: list[str], events: Sequence[Event]) -> Answers:
        """For a request about these users, whose events since training are `events`."""
        answers = self.with_items(changes)
        deleted = [changes.deleted.get(user_hash(each), 0) > self.read_up_to for each in user_ids]
        if not events and not any(deleted):
            return answers
        everyone = answers.model.histories
        rows = everyone.rows(user_ids)
        rows[deleted] = -1
        queries = everyone.extended(rows, _fresh(answers.model, user_ids, events))
        queries = replace(queries, fetch_ids=lambda some: [user_ids[at] if at >= 0 else None for at in some])
        return replace(answers, histories=_Some(pl.Series(user_ids), queries, everyone.feedback, everyone))

    def _changed(self, changes: Changes) -> Answers:
        model = self._with_items.model
        described = {
            item_id: item.attributes
            for item_id, item in changes.items.items()
            if item.sequence > self.read_up_to and item.attributes != self._attributes.get(item_id)
        }
        self._attributes |= described
        try:
            model = with_attributes(model, described)
        except KonomiError as error:  # they suited the model that was loaded when they came
            with suppress(OSError):
                note(f"This model cannot take the store's latest items, and goes on without them. {error}")
        rows = model.catalog.by_id([item_id for item_id, item in changes.items.items() if not item.available])
        available = np.ones(len(model.catalog.ids), bool)
        available[rows[rows >= 0]] = False
        return replace(self.loaded, model=model, available=None if available.all() else available)


@dataclass(frozen=True, eq=False)
class _Some(Histories):
    """The histories of one request's users, as `with_events` would make them, at no cost for all the others."""

    everyone: Histories

    @cached_property
    def end(self) -> int:
        return self.everyone.end


def with_attributes(model: Recommender, attributes: dict[str, dict[str, Any]]) -> Recommender:
    table = item_table(attributes)
    return model if table is None else cast(Any, model).with_items(table)


def read_events(model: Recommender, events: Sequence[Event]) -> incoming.Incoming:
    """As one history. Raises KonomiError for an event that does not suit the model, such as a rating off its scale."""
    history = [
        {
            "item_id": each.item_id,
            "rating": each.rating,
            "event": each.event,
            "timestamp": _EPOCH + timedelta(microseconds=each.timestamp) if each.dated else None,
        }
        for each in events
    ]
    return incoming.read_history(history, model.catalog, model.histories.feedback)


def _fresh(model: Recommender, user_ids: list[str], events: Sequence[Event]) -> Fresh:
    """A row for each of the users."""
    by_user: dict[str, list[Event]] = {}
    for event in events:
        by_user.setdefault(event.user_id, []).append(event)
    if len(user_ids) == 1:
        return _usable(model, events)
    nothing = _usable(model, [])
    rows = [_usable(model, by_user[each]) if each in by_user else nothing for each in user_ids]
    indptr = np.cumsum([0, *(len(row.events.items) for row in rows)], dtype=np.int32)
    joined = Events(indptr, *map(np.concatenate, zip(*(row.events[1:] for row in rows), strict=True)))
    seen = [(at, item) for at, row in enumerate(rows) if row.dismissed is not None for item in row.dismissed.indices]
    if not seen:
        return Fresh(joined)
    users, items = np.array(seen, np.int32).T
    return Fresh(joined, cells(users, items, (len(rows), len(model.catalog.ids))))


def _usable(model: Recommender, events: Sequence[Event]) -> Fresh:
    """Events were checked against the model of their day. One that this model refuses must not cost the list."""
    try:
        return read_events(model, events).fresh
    except KonomiError:
        return read_events(model, [event for event in events if _suits(model, event)]).fresh


def _suits(model: Recommender, event: Event) -> bool:
    try:
        read_events(model, [event])
    except KonomiError:
        return False
    return True
