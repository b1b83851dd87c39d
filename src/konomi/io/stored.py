"""Event stores among the sources of a log. `konomi.io.store` says what they hold."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from konomi.data.extremes import usual_scale
from konomi.data.ids import index, positions
from konomi.data.interactions import Interactions, usual_liked
from konomi.data.times import STEP
from konomi.errors import KonomiError
from konomi.io.attributes import with_catalogue
from konomi.io.cells import row_number
from konomi.io.events import UNNAMED, is_dislike, is_return
from konomi.io.kinds import kind_of
from konomi.io.options import Reading
from konomi.io.overlap import without_copies
from konomi.io.rows import Rows, joined
from konomi.io.sources.base import pick
from konomi.io.sources.databases import connected, is_database
from konomi.io.sources.query import is_queried
from konomi.io.spellings import fitted
from konomi.io.store import EVENTS, Stored, is_store, read_store
from konomi.io.tables import read_items
from konomi.text import count, series


def split_stores(sources: list[Any], reading: Reading) -> tuple[list[Any], dict[str, Stored], list[str]]:
    """The sources that are not stores; the stores by name; and a note if one that is at hand goes unread."""
    found = {at: beside for at, source in enumerate(sources) if (beside := _beside_store(source)) is not None}
    others = [source for at, source in enumerate(sources) if at not in found]
    notes = []
    if found and (reading.query or reading.table) and not any(_takes_query(one, reading) for one in others):
        if reading.table != EVENTS:  # the shop's own database holds the store too
            shop = found.pop(next((at for at in found if found[at].tables), min(found)))
            if shop.tables and all(shop.name != other.name for other in found.values()):
                notes.append(
                    f"{shop.name} also holds an event store, which is not read. "
                    "Give the address a second time to add its events and leave out its deleted users."
                )
    elif not others:
        for at in (at for at in found if found[at].tables):
            raise _log_not_named(sources[at])
    stores: dict[str, Stored] = {}
    for at in found:
        with connected(sources[at]) as database:
            store = read_store(database.select)
            if all(store.id != other.id for other in stores.values()):
                stores[database.name + "'" * (database.name in stores)] = store
    return [source for at, source in enumerate(sources) if at not in found], stores, notes


class _Beside(NamedTuple):
    name: str  # of a database that holds a store
    tables: list[str]  # its other tables


def _beside_store(source: Any) -> _Beside | None:
    if not is_database(source):
        return None
    with connected(source) as database:
        return _Beside(database.name, database.own_tables) if is_store(database.tables) else None


def _takes_query(source: Any, reading: Reading) -> bool:
    return is_database(source) or is_queried(source, reading.query or "")


def _log_not_named(source: Any) -> KonomiError:
    """The other tables may hold the orders even if none looks like a log, since orders often need a join."""
    with connected(source) as database:
        logs, tables = database.tables_that_suit("log"), database.own_tables
    listing = ", ".join((logs or tables)[:8]) + ", ..." * (len(logs or tables) > 8)
    how = f"as in --table {logs[0]}" if logs else "with --table or --query"
    return KonomiError(
        f"{database.name} holds an event store and also {listing}. Name the log, {how}, and give the address a "
        f"second time to add the store's events. For the store alone, use --table {EVENTS}."
    )


def with_stored_rows(rows: Rows | None, stores: dict[str, Stored], reading: Reading) -> Rows:
    """The rows of the other sources, marked where their user was deleted, and then the stores' other events."""
    filled = {name: store for name, store in stores.items() if store.events.height}
    if rows is None and not filled:
        raise KonomiError(
            f"{series(list(stores))} holds no events yet. Give the log that the model was trained on too."
        )
    deleted = np.zeros(0, bool) if rows is None else _deleted(rows.users[0], stores.values())[rows.users[1]]
    if rows is None:
        ratings = pl.concat(
            [store.events.get_column("rating", default=pl.Series([], dtype=pl.Float64)) for store in filled.values()]
        )
        rated = ratings.count() and reading.kind != "events"
        liked = usual_liked(cast(float, ratings.min()), cast(float, ratings.max())) if rated else None
    else:
        liked = _liked_rating(rows, reading)
    parts = [_stored_rows(name, store, rows, liked) for name, store in filled.items()]
    if rows is None:
        whole = joined(parts)
        whole.columns = {"rating": "count" if liked is None else "rating"}
    else:
        if rows.values is None:
            rows.values, rows.columns["rating"] = np.ones(len(rows), np.float32), "count"
        whole = joined([rows, *(without_copies(part, rows, ~deleted, rated=liked is not None) for part in parts)])
    whole.deleted = np.append(deleted, np.zeros(len(whole) - len(deleted), bool))
    return whole


