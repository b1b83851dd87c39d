"""The small tables that go with a model: pairs to estimate, events, lists and items."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from konomi.data.times import STEP
from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.attributes import item_columns
from konomi.io.blanks import with_blanks
from konomi.io.columns import MissingColumn, find_roles, given, in_file_order
from konomi.io.nested import one_row_each
from konomi.io.options import Reading
from konomi.io.rows import read_event_kinds, read_order, read_times, read_values
from konomi.io.sources import open_table
from konomi.io.sources.base import Table, pick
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
    choices = _item_ids(table)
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


def read_events(source: Any, *, clock: bool = True, **options: Any) -> pl.DataFrame:
    """Every row in order: `item_id`, and those of `user_id`, `rating`, `time`, `event` and `session` that it has.

    Any cell may be null. `rating` is a rating or a count; a quantity is 1, or -1 for a return, as in `load`,
    and then `units` holds the quantity itself.
    `time` is in microseconds since 1970, or without a `clock` the order x STEP. `event` is in lower case.
    """
    if isinstance(source, list) and not source:
        return pl.DataFrame(schema={"item_id": pl.String})
    reading = Reading.of(options)
    table = with_blanks(one_row_each(open_table(source, reading), reading), reading)
    roles = find_roles(table, reading, ("user", "item", "rating", "time", "order", "event", "session"), ("item",))
    events = {f"{side}_id": table.id_column(roles[side]) for side in ("user", "item") if side in roles}
    if "rating" in roles:
        values = read_values(table, roles, reading)
        once = names.is_quantity(roles["rating"]) and reading.rating_column is None
        events |= {"rating": values.sign(), "units": values} if once else {"rating": values}
    if clock and "time" in roles:
        events["time"] = read_times(table, roles, reading)
    elif not clock and in_file_order(reading):
        events["time"] = STEP * pl.int_range(1, table.height + 1, eager=True)
    elif not clock and (column := roles.get("order") or roles.get("time")):
        events["time"] = read_order(table, column, reading)
    if "event" in roles:
        events["event"] = pick(*read_event_kinds(table, roles["event"]))
    if "session" in roles:
        events["session"] = table.id_column(roles["session"]).cast(pl.String)
    return pl.DataFrame(events)


def read_lists(source: Any, **options: Any) -> pl.DataFrame:
    """Another system's lists as `user_id`, `item_id` and `rank` from 1, best first.

    They are ordered by a rank, or else by a score, or else as in the file. An item counts once in a list.
    """
    reading = Reading.of(options)
    table = one_row_each(open_table(source, reading), reading)
    try:
        roles = find_roles(table, reading, ("user", "item", "session"))
    except MissingColumn:  # its advice is an option, which would apply to the log
        raise KonomiError(
            f"{table.name} needs a user and an item column; found {table.listing()}. Call them user_id and item_id."
        ) from None
    lists = pl.DataFrame({f"{side}_id": table.id_column(roles[side]) for side in ("user", "item")})
    for side in ("user", "item"):
        if (blank := lists[f"{side}_id"].is_null()).any():
            raise KonomiError(f"{table.where(blank.arg_true()[0])}: the {side} is blank. Mend or remove the row.")
    free = [column for column in table.columns if column not in roles.values()]
    rank, score = (names.candidates(role, free) for role in ("rank", "score"))
    if column := next(iter(rank or score if table.header else free), None):
        order = cells.numbers(table[column], table.where, reading.decimal)
        ascending = bool(rank) if table.header else _are_ranks(lists["user_id"], order)
        if not table.header:
            note(f"{table.name} has no header: column {column} is taken as a {'rank' if ascending else 'score'}.")
        lists = lists.sort(order, descending=not ascending, nulls_last=True, maintain_order=True)
    lists = lists.unique(maintain_order=True, keep="first").sort("user_id", maintain_order=True)
    return lists.with_columns(rank=pl.int_range(1, pl.len() + 1, dtype=pl.Int32).over("user_id"))


def _are_ranks(users: pl.Series, values: pl.Series) -> bool:
    """Whether each user's values count up from 0 or from 1."""
    places = pl.DataFrame({"user": users, "value": values}).select(pl.col("value").rank("ordinal").over("user"))
    return any(np.array_equal(places["value"].to_numpy(), values.to_numpy() + start) for start in (0, 1))


def read_items(source: Any, **options: Any) -> tuple[pl.Series, pl.Series | None, pl.DataFrame | None]:
    """An item table as distinct ids, with their names and their attributes where it has any."""
    reading = Reading.of(options)
    table = open_table(source, reading, role="item")
    if table.head.is_empty():
        raise KonomiError(f"{table.name} has no rows.")
    key = given(table, "item", reading.item_column) if reading.item_column else None
    key = key or (_item_ids(table) or table.columns)[0]
    ids = table.id_column(key)
    if ids.has_nulls():
        raise KonomiError(f"{table.where(ids.is_null().arg_true()[0])}: {key} is blank. Mend or remove the row.")
    _, titles, attributes = item_columns(table, key, ids, reading)
    first = ids.is_first_distinct()
    return (
        ids.filter(first),
        None if titles is None else titles.filter(first),
        pl.DataFrame(attributes).filter(first) if attributes else None,
    )


def _item_ids(table: Table) -> list[str]:
    """The columns that are named as item ids."""
    choices = names.candidates("item", table.columns)
    if names.candidates("name", choices) == choices:  # names need not be unique
        return [column for column in table.columns if names.key(column) in ("id", "code")] or choices
    return choices
