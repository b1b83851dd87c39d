"""Tables about items and users: their names and attributes."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from konomi.data.ids import index, positions
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.columns import given, named
from konomi.io.options import Reading
from konomi.io.sources.base import Table, is_numeric, pick
from konomi.io.times import microseconds
from konomi.text import count

_CODE = re.compile(r"(?i:(^|[\W_])(id|code|no|zip|postcode|zipcode)|コード|番号)$|[a-z](Id|ID|Code)$")
_SEVERAL = {"genre", "genres", "tags", "categories", "keywords"}
_PROSE = {"description", "summary", "overview", "synopsis", "plot", "abstract", "text", "body", "説明"}
_DATE = r"^\w+[-/. ]+\w+[-/., ]+[0-9]{2,4}([ T][0-9]+:|$)"
_YEAR = r"\(([12][0-9]{3})\)\s*$"


def with_items(log: Interactions, table: Table, reading: Reading, log_column: str, dropped: pl.Series) -> Interactions:
    """The log with its items described. Items that only the table knows join the catalogue."""
    key, listed = _keys(table, "item", log_column, log.item_ids)
    name, own, attributes = item_columns(table, key, reading, named_already=log.item_names is not None)
    # The log's own type of id wins, unless the table has ids that it cannot hold.
    extra = listed.filter((positions(log.item_ids, listed) < 0) & (positions(dropped, listed) < 0)).drop_nulls()
    fitted = extra.cast(log.item_ids.dtype, strict=False)
    fits = fitted.cast(pl.String).equals(extra.cast(pl.String))
    both = [log.item_ids, fitted] if fits else [log.item_ids.cast(pl.String), extra.cast(pl.String)]
    item_ids, moved = index(pl.concat(both))
    row, note = _rows(table, key, listed, item_ids, log.item_ids, "item")
    titles = None if log.item_names is None else pick(log.item_names, positions(log.item_ids, item_ids))
    if own is not None:
        titles = pick(own, row) if titles is None else pick(own, row).fill_null(titles)
    tags = log.tags if log.tags is None else log.tags.with_columns(item=moved[log.tags["item"].to_numpy()])
    return replace(
        log,
        items=moved[log.items] if len(extra) else log.items,
        item_ids=item_ids,
        item_names=None if titles is None else titles.alias("name"),
        item_attributes=_aligned(attributes, row),
        tags=tags,
        notes=(*log.notes, _told(table, f"item = {key}" + (f", name = {name}" if name else ""), attributes, note)),
    )


def item_columns(
    table: Table, key: str, reading: Reading, named_already: bool = False
) -> tuple[str | None, pl.Series | None, list[pl.Series]]:
    """An item table's column of names, the names, and the attributes, row for row."""
    free = [column for column in table.columns if column != key]
    if reading.name_column is not None and not (named_already and not named(table, reading.name_column)):
        name = given(table, "name", reading.name_column)
    elif table.header:
        name = next(iter(names.candidates("name", free) or names.candidates("item", free)), None)
        name = name if name and (names.candidates("name", [name]) or _is_text(table.head[name])) else None
    else:
        name = next((column for column in free[:1] if _is_text(table.head[column])), None)
    attributes = _attributes(table, [column for column in free if column != name], reading)
    if name is None:
        return None, None, attributes
    titles = cells.trimmed(cells.as_text(table[name])).alias("name")
    year = titles.str.extract(_YEAR).cast(pl.Float64).alias("year")
    if 2 * year.count() > titles.count() and not any("year" in names.key(column.name) for column in attributes):
        attributes.append(year)
    return name, titles, attributes


def starts_with_data(table: Table, ids: pl.Series) -> bool:
    """Whether what was taken for a header is the row of one of the log's users or items."""
    first = pl.Series(table.columns[:1], dtype=pl.String)
    return (
        table.text and table.header and not names.name_ids(table.columns) and bool((positions(ids, first) >= 0).any())
    )


def with_users(log: Interactions, table: Table, reading: Reading) -> Interactions:
    key, listed = _keys(table, "user", str(reading.user_column or ""), log.user_ids)
    row, note = _rows(table, key, listed, log.user_ids, log.user_ids, "user")
    attributes = _attributes(table, [column for column in table.columns if column != key], reading)
    told = _told(table, f"user = {key}", attributes, note)
    return replace(log, user_attributes=_aligned(attributes, row), notes=(*log.notes, told))


