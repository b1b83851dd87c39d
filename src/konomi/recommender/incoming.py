"""Reading events that arrive after training: one user's history, or a table of many users' events."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from konomi import text
from konomi.data import ids
from konomi.data.events import Events
from konomi.data.times import NO_TIME, STEP
from konomi.errors import KonomiError, unknown
from konomi.io.events import UNNAMED, cancelled, is_dislike, is_purchase, is_return
from konomi.io.options import SEEN
from konomi.kernels.csr import group
from konomi.recommender.catalog import Catalog, listed
from konomi.recommender.histories import Feedback, Fresh, cells

# Oldest first: {item: rating}; or items, (item, rating) pairs and dicts with `_KEYS`; or a table.
History = Mapping[Any, float | None] | Iterable[Any] | os.PathLike[str]
_KEYS = ("item_id", "rating", "timestamp", "event")
_LARGEST_COUNT = 1e12
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ON_IDLE_RETURNS = (
    "Left out {} whose quantity takes back no whole purchase among these events. "
    "A purchase that the model holds already stays until the next training."
)


class Incoming(NamedTuple):
    user_ids: list[Any] | None  # one per row of `fresh`; None if the events name no user, and make one row
    fresh: Fresh
    skipped: list[Any]  # items that the model does not know
    remarks: tuple[str, ...] = ()  # on rows that were left out


class _Columns(NamedTuple):
    items: Sequence[Any]
    values: np.ndarray  # float64; NaN where none was given
    times: np.ndarray
    types: Sequence[str | None] | None
    units: np.ndarray  # float64: the quantity or count as it was given, or NaN. A return's may be below 0.
    sessions: np.ndarray | None = None


def read_history(history: History, catalog: Catalog, feedback: Feedback) -> Incoming:
    if isinstance(history, Incoming):
        return history
    if hasattr(history, "columns") or isinstance(history, os.PathLike):
        return read_table(history, catalog, feedback)
    entries = list(history.items()) if isinstance(history, Mapping) else listed(history)
    if any(isinstance(each, Mapping) and "user_id" in each for each in entries):
        return read_table(entries, catalog, feedback)
    items, values, times, types = zip(*map(_fields, entries), strict=True) if entries else ((), (), (), ())
    for item, value in zip(items, values, strict=True):
        if value is not None and not (isinstance(value, int | float | np.number) and -1e30 < value < 1e30):
            raise _off_scale(item, value, feedback)
    return read_columns(items, values, [microseconds(each, feedback.clock) for each in times], types, catalog, feedback)


def read_columns(
    items: Sequence[Any],
    values: Sequence[float | None],
    times: Sequence[int],
    types: Sequence[str | None],
    catalog: Catalog,
    feedback: Feedback,
) -> Incoming:
    """One user's events, with their times in microseconds or NO_TIME."""
    stated = np.array(values, np.float64)
    columns = _Columns(items, stated, np.array(times, np.int64), types if any(types) else None, stated)
    rows, skipped = catalog.find(items)
    fresh, remarks = _fresh(np.zeros(len(rows), np.int32), 1, rows, columns, len(catalog.ids), feedback)
    return Incoming(None, fresh, skipped, remarks)


def read_table(source: Any, catalog: Catalog, feedback: Feedback, **reading: Any) -> Incoming:
    """A table or file of item_id, and any of user_id, rating, timestamp, event and session."""
    from konomi.io.tables import read_events

    whole = read_events(source, clock=feedback.clock, **reading)
    table = whole.drop_nulls([name for name in ("user_id", "item_id") if name in whole.columns])
    counted = feedback.kind == "events" and "rating" in table.columns
    if counted:
        table = table.filter((pl.col("rating") != 0).fill_null(True) | _is_return(table))
    left_out = whole.height - table.height
    user_ids, users = None, np.zeros(table.height, np.int32)
    if "user_id" in table.columns:
        distinct = table["user_id"].unique(maintain_order=True)
        user_ids, users = distinct.to_list(), ids.positions(distinct, table["user_id"])
    named = table["item_id"].unique(maintain_order=True)
    rows, skipped = catalog.find(named)

    def column(name: str, blank: float, dtype: type) -> np.ndarray:
        found = table.get_column(name, default=pl.repeat(blank, table.height, eager=True))
        return found.fill_null(blank).to_numpy().astype(dtype)

    values = column("rating", np.nan, np.float64)
    columns = _Columns(
        table["item_id"],  # type: ignore[arg-type]
        np.where(values <= 0, np.nan, values) if counted else values,
        column("time", NO_TIME, np.int64),
        table["event"].to_list() if "event" in table.columns else None,
        column("units", np.nan, np.float64) if "units" in table.columns else values,
        ids.index(table["session"])[1] if "session" in table.columns else None,
    )
    items, n_users = rows[ids.positions(named, table["item_id"])], 1 if user_ids is None else len(user_ids)
    fresh, remarks = _fresh(users, n_users, items, columns, len(catalog.ids), feedback)
    if left_out:
        remarks = (f"Left out {text.count(left_out, 'row')} with no user, no item or a count of 0.", *remarks)
    return Incoming(user_ids, fresh, skipped, remarks)


