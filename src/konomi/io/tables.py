"""The small tables that go with a model: pairs to estimate, and lists of items."""

from typing import Any

import polars as pl

from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.columns import find_roles
from konomi.io.options import Reading
from konomi.io.rows import read_times
from konomi.io.sources import open_table


def read_pairs(source: Any, **options: Any) -> pl.DataFrame:
    """`user_id`, `item_id` and, if there are times, `timestamp`, for every row in order. A blank id is null."""
    reading = Reading.of(options)
    table = open_table(source, reading)
    roles = find_roles(table, reading, ("user", "item", "time"))
    pairs = pl.DataFrame({f"{side}_id": table.id_column(roles[side]) for side in ("user", "item")})
    if "time" not in roles:
        return pairs
    return pairs.with_columns(timestamp=read_times(table, roles, reading).cast(pl.Datetime("us")))


def read_ids(source: Any, encoding: str | None = None) -> list[str]:
    """The item ids in a file: one on each line, or a table's item column, which is the first if there is no header."""
    table = open_table(source, Reading(encoding=encoding), role="item", lone_column=True)
    if not table.columns:
        return []
    choices = names.candidates("item", table.columns) or [c for c in table.columns if names.key(c) == "id"]
    if table.header and not choices and len(table.columns) > 1:
        raise KonomiError(f"{table.name} has no item column; found {table.listing()}. Call it item_id.")
    if table.header and not choices and table.text:  # a word above numbers may be an id like the rest
        table = open_table(source, Reading(encoding=encoding, header=False), role="item", lone_column=True)
    if not table.header and table.head.height == 1:  # all on one line
        return [one for column in table.columns for one in table.id_column(column).drop_nulls().cast(pl.String)]
    return table.id_column((choices or table.columns)[0]).drop_nulls().cast(pl.String).to_list()
