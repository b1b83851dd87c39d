"""Users' own ids, and their positions in our arrays."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, cast

import numpy as np
import polars as pl

_BLOCK = 1 << 17  # rows at a time, so that scratch arrays stay in the cache


def index(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct ids of a text or integer column, smallest first, and each row's position among them (null: -1).

    Text that spells a number sorts as that number, so a file and a table of integers give the same order.
    """
    if column.dtype.is_integer() and column.null_count() < len(column):
        low, high = cast(int, column.min()), cast(int, column.max())
        if high - low <= min(2 * len(column), 2**30) and abs(low) < 2**62:
            return _index_dense(column, low, high)
    distinct = column.unique().drop_nulls().to_frame("id")
    if column.dtype == pl.String:
        ids = distinct.sort(pl.col("id").cast(pl.Int128, strict=False), "id", nulls_last=True).to_series()
    else:
        ids = distinct.to_series().sort()
    return ids, positions(ids, column)


def _index_dense(column: pl.Series, low: int, high: int) -> tuple[pl.Series, np.ndarray]:
    """`index` for integers that lie close together, where a table indexed by id does away with hashing."""
    rows, present = np.empty(len(column), np.int32), np.zeros(high - low + 2, bool)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(column), _BLOCK)]
    for block in blocks:
        rows[block] = offsets = (column[block].cast(pl.Int64) - low).fill_null(-1).to_numpy()
        present[offsets] = True
    position = np.cumsum(present, dtype=np.int32) - 1
    position[-1] = -1  # the spare last entry is where nulls point
    for block in blocks:
        rows[block] = position[rows[block]]
    return pl.Series("id", np.flatnonzero(present[:-1]) + low).cast(column.dtype), rows


def positions(ids: pl.Series, wanted: pl.Series) -> np.ndarray:
    """Where each wanted id stands in `ids`, or -1. Ids match as text, so 196 finds "196"."""
    if ids.dtype.is_integer() and wanted.dtype.is_integer():
        places = np.arange(len(ids), dtype=np.int32)
        found = wanted.cast(ids.dtype, strict=False).replace_strict(ids, places, default=None, return_dtype=pl.Int32)
    else:
        found = _texts(wanted).cast(pl.Enum(_texts(ids)), strict=False).to_physical()
    return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def appended(ids: pl.Series, more: pl.Series) -> pl.Series:
    """Both in turn. The type of `ids` wins, unless it cannot hold the others; then all become text."""
    fitted, texts = more.cast(ids.dtype, strict=False), _texts(more)
    return pl.concat([ids, fitted] if fitted.cast(pl.String).equals(texts) else [ids.cast(pl.String), texts])


def at(ids: pl.Series, rows: np.ndarray) -> list[Any]:
    """The ids at these rows; None for row -1."""
    return [None if row < 0 else ids[row] for row in rows.tolist()]


class Lookup:
    """`positions` for a few ids at a time, as a request brings them."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids

    @cached_property
    def _table(self) -> dict[str, int]:
        return dict(zip(_texts(self.ids).to_list(), range(len(self.ids)), strict=True))

    def __call__(self, wanted: Iterable[object]) -> np.ndarray:
        table, texts = self._table, (as_text(one) or "\0" for one in wanted)
        return np.array([table.get(one if one in table else one.removesuffix(".0"), -1) for one in texts], np.int32)


# pandas turns whole numbers into floats beside a blank, so 196.0 is 196 too.
def as_text(value: object) -> str | None:
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    return None if value is None else str(value)


def _texts(ids: pl.Series) -> pl.Series:
    return ids.cast(pl.String).str.strip_suffix(".0") if ids.dtype.is_float() else ids.cast(pl.String)
