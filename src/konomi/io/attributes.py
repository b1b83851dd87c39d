"""Tables about items and users: their names and attributes."""

import shlex
from dataclasses import replace

import numpy as np
import polars as pl

from konomi.data.ids import index, positions
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.columns import given, named
from konomi.io.options import Reading
from konomi.io.rows import Rows
from konomi.io.sources.base import Table, is_numeric, pick
from konomi.io.spellings import fitted, respelled
from konomi.io.values import typed
from konomi.text import count

_PROPERTIES = ("property", "attribute", "key", "field", "feature")
_MOST_PROPERTIES = 200  # each becomes a column as long as the table
_YEAR = r"\(([12][0-9]{3})\)\s*$"


def with_items(
    log: Interactions, table: Table, reading: Reading, rows: Rows | None, dropped: pl.Series
) -> Interactions:
    """The log with its items described. Items that only the table knows join the catalogue."""
    key, listed, differing = _keys(
        table,
        "item",
        rows.columns.get("item", "") if rows else "",
        log.item_ids,
        rows.unused if rows and reading.item_column is None else [],
    )
    name, own, attributes = item_columns(table, key, listed, reading, named_already=log.item_names is not None)
    note = differing + _gaps(key, listed, log.item_ids, "item", attributes)
    log = with_catalogue(log, listed.filter(positions(dropped, listed) < 0))
    row, titles = _rows(listed, log.item_ids), log.item_names
    if own is not None:
        titles = pick(own, row) if titles is None else pick(own, row).fill_null(titles)
    told = _told(table, f"item = {key}" + (f", name = {name}" if name else ""), attributes, note)
    return replace(log, item_names=titles, item_attributes=_aligned(attributes, row), notes=(*log.notes, told))


def with_catalogue(log: Interactions, listed: pl.Series) -> Interactions:
    """The log with these items too. The log's own type of id wins, unless it cannot hold them."""
    extra = listed.filter(positions(log.item_ids, listed) < 0).drop_nulls()
    if extra.is_empty():
        return log
    extra = fitted(extra, log.item_ids.dtype)
    item_ids, moved = index(pl.concat([log.item_ids.cast(extra.dtype), extra]))
    row = positions(log.item_ids, item_ids)
    return replace(
        log,
        items=moved[log.items],
        item_ids=item_ids,
        item_names=None if log.item_names is None else pick(log.item_names, row),
        item_attributes=None if log.item_attributes is None else _aligned(list(log.item_attributes), row),
        tags=None if log.tags is None else log.tags.with_columns(item=moved[log.tags["item"].to_numpy()]),
    )


def item_columns(
    table: Table, key: str, listed: pl.Series, reading: Reading, named_already: bool = False
) -> tuple[str | None, pl.Series | None, list[pl.Series]]:
    """An item table's column of names, the names, and the attributes, row for row."""
    free = [column for column in table.columns if column != key]
    if reading.name_column is not None and not (named_already and not named(table, reading.name_column)):
        name = given(table, "name", reading.name_column)
    elif table.header:
        name = next(iter(names.candidates("name", free) or names.candidates("item", free)), None)
        name = name if name and (names.candidates("name", [name]) or _is_text(table.head[name])) else None
    else:
        name = next(
            (column for column in free[:1] if _is_text(table.head[column]) and not _varies(listed, table[column])), None
        )
    # Rows of one id under different names are mistakes or old versions, and not a row for each value.
    per_value = name is None or not _varies(listed, table[name])
    attributes = _attributes(
        table, [column for column in free if column != name], listed if per_value else None, reading
    )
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
    key, listed, differing = _keys(table, "user", str(reading.user_column or ""), log.user_ids, [])
    attributes = _attributes(table, [column for column in table.columns if column != key], listed, reading)
    row = _rows(listed, log.user_ids)
    note = differing + _gaps(key, listed, log.user_ids, "user", attributes)
    told = _told(table, f"user = {key}", attributes, note)
    rowless = (positions(log.user_ids, listed) < 0) & (listed.is_first_distinct() & listed.is_not_null()).to_numpy()
    others = None
    if attributes and rowless.any() and "user_id" not in [column.name for column in attributes]:
        others = pl.DataFrame([listed.cast(pl.String).alias("user_id"), *attributes]).filter(rowless)
    return replace(log, user_attributes=_aligned(attributes, row), other_users=others, notes=(*log.notes, told))


