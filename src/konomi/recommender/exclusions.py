"""`exclude`: items that nobody is to get, and those that one user is not to get."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.options import Reading
from konomi.io.sources import open_table
from konomi.io.sources.base import Table
from konomi.kernels.csr import Csr
from konomi.models import Queries
from konomi.recommender.catalog import Catalog, listed
from konomi.recommender.histories import cells


class Exclusions(NamedTuple):
    """They go by id, so they hold for users whom the model has never seen too."""

    users: ids.Lookup
    items: Csr  # users x items

    def of(self, block: Queries) -> Csr:
        return self.items.take(self.users(block.user_ids))

    def take(self, items: np.ndarray) -> "Exclusions":
        """With these items as the columns."""
        return Exclusions(self.users, self.items.transpose().take(items).transpose())


def read_exclusions(given: Any, catalog: Catalog) -> tuple[np.ndarray, Exclusions | None, list[Any]]:
    """Which items are excluded for everyone, what is for each user, and the items that are unknown.

    `given` is items, or a table or records with an item column and perhaps a user column. A blank user is everyone.
    """
    if not hasattr(given, "columns"):
        given = listed(given)
        if dict not in set(map(type, given)):
            marked, skipped = catalog.marked(given)
            return marked, None, skipped
        given = _records(given)
    users, items = _pairs(given)
    distinct = items.unique(maintain_order=True)
    rows, skipped = catalog.find(distinct)
    rows, (user_ids, owners) = rows[ids.positions(distinct, items)], ids.index(users)
    marked = np.zeros(len(catalog.ids), bool)
    marked[rows[(owners < 0) & (rows >= 0)]] = True
    if user_ids.is_empty():
        return marked, None, skipped
    return marked, Exclusions(ids.Lookup(user_ids), cells(owners, rows, (len(user_ids), len(marked)))), skipped


def pairs_in(path: str, encoding: str | None) -> pl.DataFrame | None:
    """A file's user_id and item_id, if its header names both."""
    table = open_table(path, Reading(encoding=encoding), role="item", lone_column=True)
    user, item = _columns(table)
    return pl.DataFrame({"user_id": table.id_column(user), "item_id": table.id_column(item)}) if user and item else None


def _columns(table: Table) -> list[str | None]:
    return [next(iter(names.candidates(side, table.columns)), None) for side in ("user", "item")]


def _records(given: list[Any]) -> pl.DataFrame:
    records = [each if isinstance(each, Mapping) else {"item_id": each} for each in given]
    if any("item_id" not in each or each.keys() - {"user_id", "item_id"} for each in records):
        raise KonomiError("Each record to exclude holds an item_id, and perhaps a user_id.")
    columns = {name: [ids.as_text(each.get(name)) for each in records] for name in ("user_id", "item_id")}
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _pairs(source: Any) -> tuple[pl.Series, pl.Series]:
    nobody = pl.Series(dtype=pl.String)
    if not len(source):
        return nobody, nobody
    table = open_table(source, Reading(), role="item")
    user, item = _columns(table)
    if item is None and len(table.columns) > 1:
        raise KonomiError(f"The table to exclude has no item column; found {table.listing()}. Call it item_id.")
    items = table.id_column(item or table.columns[0])
    users = table.id_column(user) if user and item else nobody.clear(len(items))
    return users.filter(items.is_not_null()), items.drop_nulls()
