"""`konomi.load`: any source of a log, as `Interactions`."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from konomi.data.ids import positions
from konomi.data.interactions import Interactions
from konomi.data.times import STEP
from konomi.errors import KonomiError
from konomi.io import movielens
from konomi.io.attributes import starts_with_data, with_items, with_users
from konomi.io.cells import row_number
from konomi.io.columns import in_file_order
from konomi.io.events import name_kinds_by_file
from konomi.io.filters import usable, without_unused_ids
from konomi.io.layouts import layout_of
from konomi.io.options import Reading
from konomi.io.remarks import on_fees
from konomi.io.rows import Rows, joined, read_rows
from konomi.io.sources import open_table
from konomi.io.sources.base import Table, pick
from konomi.io.sources.paths import Node
from konomi.io.tables import read_ids
from konomi.io.wide import read_wide

# A log's notes are all that it remembers of its source, and its test set must be ordered by the same column.
_ORDERED_BY = "There is no clock: rows are in the order of "
_FILE_ORDER = "the file"


def load(source: Any, *, items: Any = None, users: Any = None, **options: Any) -> Interactions:
    """Read a log of ratings or events.

    `source` is a path or a list of paths, `-` for standard input, a MovieLens folder or zip, `movielens:100k`
    (or 1m, 10m, 20m, 25m), `demo`, a pandas, Polars or Arrow table, or a SciPy matrix of users x items.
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
        source = _load(source, _reading_like(like, options), like=like)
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
            raise KonomiError(
                f"The test set, {source.source}, shares no {side} ids with {like.source}: it has {has}, against "
                f"{against}. Both must use the same ids, in the same columns."
            )
    return source


def _reading_like(like: Interactions, options: dict[str, Any]) -> Reading:
    # Attributes and minimum counts describe the training log.
    unwanted = ("items", "users", "name_column", "min_user_rows", "min_item_rows")
    options = {name: value for name, value in options.items() if name not in unwanted} | {"kind": like.kind}
    ordered_by = [note.removeprefix(_ORDERED_BY)[:-1] for note in like.notes if note.startswith(_ORDERED_BY)]
    if ordered_by and not like.clock and options.get("order_column") is None and options.get("time_column") is None:
        options["order_column"] = "row" if ordered_by[-1] == _FILE_ORDER else ordered_by[-1].removeprefix("column ")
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
    sources, dropped = _listed(source), _dropped_items(reading)
    layout: dict[str, Node] = {}
    rows = None
    if len(sources) == 1 and (log := _ready_made(sources[0])) is not None:
        if reading == Reading() and items is None and users is None:
            return log
        log = log if reading == Reading() else _filtered_again(log, reading, dropped)
    else:
        sources = [_fetched(one) for one in sources]
        layouts = [layout_of(one) for one in sources]
        _refuse_twice(sources)
        parts = [_rows(found.get("log", one), reading) for one, found in zip(sources, layouts, strict=True)]
        name_kinds_by_file(parts, reading)
        rows = joined(parts)
        _put_in_order(rows, reading, like)
        if len(layouts) == 1 and (layout := layouts[0]):
            rows.notes += [
                f"{layout[part].name} is its {part} set, not read into the log."
                for part in ("validation", "test")
                if part in layout
            ]
        log = usable(rows, reading, dropped, like)
    folder = os.path.basename(os.path.abspath(sources[0])) if layout else None
    item_table = _about(layout.get("items") if items is None else items, reading, "item", log.item_ids)
    user_table = _about(layout.get("users") if users is None else users, reading, "user", log.user_ids)

    def described(log: Interactions) -> Interactions:
        if rows is not None:
            log = without_unused_ids(log) if log.left_out or reading.wide or reading.session_column else log
            if len(rows.item_names):
                titles = pick(rows.item_names["name"], positions(rows.item_names["id"], log.item_ids))
                log = replace(log, item_names=titles)
        if item_table is not None:
            log = with_items(log, item_table, reading, rows.columns.get("item", "") if rows else "", dropped)
        elif reading.name_column not in (None, "none") and log.item_names is None:
            raise KonomiError(
                f"{log.source} has no column {reading.name_column} for --name-column, and --items is not given."
            )
        if user_table is not None:
            log = with_users(log, user_table, reading)
        if "tags" in layout:
            log = movielens.with_tags(log, layout["tags"], reading)
        fees = on_fees(log) if rows is not None and like is None else []
        return replace(log, source=folder or log.source, notes=(*log.notes, *fees))

    return replace(described(log), unfiltered=None if log.unfiltered is None else described(log.unfiltered))


