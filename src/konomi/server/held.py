"""Stored events that the model never read from the store, and holds all the same, since its log had them too."""

from collections.abc import Sequence

import numpy as np

from konomi.data.events import fingerprints
from konomi.data.times import DAY, NO_TIME, STEP
from konomi.io.overlap import SLACK, among_rows, common_kind
from konomi.recommender.incoming import microseconds
from konomi.recommender.recommender import Recommender
from konomi.server.store import Event


class Held:
    def __init__(self, model: Recommender, read_store: bool) -> None:
        self._histories, self._catalog = model.histories, model.catalog
        self._timed = model.last_time is not None
        self.until = self._latest(model.trained_at, read_store)  # an event after this time is new for certain

    def others(self, rows: dict[str, int], events: Sequence[Event]) -> list[Event]:
        """The events that the model lacks. `rows` has each user's row in its histories, or -1."""
        old = [at for at, event in enumerate(events) if event.timestamp <= self.until]
        stored = self._histories.queries.events.take(np.array(list(rows.values()), np.int32))
        places = {user_id: place for place, user_id in enumerate(rows)}
        names = [common_kind(name) for name in self._histories.feedback.event_weights or [None]]
        numbers = {name: number for number, name in enumerate(names)}
        types = np.zeros(len(stored.items), np.uint8) if stored.types is None else stored.types

        users = np.array([places[events[at].user_id] for at in old])
        items = self._catalog.by_id([events[at].item_id for at in old])
        kinds = np.array([numbers.get(common_kind(events[at].event), len(names)) for at in old])
        found = among_rows(
            fingerprints(users, items, kinds),
            np.array([events[at].timestamp for at in old]),
            fingerprints(stored.rows, stored.items, np.array([numbers[name] for name in names])[types]),
            stored.times if self._timed else None,
        )
        held = set(np.array(old)[found & (items >= 0)].tolist())
        return [event for at, event in enumerate(events) if at not in held]

    def _latest(self, trained_at: str | None, read_store: bool) -> int:
        if trained_at is None or self._histories.feedback.kind == "ratings":  # a rating only replaces itself
            return NO_TIME
        trained = microseconds(trained_at) + STEP  # it was cut to the second
        if read_store:  # training has matched all but those that were sent late
            return min(trained, self._histories.end) if self._timed else NO_TIME
        return min(trained, self._histories.end + DAY + SLACK) if self._timed else trained
