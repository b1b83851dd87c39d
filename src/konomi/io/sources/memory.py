"""Tables that a Python program already holds."""

from typing import Any

import numpy as np
import polars as pl

from konomi.errors import KonomiError
from konomi.io.options import Reading
from konomi.io.sources.arrow import plain
from konomi.io.sources.base import Table, distinct_names, readable
from konomi.io.sources.records import column_of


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
        return Table("the table", plain(frame.lazy()))


def _from_pandas(table: Any, reading: Reading) -> pl.DataFrame:
    """By way of NumPy, since Polars' own conversion needs pyarrow."""
    index = table.index
    labels = index.dtype.kind not in "iu" or (reading.wide and type(index).__name__ != "RangeIndex")
    if (any(index.names) or labels) and not set(index.names) & set(table.columns):
        table = table.reset_index()
    columns = []
    for number, name in enumerate(distinct_names([str(label) for label in table.columns])):
        column = table.iloc[:, number]
        if type(column.dtype).__name__ == "PeriodDtype":
            column = column.dt.to_timestamp()
        if getattr(column.dtype, "tz", None):
            utc = column.dt.tz_convert(None).to_numpy().astype("M8[us]")
            place = getattr(column.dtype.tz, "key", None) or "UTC"  # a zone with a name, not a bare offset
            columns.append(pl.Series(name, utc).dt.replace_time_zone("UTC").dt.convert_time_zone(place))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            values = column.to_numpy()
            columns.append(
                pl.Series(name, values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "Mm" else values)
            )
        else:
            objects = column.astype(object).where(column.notna(), None).tolist()
            converted = pl.Series(name, objects, strict=False)
            columns.append(column_of(name, objects) if converted.dtype == pl.Object else converted)  # such as UUIDs
    return pl.DataFrame(columns)