def _keys(table: Table, side: str, log_column: str, ids: pl.Series, unused: list[str]) -> tuple[str, pl.Series, str]:
    """The column that holds the log's ids, each row's id, and a remark if they were spelled otherwise.

    `unused` are the log's other columns, one of which the table may be about.
    """
    if table.head.is_empty():
        raise KonomiError(f"{table.name} has no rows.")
    same = [column for column in table.columns if names.key(column) == names.key(log_column) and not column.isdecimal()]
    plain = [column for column in table.columns if names.key(column) == "id"]
    usual = names.candidates(side, table.columns)
    choices = list(dict.fromkeys([*same, *usual, *plain])) or table.columns[:1]
    if not same and not plain and usual and names.candidates("name", usual):
        choices = list(dict.fromkeys([*choices, table.columns[0]]))
    columns = {key: respelled(table.id_column(key), ids) for key in choices}
    matches = {key: np.count_nonzero(positions(ids, listed.unique()) >= 0) for key, (listed, _) in columns.items()}
    twins = [
        own
        for own in unused
        if names.is_id(own) or names.candidates(side, [own])
        if names.key(own) == names.key(choices[0])
    ]
    if twins and not same and max(matches.values()) < 0.9 * len(ids):
        raise KonomiError(
            f"{table.name} is about {twins[0]}, but the log's {side}s were taken from {log_column}, and it describes "
            f"only {max(matches.values()):,} of those {len(ids):,}. Add --{side}-column {shlex.quote(twins[0])}; "
            f"or to keep them, --{side}-column {shlex.quote(log_column)}"
        )
    for key in choices:  # numbers of another kind match a few of the log's by chance
        if 2 * matches[key] > max(matches.values()):
            listed, cause = columns[key]
            return key, listed, f"; ids matched apart from {cause}" if cause else ""
    theirs = ", ".join(table.id_column(choices[0]).drop_nulls().head(3).cast(pl.String))
    examples = f"has {theirs or 'no ids'}, the log has {', '.join(ids.head(3).cast(pl.String))}"
    raise KonomiError(
        f"{table.name} describes none of the log's {side}s: its column {choices[0]} "
        f"{examples if side == 'item' else 'has other ids'}. Call the column with the log's ids {side}_id, "
        f"if need be with --{side}s-query; found {table.listing()}."
    )


def _rows(listed: pl.Series, ids: pl.Series) -> np.ndarray:
    """Each id's first row in the table, or -1."""
    first = (listed.is_first_distinct() & listed.is_not_null()).arg_true()
    return np.append(first.to_numpy().astype(np.int64), -1)[positions(listed.gather(first), ids)]


def _gaps(key: str, listed: pl.Series, logged: pl.Series, side: str, attributes: list[pl.Series]) -> str:
    """A remark on what does not match up."""
    distinct = listed.drop_nulls().unique()
    lists = [column for column in attributes if column.dtype == pl.List]
    gathered = len(distinct) < listed.count() and lists and not any(_varies(listed, column) for column in lists)
    repeats = "merged with others of the same id" if gathered else "passed over for repeating an id"
    gaps = [
        (listed.null_count(), "row", f"with no {key} passed over"),
        (listed.count() - len(distinct), "row", repeats),
        (int((positions(distinct, logged) < 0).sum()), side, "of the log not described"),
    ]
    return "".join(f"; {count(number, noun)} {text}" for number, noun, text in gaps if number)


def _told(table: Table, taken: str, attributes: list[pl.Series], note: str) -> str:
    listing = ", ".join(column.name for column in attributes[:10]) + ", ..." * (len(attributes) > 10)
    return f"{table.label}: {taken}; attributes: {listing or 'none'}{note}."


def _aligned(attributes: list[pl.Series], row: np.ndarray) -> pl.DataFrame | None:
    return pl.DataFrame([pick(column, row) for column in attributes]) if attributes else None


def _is_text(column: pl.Series) -> bool:
    return column.dtype == pl.String and 2 * sum(map(is_numeric, column.drop_nulls())) < column.count()


def _varies(listed: pl.Series, column: pl.Series) -> bool:
    """Whether rows of one id differ in a column."""
    pairs = pl.DataFrame({"id": listed, "value": column}).filter(listed.is_not_null() & column.is_not_null())
    return pairs.n_unique() > pairs["id"].n_unique()


def _attributes(table: Table, columns: list[str], listed: pl.Series | None, reading: Reading) -> list[pl.Series]:
    """Row for row. Given the rows' ids, a table with a row for each value has all of an id's values on its rows."""
    frame = table.collect()
    found = [frame[column] for column in columns if not names.is_unnamed(column)]
    repeats = listed is not None and listed.drop_nulls().is_duplicated().any()
    if listed is not None and repeats:
        found = _pivoted(found, listed, table.header)
    known = [
        one for column in found if (one := typed(column, table.where, reading.decimal)) is not None and one.count()
    ]
    return [_gathered(column, listed) for column in known] if listed is not None and repeats else known


def _pivoted(columns: list[pl.Series], listed: pl.Series, header: bool) -> list[pl.Series]:
    """Columns such as `property` and `value`, as a column for each property."""
    by_key = {names.key(column.name): column for column in columns}
    label = next((by_key[word] for word in _PROPERTIES if word in by_key), None)
    if label is None or "value" not in by_key or label.n_unique() > _MOST_PROPERTIES:
        if not header and columns and columns[0].cast(pl.String).str.contains(r"^[0-9]+$").all():
            return [columns[0].alias(f"{columns[0].name} id"), *columns[1:]]  # numbered tags, and not amounts
        return columns
    labels, values = label.cast(pl.String), by_key["value"]
    rest = [column for column in columns if column is not label and column is not values]
    words = [word for word in labels.drop_nulls().unique(maintain_order=True) if word not in [one.name for one in rest]]
    return rest + [values.set((labels != word).fill_null(True), None).alias(word) for word in words]


def _gathered(column: pl.Series, listed: pl.Series) -> pl.Series:
    """Each id's different categories as a list. Of numbers and dates, the first counts."""
    value = pl.col("value").drop_nulls()
    if column.dtype == pl.List:
        value = value.explode(empty_as_null=False).unique(maintain_order=True).implode()
    elif column.dtype == pl.String and _varies(listed, column):
        value = value.unique(maintain_order=True).implode()
    else:
        value = value.first()
    frame = pl.DataFrame({"id": listed, "value": column})
    whole = frame.group_by("id").agg(value)
    return frame.select("id").join(whole, on="id", how="left", maintain_order="left")["value"].alias(column.name)
