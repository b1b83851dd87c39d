"""Several events in one row: records within records, lists of records, and cells that list ids."""

import re
from dataclasses import replace

import polars as pl

from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.columns import named, sample_of
from konomi.io.options import Reading
from konomi.io.sources.base import Table, distinct_names
from konomi.io.times import microseconds
from konomi.text import series

_ROW = "row of the file"  # a column that the expansion adds
_BRACKETED = re.compile(r"\[[^\[{]*\]|\{[^:{]*\}")
_MEMBER = r"""'[^']*'|"[^"]*"|[^\s,\[\]{}][^,\]}]*"""
_LABELLED = re.compile(r"\S+-[01]( \S+-[01])*")
_DEEPEST = 8


def one_row_each(table: Table, reading: Reading) -> Table:
    """The table with a row for each event."""
    if table.head.is_empty():
        return table
    for _ in range(_DEEPEST):
        if not _lacks_columns(table, reading):
            break
        if any(dtype == pl.Struct for dtype in table.head.dtypes):
            table = _flattened(table)
        elif records := _list_of_events(table, reading):
            table = _flattened(_exploded(table, [records]))
        else:
            break
    if _is_impressions(table) and (wanted := str(reading.item_column or 5)) in ("4", "5"):
        return _clicked(table, wanted)
    column, lists = _list_of_ids(table, reading)
    return table if column is None or lists is None else _listed(table, column, lists, reading)


def members(text: pl.Series) -> pl.Series:
    """Cells such as `['a', 'b']` or `{a,b}`, as Python and databases write lists."""
    return text.str.extract_all(_MEMBER).list.eval(pl.element().str.strip_chars("'\" "))


def _lacks_columns(table: Table, reading: Reading) -> bool:
    """Whether a user, an item or a column that an option names is not among the plain columns."""
    flat = [column for column, dtype in table.head.schema.items() if not _has_fields(dtype)]
    if len(flat) == len(table.columns):
        return False
    asked = [getattr(reading, f"{role}_column") for role in ("user", "item", "rating", "time", "event", "session")]
    if any(named(table, column) not in flat for column in asked if str(column).lower() != "none"):
        return True
    has_user = reading.user_column or names.candidates("user", flat) or names.candidates("session", flat)
    return not (has_user and (reading.item_column or names.candidates("item", flat)))


def _has_fields(dtype: object) -> bool:
    return isinstance(dtype, pl.Struct) or (isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct))


def _flattened(table: Table) -> Table:
    """Each field of a record as a column, named as `user.id`."""
    columns, labels = [], []
    for number, (name, dtype) in enumerate(table.head.schema.items()):
        if isinstance(dtype, pl.Struct):
            columns += [pl.nth(number).struct[place] for place in range(len(dtype.fields))]
            labels += [f"{name}.{field.name}" for field in dtype.fields]
        else:
            columns.append(pl.nth(number))
            labels.append(name)
    renamed = (column.alias(label) for column, label in zip(columns, distinct_names(labels), strict=True))
    return replace(table, frame=table.frame.select(renamed))


def _list_of_events(table: Table, reading: Reading) -> str | None:
    """The list of records that holds the items."""
    lists = {name: _fields(name, dtype) for name, dtype in table.head.schema.items() if _has_fields(dtype)}
    if reading.item_column is None:
        found = [name for name, fields in lists.items() if names.candidates("item", fields)]
    else:
        wanted = f".{reading.item_column}"
        found = [name for name, fields in lists.items() if any(f".{field}".endswith(wanted) for field in fields)]
    if len(found) > 1:
        choices = [(names.candidates("item", lists[name]) or lists[name])[0] for name in found]
        raise KonomiError(
            f"{table.name}: {series(choices)} could each be the item column. Name one with --item-column."
        )
    flat = [column for column in table.columns if column not in lists]
    if named(table, reading.item_column) in flat if reading.item_column else names.candidates("item", flat):
        return None
    return next(iter(found or (lists if len(lists) == 1 else [])), None)


def _fields(name: str, dtype: object) -> list[str]:
    if isinstance(dtype, pl.List):
        return _fields(name, dtype.inner)
    if isinstance(dtype, pl.Struct):
        return [inner for field in dtype.fields for inner in _fields(f"{name}.{field.name}", field.dtype)]
    return [name]


def _exploded(table: Table, lists: list[str], keep_row: bool = False) -> Table:
    """A row for each member of these lists, which are equally long. An empty list leaves a row with no item."""
    frame = table.collect(table.frame.with_row_index(_ROW).explode(pl.selectors.by_name(lists), empty_as_null=True))
    rows = frame[_ROW]
    frame = frame.select(pl.exclude(_ROW), *([_ROW] if keep_row else []))
    return replace(table, frame=frame.lazy(), place=lambda row: table.place(rows[row]))


def _list_of_ids(table: Table, reading: Reading) -> tuple[str | None, pl.Series | None]:
    """The item column, and its cells as lists if that is what they are."""
    if reading.item_column is not None:
        choices = [named(table, reading.item_column)]
    elif "item" in table.roles:
        choices = [table.roles["item"]]
    elif table.header:
        choices = [*names.candidates("item", table.columns)] or [*filter(names.is_list_of_items, table.columns)]
    else:
        choices = [] if reading.names_columns() else [*table.columns[1:2]]
    found = [(column, lists) for column in choices if column and (lists := _as_lists(table, column)) is not None]
    if len(found) > 1:
        listing = series([column for column, _ in found])
        raise KonomiError(f"{table.name}: {listing} could each be the item column. Name one with --item-column.")
    return found[0] if found and (len(choices) == 1 or not names.candidates("item", table.columns)) else (None, None)


