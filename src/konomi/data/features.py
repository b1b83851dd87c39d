"""Attribute tables as numbers that models can read."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

_BINS = 12


class Encoded(NamedTuple):
    matrix: Any  # SciPy CSR, table rows x features
    groups: np.ndarray  # per feature: which group it belongs to. A column makes one, or two if it is a number.
    numeric: np.ndarray  # per feature: a standardised number, not a category


def encode(table: pl.DataFrame, *, bins: bool = True) -> Encoded | None:
    """One feature per category or tag, and one per number; with `bins`, also one per quantile of each number.

    A row's n tags weigh 1/sqrt(n) each. A value that only one row has says nothing about any other, and is left out.
    """
    from scipy import sparse

    parts: list[tuple[Any, bool]] = []
    for column in table.iter_columns():
        if column.dtype.is_numeric() or column.dtype.is_temporal():
            numbers = column.to_physical().cast(pl.Float64).to_numpy()
            known = np.isfinite(numbers)
            if not known.any() or not (spread := numbers[known].std()):
                continue
            standard = np.where(known, (numbers - numbers[known].mean()) / spread, 0).clip(-4, 4)
            parts.append((sparse.csr_array(standard[:, None]), True))
            if bins:
                edges = np.quantile(numbers[known], np.arange(1, _BINS) / _BINS)
                parts.append(
                    (_categories(pl.Series(np.searchsorted(edges, numbers)).set(pl.Series(~known), None)), False)
                )
        else:
            parts.append((_categories(column), False))
    parts = [(part, numeric) for part, numeric in parts if part.shape[1]]
    if not parts:
        return None
    widths = [part.shape[1] for part, _ in parts]
    matrix = sparse.hstack([part for part, _ in parts], format="csr", dtype=np.float32)
    return Encoded(matrix, np.repeat(np.arange(len(parts)), widths), np.repeat([flag for _, flag in parts], widths))


def _categories(column: pl.Series) -> Any:
    from scipy import sparse

    cells = column.to_frame("value").with_row_index("row")
    if column.dtype == pl.List:
        cells = cells.explode("value", empty_as_null=True).unique()
    cells = cells.drop_nulls().filter(pl.len().over("value") > 1)
    rows, features = (
        cells["row"].to_numpy(),
        cells["value"].cast(pl.String).rank("dense").to_numpy().astype(np.int32) - 1,
    )
    weights = np.bincount(rows)[rows] ** -0.5
    return sparse.csr_array((weights, (rows, features)), shape=(len(column), features.max(initial=-1) + 1))
