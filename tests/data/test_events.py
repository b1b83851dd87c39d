"""`Events` beside a list of lists."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from made_up import dense, rngs

from konomi.data.events import Events, repeated

USERS, ITEMS = 6, 5


class Event(NamedTuple):
    item: int
    value: float
    time: int | None
    session: int | None


def drawn(rng, timed=True, visits=True):
    """Events full of ties and repeats, and each user's as a list. The last user has none."""
    size = rng.integers(40)
    users, items, values, times, sessions = rng.integers(5, size=(5, size), dtype=np.int32)
    times, sessions = times.astype(np.int64) if timed else None, sessions // 2 - 1 if visits else None
    events = Events.of(users, USERS, items, values.astype(np.float32) + 1, times, sessions)
    rows = flat(items, values + 1, times, sessions)
    mine = ([row for row, owner in zip(rows, users, strict=True) if owner == user] for user in range(USERS))
    return events, [in_order(each) for each in mine]


def flat(*columns):
    columns = [[None] * len(columns[0]) if each is None else each.tolist() for each in columns]
    return [Event(*row) for row in zip(*columns, strict=True)]


def in_order(history):
    return sorted(history, key=lambda event: event.time or 0)


def as_lists(events):
    rows = flat(events.items, events.values, events.times, events.sessions)
    return [rows[start:stop] for start, stop in zip(events.indptr, events.indptr[1:], strict=False)]


def baskets(history):
    def basket(event):
        return event.time if event.session in (None, -1) else f"session {event.session}"

    return [list(events) for _, events in groupby(history, basket)]


@given(rngs, st.booleans())
def test_each_users_events_are_in_order_and_ties_keep_the_order_of_the_file(rng, timed):
    events, twin = drawn(rng, timed)
    assert as_lists(events) == twin
    assert events.rows.tolist() == [user for user, history in enumerate(twin) for _ in history]


@given(rngs, st.booleans(), st.booleans())
def test_a_basket_is_one_session_or_else_one_time(rng, timed, visits):
    events, twin = drawn(rng, timed, visits)
    each = [
        (user, len(baskets(history)) - 1 - at, basket)
        for user, history in enumerate(twin)
        for at, basket in enumerate(baskets(history))
    ]
    assert events.basket_starts.tolist() == [at == 0 for *_, basket in each for at in range(len(basket))]
    assert events.baskets_back.tolist() == [back for _, back, basket in each for _ in basket]
    matrix, owners = events.baskets(ITEMS)
    assert owners.tolist() == [user for user, *_ in each]
    assert dense(matrix).tolist() == [
        np.bincount([event.item for event in basket], minlength=ITEMS).tolist() for *_, basket in each
    ]


@given(rngs, st.booleans(), st.booleans())
def test_merging_gives_the_sum_or_the_latest_value(rng, timed, add):
    events, twin = drawn(rng, timed)
    values, latest = np.zeros((USERS, ITEMS)), {}
    for user, history in enumerate(twin):
        for event in history:
            values[user, event.item] = event.value + (values[user, event.item] if add else 0)
            latest[user, event.item] = event.time
    matrix, times = events.merged(ITEMS, add)
    assert dense(matrix).tolist() == values.tolist()
    assert times.tolist() == [latest[cell] for cell in sorted(latest)] if timed else times is None


@given(rngs, st.integers(0, 4))
def test_taking_rows_their_starts_or_some_events(rng, count):
    events, twin = drawn(rng)
    rows = rng.integers(-1, USERS, count)
    lengths, keep = rng.integers(events.lengths[rows] + 1), events.items % 2 == 0
    assert as_lists(events.take(rows)) == [twin[row] for row in rows]
    assert as_lists(events.take(rows, lengths)) == [twin[row][:n] for row, n in zip(rows, lengths, strict=True)]
    assert as_lists(events.where(keep)) == [[each for each in history if each.item % 2 == 0] for history in twin]


@given(rngs, st.booleans())
def test_added_events_fall_into_order_and_come_last_among_ties(rng, timed):
    (events, twin), (more, other) = drawn(rng, timed), drawn(rng, timed)
    assert as_lists(events.plus(more)) == [in_order(mine + theirs) for mine, theirs in zip(twin, other, strict=True)]


@given(rngs)
def test_an_event_is_a_repeat_if_its_item_came_at_an_earlier_time(rng):
    events, twin = drawn(rng)
    expected = [
        any(each.item == event.item and each.time < event.time for each in history)
        for history in twin
        for event in history
    ]
    assert repeated(events.rows, events.items, events.times, (USERS, ITEMS)).tolist() == expected
