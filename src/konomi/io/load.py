"""`konomi.load`: any source of a log, as `Interactions`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from konomi.data.ids import positions
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.io import movielens
from konomi.io.attributes import starts_with_data, with_items, with_users
from konomi.io.blanks import with_blanks
from konomi.io.filters import usable, without_unused_ids
from konomi.io.gather import all_rows
from konomi.io.layouts import layout_of
from konomi.io.options import Reading
from konomi.io.order import order_column_of
from konomi.io.reload import all_dismissed, filtered_again, tables_of, weighed_as
from konomi.io.remarks import on_fees
from konomi.io.sources import open_table, query_files
from konomi.io.sources.base import Table, is_numeric, pick
from konomi.io.sources.databases import is_database
from konomi.io.sources.paths import Node
from konomi.io.stored import split_stores, with_store
from konomi.io.tables import read_ids


def load(source: Any, *, items: Any = None, users: Any = None, **options: Any) -> Interactions:
    """Read a log of ratings or events.

    `source` is a path or a list of paths, a database's address, `-` for standard input, `movielens:100k`
    (or 1m, 10m, 20m, 25m, 32m), `demo`, a pandas, Polars or Arrow table, or a SciPy matrix of users x items.
    `items` and `users` are tables of attributes. The options are those of the command line, with underscores:
    `user_column`, `kind`, `encoding` and so on.

    The result's `notes` say what was taken for what, and `left_out` counts every row that could not be used.
    """
    return _load(source, Reading.of(options), items, users)


def given_test(source: Any) -> Node | None:
    """The test file of a folder that holds `train` and `test`. Such a folder loads as its `train`."""
    return _given(source, "test")


def given_validation(source: Any) -> Node | None:
    """Likewise its `valid` or `validation`."""
    return _given(source, "validation")


def _given(source: Any, part: str) -> Node | None:
    sources = _listed(source)
    on_disk = isinstance(sources[0], str | os.PathLike) and os.path.exists(os.path.expanduser(sources[0]))
    return layout_of(sources[0]).get(part) if on_disk and len(sources) == 1 else None


def load_test(source: Any, like: Interactions, **options: Any) -> Interactions:
    """Read test rows, as the same kind as the training log `like`. Ids have positions of their own."""
    if not isinstance(source, Interactions):
        source = _load(source, _reading_like(like, source, options), like=like)
    if source.kind != like.kind:
        raise KonomiError(f"{source.source} holds {source.kind}, but {like.source} holds {like.kind}. They must agree.")
    if like.times is not None and source.times is not None and like.clock != source.clock:
        timed, ordered = (like, source) if like.clock else (source, like)
        raise KonomiError(f"{timed.source} has times, but {ordered.source} only an order. Read both in the same way.")
    (low, high), (least, most) = like.scale, source.scale
    if like.kind == "ratings" and len(like) >= 100 and max(low - least, most - high) > (high - low) / 2 > 0:
        raise KonomiError(
            f"The ratings of {source.source} run from {least:g} to {most:g}, and those of {like.source} from {low:g} "
            f"to {high:g}. Put both on one scale; if a value means not rated, name it with --unrated."
        )
    sides = [("item", like.item_ids, source.item_ids, source.items)]
    if source.times is None:  # otherwise they may be new sessions, each tested on its own earlier rows
        sides.append(("user", like.user_ids, source.user_ids, source.users))
    for side, ours, theirs, rows in sides:
        if (positions(ours, theirs)[rows] < 0).all():
            has, against = (", ".join(each.head(3).cast(pl.String)) for each in (theirs, ours))
            examples = f": it has {has}, against {against}" if side == "item" else ""
            raise KonomiError(
                f"The test set, {source.source}, shares no {side} ids with {like.source}{examples}. "
                "Both must use the same ids, in the same columns."
            )
    return source


def _reading_like(like: Interactions, source: Any, options: dict[str, Any]) -> Reading:
    # Attributes and minimum counts describe the training log, as does a query unless the test set is a database too.
    unwanted = ["items", "users", "items_query", "users_query", "name_column", "min_user_rows", "min_item_rows"]
    unwanted += [] if is_database(source) else ["query", "table"]
    options = {name: value for name, value in options.items() if name not in unwanted} | {"kind": like.kind}
    if options.get("order_column") is None and options.get("time_column") is None:
        options["order_column"] = order_column_of(like)
    return Reading.of(options)


def _listed(source: Any) -> list[Any]:
    several = isinstance(source, list | tuple) and not any(isinstance(one, tuple | list | dict) for one in source[:1])
    sources = list(source) if several else [source]
    if not sources:
        raise KonomiError("There is nothing to read: the list of files is empty.")
    return sources


def _load(
    source: Any, reading: Reading, items: Any = None, users: Any = None, like: Interactions | None = None
) -> Interactions:
    sources, stores, unread = split_stores([_fetched(one) for one in _listed(source)], reading)
    dropped, rows = _dropped_items(reading), None
    layout: dict[str, Any] = {}
    if len(sources) == 1 and isinstance(log := sources[0], Interactions) and not stores:
        if reading == Reading() and items is None and users is None:
            return log
        if reading.query or reading.table:
            raise KonomiError(f"{log.source} is already loaded. --query and --table are for files and databases.")
        log = log if reading == Reading() else filtered_again(log, reading, dropped)
    else:
        if loaded := [one for one in sources if isinstance(one, Interactions)]:
            if len({one.kind for one in loaded}) > 1:
                raise KonomiError("The logs mix ratings and events. A log holds one kind or the other.")
            ready = loaded[0]  # its tables and weights serve for all
            layout, reading = tables_of(ready), replace(weighed_as(ready, reading), kind=reading.kind or ready.kind)
        elif len(sources) == 1:
            layout = layout_of(sources[0])
        rows = all_rows(sources, stores, reading, like)
        rows.notes += unread
        for part in ("validation", "test"):
            if part in layout:
                rows.notes.append(f"{layout[part].name} is its {part} set, not read into the log.")
        log = usable(rows, reading, dropped, like)
    folder = os.path.basename(os.path.abspath(sources[0])) if "log" in layout and not stores else None
    if items is None and reading.items_query is None:
        items = layout.get("items")
    if users is None and reading.users_query is None:
        users = layout.get("users")
    item_table = _about(items, sources, reading, "item", log.item_ids)
    user_table = _about(users, sources, reading, "user", log.user_ids)

    def described(log: Interactions) -> Interactions:
        if rows is not None:
            log = without_unused_ids(log) if log.left_out or reading.wide or reading.session_column else log
            if len(rows.item_names):
                titles = pick(rows.item_names["name"], positions(rows.item_names["id"], log.item_ids))
                log = replace(log, item_names=titles)
        if item_table is not None:
            log = with_items(log, item_table, reading, rows, dropped)
        elif reading.name_column not in (None, "none") and log.item_names is None:
            raise KonomiError(
                f"{log.source} has no column {reading.name_column} for --name-column, and --items is not given."
            )
        if user_table is not None:
            log = with_users(log, user_table, reading)
        log = replace(log, dismissed=all_dismissed([*(one for one in sources if isinstance(one, Interactions)), log]))
        for store in stores.values():
            log = with_store(log, store, dropped)
        if "tags" in layout:
            log = movielens.with_tags(log, layout["tags"], reading)
        fees = on_fees(log) if rows is not None and like is None else []
        return replace(log, source=folder or log.source, notes=(*log.notes, *fees))

    return replace(described(log), unfiltered=None if log.unfiltered is None else described(log.unfiltered))


def _about(source: Any, data: list[Any], reading: Reading, side: str, ids: pl.Series) -> Table | None:
    """The table about the log's items or users. With a query and no source of its own, it is drawn from `data`."""
    plain = Reading(encoding=reading.encoding, query=getattr(reading, f"{side}s_query"))
    if plain.query is not None and source is None:
        if not data:
            raise KonomiError(f"--{side}s-query needs something to run on. Give it with --{side}s.")
        table = open_table(data[0], plain, role=side) if is_database(data[0]) else query_files(data, plain)
    elif source is None:
        return None
    else:
        table = movielens.open_attributes(source, plain, side)
        if starts_with_data(table, ids):
            table = movielens.open_attributes(source, replace(plain, header=False), side)
    # A number that stands for a blank in the log may be a real price or age here.
    return with_blanks(table, Reading(blank=[word for word in reading.blanks() if not is_numeric(word)]))


def _fetched(source: Any) -> Any:
    if isinstance(source, str) and source == "demo":
        from konomi.data.generator import demo

        return demo()
    if isinstance(source, str) and source.lower().startswith("movielens:"):
        return movielens.download(source.lower().removeprefix("movielens:"))
    return source


def _dropped_items(reading: Reading) -> pl.Series:
    given = reading.drop_items
    if isinstance(given, os.PathLike) or (
        isinstance(given, str) and (given.endswith((".txt", ".csv")) or os.path.isfile(given))
    ):
        ids = read_ids(given, reading.encoding)
    elif isinstance(given, str) or not isinstance(given, Iterable):
        ids = [] if given is None else [word.strip() for word in str(given).split(",")]
    else:
        ids = [str(one) for one in given]
    return pl.Series(list(dict.fromkeys(filter(None, ids))), dtype=pl.String)
