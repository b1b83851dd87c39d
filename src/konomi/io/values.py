"""What a column of an item or user table holds: numbers, dates, text, or lists of categories."""

import re
from contextlib import suppress

import polars as pl

from konomi.data.features import PROSE
from konomi.data.times import DAY
from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.cells import Where
from konomi.io.nested import members
from konomi.io.times import microseconds

_SEVERAL = {"genre", "genres", "tags", "categories", "keywords"}
_DATE = r"^\w+[-/. ]+\w+[-/., ]+[0-9]{2,4}([ T][0-9]+:|$)"
# What is left of a unit alone, and what a formula gives when it fails.
_NO_NUMBER = r"(?i)^(|[+-]?inf(inity)?|#(DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!))$"
_DECLARED = re.compile(r"(.+):(token|float|token_seq|float_seq)")  # as RecBole heads its columns


def typed(column: pl.Series, where: Where, decimal: str | None) -> pl.Series | None:
    """A column as numbers, dates, text, or lists of categories."""
    if declared := _DECLARED.fullmatch(column.name):
        return _as_declared(column.alias(declared[1]), declared[2], where, decimal)
    if column.dtype == pl.List(pl.List(pl.String)):  # paths through a tree of categories
        column = column.list.eval(pl.element().explode(empty_as_null=False)).list.unique(maintain_order=True)
    if names.key(column.name) in PROSE and column.dtype in (pl.String, pl.List(pl.String), pl.List(pl.Null)):
        return cells.written(cells.as_text(column))
    if column.dtype in (pl.List, pl.Array):
        inner = column.dtype.inner  # type: ignore[attr-defined]
        if inner.is_nested() or inner.is_float() or inner.is_temporal() or inner in (pl.Null, pl.Binary):
            return None
        return column.cast(pl.List(pl.String)).list.drop_nulls()
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Map):
        return None
    if column.dtype in (pl.Date, pl.Datetime):
        return column if column.dtype == pl.Date else _dated(column.dt.epoch("us"))
    is_code = names.is_id(column.name)
    if is_code and (column.dtype.is_integer() or column.dtype.is_decimal()):
        return column.cast(pl.String)
    if column.dtype.is_numeric():
        values = column.cast(pl.Float64)
        values = values.set(~values.is_finite().fill_null(True), None)
        return values.cast(pl.String).str.strip_suffix(".0") if is_code else values
    text = cells.written(column.cast(pl.String)).replace("(no genres listed)", None)
    filled = cells.filled(text)
    if filled.count() and filled.str.contains(_DATE).all():
        with suppress(KonomiError):  # dates in doubt stay text
            return _dated(microseconds(filled).alias(column.name))
    if not is_code and not filled.str.contains(r"^0[0-9]").any():
        bare = filled.str.strip_chars("$€£¥円% ")
        bare = bare.set(bare.str.contains(_NO_NUMBER).fill_null(False), None)
        numeric = cells.spells_number(bare).fill_null(False)
        # A few words among many numbers, such as `unknown`, are blanks. Among a few sizes, XL is one more.
        if numeric.sum() >= (0.9 if bare.n_unique() > 20 else 1) * bare.count() > 0:
            return cells.numbers(bare.set(~numeric, None), where, decimal)
    mark = "[,;]" if names.key(text.name) in _SEVERAL else None
    barred = text.str.contains("|", literal=True)
    sentences = text.str.contains(r"([^\s|]+ +){7}")  # eight words in a row are no category
    if barred.any() and 2 * sentences.sum() < text.count():
        mark = r"\|"
    if text.count() and text.str.contains(r"^(\[[^{]*\]|\{[^:]*\})$").all():  # as Python and databases write lists
        return members(text)
    if mark is None:
        return text
    parts = text.str.replace_all(rf"\s*{mark}\s*", "|").str.split("|")
    return parts.list.eval(pl.element().filter(pl.element() != ""))


def _as_declared(column: pl.Series, kind: str, where: Where, decimal: str | None) -> pl.Series | None:
    text = cells.written(column.cast(pl.String))
    if kind == "float":
        return cells.numbers(text, where, decimal)
    if kind == "token" or names.key(column.name) in PROSE:
        return text
    return text.str.extract_all(r"\S+") if kind == "token_seq" else None


def _dated(times: pl.Series) -> pl.Series:
    """Microseconds since 1970 as times in UTC, or as dates if all are midnights."""
    moments = times.cast(pl.Datetime("us"))
    return moments if (times % DAY != 0).any() else moments.dt.date()
