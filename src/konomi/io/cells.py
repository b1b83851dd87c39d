"""Cells as people write them: blanks, ids and numbers."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import polars as pl

from konomi.data.ids import index
from konomi.errors import KonomiError
from konomi.io import limits

Where = Callable[[int], str]  # a row's place in its source, such as `a.csv, line 3`

_SPACES = " \t\r\n\0\xa0\u3000\u200b\ufeff"
_MISSING = ["\\N", "NULL", "NaN", "#N/A", "<NA>", "NaT", "(not set)"]  # what programs write for a blank
_MISSING_OR_WORD = ["NA", "N/A", "n/a", "na", "nan", "null", "None", "none", "-", "?"]
TRUTHS = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(["false", "f", "no", "n"], "0")
TOTAL = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt|合計|総計|小計|計):?$"
_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
_PLAIN_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
_RESPELLED = r"^-?[0-9]+\.0+$|^[0-9](\.[0-9]+)?[eE]\+[0-9]+$"  # a whole number that has been through a float


def row_number(row: int) -> str:
    return f"row {row + 1}"


def refuse(column: pl.Series, bad: pl.Series, where: Where, complaint: str) -> None:
    """Raise at the first bad cell, if there is one."""
    if bad.any():
        row = bad.arg_true()[0]
        value = str(column[row])
        shown = repr(value[:60]) + "..." * (len(value) > 60)
        raise KonomiError(f"{where(row)}: {shown} in column {column.name} {complaint}")


def extent(values: pl.Series) -> tuple[float, float]:
    """The least and the greatest number, or zeros if there is none."""
    return float(str(values.min() or 0)), float(str(values.max() or 0))


def trimmed(column: pl.Series) -> pl.Series:
    """Text with no stray spaces and with accents composed, or null where nothing is left."""
    return column.str.strip_chars(_SPACES).str.normalize("NFC").replace("", None)


def as_text(column: pl.Series) -> pl.Series:
    """A column as text, with the words of a list joined by spaces. Records and other lists have no text."""
    if column.dtype == pl.List(pl.String):
        return column.list.join(" ")
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return pl.repeat(None, len(column), dtype=pl.String, eager=True).alias(column.name)
    return column.cast(pl.String)


def written(column: pl.Series) -> pl.Series:
    """`trimmed`, and null for what programs write in place of a blank."""
    # A formula such as ="0100" is how some sites keep a spreadsheet from dropping zeros.
    return trimmed(column.str.replace(r'^\s*="([^"]*)"\s*$', "$1")).replace(_MISSING, None)


def filled(column: pl.Series) -> pl.Series:
    """`trimmed` for numbers and times, among which a word like NA can only be a blank."""
    return trimmed(column).str.normalize("NFKC").replace(_MISSING + _MISSING_OR_WORD, None)


def is_formula(column: pl.Series) -> pl.Series:
    """Whether a spreadsheet would run each text."""
    return column.str.contains(_FORMULA) & ~column.str.contains(_PLAIN_NUMBER)


def needs_guard(ids: pl.Series) -> pl.Series:
    """Whether each id needs an apostrophe before it in CSV, lest a spreadsheet run it or reading alter it.

    Apostrophes that it already has are looked past, so that taking one off again is never in doubt.
    """
    bare = ids.str.strip_chars_start("'")
    altered = bare.is_in(_MISSING + _MISSING_OR_WORD) | bare.str.contains(_RESPELLED) | bare.str.contains(TOTAL)
    return is_formula(bare) | altered | (trimmed(bare).fill_null("") != bare)


def indexed_ids(column: pl.Series, where: Where, *, tidy: bool) -> tuple[pl.Series, np.ndarray]:
    """The distinct ids, and each row's position among them or -1. `tidy` is for text that people may have typed."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise KonomiError(
            f"{where(0)}: column {column.name} holds lists or records, but an id is text or an integer. "
            "Name another column, or pick the field out with --query."
        )
    if column.dtype == pl.Binary:
        column = _decoded(column)
    if column.dtype.is_float() or column.dtype.is_decimal():
        column = _whole(column, where)
    ids, rows = index(column if column.dtype.is_integer() else column.cast(pl.String))
    if ids.dtype != pl.String:
        return ids, rows

    def check(bad: pl.Series, complaint: str) -> None:
        if bad.any():
            refuse(column, pl.Series(np.append(bad.fill_null(False).to_numpy(), False)[rows]), where, complaint)

    check(ids.str.len_chars() > limits.ID_LENGTH + 1, f"is no id: the limit is {limits.ID_LENGTH:,} characters.")
    # Tidying the distinct ids costs next to nothing, however long the log.
    clean = _tidied(ids, check) if tidy else ids.set(trimmed(ids).is_null(), None)
    if clean.equals(ids):
        return ids, rows
    ids, moved = index(clean)
    return ids, np.append(moved, np.int32(-1))[rows]


def _decoded(column: pl.Series) -> pl.Series:
    """Bytes as the text that they hold, or else in hexadecimal, with a UUID's hyphens if there are sixteen."""
    uuids = (column.bin.size() == 16).all()
    with suppress(pl.exceptions.PolarsError):
        text = column.cast(pl.String)
        if not text.str.contains(r"\p{Cc}").any():
            return text
    digits = column.bin.encode("hex")
    return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-") if uuids else digits


