"""`with_items`: a catalogue with items added or changed. Values take the type that their attribute already has."""

from typing import Any

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.options import Reading
from konomi.io.sources import open_table
from konomi.io.sources.base import pick
from konomi.recommender.catalog import Catalog
from konomi.recommender.conditions import moment

AVAILABLE = "available"
_FLAGS = dict.fromkeys(["true", "yes", "y", "t", "1"], True) | dict.fromkeys(["false", "no", "n", "f", "0"], False)


def updated(catalog: Catalog, source: Any, **reading: Any) -> tuple[Catalog, np.ndarray]:
    """The catalogue, and the rows that the table describes. New items go at the end. A blank cell changes nothing."""
    listed, titles, given = _read(catalog, source, reading)
    rows = catalog.by_id(listed.to_list())
    new = np.flatnonzero(rows < 0)
    item_ids = ids.appended(catalog.ids, listed.gather(new)) if len(new) else catalog.ids
    rows[new] = np.arange(len(catalog.ids), len(item_ids))
    latest = np.full(len(item_ids), -1)
    latest[rows] = np.arange(len(rows))

    def merged(old: pl.Series | None, changes: pl.Series | None) -> pl.Series | None:
        old = None if old is None else old.extend_constant(None, len(new)).rechunk()
        if changes is None or old is None:
            return old if changes is None else pick(changes, latest)
        changes = pick(_as_type_of(old, changes), latest)
        return changes.zip_with(changes.is_not_null(), old.cast(changes.dtype)).alias(old.name)

    available = None if catalog.available is None else pl.Series(AVAILABLE, catalog.available)
    stated = next((column for name, column in given.items() if names.key(name) == AVAILABLE), None)
    if stated is not None and (flags := _flags(stated)).null_count() > stated.null_count():
        raise KonomiError(f"{stated.name} takes true or false; got {stated.filter(flags.is_null()).drop_nulls()[0]!r}.")
    available = merged(available, None if stated is None else flags)

    old = {} if catalog.attributes is None else catalog.attributes.to_dict()
    kept = [*old, *(name for name in given if name not in old and names.key(name) != AVAILABLE)]
    attributes = pl.DataFrame([merged(old.get(name), given.get(name)) for name in kept]) if kept else None
    described = rows if titles is not None or len(given) > (stated is not None) else rows[:0]
    return Catalog(item_ids, merged(catalog.names, titles), attributes, _mask(available)), described


def stated_availability(attributes: pl.DataFrame | None) -> np.ndarray | None:
    """Per item, from an attribute that is called available and holds only yes and no."""
    for column in [] if attributes is None else attributes:
        if names.key(column.name) == AVAILABLE and (flags := _flags(column)).null_count() == column.null_count():
            return _mask(flags)
    return None


def _read(catalog: Catalog, source: Any, reading: dict[str, Any]) -> tuple[pl.Series, pl.Series | None, dict[str, Any]]:
    from konomi.io.tables import read_items

    if (isinstance(source, list) or hasattr(source, "columns")) and not len(source):
        return catalog.ids.clear(), None, {}
    held = [] if catalog.attributes is None else catalog.attributes.columns
    if "name_column" not in reading and names.candidates("name", held):  # a new description is not a new name
        columns = open_table(source, Reading.of(reading), role="item").columns
        if not names.candidates("name", [column for column in columns if column not in held]):
            reading = reading | {"name_column": "none"}
    listed, titles, attributes = read_items(source, **reading)
    return listed, titles, {} if attributes is None else attributes.to_dict()


def _as_type_of(old: pl.Series, new: pl.Series) -> pl.Series:
    if new.dtype == old.dtype:
        return new
    if old.dtype == pl.List:
        return new.cast(old.dtype) if new.dtype == pl.List else _text(new).str.split("|")
    if old.dtype == pl.String:
        return _text(new)
    if old.dtype.is_temporal():
        moments = pl.Series([each and moment(old.name, each) for each in _text(new)], dtype=pl.Datetime("us"))
        return moments.dt.date() if old.dtype == pl.Date and (moments.dt.truncate("1d") == moments).all() else moments
    numbers = _text(new).cast(pl.Float64, strict=False)
    if len(wrong := _text(new).filter(numbers.is_null()).drop_nulls()):
        raise KonomiError(f"The attribute {old.name!r} holds numbers, not {wrong[0]!r}.")
    return numbers


def _text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List:
        return column.cast(pl.List(pl.String)).list.join("|")
    return column.cast(pl.String).str.strip_suffix(".0") if column.dtype.is_float() else column.cast(pl.String)


def _flags(column: pl.Series) -> pl.Series:
    return _text(column).str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def _mask(flags: pl.Series | None) -> np.ndarray | None:
    return None if flags is None or flags.all() else flags.fill_null(True).to_numpy(writable=True)
