"""Attribute tables as numbers that models can read."""

from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

_BINS = 12
# Columns that hold prose by their name alone.
PROSE = {"description", "summary", "overview", "synopsis", "plot", "abstract", "text", "body", "説明"}


class Encoded(NamedTuple):
    matrix: Any  # SciPy CSR, table rows x features
    groups: np.ndarray  # per feature: which group it belongs to. A column makes one, or two if it is a number.
    numeric: np.ndarray  # per feature: a standardised number, not a category


def encode(table: pl.DataFrame, *, bins: bool = True) -> Encoded | None:
    """One feature per category or tag, and one per number; with `bins`, also one per quantile of each number.

    A row's n tags weigh 1/sqrt(n) each. A value that only one row has says nothing about any other, and is left out.
    So is prose, which is read by its words.
    """
    from scipy import sparse

    parts: list[tuple[Any, bool]] = []
    for column in table.iter_columns():
        if _holds_numbers(column):
            numbers = _numbers(column)
            known = np.isfinite(numbers)
            if not known.any() or not (spread := numbers[known].std()):
                continue
            standard = np.where(known, (numbers - numbers[known].mean()) / spread, 0).clip(-4, 4)
            parts.append((sparse.csr_array(standard[:, None]), True))
            if bins:
                parts.append((_categories(_binned(column, column)), False))
        elif not is_prose(column):
            parts.append((_categories(column), False))
    parts = [(part, numeric) for part, numeric in parts if part.shape[1]]
    if not parts:
        return None
    widths = [part.shape[1] for part, _ in parts]
    matrix = sparse.hstack([part for part, _ in parts], format="csr", dtype=np.float32)
    return Encoded(matrix, np.repeat(np.arange(len(parts)), widths), np.repeat([flag for _, flag in parts], widths))


def hashed(table: pl.DataFrame, like: pl.DataFrame, width: int) -> Any:
    """The columns that `like` has, as a SciPy CSR in which a category's place does not depend on the other rows.

    Numbers go by the quantiles of `like`. The hashes hold for one version of Polars, and are not to be stored.
    """
    from scipy import sparse

    parts = []
    for seed, theirs in enumerate(like):
        column = table[theirs.name]
        cells = _cells(_binned(column, theirs) if _holds_numbers(column) else column)
        parts.append(cells.select("row", pl.col("value").cast(pl.String).hash(seed) % width))
    rows, features = (column.to_numpy().astype(np.int32) for column in pl.concat(parts))
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, features)), shape=(table.height, width))


def is_prose(column: pl.Series) -> bool:
    """Whether a column holds descriptions, not categories or codes: it is called so, or is long, or seldom repeats."""
    if column.dtype != pl.String or not column.count():
        return False
    if column.name.strip().lower() in PROSE:
        return True
    filled = column.drop_nulls()
    if 2 * filled.str.contains(r" |[^\x00-\x7f]").sum() < len(filled):  # links and codes have no spaces
        return False
    size = cast(float, filled.str.len_bytes().mean())
    return size >= 80 or (size >= 20 and 2 * filled.n_unique() > len(filled))


def joined(columns: list[pl.Series]) -> list[str]:
    """Per row, these columns of text as one; "" where all are blank."""
    texts = pl.concat_str([pl.lit(column) for column in columns], separator=" ", ignore_nulls=True)
    return pl.select(texts).to_series().to_list()


def _holds_numbers(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _numbers(column: pl.Series) -> np.ndarray:
    return column.to_physical().cast(pl.Float64).to_numpy()


def _binned(column: pl.Series, like: pl.Series) -> pl.Series:
    numbers, theirs = _numbers(column), _numbers(like)
    theirs = theirs[np.isfinite(theirs)]
    edges = np.quantile(theirs, np.arange(1, _BINS) / _BINS) if len(theirs) else theirs
    return pl.Series(np.searchsorted(edges, numbers)).set(pl.Series(~np.isfinite(numbers)), None)


def _cells(column: pl.Series) -> pl.DataFrame:
    """A row and a value for each category or tag."""
    cells = column.to_frame("value").with_row_index("row")
    if column.dtype == pl.List:
        cells = cells.explode("value", empty_as_null=True).unique()
    return cells.drop_nulls()


def _categories(column: pl.Series) -> Any:
    from scipy import sparse

    cells = _cells(column).filter(pl.len().over("value") > 1)
    rows, features = (
        cells["row"].to_numpy(),
        cells["value"].cast(pl.String).rank("dense").to_numpy().astype(np.int32) - 1,
    )
    weights = np.bincount(rows)[rows] ** -0.5
    return sparse.csr_array((weights, (rows, features)), shape=(len(column), features.max(initial=-1) + 1))
