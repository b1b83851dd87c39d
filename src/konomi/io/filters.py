"""Rows to a log: leaving out those that cannot be used, each counted under one reason."""

import shlex
from dataclasses import replace

import numpy as np
import polars as pl

from konomi.data import extremes
from konomi.data.ids import index, positions
from konomi.data.interactions import Interactions, LeftOut
from konomi.data.times import NO_TIME
from konomi.errors import KonomiError
from konomi.io import events, limits, names
from konomi.io.kinds import kind_of
from konomi.io.options import Reading
from konomi.io.remarks import on_extremes
from konomi.io.rows import Rows
from konomi.text import count, series


class _Kept:
    """Which rows are still kept, and why the others are not."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.mask = rows, np.ones(len(rows), bool)
        self.left_out: list[LeftOut] = []

    def drop(self, bad: np.ndarray, reason: str) -> None:
        bad = bad & self.mask
        if number := int(np.count_nonzero(bad)):
            self.left_out.append(LeftOut(reason, number, self.rows.place(int(bad.argmax()))))
            self.mask &= ~bad

    def of(self, column: np.ndarray) -> np.ndarray:
        return column[self.mask] if self.left_out else column

    def apply(self, log: Interactions) -> Interactions:
        if not self.mask.any():
            reasons = "; ".join(
                f"{out.reason}: {count(out.rows, 'row')}, first at {out.first}" for out in self.left_out
            )
            raise KonomiError(f"{self.rows.name} has no usable rows ({reasons or 'it holds no values'}).")
        return replace(log.take(self.mask), left_out=tuple(self.left_out)) if self.left_out else log


def usable(rows: Rows, reading: Reading, dropped_items: pl.Series, like: Interactions | None = None) -> Interactions:
    """The rows that can be used, with ids at their positions in `rows`. `like` is the training log of a test set."""
    limits.check_shape(rows.name, len(rows))
    (user_ids, users), (item_ids, items) = rows.users, rows.items
    kept = _Kept(rows)
    if rows.deleted is not None:
        kept.drop(rows.deleted, "user was deleted through the event store")
    kept.drop(users < 0, "no user")
    kept.drop(items < 0, "no item")
    if len(dropped_items):
        found = positions(item_ids, dropped_items)
        kept.drop(np.isin(items, found), "item is in --drop-items")
        if len(absent := dropped_items.filter(found < 0)):
            rows.notes.append(f"Not in the log, though named by --drop-items: {', '.join(absent.head(8))}.")
    if rows.values is not None and reading.unrated is not None:
        kept.drop(rows.values == np.float32(reading.unrated), f"not rated ({float(reading.unrated):g})")
    values = np.ones(len(rows), np.float32) if rows.values is None else rows.values
    log = Interactions(kind_of(rows, kept.mask, reading), users, items, values, rows.times, user_ids, item_ids)
    log = replace(log, source=rows.name, clock=rows.clock or rows.times is None, sessions=_sessions(rows))
    log = _ratings(log, kept, like) if log.kind == "ratings" else _events(log, kept, reading)
    whole = kept.apply(log)
    notes = (
        *rows.notes,
        _told(whole),
        *on_extremes(whole, lambda row: rows.place(int(np.flatnonzero(kept.mask)[row]))),
    )
    whole = replace(whole, notes=notes)
    min_rows = (int(reading.min_user_rows or 0), int(reading.min_item_rows or 0))
    if max(min_rows) < 2:
        return whole
    _drop_rare(whole, kept, min_rows)
    return replace(kept.apply(log), notes=notes, unfiltered=whole, min_rows=min_rows)


def _drop_timeless(kept: _Kept) -> None:
    if kept.rows.times is not None:
        kept.drop(kept.rows.times == NO_TIME, "no time" if kept.rows.clock else "no place in the order")


def _ratings(log: Interactions, kept: _Kept, like: Interactions | None) -> Interactions:
    if kept.rows.events is not None:
        kinds, codes = kept.rows.events
        dislikes = np.array([*map(events.is_dislike, kinds), False])[codes] & np.isnan(log.values)
        log = replace(log, dismissed=_dismissed(log, dislikes & kept.mask))
        kept.drop(dislikes, "seen and not liked, so never to be recommended")
    kept.drop(~np.isfinite(log.values), "no rating")
    _drop_timeless(kept)
    if kept.mask.any():
        low, high = extremes.usual_scale(kept.of(log.users), kept.of(log.values))
        # In a small log few users may give one star or five, but neither is a mistake.
        low, high = min(low, 1), max(high, 5) if high >= 3 else high
        if like is not None:
            low, high = min(low, like.scale[0]), max(high, like.scale[1])
        stray = (log.values < np.float32(low)) | (log.values > np.float32(high))
        kept.drop(stray, f"rating is off the usual scale of {low:g} to {high:g}")
    return log


def _events(log: Interactions, kept: _Kept, reading: Reading) -> Interactions:
    rows, counts = kept.rows, log.values
    units, takes_part = counts, np.ones(len(rows), bool)  # of the purchases and their returns
    weights = np.ones((), np.float32)
    if weighed := events.weigh(rows, reading):
        kept.drop(weighed.types < 0, "no kind of event")
        kinds = weighed.weights
        weights = weighed.per_row(list(kinds.values()), 0).astype(np.float32)
        returns = weighed.per_row([events.is_return(kind) and kinds[kind] <= 0 for kind in kinds], False)
        # A row of no named kind may be a purchase, as a plain log's rows are beside a store whose events have kinds.
        bought = [events.is_purchase(kind) or kind == events.UNNAMED for kind in kinds]
        takes_part = returns | weighed.per_row(bought, False)
        sizeless = np.isnan(counts) | (counts == 0) | (rows.values is None)
        counts = np.nan_to_num(counts, nan=1)  # a view has no quantity
        units = np.where(returns, np.where(sizeless, -np.inf, -np.abs(counts)), counts)
        log = replace(log, event_types=weighed.types.astype(np.uint8), event_weights=kinds, weighted=weighed.given)
        log = replace(log, dismissed=_dismissed(log, (weights < 0) & kept.mask))
        seen = [kind for kind, weight in kinds.items() if weight < 0]
        kept.drop((weights < 0) & ~returns, f"seen and not liked ({series(seen or [''])}), so never to be recommended")
    kept.drop(np.isnan(counts), "no count")
    _drop_timeless(kept)
    _drop_returns(log, kept, units, takes_part)
    kept.drop(weights == 0, "event has weight 0")
    kept.drop(counts == 0, "count of 0")
    if names.is_quantity(rows.value_column) and reading.rating_column is None and not _are_totals(log):
        if (kept.of(counts) != 1).any():
            column, option = rows.value_column, f"--rating-column {shlex.quote(rows.value_column)}"
            rows.notes.append(f"A row counts once, whatever its {column}; {option} counts every unit.")
        counts = np.ones(len(rows), np.float32)
    return replace(log, values=counts * weights if weighed else counts)


def _are_totals(log: Interactions) -> bool:
    """Whether each row sums up all that a user bought of an item. Its quantity is then the only sign of repeats."""
    if log.times is not None or log.sessions is not None or log.event_types is not None:
        return False
    pairs = pl.Series(log.users.astype(np.int64) * len(log.item_ids) + log.items)
    return pairs.n_unique() == len(pairs)


def _drop_returns(log: Interactions, kept: _Kept, units: np.ndarray, takes_part: np.ndarray) -> None:
    if not (returns := units < 0).any():
        return
    at = np.flatnonzero(takes_part & kept.mask)
    pairs = log.users[at].astype(np.int64) * len(log.item_ids) + log.items[at]
    gone = np.zeros(len(log), bool)
    gone[at] = events.cancelled(pairs, None if log.times is None else log.times[at], units[at])
    kept.drop(returns, "negative count, as for a return" if log.event_types is None else "a return")
    kept.drop(gone, "purchase was returned in full")


def _dismissed(log: Interactions, rows: np.ndarray) -> pl.DataFrame | None:
    if not rows.any():
        return None
    pairs = {"user_id": log.user_ids.gather(log.users[rows]), "item_id": log.item_ids.gather(log.items[rows])}
    return pl.DataFrame(pairs).cast(pl.String).unique(maintain_order=True)


def _sessions(rows: Rows) -> np.ndarray | None:
    """A number for each session of each user: some logs count every user's visits from 1."""
    if rows.sessions is None:
        return None
    (ids, sessions), users = rows.sessions, rows.users[1]
    owner = np.zeros(len(ids) + 1, np.int32)
    owner[sessions] = users
    if ((owner[sessions] == users) | (sessions < 0)).all():
        return sessions
    own = pl.Series(sessions.astype(np.int64) * (len(rows.users[0]) + 1) + users + 1)
    return index(own.set(pl.Series(sessions < 0), None))[1]


