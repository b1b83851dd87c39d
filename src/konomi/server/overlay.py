"""A loaded model as the store amends it: with its items, its users' fresh events, and without those who are deleted."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.data.events import Events
from konomi.data.times import NO_TIME
from konomi.errors import KonomiError
from konomi.io.store import item_table, user_hash
from konomi.kernels.csr import Csr
from konomi.progress import note
from konomi.recommender import incoming, item_updates
from konomi.recommender.histories import Fresh, Histories, cells
from konomi.recommender.recommender import Recommender
from konomi.recommender.strangers import Strangers
from konomi.server.answers import Answers
from konomi.server.held import Held
from konomi.server.store import Changes, Event

_TIMESTAMP = attrgetter("timestamp")


class Overlay:
    def __init__(self, loaded: Answers, store_id: str) -> None:
        self.loaded = loaded
        # What the store held up to here was trained on, and must not count a second time.
        self.read_up_to: int = loaded.info.get("stores", {}).get(store_id, 0)
        self._held = Held(loaded.model, read_store=self.read_up_to > 0)
        self._lock = threading.Lock()
        self._deleted: dict[str, int] = {}
        model = loaded.model
        if known := model.ranker.strangers:
            strangers = _Forgetful(known.user_ids, known.groups, known.items, known.lifts, self._is_deleted)
            model = replace(model, ranker=replace(model.ranker, strangers=strangers))
        self._with_items, self._revision = replace(loaded, model=model), 0
        self._attributes: dict[str, dict[str, Any]] = {}  # as last given to the model

    def has(self, changes: Changes) -> bool:
        """Whether `with_items` has nothing to do."""
        return self._revision >= changes.revision

    def with_items(self, changes: Changes) -> Answers:
        if not self.has(changes):
            with self._lock:
                if not self.has(changes):
                    self._deleted = changes.deleted
                    self._with_items, self._revision = self._changed(changes), changes.revision
        return self._with_items

    def answers(self, changes: Changes, user_ids: list[str], events: Sequence[Event]) -> Answers:
        """For a request about these users, whose events since training are `events`."""
        answers = self.with_items(changes)
        deleted = list(map(self._is_deleted, user_ids))
        if not events and not any(deleted):
            return answers
        everyone = answers.model.histories
        rows = everyone.rows(user_ids)
        rows[deleted] = -1
        if events and min(map(_TIMESTAMP, events)) <= self._held.until:
            events = self._held.others(dict(zip(user_ids, rows.tolist(), strict=True)), events)
        queries = everyone.extended(rows, _fresh(answers.model, user_ids, events))
        if rows.min() < 0:  # exclusions and attributes go by id, also for those whom the model lacks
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
        model = _with_usable_attributes(model, described)
        answers = replace(self.loaded, model=_with_availability(model, changes))
        answers.for_user(None, 1)  # builds the new catalogue's indexes here, not on the event loop
        return answers

    def _is_deleted(self, user_id: Any) -> bool:
        return self._deleted.get(user_hash(str(user_id)), 0) > self.read_up_to


@dataclass(frozen=True, eq=False)
class _Some(Histories):
    """The histories of one request's users, as `with_events` would make them, at no cost for all the others."""

    everyone: Histories

    @cached_property
    def end(self) -> int:
        return self.everyone.end


@dataclass(frozen=True, eq=False)
class _Forgetful(Strangers):
    """A deleted user's attributes shape no list either."""

    is_deleted: Callable[[Any], bool]

    def charts(self, user_ids: list[Any], popularity: np.ndarray) -> Csr:
        rows = self._rows(user_ids)  # the store knows each by the id that the model has, which for 7.0 is 7
        return super().charts(
            [None if self.is_deleted(each) else each for each in ids.at(self.user_ids, rows)], popularity
        )


def _with_availability(model: Recommender, changes: Changes) -> Recommender:
    """Stock changes often, and `with_items` would have all of the catalogue's indexes built again each time."""
    stated = {item_id: item.available for item_id, item in changes.items.items() if item.available is not None}
    if not stated:
        return model
    catalog = copy.copy(model.catalog)
    available = np.ones(len(catalog.ids), bool) if catalog.available is None else catalog.available.copy()
    rows = catalog.by_id(stated)
    available[rows[rows >= 0]] = np.array(list(stated.values()))[rows >= 0]
    vars(catalog)["available"] = available
    return replace(model, catalog=catalog)


def with_attributes(model: Recommender, attributes: dict[str, dict[str, Any]]) -> Recommender:
    table = item_table(attributes)
    return model if table is None else model.with_items(table)


def _with_usable_attributes(model: Recommender, items: dict[str, dict[str, Any]]) -> Recommender:
    """They suited the model of their day. An attribute that this one refuses must cost neither lists nor the others."""

    def only(names: set[str]) -> dict[str, dict[str, Any]]:
        return {item_id: {name: given[name] for name in given if name in names} for item_id, given in items.items()}

    with suppress(Exception):
        return with_attributes(model, items)
    usable = set()
    for name in dict.fromkeys(name for given in items.values() for name in given):
        with _passed_over(f"the attribute {name!r} of the store's latest items"):
            item_updates.updated(model.catalog, item_table(only({name})))
            usable.add(name)
    with _passed_over("the store's latest items"):
        model = with_attributes(model, only(usable))
    return model


@contextmanager
def _passed_over(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever is wrong, lists must go on
        with suppress(OSError):
            note(f"This model goes on without {what}. {error}")


def read_events(model: Recommender, events: Sequence[Event]) -> incoming.Incoming:
    """As one history. Raises KonomiError for an event that does not suit the model, such as a rating off its scale."""
    items, ratings, types = ([getattr(each, name) for each in events] for name in ("item_id", "rating", "event"))
    times = [each.timestamp if each.dated else NO_TIME for each in events]
    return incoming.read_columns(items, ratings, times, types, model.catalog, model.histories.feedback)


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
