"""Columns of Arrow's rarer types, as the plain ones that konomi reads."""

import json
import os

import polars as pl

# Without these Polars panics over a whole file, for one INTERVAL column or a zone such as +05:30. Times are stored in
# UTC, so an unknown zone loses nothing. Polars has no other way to set them.
os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
pl.Config.reload_env_vars()

_PERIODS = {
    "Y": "y",
    "A": "y",
    "Q": "q",
    "M": "mo",
    "D": "d",
    "h": "h",
    "H": "h",
    "min": "m",
    "T": "m",
    "s": "s",
    "S": "s",
}


def plain(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A column that Polars cannot hold is left out."""
    schema = frame.collect_schema()
    columns = [
        _plain(pl.nth(number), dtype).alias(name)
        for number, (name, dtype) in enumerate(schema.items())
        if _holds(dtype)
    ]
    return frame.select(columns)


def _holds(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return all(_holds(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _holds(dtype.inner)
    return not isinstance(dtype, pl.Decimal) or dtype.precision <= 38


def _plain(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.BaseExtension):
        if dtype.ext_name() == "pandas.period":
            return _period_starts(column.ext.storage(), json.loads(dtype.ext_metadata() or "{}").get("freq", ""))
        return column.ext.storage()
    if isinstance(dtype, pl.Datetime) and dtype.time_zone and "/" not in dtype.time_zone:  # not a place
        return column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    if isinstance(dtype, pl.Duration):
        return column.dt.total_microseconds() / 1e6
    if isinstance(dtype, pl.Array):
        return column.arr.to_list()
    return column.cast(pl.Float32) if dtype == pl.Float16 else column


def _period_starts(ordinals: pl.Expr, frequency: str) -> pl.Expr:
    """pandas numbers periods from 1970."""
    unit = frequency.partition("-")[0]
    ordinals = pl.when(ordinals > -(2**63)).then(ordinals)
    if unit == "W":  # week 1 starts on Monday 29 December 1969
        return (7 * ordinals - 10).cast(pl.Int32).cast(pl.Date)
    if unit not in _PERIODS:
        return ordinals
    return pl.datetime(1970, 1, 1).dt.offset_by(ordinals.cast(pl.String) + _PERIODS[unit])
