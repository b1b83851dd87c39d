"""Rules on items' attributes: `where` and `max_per`."""

import operator
from collections.abc import Mapping
from datetime import UTC, date, datetime
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from konomi.errors import KonomiError, unknown
from konomi.kernels.csr import Csr, merge

_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
COMPARISONS = ("eq", "ne", *_ORDERS)
_REMEMBERED = 64  # conditions; each takes a byte per item
_VALUES_SEARCHED = 2000  # for one that is near a mistyped value; difflib is slow


class Conditions:
    """Shops send the same few with every request, so their answers are remembered. Callers must not change them."""

    def __init__(self, attributes: pl.DataFrame | None) -> None:
        self._attributes = attributes
        self.passing = lru_cache(_REMEMBERED)(self._passing)
        self.labels = lru_cache(_REMEMBERED // 8)(self._labels)

    def _passing(self, name: str, comparison: str, values: tuple[str, ...]) -> tuple[np.ndarray, str | None]:
        """Which items pass, and a remark if a value matches none. An item with no value passes only `ne`."""
        column = self._column(name, "filter on")
        if comparison not in COMPARISONS:
            raise unknown("comparison", comparison, COMPARISONS)
        cells, wanted = _comparable(column, values)
        if comparison in _ORDERS:
            if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
                raise KonomiError(f"The attribute {name!r} holds text, and {comparison} compares numbers or dates.")
            if len(values) != 1:
                raise KonomiError(f"{comparison} takes one value for {name!r}; got {len(values)}.")
            return _ORDERS[comparison](cells, wanted).fill_null(False).to_numpy(writable=True), None
        if cells.dtype == pl.List:
            match = cells.list.eval(pl.element().is_in(wanted.implode())).list.any()
        else:
            match = cells.is_in(wanted.implode())
        passes = match.fill_null(False).to_numpy(writable=True)
        absent = (~wanted.is_in(_flat(cells).drop_nulls().implode())).arg_true()
        remark = _no_such_value(column, values[absent[0]]) if len(absent) else None
        return ~passes if comparison == "ne" else passes, remark

    def _labels(self, caps: tuple[tuple[str, int], ...]) -> Csr:
        """items x the values of these attributes, each entry holding its attribute's cap."""
        rows, labels, limits, width = [], [], [], 0
        for name, most in caps:
            column = self._column(name, "cap")
            cells = _comparable(column, ())[0].to_frame("value").with_row_index("row")
            cells = (cells.explode("value", empty_as_null=True) if column.dtype == pl.List else cells).drop_nulls()
            rows.append(cells["row"].to_numpy())
            labels.append(cells["value"].rank("dense").to_numpy().astype(np.int32) - 1 + width)
            limits.append(np.full(cells.height, min(most, len(column)), np.float32))
            width += cells["value"].n_unique()
        entries = np.concatenate(rows), np.concatenate(labels), np.concatenate(limits)
        return merge(*entries, None, (len(column), width), add=False)[0]

    def _column(self, name: str, purpose: str) -> pl.Series:
        if self._attributes is None or not self._attributes.width:
            raise KonomiError(f"This model has no item attributes to {purpose} {name!r}. Train with --items.")
        if name not in self._attributes.columns:
            raise unknown("item attribute", name, self._attributes.columns)
        return self._attributes[name]


def comparisons(wanted: Any) -> Mapping[Any, Any]:
    """What `where` gives for one attribute, as values by comparison."""
    return wanted if isinstance(wanted, Mapping) else {"eq": wanted}


def moment(name: str, value: str) -> datetime:
    """ISO 8601 text as a time in UTC, which is how attributes are kept."""
    try:
        if value.strip().lstrip("-").replace(".", "").isdigit():  # 2024 would pass for Unix time
            raise ValueError
        found = TypeAdapter(datetime).validate_python(value.strip())
        return found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found
    except (ValidationError, ValueError, OverflowError):
        raise KonomiError(f"The attribute {name!r} holds dates such as {date(2024, 6, 1)}, not {value!r}.") from None


def _comparable(column: pl.Series, values: tuple[str, ...]) -> tuple[pl.Series, pl.Series]:
    """Both in one type, and text in lower case."""
    texts = pl.Series(values, dtype=pl.String).str.strip_chars().str.to_lowercase()
    if column.dtype.is_numeric():
        kind = column.dtype if column.dtype.is_float() else pl.Float64
        if (wrong := (numbers := texts.cast(kind, strict=False)).fill_nan(None).is_null()).any():
            raise KonomiError(
                f"The attribute {column.name!r} holds numbers, not {texts.filter(wrong)[0]!r}. "
                f"A range is written {{'{column.name}': {{'lt': 3}}}}, or --where '{column.name}<3'."
            )
        return column.cast(kind), numbers
    if column.dtype.is_temporal():
        clock = pl.Datetime("us")
        return column.cast(clock), pl.Series([moment(column.name, each) for each in values], dtype=clock)
    if column.dtype == pl.List:
        return column.list.eval(pl.element().cast(pl.String).str.to_lowercase()), texts
    return column.cast(pl.String).str.to_lowercase(), texts


def _flat(column: pl.Series) -> pl.Series:
    return column.explode(empty_as_null=True) if column.dtype == pl.List else column


def _no_such_value(column: pl.Series, value: str) -> str:
    said, values = f"No item has {column.name} {value!r}.", _flat(column).drop_nulls()
    if values.is_empty():
        return said
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        low, high = (str(each).removesuffix(".0") for each in (values.min(), values.max()))
        return f"{said} Its values run from {low} to {high}."
    tally = values.cast(pl.String).alias("value").value_counts().sort("count", "value", descending=[True, False])
    usual = {each.lower(): each for each in tally["value"].head(_VALUES_SEARCHED).str.head(100)}
    if near := get_close_matches(value.strip().lower()[:100], usual):
        return f"{said} Did you mean {' or '.join(repr(usual[each]) for each in near)}?"
    return f"{said} The commonest are {', '.join(map(repr, list(usual.values())[:5]))}."