def _whole(column: pl.Series, where: Where) -> pl.Series:
    """Ids held as floats, as integers if that is what they were."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        exact = 2**24 if column.dtype == pl.Float32 else 2**53
        refuse(column, column.abs() > exact, where, "is an id that a float has rounded. Store ids as text or integers.")
    whole = column.cast(pl.Int64, strict=False)
    if whole.null_count() > column.null_count():  # a decimal too long for an integer
        return column.cast(pl.String).str.replace(r"\.0+$", "")
    return whole if whole.cast(column.dtype).equals(column) else column


def _tidied(ids: pl.Series, check: Callable[[pl.Series, str], None]) -> pl.Series:
    text = written(ids)
    codes = text.replace(_MISSING_OR_WORD, None)
    if codes.str.contains("[0-9]").all():  # among codes NA is a blank; among words it may be a name
        text = codes
    respelled = text.str.contains(_RESPELLED)
    if respelled.any():
        rounded = text.str.contains(r"^[0-9]((\.[0-9]{1,9})?[eE]\+1[1-4]|(\.[0-9]+)?[eE]\+(1[5-9]|[2-9][0-9]))$")
        check(rounded, "is an id that a spreadsheet has rounded. Export the column again, as text.")
        text_number = text.cast(pl.Float64, strict=False)
        if not (text_number % 1 != 0).any():  # beside 1.5, 1.0 is an id in its own right
            spelled_out = text_number.cast(pl.Int128, strict=False).cast(pl.String)
            whole = spelled_out.zip_with(text.str.contains("[eE]"), text.str.replace(r"\.0+$", ""))
            text = whole.zip_with(respelled, text)
    guarded = ids.str.starts_with("'")
    return ids.str.slice(1).zip_with(guarded & needs_guard(ids), text) if guarded.any() else text


def numbers(column: pl.Series, where: Where = row_number, decimal: str | None = None, otherwise: str = "") -> pl.Series:
    """A column as Float64, null where blank. Anything else that is not a finite number is refused.

    `otherwise` is more advice for that message.
    """
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = column.cast(pl.Float64)
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
        values = column.cast(pl.Float64, strict=False)
        if values.null_count() > column.null_count() or decimal == "comma" or _points_may_group(column):
            values = _spelled(column, where, decimal, otherwise)
    else:
        raise KonomiError(f"{where(0)}: column {column.name} holds {column.dtype}, not numbers.{otherwise}")
    if values.is_nan().any():
        values = values.fill_nan(None)
    if max(map(abs, extent(values))) > 1e30:
        refuse(column, values.abs() > 1e30, where, "is infinite or far too large. Mend or remove the row.")
    return values


def spells_number(text: pl.Series) -> pl.Series:
    """Whether `numbers` could read each text."""
    return text.str.contains("[0-9]") & (text.str.contains(_grouped(",", ".")) | text.str.contains(_grouped(".", ",")))


def _points_may_group(text: pl.Series) -> bool:
    """Whether every point could mark thousands, as in 1.200 beside 3."""
    if (text.str.len_bytes() < 5).all():
        return False
    pointed = text.filter(text.str.contains(".", literal=True))
    return 0 < len(pointed) < text.count() and pointed.str.contains(r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+$").all()


def _grouped(thousands: str, mark: str) -> str:
    return rf"^[+-]?([1-9][0-9]{{0,2}}([{thousands} '’][0-9]{{3}})+|[0-9]*)([{mark}][0-9]*)?([eE][+-]?[0-9]+)?$"


def _spelled(column: pl.Series, where: Where, decimal: str | None, otherwise: str) -> pl.Series:
    """Numbers with spaces, thousands marks or decimal commas. The whole column settles which mark is which."""
    distinct = column.drop_nulls().unique(maintain_order=True)
    text = filled(distinct).str.to_lowercase().replace(TRUTHS).str.replace("−", "-")
    readings = {}
    for name, thousands, mark in [("point", ",", "."), ("comma", ".", ",")]:
        plain = text.str.replace_all(f"[{thousands} '’]", "").str.replace(mark, ".", literal=True)
        if decimal in (None, name):
            readings[name] = plain.cast(pl.Float64, strict=False).set(
                ~text.str.contains(_grouped(thousands, mark)), None
            )
    best, *others = sorted(readings.values(), key=pl.Series.null_count)

    def check(bad: pl.Series, complaint: str) -> None:
        if bad.any():
            refuse(column, column == distinct.filter(bad)[0], where, complaint)

    check(
        best.is_null() & text.is_not_null(),
        f"is not a number. Mend the row, or call it a blank with --blank.{otherwise}",
    )
    doubtful = text.str.contains(",").any() or _points_may_group(text)
    if doubtful and others and others[0].null_count() == best.null_count():
        check(best != others[0], "can be read two ways. Say which with --decimal point or --decimal comma.")
    return column.replace_strict(distinct, best, default=None, return_dtype=pl.Float64)
