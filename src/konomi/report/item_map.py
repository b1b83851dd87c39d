"""The item map's data, as map.js reads it."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from konomi import text
from konomi.report.render import brief

_COLOURS = 10  # beyond this many, nobody can tell them apart
_COLUMNS = 24


def drawing(names: list[str], rows: Any, attributes: pl.DataFrame | None, maps: dict[str, Any]) -> dict[str, Any]:
    """`rows` counts each item's training rows, and `maps` holds items x 2 points by title."""
    columns = [] if attributes is None else attributes.get_columns()[:_COLUMNS]
    colourings = [*filter(None, map(_colouring, columns)), _colouring(pl.Series("training rows", rows))]
    return {
        "titles": list(maps),
        "points": [_fitted(points) for points in maps.values()],
        "names": [brief(name) for name in names],
        "colourings": colourings,
    }


def _fitted(points: np.ndarray) -> list[list[int]]:
    """Centred in a square of 1,000, with both axes on one scale so that distances keep their meaning."""
    points = np.nan_to_num(points.astype(np.float64))
    low, high = points.min(axis=0), points.max(axis=0)
    return np.rint(500 + 1000 * (points - (low + high) / 2) / max((high - low).max(), 1e-6)).astype(int).tolist()


def _colouring(column: pl.Series) -> dict[str, Any] | None:
    """Numbers get a shade by rank, so that one outlier cannot wash out the rest. Categories get groups."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if not column.count():
        return None
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        shades = (column.rank().cast(pl.Float64) * 100 / column.count()).round().cast(pl.Int32).to_list()
        ordered = column.drop_nulls().sort()
        marks = {"lowest": 0, "median": len(ordered) // 2, "highest": -1}
        legend = [f"{mark} {_text(ordered[at])}" for mark, at in marks.items()]
        return {"name": brief(column.name), "texts": list(map(_text, column)), "legend": legend, "shades": shades}
    cells = [cell if isinstance(cell, list) else [cell] for cell in column.to_list()]
    values = [list(dict.fromkeys(str(each) for each in cell if each is not None)) for cell in cells]
    common = [value for value, n in Counter(each for cell in values for each in cell).most_common(_COLOURS) if n > 1]
    if not common:
        return None
    # An item in several groups takes the colour of the rarest, which says most about it.
    groups = [sorted((common.index(each) for each in cell if each in common), reverse=True) for cell in values]
    texts = [_shortened(", ".join(cell), 60) for cell in values]
    legend = [_shortened(each, 40) for each in common]
    return {"name": brief(column.name), "texts": texts, "legend": legend, "groups": groups}


def _shortened(words: str, most: int) -> str:
    """Without its middle: a category is often a path, which shares its start with its neighbours."""
    return text.printable(words if len(words) <= most else f"{words[: most // 3]}…{words[-(2 * most // 3) :]}")


def _text(value: Any) -> str:
    """A number, in full, or a time."""
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    return f"{value:,.15g}" if abs(value) >= 10_000 else f"{value:.6g}"  # a year takes no comma
