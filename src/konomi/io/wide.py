"""Grids: a row for each user and a column for each item, or the other way round."""

import numpy as np
import polars as pl

from konomi.data.ids import index
from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.columns import given
from konomi.io.options import Reading
from konomi.io.rows import Rows
from konomi.io.sources.base import Table, is_numeric


def read_wide(table: Table, reading: Reading) -> Rows:
    """One row for each cell that holds a value. Rows and columns without labels are numbered from 1."""
    down, across = ("user", "item") if reading.wide == "users" else ("item", "user")
    frame, wanted = table.collect(), getattr(reading, f"{down}_column")
    if frame.is_empty():
        raise KonomiError(f"{table.name} has no rows.")
    label = given(table, down, wanted) if wanted is not None else _labels(table, down)
    columns = [column for column in frame.columns if column != label][reading.skip_columns or 0 :]
    if not columns:
        raise KonomiError(f"{table.name} has no columns of values. Check --separator and --skip-columns.")
    grid = _grid(table, [frame[column] for column in columns], reading)
    remark = ""
    if label is None and min(grid.shape) > 2 and reading.skip_columns is None:
        first, rest = grid[:, 0], grid[:, 1:]
        top = np.nanmax(rest, initial=-np.inf, where=rest != reading.unrated)
        steps = np.diff(first)
        if _counts_values(first, rest, reading.unrated):
            remark = f"; column {columns[0]} only counts each row's values"
        elif (first % 1 == 0).all() and ((steps > 0).all() or (first.max() > top and len(set(first)) == len(first))):
            label = columns[0]
        elif first.min() > top:
            raise KonomiError(
                f"{table.name}: column {columns[0]} lies above all other values. Take it as ids with "
                f"--{down}-column 1, pass over it with --skip-columns 1, or keep it with --skip-columns 0."
            )
        if remark or label:
            grid, columns = rest, columns[1:]
    if reading.unrated is not None:
        grid[grid == np.float32(reading.unrated)] = np.nan

    def numbered(count: int) -> pl.Series:
        return pl.int_range(1, count + 1, eager=True).cast(pl.String if table.text else pl.Int64)

    row_ids, row_codes = table.ids(label) if label else index(numbered(frame.height))
    heads = pl.Series("names", columns) if table.header else numbered(len(columns))
    if not table.text and heads.cast(pl.Int64, strict=False).cast(heads.dtype).equals(heads):
        heads = heads.cast(pl.Int64)
    column_ids, column_codes = cells.indexed_ids(heads, lambda _: f"{table.name}, header", tidy=table.text)
    row, column = np.nonzero(np.isfinite(grid))
    sides = {down: (row_ids, row_codes[row]), across: (column_ids, column_codes[column])}
    told = (
        f"{table.label}: a grid; {down}s are its rows, {f'named by column {label}' if label else 'numbered from 1'}; "
        f"{across}s are its columns, {'named by the header' if table.header else 'numbered from 1'}{remark}."
    )
    return Rows(
        table.name, lambda cell: table.place(int(row[cell])), sides["user"], sides["item"], [told], grid[row, column]
    )


def _counts_values(first: np.ndarray, rest: np.ndarray, unrated: float | None) -> bool:
    """Whether the first column counts the values in each row, as in Jester. An unnamed marker is the highest value."""
    marker = np.nanmax(rest, initial=-np.inf) if unrated is None else np.float32(unrated)
    held = np.isfinite(rest)
    return len(first) >= 20 and any((first == mask.sum(1)).all() for mask in (held, held & (rest != marker)))


def _labels(table: Table, role: str) -> str | None:
    """The first column, if its name or its text shows that it holds ids."""
    first = table.columns[0]
    text = cells.filled(table.head[first].cast(pl.String)).drop_nulls()
    titled = names.known([first]) or names.is_unnamed(first)
    return first if (table.header and titled) or 2 * sum(map(is_numeric, text)) < len(text) else None


def _grid(table: Table, columns: list[pl.Series], reading: Reading) -> np.ndarray:
    """The values, rows x columns, NaN where there is none. They are read as one column, to share a decimal mark."""
    height = len(columns[0])
    alike = pl.Float64 if all(column.dtype.is_numeric() for column in columns) else pl.String
    stacked = pl.concat([column.cast(alike) for column in columns]).alias("of the grid")

    def where(cell: int) -> str:
        return f"{table.where(cell % height)}, under {columns[cell // height].name}"

    values = cells.numbers(stacked, where, reading.decimal).cast(pl.Float32).to_numpy(writable=True)
    return values.reshape(len(columns), height).T
