"""A table's rows as arrays, before any is left out."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from konomi.data.ids import index
from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.columns import find_roles
from konomi.io.options import Reading
from konomi.io.table import Table
from konomi.io.times import microseconds
from konomi.machine import threads
from konomi.text import series

NO_TIME = np.iinfo(np.int64).min
Coded = tuple[pl.Series, np.ndarray]  # distinct ids, and each row's position among them or -1


@dataclass
class Rows:
    name: str
    place: Callable[[int], str]
    users: Coded
    items: Coded
    notes: list[str]
    values: np.ndarray | None = None  # float32, NaN where blank
    value_column: str = ""
    times: np.ndarray | None = None  # NO_TIME where blank
    weights: np.ndarray | None = None  # of each row's kind of event
    item_names: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"id": pl.String, "name": pl.String}))
    item_column: str = ""

    def __len__(self) -> int:
        return len(self.users[1])


def read_rows(table: Table, reading: Reading) -> Rows:
    """A log with a row for each rating or event."""
    if table.head.is_empty():
        raise KonomiError(f"{table.name} has no rows" + (", only a header." if table.text and table.header else "."))
    roles = find_roles(table, reading)
    # Text is in memory already, and its columns convert side by side. Others are fetched in turn, to stay lean.
    with ThreadPoolExecutor(threads(4 if table.text else 1)) as pool:
        users, items = (pool.submit(table.ids, roles[side]) for side in ("user", "item"))
        values, times = (pool.submit(read, table, roles, reading) for read in (_values, _times))
    rows = Rows(table.name, table.place, users.result(), items.result(), [], item_column=roles["item"])
    if table.text and table.header:
        _refuse_second_header(table, rows, roles)
    if "session" in roles:
        sessions, session = table.ids(roles["session"])
        anonymous = rows.users[1] < 0
        rows.users = _united([rows.users, ("session:" + sessions.cast(pl.String), session[anonymous])])
        codes, stand_ins = np.split(rows.users[1], [len(anonymous)])
        codes[anonymous] = stand_ins
        rows.users = rows.users[0], codes
    rows.values, rows.value_column, rows.times = values.result(), roles.get("rating", ""), times.result()
    if rows.times is None:
        roles.pop("time", None)
    if "name" in roles:
        item_names, steady = _commonest_names(rows.items, table[roles["name"]])
        if steady or reading.name_column:
            rows.item_names = item_names
        elif names.hints_at_items(column := roles.pop("name")) and not reading.item_column:
            raise KonomiError(
                f"{table.name}: rows with the same {roles['item']} mostly differ in {column}, so it may only number an "
                "order's lines. Say which is the item with --item-column."
            )
    rows.notes.append(_told(table, roles))
    _weigh(table, roles.get("event"), reading.weights(), rows)
    return rows


def _values(table: Table, roles: dict[str, str], reading: Reading) -> np.ndarray | None:
    if "rating" not in roles:
        return None
    return cells.numbers(table[roles["rating"]], table.where, reading.decimal).cast(pl.Float32).to_numpy(writable=True)


def _times(table: Table, roles: dict[str, str], reading: Reading) -> np.ndarray | None:
    if "time" not in roles or not (times := read_times(table, roles, reading)).count():
        return None
    return (times.fill_null(NO_TIME) if times.has_nulls() else times).to_numpy(writable=True)


def read_times(table: Table, roles: dict[str, str], reading: Reading) -> pl.Series:
    column = table[roles["time"]]
    if "year" in roles:
        year, month, day = (table[roles[part]].cast(pl.String) for part in ("year", "month", "time"))
        column = year + "-" + month + "-" + day
    times = microseconds(column, reading.time_format, table.where)
    if "clock" in roles:  # a workbook gives a time of day as a time on its day zero
        clock = cells.filled(table[roles["clock"]].cast(pl.String)).str.replace(r"^1899-12-3\d ", "")
        times += microseconds(("1970-01-01 " + clock).alias(roles["clock"]), None, table.where).fill_null(0)
    return times


def _refuse_second_header(table: Table, rows: Rows, roles: dict[str, str]) -> None:
    if roles["user"] in rows.users[0] and roles["item"] in rows.items[0]:
        user = table[roles["user"]]
        again = (user == roles["user"]) & (table[roles["item"]] == roles["item"])
        cells.refuse(user, again, table.where, "is the header once more. Remove the row, or give the files one by one.")


def _told(table: Table, roles: dict[str, str]) -> str:
    labels = {"rating": "value", "clock": "time of day", "name": "item name"}
    spelled = "{}" if table.header else "column {}"
    taken = ", ".join(f"{labels.get(role, role)} = {spelled.format(column)}" for role, column in roles.items())
    unused = [spelled.format(column) for column in table.columns if column not in roles.values()]
    rest = f"; not used: {', '.join(unused[:8])}{', ...' * (len(unused) > 8)}" if unused else ""
    return f"{table.label}: {taken}{rest}."


def _commonest_names(items: Coded, column: pl.Series) -> tuple[pl.DataFrame, bool]:
    """A shop's log gives one item several descriptions, some of them remarks like `damaged`.

    Also whether an item's rows mostly agree. The titles of reviews do not.
    """
    counted = pl.DataFrame({"item": items[1], "name": column.cast(pl.String)}).group_by("item", "name").len()
    counted = counted.with_columns(cells.trimmed(counted["name"])).filter(pl.col("item") >= 0).drop_nulls()
    best = counted.sort("len", "name", descending=[True, False]).unique("item", keep="first")
    repeats, agreeing = (int(each["len"].sum()) - len(best) for each in (counted, best))
    found = pl.DataFrame({"id": items[0].gather(best["item"]).cast(pl.String), "name": best["name"]})
    return found, repeats < 20 or 2 * agreeing >= repeats


def _weigh(table: Table, column: str | None, weights: dict[str, float], rows: Rows) -> None:
    """Weigh each row by its kind of event, which a column gives, or else the file's name."""
    kinds, kind = table.ids(column) if column else (pl.Series([], dtype=pl.String), np.zeros(len(rows), np.int32))
    words = kinds.cast(pl.String).str.to_lowercase().to_list()
    listing = series(sorted(set(words))[:12] or [""])
    if not weights:
        if len(words) > 1:
            rows.notes.append(f"Events of the kinds {listing} count alike; --event-weights can weigh them.")
        rows.weights = np.ones(len(rows), np.float32) if len(words) > 1 else None
        return
    in_name = [word for word in weights if re.search(rf"(?<![a-z]){re.escape(word)}", table.name.lower())]
    if len(words) <= 1 and not set(words) & set(weights):
        if len(in_name) != 1:
            raise KonomiError(
                f"--event-weights names {series(list(weights))}, but neither a column of {table.name} nor its name "
                "says which of them it holds. Name the column with --event-column."
            )
        rows.weights = np.full(len(rows), weights[in_name[0]], np.float32)
        rows.notes.append(f"{table.name}: by its name, each row is {in_name[0]}, of weight {weights[in_name[0]]:g}.")
    elif missing := sorted(set(words) - set(weights)):
        raise KonomiError(
            f"{table.name} has events that --event-weights does not name: {series(missing[:12])}. "
            "Give each a weight; 0 leaves it out."
        )
    else:
        rows.weights = np.array([*(weights[word] for word in words), np.nan], np.float32)[kind]


