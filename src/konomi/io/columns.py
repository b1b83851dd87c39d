"""Which column is which: by option, by name, or by position where there is no header."""

import re
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from konomi.errors import KonomiError
from konomi.io import cells, names
from konomi.io.options import Reading
from konomi.io.sources.base import Table, is_numeric
from konomi.io.times import DAY_ZERO
from konomi.text import series

ROLES = ("user", "item", "rating", "time", "order", "event", "name", "session")
_MOST_GUESSED_KINDS = 12  # with more different words, a column with no name holds no kinds of event


class MissingColumn(KonomiError):
    """A table has no users or no items. Another may have them."""


def named(table: Table, wanted: object) -> str | None:
    """The column with this name, in any case, or with this number."""
    text = str(wanted)
    alike = [column for column in table.columns if column == text]
    alike = alike or [column for column in table.columns if names.key(column) == names.key(text)]
    alike = alike or [column for column in table.columns if column.endswith(f".{text}")]  # a field of a record
    if not alike and text.isdecimal() and 1 <= int(text) <= len(table.columns):
        return table.columns[int(text) - 1]
    return alike[0] if alike else None


def given(table: Table, role: str, wanted: object) -> str | None:
    """The column that an option names, or None for `none`."""
    column = named(table, wanted)
    if column is None and (str(wanted).lower() != "none" or role in ("user", "item")):
        raise KonomiError(f"{table.name} has no column {wanted} for --{role}-column; found {table.listing()}.")
    return column


def find_roles(
    table: Table, reading: Reading, roles: tuple[str, ...] = ROLES, needed: tuple[str, ...] = ("user", "item")
) -> dict[str, str]:
    """The column for each of the roles that has one. With no user column, the session is the user."""
    if len(table.columns) < len(needed):
        raise KonomiError(
            f"{table.name} has only one column, but both a user column and an item column are needed. "
            "If its fields are divided in an unusual way, give --separator."
        )
    options = {role: wanted for role in roles if (wanted := getattr(reading, f"{role}_column")) is not None}
    if "name" in options and named(table, options["name"]) is None:
        options["name"] = "none"  # it may be the item table's
    if "time" in options or str(options.get("order")).lower() != "none":  # the other is then not looked for
        options = {"time": "none", "order": "none"} | options
    if in_file_order(reading):
        options["order"] = "none"
    found = {role: column for role, wanted in options.items() if (column := given(table, role, wanted))}
    settled = {role: column for role, column in table.roles.items() if role in roles and role not in options}
    found |= {role: column for role, column in settled.items() if column not in found.values()}
    open_roles = [role for role in roles if role not in options and role not in found]
    if table.header:
        _by_name(table, open_roles, reading, found)
    else:
        free = [column for column in table.columns if column not in found.values()]
        if table.roles or replace(reading, name_column=None).names_columns():
            open_roles = [role for role in open_roles if role in ("user", "item")]
        if "user" in open_roles and len(free) < 1 + ("item" in open_roles):
            open_roles.remove("user")
        found |= _by_position(table, free, open_roles, reading)
    if "user" not in found and "session" in found:
        found["user"] = found["session"]
    for role in needed:
        if role not in found:
            numeric = sum(_mostly(table, column, is_numeric) for column in table.columns[:50])
            gridlike = numeric > 4 and names.known(table.columns) < 2
            grid = ", or add --wide users or --wide items if it is a grid of ratings" if gridlike else ""
            raise MissingColumn(
                f"{table.name} has no {role} column; found {table.listing()}. "
                f"Call it {role}_id, or name it with --{role}-column{grid}."
            )
    if found.get("user") == found["item"]:
        raise KonomiError(f"--user-column and --item-column both name {found['user']}. They must differ.")
    if "time" in found:
        _join_times(table, found)
    return found


def in_file_order(reading: Reading) -> bool:
    return str(reading.order_column).lower() == "row"


def _by_name(table: Table, roles: list[str], reading: Reading, found: dict[str, str]) -> None:
    for role in roles:
        choices = names.candidates(role, [column for column in table.columns if column not in found.values()])
        if role == "rating" and reading.kind:
            choices = [column for column in choices if names.kind_of(column) == reading.kind] or choices
        if role == "rating" and choices and not names.kind_of(choices[0]):
            choices = [column for column in choices if _mostly(table, column, _is_value)]
        if role == "order":
            choices = [column for column in choices if "time" not in found and _mostly(table, column, _is_number)]
        if role == "session" and "user" in found and names.candidates("session", [found["user"]]):
            choices = [found["user"]]
        if len(choices) > 1 and role not in ("name", "session"):
            raise KonomiError(
                f"{table.name}: {series(choices)} could each be the {role} column. Name one with --{role}-column."
            )
        if choices:
            found[role] = choices[0]