def _as_lists(table: Table, column: str) -> pl.Series | None:
    dtype = table.head[column].dtype
    if dtype != pl.String:
        return table[column] if dtype == pl.List else None
    cells = [cell[:10_000] for cell in sample_of(table, column)]
    plural = names.is_list_of_items(column)
    if cells and all(_BRACKETED.fullmatch(cell) for cell in cells) and (plural or any("," in cell for cell in cells)):
        return members(table[column])
    for mark in "|;, ":
        lists = [[member.strip() for member in cell.split(mark) if member.strip()] for cell in cells]
        sizes = {len(each) for each in lists}
        if max(sizes, default=0) < 2:
            continue
        # Titles have spaces and commas too, and some ids have two parts.
        codes = all(re.fullmatch(r"(?=\D*\d)[\w-]+", member[:200]) for each in lists for member in each)
        if (codes and (plural or (max(sizes) > 2 and (len(sizes) > 1 or mark == " ")))) or (plural and mark != " "):
            if mark == " ":
                return table[column].str.extract_all(r"\S+")
            return table[column].str.strip_chars(f"{mark} ").str.split(mark).list.eval(pl.element().str.strip_chars())
    return None


def _listed(table: Table, column: str, lists: pl.Series, reading: Reading) -> Table:
    """A row for each id, along with the lists that run beside it, such as its times."""
    frame, sizes = table.collect().with_columns(lists), lists.list.len().fill_null(0)
    roles, beside = table.roles | {"item": column}, []
    for other in table.columns:
        for role in ("user", "rating", "time", "event"):
            plural = other != column and names.candidates(role, [other, names.singular(other)])
            own = _beside(frame[other], sizes) if plural and role not in roles else None
            if own is not None:
                frame, roles[role] = frame.with_columns(own), other
                beside.append(other)
    if not table.header:  # the other columns still go by their places
        roles = {}
    notes = table.notes or (f"{table.name}: column {column} lists several items in a row.",)
    user = (
        named(table, reading.user_column)
        if reading.user_column
        else next(iter(names.candidates("user", table.columns)), None)
    )
    repeated = user is not None and not frame[user].dtype.is_nested() and not frame[user].is_unique().all()
    baskets = repeated and table.header and not names.candidates("session", table.columns)
    roles |= {"session": _ROW} if baskets else {}
    return _exploded(replace(table, frame=frame.lazy(), roles=roles, notes=notes), [column, *beside], baskets)


def _beside(column: pl.Series, sizes: pl.Series) -> pl.Series | None:
    """The column as lists, if each is as long as its row's list of items."""
    if column.dtype == pl.String:
        ways = [members(column), column.str.extract_all(r"[^\s|;,]+"), column.str.split("|"), column.str.split(";")]
    else:
        ways = [column] if column.dtype == pl.List else []
    return next((lists for lists in ways if (lists.list.len().fill_null(0) == sizes).all()), None)


def _is_impressions(table: Table) -> bool:
    """MIND's form: a number, the user, a time, earlier clicks, and what was shown, as `N7-1 N9-0` (1 is a click)."""
    shown = sample_of(table, "5") if not table.header and table.columns in (list("12345"), list("1235")) else []
    return any(" " in cell for cell in shown) and all(_LABELLED.fullmatch(cell) for cell in shown)


def _clicked(table: Table, column: str) -> Table:
    """A row for each click, in `column`. A user's earlier clicks, which every row repeats, come once and first."""
    frame = table.collect().cast(pl.String).with_row_index(_ROW)
    frame = frame.with_columns(frame.get_column("4", default=pl.repeat("", frame.height, eager=True)).alias("4"))
    times = microseconds(frame["3"], "mdy" if frame["3"].str.contains("[AP]M$").all() else None, table.where)
    frame = frame.with_columns(times.cast(pl.Datetime("us")).alias("3"))
    clicks = pl.col("5").str.extract_all(r"\S+-1\b").list.eval(pl.element().str.strip_suffix("-1"))
    clicked = frame.with_columns(pl.lit(None, pl.String).alias("4"), item=clicks).explode("item", empty_as_null=True)
    before = frame.with_columns(pl.col("3").min().dt.offset_by("-1s"), item=pl.col("4").str.extract_all(r"\S+"))
    before = before.unique("2", keep="first", maintain_order=True).explode("item", empty_as_null=True)
    before = before.drop_nulls("item").join(clicked, on=["2", "item"], how="anti", maintain_order="left")
    both = pl.concat([before, clicked])
    note = (
        f"{table.name}: rows are the clicks in column 5, and each user's earlier clicks in column 4, "
        "which are dated a second before the log starts. What was shown and not clicked is not read."
    )
    return replace(
        table,
        frame=both.with_columns(pl.col("item").alias(column)).select(*"12345").lazy(),
        place=lambda row: table.place(both[_ROW][row]),
        roles={"user": "2", "item": column, "time": "3"},
        notes=(note,),
    )