def joined(parts: list[Rows]) -> Rows:
    """Several tables as one log."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)])

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, "right")) - 1
        return f"{parts[part].name}, {parts[part].place(int(row - starts[part]))}"

    def whole(what: str, default: float | None) -> np.ndarray | None:
        arrays = [getattr(part, what) for part in parts]
        lacking = [part for part, array in zip(parts, arrays, strict=True) if array is None]
        if len(lacking) == len(parts):
            return None
        if lacking and default is None:
            option = "time" if what == "times" else "rating"
            raise KonomiError(
                f"{lacking[0].name} has no {what}, but other files of the log do. "
                f"Add them, or read all without by --{option}-column none."
            )
        filled = [np.full(len(p), default, np.float32) if a is None else a for p, a in zip(parts, arrays, strict=True)]
        return np.concatenate(filled)

    columns = list(dict.fromkeys(part.value_column for part in parts if part.value_column))
    kinds = {names.kind_of(column) for column in columns}
    if kinds >= {"ratings", "events"}:
        raise KonomiError(f"The files mix ratings and counts ({series(columns)}). A log holds one kind or the other.")
    name = series([part.name for part in parts]) if len(parts) <= 3 else f"{parts[0].name} and {len(parts) - 1} more"
    return Rows(
        name,
        place,
        _united([part.users for part in parts]),
        _united([part.items for part in parts]),
        _briefly(parts),
        whole("values", 1 if kinds == {"events"} else None),
        next(filter(names.kind_of, columns), columns[0] if columns else ""),
        whole("times", None),
        whole("weights", 1),
        pl.concat([part.item_names for part in parts]).unique("id", keep="first"),
        parts[0].item_column,
    )


def _briefly(parts: list[Rows]) -> list[str]:
    """The notes of all parts, with those that differ only in the file's name said once."""
    files: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes:
            about_file = note.startswith(part.name)
            files.setdefault(note.removeprefix(part.name), []).extend([part.name] * about_file)
    return [", ".join(some[:3]) + ", ..." * (len(some) > 3) + note for note, some in files.items()]


def _united(sides: list[Coded]) -> Coded:
    """The rows of all sides in turn, over one set of ids. Integers beside text become text."""
    types = {ids.dtype for ids, _ in sides}
    common = types.pop() if len(types) == 1 else pl.Int64 if not types & {pl.String(), pl.UInt64()} else pl.String
    ids, moved = index(pl.concat([ids.cast(common) for ids, _ in sides]))
    moves = np.split(moved, np.cumsum([len(ids) for ids, _ in sides]))
    return ids, np.concatenate([np.append(moves[n], np.int32(-1))[rows] for n, (_, rows) in enumerate(sides)])
