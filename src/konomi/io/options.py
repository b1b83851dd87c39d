"""The reading options, declared once for `konomi.load` and the command line. Light: `--help` imports it."""

import codecs
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from konomi.errors import KonomiError, unknown

SEEN = -1.0  # the weight of an event that means "seen, not liked"


def _option(metavar: str, help: str, typed: Any = str, choices: tuple[str, ...] = ()) -> Any:
    """`typed` is what the command line turns the word into."""
    return field(default=None, metadata={"metavar": metavar, "help": help, "typed": typed, "choices": choices})


def _choice(help: str, *choices: str) -> Any:
    return _option("|".join(choices), help, choices=choices)


@dataclass(frozen=True)
class Reading:
    """How to read a log. None leaves the matter to what the data shows."""

    user_column: str | int | None = _option("COLUMN", "The column of user ids: its name, or its number from 1.")
    item_column: str | int | None = _option("COLUMN", "The column of item ids.")
    rating_column: str | int | None = _option("COLUMN", "The column of ratings or counts, or none.")
    time_column: str | int | None = _option("COLUMN", "The column of times, or none.")
    order_column: str | int | None = _option(
        "COLUMN", "With no times: the number that orders the rows, or row for the file's order, or none."
    )
    event_column: str | int | None = _option("COLUMN", "The column that says what happened (view, cart), or none.")
    name_column: str | int | None = _option("COLUMN", "The column of item names, in the item table or the log.")
    session_column: str | int | None = _option(
        "COLUMN", "The visit or order of each row, or none. It also stands in for the user of rows that have none."
    )
    kind: str | None = _choice("Whether values are ratings on a scale or counts of events.", "ratings", "events")
    unrated: float | None = _option("VALUE", "The value that means not rated, such as 0 or 99.", float)
    event_weights: str | Mapping[str, float] | None = _option(
        "WEIGHTS",
        "What each kind of event counts for: view=1,purchase=5,dislike=seen. 0 leaves a kind out.",
    )
    drop_items: str | os.PathLike[str] | Iterable[object] | None = _option(  # noqa: RUF009
        "IDS", "Items to leave out altogether: ids with commas between, or a file of them."
    )
    min_user_rows: int | None = _option("N", "Leave out users with fewer rows.", int)
    min_item_rows: int | None = _option("N", "Leave out items with fewer rows.", int)
    wide: str | None = _choice("Read a grid of values, whose rows are users or items.", "users", "items")
    skip_columns: int | None = _option("N", "In a grid, pass over this many columns after the ids.", int)
    lists: str | None = _choice("Each line is a list: a user and then their items, or one basket.", "users", "baskets")
    blank: str | Iterable[object] | None = _option(
        "TEXT",
        "What stands for a blank, such as guest; or COLUMN=TEXT in one column; or none. May be repeated.",
        list[str],
    )
    query: str | None = _option("SQL", "A SELECT on the database, or on the files, each named by its stem.")
    table: str | None = _option("NAME", "The table of a database that holds the log.")
    items_query: str | None = _option("SQL", "A SELECT that gives the item table, from --items or else from DATA.")
    users_query: str | None = _option("SQL", "A SELECT that gives the user table, from --users or else from DATA.")
    encoding: str | None = _option("NAME", "The encoding of text files, if not UTF-8: cp932, cp1252, utf-16.")
    separator: str | None = _option("TEXT", "What stands between fields: a character, ::, tab or space.")
    header: bool | None = _option("", "Whether the table starts with column names.", bool)
    decimal: str | None = _choice("The decimal mark.", "point", "comma")
    time_format: str | None = _option("FORMAT", "dmy, mdy, ymd, s, ms, us, ns, excel, or a pattern like %d/%m/%Y.")
    sheet: str | None = _option("NAME", "The sheet of a workbook that holds the log.")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        for name in options:
            if name not in known:
                raise unknown("reading option", name, known)
        return cls(**options)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, typed, choices = getattr(self, option.name), option.metadata["typed"], option.metadata["choices"]
            if value is None:
                continue
            if choices and value not in choices:
                raise unknown(flag(option.name), str(value), choices)
            if typed is int and not (hasattr(value, "__index__") and value >= 0):
                raise KonomiError(f"{flag(option.name)} must be a whole number, 0 or more; got {value!r}.")
            if typed is float and not math.isfinite(_number(value)):
                raise KonomiError(f"{flag(option.name)} must be a number; got {value!r}.")
        try:
            "".encode(codecs.lookup(str(self.encoding or "utf-8")).name)
        except (LookupError, ValueError):
            raise KonomiError(f"Unknown --encoding {self.encoding!r}. Try cp932, cp1252 or utf-16.") from None
        if len([one for one in (self.time_column, self.order_column) if str(one).lower() != "none"]) == 2:
            raise KonomiError("--order-column is for a log with no times. Give either it or --time-column.")
        if self.query is not None and self.table is not None:
            raise KonomiError("--query and --table each say what to read. Give one of them.")
        for name in ("query", "table", "items_query", "users_query"):
            if not isinstance(getattr(self, name), str | None):
                raise KonomiError(f"{flag(name)} must be text; got {getattr(self, name)!r}.")
        self.weights()

    def blanks(self) -> list[str]:
        """`blank` as a list of words."""
        several = isinstance(self.blank, Iterable) and not isinstance(self.blank, str)
        given: Any = self.blank if several else [] if self.blank is None else [self.blank]
        return [word.strip() for one in given for word in str(one).split(",")]

    def names_columns(self) -> bool:
        """Whether an option names any column."""
        given = (getattr(self, option.name) for option in fields(self) if option.name.endswith("_column"))
        return any(str(column).lower() not in ("none", "row") for column in given)

    def weights(self) -> dict[str, float]:
        """`event_weights` by lower-case name. `seen` is SEEN, as is any weight below 0."""
        given = self.event_weights or {}
        pairs = given.items() if isinstance(given, Mapping) else [w.rpartition("=")[::2] for w in str(given).split(",")]
        weights = {
            str(name).strip().lower(): SEEN if str(weight).strip().lower() == "seen" else _number(weight)
            for name, weight in pairs
        }
        if not all(name and abs(weight) <= 1e9 for name, weight in weights.items()):
            raise KonomiError(
                f"--event-weights takes a number or seen for each, as in view=1,purchase=5,dislike=seen; got {given!r}."
            )
        return {name: SEEN if weight < 0 else weight for name, weight in weights.items()}


def flag(name: str) -> str:
    """An option as the command line spells it."""
    return "--" + name.replace("_", "-")


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
