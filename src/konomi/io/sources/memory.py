"""Tables that a Python program already holds."""

from typing import Any

import numpy as np
import polars as pl

from konomi.errors import KonomiError
from konomi.io.options import Reading
from konomi.io.sources.base import Table, distinct_names, readable


def read_in_memory(source: Any, reading: Reading) -> Table:
    library = type(source).__module__.partition(".")[0]
    with readable("the table"):
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            frame = source
        elif hasattr(source, "iloc"):  # a Series is what pandas gives for a sum by user and item
            frame = _from_pandas(source if source.ndim == 2 else source.to_frame(source.name or "value"), reading)
        elif library == "scipy":
            grid = source.tocoo()
            users, items = (grid.col, grid.row) if reading.wide == "items" else (grid.row, grid.col)
            return Table("the matrix", pl.LazyFrame({"user": users, "item": items, "value": grid.data}))
        elif hasattr(source, "__arrow_c_stream__") or isinstance(source, dict):
            frame = pl.DataFrame(source)
        elif isinstance(source, list) and source and isinstance(source[0], tuple | list | dict):
            frame = pl.DataFrame(source, orient="row", infer_schema_length=None)
        else:
            raise KonomiError(
                f"Cannot read a {type(source).__name__}. "
                "Give a path, a pandas, Polars or Arrow table, or a SciPy matrix."
            )
    return Table("the table", frame.lazy())


def _from_pandas(table: Any, reading: Reading) -> pl.DataFrame:
    """By way of NumPy, since Polars' own conversion needs pyarrow."""
    index = table.index
    labels = index.dtype.kind not in "iu" or (reading.wide and type(index).__name__ != "RangeIndex")
    if (any(index.names) or labels) and not set(index.names) & set(table.columns):
        table = table.reset_index()
    columns = []
    for number, name in enumerate(distinct_names([str(label) for label in table.columns])):
        column = table.iloc[:, number]
        if zone := getattr(column.dtype, "tz", None):
            utc = pl.Series(name, column.dt.tz_convert(None).to_numpy().astype("M8[us]")).dt.replace_time_zone("UTC")
            columns.append(utc.dt.convert_time_zone(getattr(zone, "key", None) or getattr(zone, "zone", "UTC")))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            values = column.to_numpy()
            columns.append(pl.Series(name, values.astype("M8[us]") if values.dtype.kind == "M" else values))
        else:
            objects = column.astype(object).where(column.notna(), None).tolist()
            converted = pl.Series(name, objects, strict=False)
            if converted.dtype == pl.Object:  # such as UUIDs from a database
                converted = pl.Series(name, [None if one is None else str(one) for one in objects])
            columns.append(converted)
    return pl.DataFrame(columns)
