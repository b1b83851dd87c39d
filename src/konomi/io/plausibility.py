"""Is this reading plausible? Where it is not, a question that names the cause and a fix.

Naming a column by its option answers the questions about that column. Small logs are not asked about: they show little.
"""

import re
import shlex

import numpy as np
import polars as pl

from konomi.data.extremes import crawlers
from konomi.data.times import NO_TIME
from konomi.errors import KonomiError
from konomi.io import names
from konomi.io.options import Reading
from konomi.io.rows import Rows
from konomi.io.sources.base import Table

FEWEST_ROWS = 100
_SAMPLE = 200_000  # rows that a share is judged from
_PLACEHOLDER = re.compile(
    r"(?i)\W*(0[0-]*|-1|guest|anon(ymous)?|unknown|undefined|null|none|nan?|n/a|not.?set|missing|deleted|ゲスト|不明)?\W*"
)


def check_gaps(table: Table, rows: Rows, reading: Reading) -> None:
    """Ask before most rows are left out for a blank, where a column of the same meaning is fuller."""
    if len(rows) < FEWEST_ROWS:
        return
    spare = [column for column in table.columns if column not in (rows.columns["user"], rows.columns["item"])]
    blanks = {"user": rows.users[1] < 0, "item": rows.items[1] < 0}
    if rows.times is not None and "time" in rows.columns:
        blanks["time"] = rows.times == NO_TIME
    for role, blank in blanks.items():
        if getattr(reading, f"{role}_column") is not None or (share := np.count_nonzero(blank) / len(rows)) < 0.5:
            continue
        options = [(role, other) for group in names.ranked(role, spare) for other in group]
        options += [("session", other) for other in names.candidates("session", spare) if role == "user"]
        for option, other in options:
            if (
                other != rows.columns[role]
                and not table.head[other].dtype.is_nested()
                and 2 * _blank_share(table, other) < share
            ):
                raise KonomiError(
                    f"{table.name}: {share:.0%} of rows have no {rows.columns[role]} and would be left out, but "
                    f"{other} is fuller. To keep them add {_option(option, other)}; to leave them out, "
                    f"{_option(role, rows.columns[role])}"
                )


def _blank_share(table: Table, column: str) -> float:
    cells = table[column]
    return float(np.mean(table.ids(column)[1] < 0)) if cells.dtype == pl.String else cells.null_count() / len(cells)


def check(rows: Rows, reading: Reading) -> None:
    if len(rows) < FEWEST_ROWS or "item" not in rows.columns:  # a grid or a loaded log has no columns to doubt
        return
    some = slice(None, None, max(1, len(rows) // _SAMPLE))
    if reading.item_column is None:
        _check_items(rows)
    if "none" not in reading.blanks():
        for side in ("user", "item"):
            _check_share(rows, side, some)
    if rows.values is not None and rows.value_column and reading.rating_column is None:
        _check_values(rows, rows.values, reading, some)


def _check_items(rows: Rows) -> None:
    (ids, items), column = rows.items, rows.columns["item"]
    fix = f"Name the right column with --item-column; if this is the one, add {_option('item', column)}"
    if len(ids) >= max(FEWEST_ROWS, 0.98 * np.count_nonzero(items >= 0)):
        raise KonomiError(
            f"{rows.name}: nearly every row has an item of its own in column {column}, so it may number the rows or "
            f"hold whole lists. {fix}"
        )
    if column.isdecimal() and 1 < len(ids) <= 11 and len(rows.users[0]) > 2 * len(ids):
        values = ids.cast(pl.Float64, strict=False)
        if not values.has_nulls() and (values.is_between(0, 10) & (values % 0.5 == 0)).all():
            raise KonomiError(
                f"{rows.name}: column {column} was taken for items, but its only values are "
                f"{', '.join(ids.cast(pl.String))}, which look like ratings. {fix} --user-column {rows.columns['user']}"
            )


def _check_share(rows: Rows, side: str, some: slice) -> None:
    """One id far ahead of all others usually stands for a blank."""
    ids, codes = rows.users if side == "user" else rows.items
    counts = np.bincount(codes[some] + 1, minlength=len(ids) + 1)[1:]
    if len(ids) < 20 or not counts.any():
        return
    top, second = int(counts.argmax()), np.partition(counts, -2)[-2]
    share, value = counts[top] / counts.sum(), str(ids[top])
    placeholder = bool(_PLACEHOLDER.fullmatch(value))
    if share < (0.05 if placeholder else 0.3) or counts[top] < (3 if placeholder else 5) * second:
        return
    column, place = rows.columns[side], rows.place(int((codes == top).argmax()))
    if side == "item" or placeholder:
        who, blank = repr(value[:60]), shlex.quote(f"{column}={value}")
    elif top in crawlers(codes[codes >= 0]):  # it is pointed out, and not learned from
        return
    else:  # it may be a person's id
        who, blank = "one user", f"{shlex.quote(column)}=ID"
    raise KonomiError(
        f"{rows.name}: {who} in column {column} has {share:.0%} of the rows (first at {place}), far more than any "
        f"other {side}. If it stands for a blank, add --blank {blank}; if it is real, --blank none"
    )


def _check_values(rows: Rows, every: np.ndarray, reading: Reading, some: slice) -> None:
    values, column, named = every[some], rows.value_column, names.kind_of(rows.value_column)
    fix = f"To do without it add --rating-column none; to use it all the same, {_option('rating', column)}"
    if rows.columns["item"].isdecimal():  # once one column is named, no other is guessed
        others = " ".join(_option(role, own) for role, own in rows.columns.items() if role not in ("rating", "name"))
        fix += f" {others}"
    filled = ~np.isnan(values)
    if np.count_nonzero(filled) < FEWEST_ROWS or named == "events":
        return
    if np.ptp(values[filled]) == 0:
        if named and reading.kind is None and np.nanmin(every) == np.nanmax(every):
            raise KonomiError(
                f"{rows.name}: every rating in column {column} is {values[filled][0]:g}, "
                f"so it tells no likes from dislikes. {fix}"
            )
        return
    if named:
        return
    for side, (_, codes) in (("item", rows.items), ("user", rows.users)):
        pairs = pl.DataFrame({"id": codes[some][filled], "value": values[filled]})
        distinct = pairs["id"].n_unique()
        if 3 * distinct < len(pairs) and pairs.n_unique() - distinct <= 0.01 * distinct:
            raise KonomiError(
                f"{rows.name}: column {column} is the same on all rows of each {side}, so it describes the {side}, "
                f"as a category does, and is no rating or count. {fix}"
            )
    whole = values[filled]
    steps = np.unique(whole, return_counts=True)[1]
    if rows.columns["item"] == "3" and 2 < len(steps) < 50 and steps.max() < 1.5 * steps.min():
        raise KonomiError(
            f"{rows.name}: the columns are not in the usual order, and column {column} holds each of its values about "
            f"as often, as categories may and ratings seldom do. {fix}"
        )
    if (whole % 1 == 0).all() and np.quantile(whole, 0.1) >= 10_000:
        raise KonomiError(
            f"{rows.name}: column {column} holds numbers such as {whole[0]:.0f}, more like ids than counts. {fix}"
        )


def _option(role: str, column: str) -> str:
    return f"--{role}-column {shlex.quote(column)}"