def _about(source: Any, reading: Reading, side: str, ids: pl.Series) -> Table | None:
    """The table about the log's items or users."""
    if source is None:
        return None
    table = movielens.open_attributes(source, reading, side)
    return movielens.open_attributes(source, reading, side, header=False) if starts_with_data(table, ids) else table


def _put_in_order(rows: Rows, reading: Reading, like: Interactions | None = None) -> None:
    """Number the rows where the file's order is theirs, and say what orders them."""
    if in_file_order(reading):
        start = 0 if like is None or like.times is None else int(like.times.max())  # test rows come after
        rows.times, rows.clock = start + STEP * np.arange(1, len(rows) + 1, dtype=np.int64), False
        rows.notes.append(f"{_ORDERED_BY}{_FILE_ORDER}.")
    elif "order" in rows.columns:
        rows.notes.append(f"{_ORDERED_BY}column {rows.columns['order']}.")


def _ready_made(source: Any) -> Interactions | None:
    if isinstance(source, str) and source == "demo":
        from konomi.data.generator import demo

        return demo()
    return source if isinstance(source, Interactions) else None


def _filtered_again(log: Interactions, reading: Reading, dropped: pl.Series) -> Interactions:
    """A log that is already in memory, under the options that leave rows out or change its kind or weights."""
    if log.unfiltered is not None:
        least_user, least_item = reading.min_user_rows or log.min_rows[0], reading.min_item_rows or log.min_rows[1]
        log, reading = log.unfiltered, replace(reading, min_user_rows=least_user, min_item_rows=least_item)
    rows = Rows(log.source, row_number, (log.user_ids, log.users), (log.item_ids, log.items), list(log.notes))
    rows.values = None if reading.rating_column == "none" else log.values
    rows.times, rows.clock = None if reading.time_column == "none" else log.times, log.clock
    if log.sessions is not None and reading.session_column != "none":
        rows.sessions = pl.int_range(int(log.sessions.max()) + 1, eager=True), log.sessions
    if log.event_types is not None:
        present = np.unique(log.event_types)
        kinds, weights = pl.Series(list(log.event_weights)), np.array(list(log.event_weights.values()), np.float32)
        rows.events = kinds.gather(present), np.searchsorted(present, log.event_types)
        rows.values = None if rows.values is None else rows.values / weights[log.event_types]
        if reading.event_weights is None:
            own = {kind: weight for kind, weight in log.event_weights.items() if log.weighted or weight <= 0}
            reading = replace(reading, event_weights=own)
    _put_in_order(rows, reading)
    kind = reading.kind or ("events" if rows.values is None else log.kind)
    kept = usable(rows, replace(reading, kind=kind), dropped)

    def described(part: Interactions) -> Interactions:
        """Ids keep their positions, so names, attributes and tags still line up."""
        same = {
            name: getattr(log, name) for name in ("item_names", "item_attributes", "user_attributes", "tags", "stores")
        }
        dismissed = [pairs for pairs in (log.dismissed, part.dismissed) if pairs is not None]
        return replace(
            part,
            notes=tuple(dict.fromkeys(part.notes)),
            left_out=log.left_out + part.left_out,
            dismissed=pl.concat(dismissed) if dismissed else None,
            **same,
        )

    return replace(described(kept), unfiltered=None if kept.unfiltered is None else described(kept.unfiltered))


def _fetched(source: Any) -> Any:
    if isinstance(source, str) and source.lower().startswith("movielens:"):
        return movielens.download(source.lower().removeprefix("movielens:"))
    return source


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
