"""A table's rows as arrays, before any is left out."""

import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from konomi.data.ids import index
from konomi.data.interactions import ANONYMOUS
from konomi.data.times import NO_TIME, STEP
from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.columns import ROLES, ask_about_spare, find_roles
from konomi.io.options import Reading
from konomi.io.sources.base import Table
from konomi.io.times import DAY_ZERO, microseconds
from konomi.machine import threads
from konomi.text import series

Coded = tuple[pl.Series, np.ndarray]  # distinct ids, and each row's position among them or -1


@dataclass
class Rows:
    name: str
    place: Callable[[int], str]
    users: Coded
    items: Coded
    notes: list[str]
    values: np.ndarray | None = None  # float32, NaN where blank
    times: np.ndarray | None = None  # NO_TIME where blank
    clock: bool = True
    events: Coded | None = None  # kinds of event, in lower case
    sessions: Coded | None = None
    item_names: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"id": pl.String, "name": pl.String}))
    columns: dict[str, str] = field(default_factory=dict)  # by role
    unused: list[str] = field(default_factory=list)  # the other columns
    deleted: np.ndarray | None = None  # where an event store is read, per row: the store has deleted its user

    def __len__(self) -> int:
        return len(self.users[1])

    @property
    def value_column(self) -> str:
        return self.columns.get("rating", "")


def read_rows(table: Table, reading: Reading) -> Rows:
    """A log with a row for each rating or event."""
    if table.head.is_empty():
        raise KonomiError(f"{table.name} has no rows" + (", only a header." if table.text and table.header else "."))
    roles = find_roles(table, reading)
    if reading.rating_column is None and "rating" not in roles and reading.kind != "events":
        ask_about_spare(table, roles)
    # Text is in memory already, and its columns convert side by side. Others are fetched in turn, to stay lean.
    with ThreadPoolExecutor(threads(4 if table.text else 1)) as pool:
        users, items = (pool.submit(table.ids, roles[side]) for side in ("user", "item"))
        values, times = (pool.submit(read, table, roles, reading) for read in (_values, _times))
    rows = Rows(table.name, table.place, users.result(), items.result(), [], columns=roles)
    if table.text and table.header:
        _refuse_second_header(table, rows, roles)
    rows.values, rows.times, rows.clock = values.result(), times.result(), "order" not in roles
    if rows.times is None:
        roles.pop("time", None)
        roles.pop("order", None)
    if "session" in roles:
        _read_sessions(table, rows, asked=reading.session_column is not None)
    if "event" in roles:
        rows.events = read_event_kinds(table, roles["event"])
    if "name" in roles:
        item_names, steady = _commonest_names(rows.items, table[roles["name"]])
        if steady or reading.name_column:
            rows.item_names = item_names
        elif names.hints_at_items(column := roles.pop("name")) and not reading.item_column:
            raise KonomiError(
                f"{table.name}: rows with the same {roles['item']} mostly differ in {column}, so it may only number an "
                "order's lines. Say which is the item with --item-column."
            )
    rows.unused = [column for column in table.columns if column not in roles.values()]
    rows.notes += [*table.notes, _told(table, roles)]
    if rows.unused and not table.header and reading.names_columns():
        rows.notes.append(
            f"{table.name} has no header, so only the columns that options name are read. "
            "Others can be named with --rating-column, --time-column or --event-column."
        )
    if roles["user"] == roles.get("session"):
        rows.notes.append(f"{table.name} names no users, so each {roles['user']} is taken for one.")
    elif rows.sessions is not None and (rows.sessions[1][rows.users[1] < 0] >= 0).any():
        column = shlex.quote(roles["session"])
        rows.notes.append(f"To keep the rows with no user, as guests, add --session-column {column}.")
    return rows


def _read_sessions(table: Table, rows: Rows, asked: bool) -> None:
    if rows.columns["session"] == rows.columns["user"]:
        rows.sessions = rows.users
        return
    ids, codes = table.ids(rows.columns["session"])
    if not asked and len(ids) == np.count_nonzero(codes >= 0):  # it only numbers the rows
        del rows.columns["session"]
        return
    rows.sessions, anonymous = (ids, codes), rows.users[1] < 0
    if asked and anonymous.any():
        user_ids, both = united([rows.users, (ANONYMOUS + ids.cast(pl.String), codes[anonymous])])
        users, stand_ins = np.split(both, [len(anonymous)])
        users[anonymous] = stand_ins
        rows.users = user_ids, users


def read_event_kinds(table: Table, column: str) -> Coded:
    kinds, codes = table.ids(column)
    words, moved = index(cells.trimmed(kinds.cast(pl.String)).str.to_lowercase())
    return words, np.append(moved, np.int32(-1))[codes]


def read_values(table: Table, roles: dict[str, str], reading: Reading) -> pl.Series:
    otherwise = " If the column holds no ratings or counts, add --rating-column none"
    return cells.numbers(table[roles["rating"]], table.where, reading.decimal, otherwise).cast(pl.Float32)


def _values(table: Table, roles: dict[str, str], reading: Reading) -> np.ndarray | None:
    return read_values(table, roles, reading).to_numpy(writable=True) if "rating" in roles else None


