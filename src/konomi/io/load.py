"""`konomi.load`: any source of a log, as `Interactions`."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from konomi.data.ids import positions
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.io import movielens
from konomi.io.attributes import with_items, with_users
from konomi.io.cells import row_number
from konomi.io.options import Reading
from konomi.io.rows import Rows, joined, read_rows
from konomi.io.sieve import sifted
from konomi.io.sources import Node, is_path, locate, open_table
from konomi.io.table import pick, readable
from konomi.io.tables import read_ids
from konomi.io.wide import read_wide


def load(source: Any, *, items: Any = None, users: Any = None, **options: Any) -> Interactions:
    """Read a log of ratings or events.

    `source` is a path or a list of paths, `-` for standard input, a MovieLens folder or zip, `movielens:100k`
    (or 1m, 10m, 20m, 25m), `demo`, a pandas, Polars or Arrow table, or a SciPy matrix of users x items.
    `items` and `users` are tables of attributes. The options are those of the command line, with underscores:
    `user_column`, `kind`, `encoding` and so on.

    The result's `notes` say what was taken for what, and `left_out` counts every row that could not be used.
    """
    reading = Reading.of(options)
    several = isinstance(source, list | tuple) and not any(isinstance(one, tuple | list | dict) for one in source[:1])
    sources = list(source) if several else [source]
    if not sources:
        raise KonomiError("There is nothing to read: the list of files is empty.")
    dropped, item_column = _dropped_items(reading), ""
    layout: dict[str, Node] = {}
    if len(sources) == 1 and (log := _ready_made(sources[0])) is not None:
        if reading != Reading():
            log = _sifted_again(log, reading, dropped)
    else:
        sources = [_fetched(one) for one in sources]
        layouts = [_layout(one) for one in sources]
        _refuse_twice(sources)
        rows = joined([_rows(found.get("log", one), reading) for one, found in zip(sources, layouts, strict=True)])
        log, item_column = sifted(rows, reading, dropped), rows.item_column
        if len(rows.item_names):
            titles = pick(rows.item_names["name"], positions(rows.item_names["id"], log.item_ids))
            log = replace(log, item_names=titles)
        if len(layouts) == 1 and (layout := layouts[0]):
            log = replace(log, source=os.path.basename(os.path.abspath(sources[0])))
    if (items := layout.get("items") if items is None else items) is not None:
        log = with_items(log, movielens.open_attributes(items, reading, "item"), reading, item_column, dropped)
    elif reading.name_column not in (None, "none") and log.item_names is None:
        raise KonomiError(
            f"{log.source} has no column {reading.name_column} for --name-column, and --items is not given."
        )
    if (users := layout.get("users") if users is None else users) is not None:
        log = with_users(log, movielens.open_attributes(users, reading, "user"), reading)
    return movielens.with_tags(log, layout["tags"], reading) if "tags" in layout else log


def load_test(source: Any, like: Interactions, **options: Any) -> Interactions:
    """Read test rows, as the same kind as the training log `like`. Ids have positions of their own."""
    if not isinstance(source, Interactions):
        # Attributes and minimum counts describe the training log.
        unwanted = ("items", "users", "name_column", "min_user_rows", "min_item_rows")
        source = load(source, **{name: options[name] for name in options if name not in unwanted} | {"kind": like.kind})
    if source.kind != like.kind:
        raise KonomiError(f"{source.source} holds {source.kind}, but {like.source} holds {like.kind}. They must agree.")
    (low, high), (least, most) = like.scale, source.scale
    if like.kind == "ratings" and len(like) >= 100 and max(low - least, most - high) > (high - low) / 2 > 0:
        raise KonomiError(
            f"The ratings of {source.source} run from {least:g} to {most:g}, and those of {like.source} from {low:g} "
            f"to {high:g}. Put both on one scale; if a value means not rated, name it with --unrated."
        )
    sides = (
        ("item", like.item_ids, source.item_ids, source.items),
        ("user", like.user_ids, source.user_ids, source.users),
    )
    for side, ours, theirs, rows in sides:
        if (positions(ours, theirs)[rows] < 0).all():
            has, against = (", ".join(each.head(3).cast(pl.String)) for each in (theirs, ours))
            raise KonomiError(
                f"The test set, {source.source}, shares no {side} ids with {like.source}: it has {has}, against "
                f"{against}. Both must use the same ids, in the same columns."
            )
    return source


def _ready_made(source: Any) -> Interactions | None:
    if isinstance(source, str) and source == "demo":
        from konomi.data.generator import demo

        return demo()
    return source if isinstance(source, Interactions) else None


def _sifted_again(log: Interactions, reading: Reading, dropped: pl.Series) -> Interactions:
    """A log that is already in memory, under the options that leave rows out or change its kind."""
    rows = Rows(log.source, row_number, (log.user_ids, log.users), (log.item_ids, log.items), list(log.notes))
    rows.values = None if reading.rating_column == "none" else log.values
    rows.times = None if reading.time_column == "none" else log.times
    kind = reading.kind or ("events" if rows.values is None else log.kind)
    kept = sifted(rows, replace(reading, kind=kind), dropped)
    # Ids keep their positions, so that names, attributes and tags still line up.
    users, items = (
        positions(log.user_ids, kept.user_ids)[kept.users],
        positions(log.item_ids, kept.item_ids)[kept.items],
    )
    same = {name: getattr(kept, name) for name in ("kind", "values", "times", "notes")}
    return replace(log, users=users, items=items, left_out=log.left_out + kept.left_out, **same)


def _fetched(source: Any) -> Any:
    if isinstance(source, str) and source.lower().startswith("movielens:"):
        return movielens.download(source.lower().removeprefix("movielens:"))
    return source


def _layout(source: Any) -> dict[str, Node]:
    if not is_path(source) or str(source) == "-":
        return {}
    with readable(str(source)):
        return movielens.files_in(node) if (node := locate(source)).is_dir() else {}


def _refuse_twice(sources: list[Any]) -> None:
    paths = Counter(os.path.realpath(source) for source in sources if isinstance(source, str | os.PathLike))
    for path, times in paths.items():
        if times > 1:
            raise KonomiError(f"{os.path.basename(path)} is named more than once, which would repeat its rows.")


def _rows(source: Any, reading: Reading) -> Rows:
    table = open_table(source, reading)
    return read_wide(table, reading) if reading.wide and not hasattr(source, "tocoo") else read_rows(table, reading)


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
