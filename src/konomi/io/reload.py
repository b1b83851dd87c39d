"""A log that is already in memory, read again under other options or beside other sources."""

from dataclasses import replace

import numpy as np
import polars as pl

from konomi.data.interactions import Interactions
from konomi.io.cells import row_number
from konomi.io.filters import usable
from konomi.io.options import Reading
from konomi.io.order import put_in_order
from konomi.io.rows import Rows


def rows_of(log: Interactions, reading: Reading) -> Rows:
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
    return rows


def weighed_as(log: Interactions, reading: Reading) -> Reading:
    """The reading, with the log's weights unless it has its own."""
    if reading.event_weights is not None or log.event_types is None:
        return reading
    own = {kind: weight for kind, weight in log.event_weights.items() if log.weighted or weight <= 0}
    return replace(reading, event_weights=own)


def tables_of(log: Interactions) -> dict[str, pl.DataFrame]:
    """What the log knows of its `items` and `users`, as tables."""
    titles = [] if log.item_names is None else [log.item_names.alias("name")]
    sides = {"item": (log.item_ids, titles, log.item_attributes), "user": (log.user_ids, [], log.user_attributes)}
    return {
        f"{side}s": pl.DataFrame([ids.alias(f"{side}_id"), *names, *([] if attributes is None else attributes)])
        for side, (ids, names, attributes) in sides.items()
        if names or attributes is not None
    }


def all_dismissed(logs: list[Interactions]) -> pl.DataFrame | None:
    found = [log.dismissed for log in logs if log.dismissed is not None]
    return pl.concat(found).unique(maintain_order=True) if found else None


def filtered_again(log: Interactions, reading: Reading, dropped: pl.Series) -> Interactions:
    """A log that is already in memory, under the options that leave rows out or change its kind or weights."""
    if log.unfiltered is not None:
        least_user, least_item = reading.min_user_rows or log.min_rows[0], reading.min_item_rows or log.min_rows[1]
        log, reading = log.unfiltered, replace(reading, min_user_rows=least_user, min_item_rows=least_item)
    rows, reading = rows_of(log, reading), weighed_as(log, reading)
    put_in_order(rows, reading)
    kind = reading.kind or ("events" if rows.values is None else log.kind)
    kept = usable(rows, replace(reading, kind=kind), dropped)

    def described(part: Interactions) -> Interactions:
        """Ids keep their positions, so names, attributes and tags still line up."""
        same = {
            name: getattr(log, name)
            for name in ("item_names", "item_attributes", "user_attributes", "other_users", "tags", "stores")
        }
        return replace(
            part,
            notes=tuple(dict.fromkeys(part.notes)),
            left_out=log.left_out + part.left_out,
            dismissed=all_dismissed([log, part]),
            **same,
        )

    return replace(described(kept), unfiltered=None if kept.unfiltered is None else described(kept.unfiltered))
