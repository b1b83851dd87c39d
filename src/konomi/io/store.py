"""The store of `konomi serve --store`, as DATA to train on. `konomi.server.store` writes it.

`konomi.io.stored` joins what is read here to the other DATA. The model keeps the store's id and the sequence that was
read, and the server adds only the events after it.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from konomi.errors import KonomiError

VERSION = 1
HEAD, EVENTS, ITEMS, DELETED_USERS = "konomi_store", "konomi_events", "konomi_items", "konomi_deleted_users"
_EVENT_TYPES = pl.Schema(
    {"user_id": pl.String, "item_id": pl.String, "rating": pl.Float64, "event": pl.String, "timestamp": pl.Int64}
)


@dataclass(frozen=True)
class Stored:
    """A store as it stood at one moment."""

    id: str
    sequence: int  # every write has a number, in the order of commits, and this is the last that was read
    # user_id and item_id (text) and timestamp (UTC), in the order of arrival. Also rating and event, if any row has
    # one. Without a rating, the item was liked or taken once; without an event, the row is of the ordinary kind.
    events: pl.DataFrame
    items: pl.DataFrame | None  # item_id (text), and perhaps name and attributes
    deleted: frozenset[str]  # `user_hash` of each deleted user

    def is_deleted(self, user_ids: pl.Series) -> pl.Series:
        ids = user_ids.cast(pl.String)
        candidates = ids.drop_nulls().unique() if self.deleted else ids.clear()
        return ids.is_in([each for each in candidates if not self.deleted.isdisjoint(user_hashes(each))]).fill_null(
            False
        )


def user_hashes(user_id: str) -> set[str]:
    """Those that a deletion goes by. Training makes one user, in lower case, of addresses that differ in case."""
    return {user_hash(user_id), user_hash(user_id.lower() if "@" in user_id else user_id)}


def is_store(tables: Iterable[str]) -> bool:
    return HEAD in tables


def read_store(select: Callable[[str], pl.DataFrame]) -> Stored:
    """Read a store that servers may be writing to. The SELECTs need not share a transaction."""
    store_id, version, sequence = select(f"SELECT id, version, sequence FROM {HEAD}").row(0)
    check_version(version)
    columns = ", ".join(f'"{name}"' for name in _EVENT_TYPES)
    events = select(f"SELECT {columns} FROM {EVENTS} WHERE sequence <= {int(sequence)} ORDER BY sequence")
    events = events.cast(_EVENT_TYPES).with_columns(pl.col("timestamp").cast(pl.Datetime("us")))
    unused = [name for name in ("rating", "event") if events[name].null_count() == events.height]
    items = select(f"SELECT item_id, attributes FROM {ITEMS} ORDER BY sequence").iter_rows()
    return Stored(
        store_id,
        int(sequence),
        events.drop(unused),
        item_table({item_id: json.loads(attributes) for item_id, attributes in items}),
        frozenset(select(f"SELECT user_hash FROM {DELETED_USERS}").to_series()),
    )


def item_table(attributes: dict[str, dict[str, Any]]) -> pl.DataFrame | None:
    """A row for each item that has any attributes. A column in which any value is a list holds lists of text."""
    described = {item_id: values for item_id, values in attributes.items() if values}
    if not described:
        return None
    columns = [pl.Series("item_id", list(described), pl.String)]
    for name in dict.fromkeys(name for values in described.values() for name in values):
        cells = [values.get(name) for values in described.values()]
        if any(isinstance(cell, list) for cell in cells):
            lists = [[cell] if cell is not None and not isinstance(cell, list) else cell for cell in cells]
            columns.append(pl.Series(name, [each and list(map(str, each)) for each in lists], pl.List(pl.String)))
        else:
            columns.append(pl.Series(name, cells, strict=False))
    return pl.DataFrame(columns)


def user_hash(user_id: str) -> str:
    """What the store keeps of a deleted user: enough to know the id again, without spelling it out."""
    return hashlib.sha256(user_id.encode()).hexdigest()


def check_version(version: int) -> None:
    if version > VERSION:
        raise KonomiError(f"The store is of version {version}, and this konomi reads up to {VERSION}. Upgrade konomi.")