def _times(table: Table, roles: dict[str, str], reading: Reading) -> np.ndarray | None:
    if "order" in roles:
        times = read_order(table, roles["order"], reading)
    elif "time" in roles:
        times = read_times(table, roles, reading)
    else:
        return None
    if not times.count():
        return None
    return (times.fill_null(NO_TIME) if times.has_nulls() else times).to_numpy(writable=True)


def read_order(table: Table, column: str, reading: Reading) -> pl.Series:
    """A column of numbers as times: STEP for each unit."""
    order = cells.numbers(table[column], table.where, reading.decimal)
    too_large = "is too large for --order-column. If these are times, name them with --time-column instead."
    cells.refuse(table[column], order.abs() > -NO_TIME // STEP - 1, table.where, too_large)
    whole = order.floor()  # apart from the fraction, since a float would round their sum
    return whole.cast(pl.Int64) * STEP + ((order - whole) * STEP).round().cast(pl.Int64)


def read_times(table: Table, roles: dict[str, str], reading: Reading) -> pl.Series:
    column = table[roles["time"]]
    if "year" in roles:
        year, month, day = (table[roles[part]].cast(pl.String) for part in ("year", "month", "time"))
        column = year + "-" + month + "-" + day
    times = microseconds(column, reading.time_format, table.where)
    if "clock" in roles:  # a workbook gives a time of day as a time on its day zero
        clock = cells.filled(table[roles["clock"]].cast(pl.String)).str.replace(f"^{DAY_ZERO}", "")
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
    ordered = sorted(roles, key=lambda role: ROLES.index(role if role in ROLES else "time"))
    taken = ", ".join(f"{labels.get(role, role)} = {spelled.format(roles[role])}" for role in ordered)
    unused = [spelled.format(column) for column in table.columns if column not in roles.values()]
    rest = f"; not used: {', '.join(unused[:8])}{', ...' * (len(unused) > 8)}" if unused else ""
    return f"{table.label}: {taken}{rest}."


def _commonest_names(items: Coded, column: pl.Series) -> tuple[pl.DataFrame, bool]:
    """A shop's log gives one item several descriptions, some of them remarks like `damaged`.

    Also whether an item's rows mostly agree. The titles of reviews do not.
    """
    counted = pl.DataFrame({"item": items[1], "name": cells.as_text(column)}).group_by("item", "name").len()
    counted = counted.with_columns(cells.trimmed(counted["name"])).filter(pl.col("item") >= 0).drop_nulls()
    best = counted.sort("len", "name", descending=[True, False]).unique("item", keep="first")
    repeats, agreeing = (int(each["len"].sum()) - len(best) for each in (counted, best))
    found = pl.DataFrame({"id": items[0].gather(best["item"]).cast(pl.String), "name": best["name"]})
    return found, repeats < 20 or 2 * agreeing >= repeats


def joined(parts: list[Rows]) -> Rows:
    """Several tables as one log."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)])

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, "right")) - 1
        return f"{parts[part].name}, {parts[part].place(int(row - starts[part]))}"

    def whole(what: str, default: float | None = None) -> np.ndarray | None:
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

    def coded(what: str) -> Coded | None:
        if not any(getattr(part, what) for part in parts):
            return None
        nothing = pl.Series([], dtype=pl.String)
        return united([getattr(part, what) or (nothing, np.full(len(part), -1, np.int32)) for part in parts])

    columns = list(dict.fromkeys(part.value_column for part in parts if part.value_column))
    kinds = {names.kind_of(column) for column in columns}
    if kinds >= {"ratings", "events"}:
        raise KonomiError(f"The files mix ratings and counts ({series(columns)}). A log holds one kind or the other.")
    values, times = whole("values", 1 if kinds == {"events"} else None), whole("times")
    if times is not None and len({part.clock for part in parts}) > 1:
        ordered = next(part.name for part in parts if not part.clock)
        raise KonomiError(
            f"{ordered} has an order, but other files of the log have times. Read all in turn with --order-column row."
        )
    name = series([part.name for part in parts]) if len(parts) <= 3 else f"{parts[0].name} and {len(parts) - 1} more"
    return Rows(
        name,
        place,
        united([part.users for part in parts]),
        united([part.items for part in parts]),
        _briefly(parts),
        values,
        times,
        parts[0].clock,
        coded("events"),
        coded("sessions"),
        pl.concat([part.item_names for part in parts]).unique("id", keep="first"),
        parts[0].columns | {"rating": next(filter(names.kind_of, columns), columns[0] if columns else "")},
        parts[0].unused,
    )


def _briefly(parts: list[Rows]) -> list[str]:
    """The notes of all parts, with those that differ only in the file's name said once."""
    files: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes:
            about_file = note.startswith(part.name)
            files.setdefault(note.removeprefix(part.name), []).extend([part.name] * about_file)
    return [", ".join(some[:3]) + ", ..." * (len(some) > 3) + note for note, some in files.items()]


def united(sides: list[Coded]) -> Coded:
    """The rows of all sides in turn, over one set of ids. Integers beside text become text."""
    types = {ids.dtype for ids, _ in sides}
    common = types.pop() if len(types) == 1 else pl.Int64 if not types & {pl.String(), pl.UInt64()} else pl.String
    ids, moved = index(pl.concat([ids.cast(common) for ids, _ in sides]))
    moves = np.split(moved, np.cumsum([len(ids) for ids, _ in sides]))
    return ids, np.concatenate([np.append(moves[n], np.int32(-1))[rows] for n, (_, rows) in enumerate(sides)])
