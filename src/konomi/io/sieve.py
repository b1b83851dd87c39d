"""Rows to a log: leaving out those that cannot be used, each counted under one reason."""

from dataclasses import replace

import numpy as np
import polars as pl

from konomi.data.ids import positions
from konomi.data.interactions import Interactions, LeftOut
from konomi.errors import KonomiError
from konomi.io import limits
from konomi.io.kinds import kind_of
from konomi.io.options import Reading
from konomi.io.rows import NO_TIME, Rows
from konomi.text import count


class _Sieve:
    def __init__(self, rows: Rows) -> None:
        self.rows, self.keep = rows, np.ones(len(rows), bool)
        self.left_out: dict[str, LeftOut] = {}

    def drop(self, bad: np.ndarray, reason: str) -> bool:
        bad &= self.keep
        if not (number := int(np.count_nonzero(bad))):
            return False
        before = self.left_out.get(reason) or LeftOut(reason, 0, self.rows.place(int(bad.argmax())))
        self.left_out[reason] = LeftOut(reason, before.rows + number, before.first)
        self.keep &= ~bad
        return True

    def drop_rare(self, codes: np.ndarray, least: int | None, side: str) -> bool:
        if not least or not self.keep.any():
            return False
        rare = np.bincount(codes[self.keep], minlength=codes.max() + 1) < least
        return self.drop(rare[codes], f"{side} has fewer than {count(least, 'row')}")


def sifted(rows: Rows, reading: Reading, dropped_items: pl.Series) -> Interactions:
    limits.check_shape(rows.name, len(rows))
    (user_ids, users), (item_ids, items) = rows.users, rows.items
    sieve, notes = _Sieve(rows), rows.notes
    sieve.drop(users < 0, "no user")
    sieve.drop(items < 0, "no item")
    if len(dropped_items):
        found = positions(item_ids, dropped_items)
        sieve.drop(np.isin(items, found), "item is in --drop-items")
        if len(absent := dropped_items.filter(found < 0)):
            notes.append(f"Not in the log, though named by --drop-items: {', '.join(absent.head(8))}.")
    if rows.values is not None and reading.unrated is not None:
        sieve.drop(rows.values == np.float32(reading.unrated), f"not rated ({float(reading.unrated):g})")
    kind = kind_of(rows, sieve.keep, reading)
    values = np.ones(len(rows), np.float32) if rows.values is None else rows.values
    if kind == "events" and rows.weights is not None:
        sieve.drop(np.isnan(rows.weights), "no kind of event")
        sieve.drop(rows.weights == 0, "event has weight 0")
        values = np.nan_to_num(values, nan=1) * rows.weights  # a view has no quantity
    sieve.drop(~np.isfinite(values), "no rating" if kind == "ratings" else "no count")
    if kind == "events":
        sieve.drop(values < 0, "negative count, as for a return")
        sieve.drop(values == 0, "count of 0")
    if rows.times is not None:
        sieve.drop(rows.times == NO_TIME, "no time")
    # Leaving out a rare item can make a user rare, and so on.
    while sieve.drop_rare(users, reading.min_user_rows, "user") | sieve.drop_rare(items, reading.min_item_rows, "item"):
        pass
    left_out = tuple(sieve.left_out.values())
    if not sieve.keep.any():
        reasons = "; ".join(f"{out.reason}: {count(out.rows, 'row')}, first at {out.first}" for out in left_out)
        raise KonomiError(f"{rows.name} has no usable rows ({reasons or 'it holds no values'}).")
    log = Interactions(kind, users, items, values, rows.times, user_ids, item_ids, source=rows.name, left_out=left_out)
    log = log.take(sieve.keep) if left_out else log
    if left_out or reading.wide or reading.session_column:
        (user_ids, users), (item_ids, items) = _in_use(user_ids, log.users), _in_use(item_ids, log.items)
    low, high = log.scale
    counts = "" if low == high == 1 else f", with counts from {low:,g} to {high:,.10g}"
    told = f"Read as ratings from {low:g} to {high:g}." if kind == "ratings" else f"Read as events{counts}."
    return replace(log, users=users, items=items, user_ids=user_ids, item_ids=item_ids, notes=(*notes, told))


def _in_use(ids: pl.Series, codes: np.ndarray) -> tuple[pl.Series, np.ndarray]:
    """Without the ids that no row has."""
    used = np.zeros(len(ids), bool)
    used[codes] = True
    return (ids, codes) if used.all() else (ids.filter(used), (np.cumsum(used, dtype=np.int32) - 1)[codes])