def _deleted(user_ids: pl.Series, stores: Iterable[Stored]) -> np.ndarray:
    """Per id, with one more entry for the position -1."""
    deleted = np.zeros(len(user_ids) + 1, bool)
    for store in stores:
        deleted[:-1] |= store.is_deleted(user_ids).to_numpy()
    return deleted


def _liked_rating(rows: Rows, reading: Reading) -> float | None:
    """The lowest rating that counts as liked, which the server too gives an event without one. None for events."""
    if rows.values is None:
        return None
    keep = np.isfinite(rows.values) & (rows.values != reading.unrated) & (rows.users[1] >= 0)
    if not keep.any() or kind_of(rows, keep, reading) == "events":
        return None
    return usual_liked(*usual_scale(rows.users[1][keep], rows.values[keep]))


def _stored_rows(name: str, store: Stored, others: Rows | None, liked: Any) -> Rows:
    """A store's events, in the form of the log's other rows. `liked` stands in for a rating that an event lacks."""
    events = store.events
    users, items = (
        index(fitted(events[f"{side}_id"], pl.String() if others is None else getattr(others, f"{side}s")[0].dtype))
        for side in ("user", "item")
    )
    rows = Rows(name, row_number, users, items, [f"{name}: an event store with {count(events.height, 'event')}."])
    blank = pl.repeat(None, events.height, dtype=pl.String, eager=True)
    values = events.get_column("rating", default=blank).cast(pl.Float32)
    rows.values = values.fill_null(1 if liked is None else liked).to_numpy(writable=True)
    if others is None or (others.times is not None and others.clock):
        rows.times = events["timestamp"].dt.epoch("us").to_numpy(writable=True)
    elif others.times is not None:  # they come after all others, and those of one moment are one basket
        moments = events["timestamp"].rank("dense").cast(pl.Int64).to_numpy()
        rows.times, rows.clock = others.times.max() + STEP * moments, False
    if "event" in events or (others and others.events):
        rows.events = index(events.get_column("event", default=blank).str.to_lowercase().fill_null(UNNAMED))
        kinds, codes = rows.events
        unliked = np.array([is_dislike(kind) or is_return(kind) for kind in kinds])
        rows.values[unliked[codes] & values.is_null().to_numpy()] = np.nan
    return rows


def with_store(log: Interactions, store: Stored, dropped: pl.Series) -> Interactions:
    """The log with the store's items, whose values are the newer, and without the attributes of its deleted users."""
    log = replace(log, stores=log.stores | {store.id: store.sequence})
    if log.user_attributes is not None and (gone := store.is_deleted(log.user_ids).to_numpy()).any():
        row = np.where(gone, -1, np.arange(len(gone)))
        log = replace(log, user_attributes=pl.DataFrame(pick(column, row) for column in log.user_attributes))
    if log.other_users is not None:
        log = replace(log, other_users=log.other_users.filter(~store.is_deleted(log.other_users["user_id"])))
    if store.items is None:
        return log
    ids, titles, attributes = read_items(store.items, item_column="item_id")
    log = with_catalogue(log, ids.filter(positions(dropped, ids) < 0))
    row = positions(ids, log.item_ids)
    columns = {} if log.item_attributes is None else log.item_attributes.to_dict()
    for column in [] if attributes is None else attributes:
        columns[column.name] = _updated(columns.get(column.name), pick(column, row))
    return replace(
        log,
        item_names=log.item_names if titles is None else _updated(log.item_names, pick(titles, row)),
        item_attributes=pl.DataFrame(columns) if columns else None,
    )


def _updated(old: pl.Series | None, new: pl.Series) -> pl.Series:
    if old is None:
        return new
    if pl.List in (old.dtype, new.dtype):
        old, new = (one if one.dtype == pl.List else one.cast(pl.String).str.split("|") for one in (old, new))
    elif old.dtype == pl.String and new.dtype.is_numeric():
        new = new.cast(pl.String).str.strip_suffix(".0")
    return new.cast(old.dtype, strict=False).fill_null(old)