def _keys(table: Table, side: str, log_column: str, ids: pl.Series) -> tuple[str, pl.Series]:
    """The column that holds the log's ids, and each row's id."""
    if table.head.is_empty():
        raise KonomiError(f"{table.name} has no rows.")
    same = [column for column in table.columns if names.key(column) == names.key(log_column) and not column.isdecimal()]
    plain = [column for column in table.columns if names.key(column) == "id"]
    usual = names.candidates(side, table.columns)
    choices = list(dict.fromkeys([*same, *usual, *plain])) or table.columns[:1]
    if not same and not plain and usual and names.candidates("name", usual):
        choices = list(dict.fromkeys([*choices, table.columns[0]]))
    columns = {key: table.id_column(key) for key in choices}
    matches = {key: np.count_nonzero(positions(ids, listed.unique()) >= 0) for key, listed in columns.items()}
    for key in choices:  # numbers of another kind match a few of the log's by chance
        if 2 * matches[key] > max(matches.values()):
            return key, columns[key]
    theirs = ", ".join(table.id_column(choices[0]).drop_nulls().head(3).cast(pl.String))
    raise KonomiError(
        f"{table.name} describes none of the log's {side}s: its column {choices[0]} has {theirs or 'no ids'}, the log "
        f"has {', '.join(ids.head(3).cast(pl.String))}. Call the column with the log's ids {side}_id; "
        f"found {table.listing()}."
    )


def _rows(
    table: Table, key: str, listed: pl.Series, ids: pl.Series, logged: pl.Series, side: str
) -> tuple[np.ndarray, str]:
    """Each id's row in the table or -1, and a remark on what does not match up."""
    first = (listed.is_first_distinct() & listed.is_not_null()).arg_true()
    row = np.append(first.to_numpy().astype(np.int64), -1)[positions(listed.gather(first), ids)]
    gaps = {
        f"{{}} with no {key} passed over": count(listed.null_count(), "row"),
        "{} passed over for repeating an id": count(listed.count() - len(first), "row"),
        "{} of the log not described": count(int((positions(listed.gather(first), logged) < 0).sum()), side),
    }
    return row, "".join(f"; {text.replace('{}', number, 1)}" for text, number in gaps.items() if number[0] != "0")


def _told(table: Table, taken: str, attributes: list[pl.Series], note: str) -> str:
    listing = ", ".join(column.name for column in attributes[:10]) + ", ..." * (len(attributes) > 10)
    return f"{table.label}: {taken}; attributes: {listing or 'none'}{note}."


def _aligned(attributes: list[pl.Series], row: np.ndarray) -> pl.DataFrame | None:
    return pl.DataFrame([pick(column, row) for column in attributes]) if attributes else None


def _is_text(column: pl.Series) -> bool:
    return column.dtype == pl.String and 2 * sum(map(is_numeric, column.drop_nulls())) < column.count()


def _attributes(table: Table, columns: list[str], reading: Reading) -> list[pl.Series]:
    frame = table.collect()
    typed = (_typed(frame[column], table, reading) for column in columns if not names.is_unnamed(column))
    return [column for column in typed if column is not None and column.count()]


def _typed(column: pl.Series, table: Table, reading: Reading) -> pl.Series | None:
    """A column as numbers, dates, text, or lists of categories."""
    if names.key(column.name) in _PROSE and column.dtype in (pl.String, pl.List(pl.String)):
        return cells.written(cells.as_text(column))
    if column.dtype in (pl.List, pl.Array):
        inner = column.dtype.inner  # type: ignore[attr-defined]
        return None if inner.is_nested() or inner.is_float() else column.cast(pl.List(pl.String)).list.drop_nulls()
    if column.dtype in (pl.Struct, pl.Binary, pl.Object, pl.Duration):
        return None
    if column.dtype in (pl.Date, pl.Datetime):
        return column if column.dtype == pl.Date else _dated(column.dt.epoch("us"))
    is_code = bool(_CODE.search(column.name))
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
        numeric = cells.spells_number(bare).fill_null(False)
        # A few words among many numbers, such as `unknown`, are blanks. Among a few sizes, XL is one more.
        if numeric.sum() >= (0.9 if bare.n_unique() > 20 else 1) * bare.count() > 0:
            return cells.numbers(bare.set(~numeric, None), table.where, reading.decimal)
    mark = "[,;]" if names.key(text.name) in _SEVERAL else None
    barred = text.str.contains("|", literal=True)
    sentences = text.str.contains(r"([^\s|]+ +){7}")  # eight words in a row are no category
    if barred.any() and 2 * sentences.sum() < text.count():
        mark = r"\|"
    if text.count() and text.str.contains(r"^(\[[^{]*\]|\{[^:]*\})$").all():  # as Python and databases write lists
        members = text.str.extract_all(r"""'[^']*'|"[^"]*"|[^\s,\[\]{}][^,\]}]*""")
        return members.list.eval(pl.element().str.strip_chars("'\" "))
    if mark is None:
        return text
    parts = text.str.replace_all(rf"\s*{mark}\s*", "|").str.split("|")
    return parts.list.eval(pl.element().filter(pl.element() != ""))


def _dated(times: pl.Series) -> pl.Series:
    """Microseconds since 1970 as times in UTC, or as dates if all are midnights."""
    moments = times.cast(pl.Datetime("us"))
    return moments if (times % 86_400_000_000 != 0).any() else moments.dt.date()