def microseconds(moment: Any, clock: bool = True) -> int:
    """From a datetime, ISO 8601 text or Unix time; without a `clock`, from a place in the order."""
    if moment is None:
        return NO_TIME
    if not clock and isinstance(moment, int | float | np.integer | np.floating) and -1e12 < moment < 1e12:
        return round(moment * STEP)
    try:
        found = moment if isinstance(moment, datetime) else TypeAdapter(datetime).validate_python(moment)
    except ValidationError:
        raise KonomiError(f"Cannot read the timestamp {moment!r}. Give ISO 8601 text or Unix time.") from None
    since = (found.replace(tzinfo=found.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
    return since  # Unix time and an order column share their unit, so this holds without a clock too


def _is_return(table: pl.DataFrame) -> pl.Series:
    kinds = table.get_column("event", default=pl.Series(dtype=pl.String).clear(table.height))
    return kinds.is_in([kind for kind in kinds.drop_nulls().unique() if is_return(kind)]).fill_null(False)


def _fields(entry: Any) -> tuple[Any, Any, Any, Any]:
    if isinstance(entry, Mapping):
        for key in entry.keys() - _KEYS:
            raise unknown("key of an event", str(key), _KEYS)
        if "item_id" not in entry:
            raise KonomiError("Each event of a history needs an item_id.")
        return entry["item_id"], entry.get("rating"), entry.get("timestamp"), entry.get("event")
    item, value = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, None)
    return item, value, None, None


def _fresh(
    users: np.ndarray, n_users: int, items: np.ndarray, columns: _Columns, n_items: int, feedback: Feedback
) -> tuple[Fresh, tuple[str, ...]]:
    """The events, and any remark. An item without a value was liked: the least rating that says so, or one event."""
    rated = feedback.kind == "ratings"
    values = np.where(np.isnan(columns.values), feedback.liked if rated else 1.0, columns.values)
    low, high = _bounds(feedback)
    slack = 1e-6 * max(abs(low), abs(high)) if rated else 0  # the scale went through float32
    for at in ((columns.values < low - slack) | (columns.values > high + slack)).nonzero()[0][:1]:
        raise _off_scale(columns.items[int(at)], float(f"{values[at]:.7g}"), feedback)

    weights, types = _weights(columns.types, len(items), feedback)
    returns = np.isnan(weights) | (False if rated else columns.units < 0)
    weights = np.where(returns, 0, weights)
    kept = (items >= 0) & ((weights > 0) | (returns & (not rated)))
    # Sessions are numbered apart from the stored ones, which count up from 0.
    sessions = np.full(len(items), -1, np.int32)
    if columns.sessions is not None:
        sessions = np.where(columns.sessions < 0, -1, 2**31 - 1 - columns.sessions.clip(0)).astype(np.int32)
    values = (values if rated else np.where(returns, -1, values * weights)).astype(np.float32)
    at, remarks = kept.nonzero()[0], list[str]()
    if not rated and (sized := kept & returns & (np.abs(columns.units) > 0)).any():
        pairs = users.astype(np.int64) * n_items + items
        gone = _returned_in_full(pairs, columns, sized, kept & ~returns)
        if idle := int((sized & ~np.isin(pairs, pairs[gone])).sum()):
            remarks.append(_ON_IDLE_RETURNS.format(text.count(idle, "return")))
        # Each purchase that is gone comes twice, the second time as its return, since it may be stored as well.
        at = np.repeat(at, (~sized[at]).astype(int) + gone[at])
    values = values[at]
    values[1:][at[1:] == at[:-1]] = -1
    indptr, order = group(users[at], n_users)
    at = at[order]
    events = Events(indptr, items[at], values[order], columns.times[at], sessions[at], types[at])
    seen = weights < 0
    return Fresh(events, cells(users[seen], items[seen], (n_users, n_items)) if seen.any() else None), tuple(remarks)


def _returned_in_full(pairs: np.ndarray, columns: _Columns, returns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Per event: it is a purchase among `others` that these `returns`, which state their size, take back in full.

    A model does not store quantities, so such a return is never set against a purchase that it holds already.
    """
    bought = others
    if columns.types is not None:
        buying = {kind: kind is None or is_purchase(str(kind)) or kind == UNNAMED for kind in set(columns.types)}
        bought = others & np.array([buying[kind] for kind in columns.types])
    at, gone = np.flatnonzero(bought | returns), np.zeros(len(pairs), bool)
    units = np.where(returns, -np.abs(columns.units), np.nan_to_num(columns.units, nan=1))
    times = np.where(columns.times == NO_TIME, 2**62 + np.arange(len(pairs)), columns.times)  # undated ones come last
    gone[at] = cancelled(pairs[at], times[at], units[at])
    return gone


def _weights(names: Sequence[str | None] | None, n_events: int, feedback: Feedback) -> tuple[np.ndarray, np.ndarray]:
    """Each event's weight, NaN for a return, and the number of its type. One of no known type counts 1."""
    numbers, found = {name: at for at, name in enumerate(feedback.event_weights)}, {}
    plain = next((at for name, at in numbers.items() if name == UNNAMED or is_purchase(name)), 0)  # a return undoes it
    if names is None:
        return np.ones(n_events), np.full(n_events, plain, np.uint8)
    for given in set(names):
        name = str(given).strip().lower()
        weight = feedback.event_weights.get(name)
        if is_return(name) and (weight or 0) <= 0:
            weight = np.nan
        elif is_dislike(name) and not weight:
            weight = SEEN
        elif weight is None and given is not None and feedback.weighted:
            raise unknown("type of event", name, numbers)
        found[given] = 1.0 if weight is None else weight, numbers.get(name, plain)
    weights, types = np.array([found[name] for name in names]).reshape(-1, 2).T
    return weights, types.astype(np.uint8)


def _bounds(feedback: Feedback) -> tuple[float, float]:
    return feedback.scale if feedback.kind == "ratings" else (1 / _LARGEST_COUNT, _LARGEST_COUNT)


def _off_scale(item: Any, value: Any, feedback: Feedback) -> KonomiError:
    low, high = _bounds(feedback)
    rule = f"a rating from {low:g} to {high:g}" if feedback.kind == "ratings" else f"a count above 0 and up to {high:g}"
    return KonomiError(f"Got {str(value).removesuffix('.0')} for the item {item!r}; that should be {rule}.")
