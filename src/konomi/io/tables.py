"""The small tables that go with a model: pairs to estimate, and lists of items."""

from collections.abc import Callable
from typing import Any

import polars as pl

from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.columns import find_roles
from konomi.io.options import Reading
from konomi.io.rows import read_times
from konomi.io.sources import open_table
from konomi.progress import note


def read_pairs(source: Any, **options: Any) -> tuple[pl.DataFrame, pl.Series | None]:
    """Every row in order, as `user_id`, `item_id` (null if blank) and the other named columns; and their times."""
    reading = Reading.of(options)
    table = open_table(source, reading)
    roles = find_roles(table, reading, ("user", "item", "time"))
    pairs = {f"{side}_id": table.id_column(roles[side]) for side in ("user", "item")}
    if table.header:
        taken = roles["user"], roles["item"], *pairs, "rating"
        plain = [name for name, dtype in table.head.schema.items() if not dtype.is_nested() and name not in taken]
        pairs |= {name: table[name] for name in plain if not names.is_unnamed(name)}
    elif "time" in roles:
        pairs["timestamp"] = table[roles["time"]]
    return pl.DataFrame(pairs), read_times(table, roles, reading) if "time" in roles else None


def read_ids(source: Any, encoding: str | None = None, is_item: Callable[[str], bool] = lambda _: False) -> list[str]:
    """The item ids in a file: one on each line, or a table's item column, which is the first if there is no header.

    `is_item` tells a first line such as `Book` or `Matrix, The` from a header or a row of two cells.
    """
    table = open_table(source, Reading(encoding=encoding), role="item", lone_column=True)
    if not table.columns:
        return []
    choices = names.candidates("item", table.columns)
    if names.candidates("name", choices) == choices:  # names need not be unique
        choices = [column for column in table.columns if names.key(column) in ("id", "code")] or choices
    first = table.columns if table.header else [str(cell).strip() for cell in table.head.row(0)]
    lone = len(first) == 1
    # A word above numbers may be an id like the rest.
    if table.text and (table.header or not lone) and (is_item(", ".join(first)) or (lone and not choices)):
        table, choices = open_table(source, Reading(encoding=encoding, header=False, separator="\x1e"), role="item"), []
    if table.header and not choices and not lone:
        raise KonomiError(f"{table.name} has no item column; found {table.listing()}. Call it item_id.")
    if not table.header and table.head.height == 1:  # all on one line
        return [one for column in table.columns for one in table.id_column(column).drop_nulls().cast(pl.String)]
    if not table.header and len(table.columns) > 1:
        note(f"{table.name} has {len(table.columns)} columns and no header: the items are taken from the first.")
    return table.id_column((choices or table.columns)[0]).drop_nulls().cast(pl.String).to_list()