def _drop_rare(log: Interactions, kept: _Kept, min_rows: tuple[int, int]) -> None:
    """`log` has the rows that are kept so far."""
    keep = extremes.frequent(log.users, log.items, min_rows)
    item_stays = np.bincount(log.items, keep)[log.items] > 0
    for_user = (np.bincount(log.users)[log.users] < min_rows[0]) | item_stays | (min_rows[1] < 2)
    rows = np.flatnonzero(kept.mask)
    for side, least, rare in zip(("user", "item"), min_rows, (for_user, ~for_user), strict=True):
        bad = np.zeros(len(kept.mask), bool)
        bad[rows] = rare & ~keep
        kept.drop(bad, f"{side} has fewer than {count(least, 'row')}")


def _told(log: Interactions) -> str:
    low, high = (float(str(value)) for value in (log.values.min(), log.values.max()))
    if log.kind == "ratings":
        return f"Read as ratings from {low:g} to {high:g}."
    return "Read as events." if low == high == 1 else f"Read as events, with counts from {low:,g} to {high:,.10g}."


def without_unused_ids(log: Interactions) -> Interactions:
    (user_ids, users), (item_ids, items) = _in_use(log.user_ids, log.users), _in_use(log.item_ids, log.items)
    return replace(log, users=users, items=items, user_ids=user_ids, item_ids=item_ids)


def _in_use(ids: pl.Series, codes: np.ndarray) -> tuple[pl.Series, np.ndarray]:
    used = np.zeros(len(ids), bool)
    used[codes] = True
    return (ids, codes) if used.all() else (ids.filter(used), (np.cumsum(used, dtype=np.int32) - 1)[codes])
