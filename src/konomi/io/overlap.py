"""Events that were sent to the store and are rows of a log too, as a shop's purchases are of its orders."""

from dataclasses import replace

import numpy as np
import polars as pl

from konomi.data.events import fingerprints
from konomi.data.ids import positions
from konomi.data.times import DAY, NO_TIME
from konomi.io.cells import row_number
from konomi.io.events import UNNAMED, is_purchase, is_return
from konomi.io.rows import Rows
from konomi.text import count

# A log may be in local time, which is up to 14 hours from UTC, and an event takes a while to arrive.
SLACK = 15 * DAY // 24
PURCHASE, RETURN = "purchase", "return"


def common_kind(kind: str | None) -> str:
    """One name for each kind of event, however a source spells it. A row that names none is a purchase."""
    name = UNNAMED if kind is None else kind.lower()
    if name == UNNAMED or is_purchase(name):
        return PURCHASE
    return RETURN if is_return(name) else name


def among_rows(keys: np.ndarray, times: np.ndarray, row_keys: np.ndarray, row_times: np.ndarray | None) -> np.ndarray:
    """Per event: a row has the same key, and a time within `SLACK`. A row at midnight stands for its whole day.

    A row answers for one event at most, so real repeats stay. Each event takes the earliest row that fits, which
    matches as many as can be. If the rows have no times, their keys alone decide.
    """
    if row_times is None:
        times, row_times = np.zeros(len(keys), np.int64), np.zeros(len(row_keys), np.int64)
    rows = np.flatnonzero(np.isin(row_keys, keys))
    rows = rows[np.lexsort((row_times[rows], row_keys[rows]))]
    row_keys, row_times = row_keys[rows], row_times[rows]
    opens, closes = (row_times - SLACK).tolist(), (row_times + SLACK + np.where(row_times % DAY, 0, DAY)).tolist()

    order = np.lexsort((times, keys))
    firsts, ends = (row_keys.searchsorted(keys[order], side).tolist() for side in ("left", "right"))
    found, row = np.zeros(len(keys), bool), 0
    for event, time, first, end in zip(order.tolist(), times[order].tolist(), firsts, ends, strict=True):
        row = max(row, first)
        while row < end and closes[row] < time:
            row += 1
        if row < end and opens[row] <= time:
            found[event] = True
            row += 1
    return found


def without_copies(events: Rows, log: Rows, kept: np.ndarray, rated: bool) -> Rows:
    """A store's events, less those that the log's `kept` rows hold too. The row stays, with its quantity and order."""
    assert events.values is not None
    timed = log.times is not None and log.clock
    rows = np.flatnonzero(kept & (log.times != NO_TIME) & (log.users[1] >= 0) & (log.items[1] >= 0))
    users, items = (
        positions(ours[0], theirs[0])[theirs[1]]
        for ours, theirs in [(log.users, events.users), (log.items, events.items)]
    )
    known = (users >= 0) & (items >= 0)
    if rated:  # where a user changed a rating, every event stays, so that the latest is still the last
        known &= pl.Series(fingerprints(users, items, None)).is_unique().to_numpy()
    at, numbers = np.flatnonzero(known), dict[str, int]()
    copies = np.zeros(len(events), bool)
    copies[at] = among_rows(
        fingerprints(users[at], items[at], _kinds_or_ratings(events, rated, numbers)[at]),
        np.zeros(len(at), np.int64) if events.times is None else events.times[at],
        fingerprints(log.users[1][rows], log.items[1][rows], _kinds_or_ratings(log, rated, numbers)[rows]),
        log.times[rows] if log.times is not None and timed else None,
    )
    if not copies.any():
        return events
    basis = "and about the same time" if timed else "(there are no times to compare)"
    note = (
        f"Counted once: {count(int(copies.sum()), 'event')} of the store that the log holds too, "
        f"by user, item, {'rating' if rated else 'kind'} {basis}."
    )
    return replace(
        events,
        place=lambda row: row_number(int(np.flatnonzero(~copies)[row])),
        users=(events.users[0], events.users[1][~copies]),
        items=(events.items[0], events.items[1][~copies]),
        values=events.values[~copies],
        times=None if events.times is None else events.times[~copies],
        events=events.events and (events.events[0], events.events[1][~copies]),
        notes=[*events.notes, note],
    )


def _kinds_or_ratings(rows: Rows, rated: bool, numbers: dict[str, int]) -> np.ndarray:
    """Per row, a number for its rating, or else for its kind of event. `numbers` gains the kinds that it lacks."""
    assert rows.values is not None
    if rated:
        return rows.values.astype(np.float32).view(np.uint32)
    kinds, codes = rows.events or ([], np.full(len(rows), -1))
    own = np.array([numbers.setdefault(common_kind(kind), len(numbers)) for kind in [*kinds, None]])
    return np.where(rows.values < 0, numbers.setdefault(RETURN, len(numbers)), own[codes])