def _by_position(table: Table, free: list[str], roles: list[str], reading: Reading) -> dict[str, str]:
    """User, item, then a value and a time in either order."""
    sides = [role for role in ("user", "item") if role in roles]
    if sides and len(free) > len(sides) + 2:
        raise KonomiError(
            f"{table.name} has no header and {len(table.columns)} columns. Give their numbers with --user-column, "
            "--item-column and, if it has them, --rating-column, --time-column and --event-column. "
            "For a grid add --wide users or --wide items, and if each line is a user and their items, --lists users."
        )
    free = sorted(free, key=lambda column: any(sample_of(table, column)) and _mostly(table, column, _is_date))  # no ids
    found: dict[str, str] = dict(zip(sides, free, strict=False))
    rest = free[len(sides) :]
    numeric = [column for column in rest if _mostly(table, column, is_numeric)]
    times = [column for column in rest if _mostly(table, column, _is_time)]
    if not times and rest and (len(numeric) == 2 or reading.time_format) and "time" in roles:
        times = rest[-1:]
    for column in rest:
        role = "time" if column in times[-1:] else "rating" if column in numeric else "event"
        if role == "event" and table[column].n_unique() > _MOST_GUESSED_KINDS:
            role = "name"
        if role in roles:
            found.setdefault(role, column)
    return found


def sample_of(table: Table, column: str) -> list[str]:
    """The first cells that are not blank, as text."""
    first = table.head[column].drop_nulls()
    text = first.cast(pl.String) if first.dtype.is_temporal() else pl.Series(map(str, first.to_list()), dtype=pl.String)
    return cells.filled(text).drop_nulls().to_list()


def _mostly(table: Table, column: str, test: Callable[[str], bool]) -> bool:
    sample = sample_of(table, column)
    return 2 * sum(map(test, sample)) >= len(sample)


def _is_value(cell: str) -> bool:
    return is_numeric(cell) or cell.lower() in cells.TRUTHS


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,12}(\.\d*)?([eE]\+?\d\d?)?", cell))


def _is_date(cell: str) -> bool:
    return bool(re.fullmatch(r"((19|20)\d\d[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4})([T ].*)?", cell[:60]))


def _is_time(cell: str) -> bool:
    """Eight digits are too many for a rating or a count."""
    return bool(re.fullmatch(r"\d{8,}(\.\d*)?|\d+[-/. 年]\w+[-/. 月]\d+.*|\w+ \d+, \d{4}.*", cell[:60]))


def _join_times(table: Table, found: dict[str, str]) -> None:
    """Where a time is spread over columns, the others take the roles `month` and `year`, or `clock`."""
    keys = {names.key(column): column for column in table.columns}
    of_month = all(cell.isdecimal() and len(cell) <= 2 for cell in sample_of(table, found["time"]))
    if of_month and names.key(found["time"]) == "day" and keys.keys() >= {"month", "year"}:
        found |= {"month": keys["month"], "year": keys["year"]}
    for column in names.candidates("time", [column for column in table.columns if column not in found.values()]):
        sample = sample_of(table, column)
        clock = sample and all(re.fullmatch(rf"({DAY_ZERO})?\d\d?:\d\d[\d:. apmAPM]*", cell) for cell in sample)
        if clock and all(
            ":" not in cell or re.search(r" 00:00:00(\.0+)?$", cell) for cell in sample_of(table, found["time"])
        ):
            found["clock"] = column


def ask_about_spare(table: Table, found: dict[str, str]) -> None:
    """Ratings under a name that we do not know must not pass for plain events, dislikes and all."""
    spare = [column for column in table.columns if column not in found.values() and not names.is_unnamed(column)]
    if len(spare) > 1 or "event" in found:
        spare = [column for column in spare if names.hints_at_ratings(column)]
    for column in spare if table.header else []:
        values = (
            pl.Series(sample_of(table, column), dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        )
        on_scale = values.is_between(-10, 10) & (values % 0.5 == 0)
        if not values.has_nulls() and on_scale.all() and 1 < values.n_unique() < len(values):
            raise KonomiError(
                f"{table.name}: column {column} may hold ratings or counts. "
                f"Say so with --rating-column {column}, or pass over it with --rating-column none."
            )
