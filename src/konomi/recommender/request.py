"""A request for lists, turned from the log's own ids into queries and rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.data.interactions import ANONYMOUS
from konomi.errors import KonomiError, unknown
from konomi.models import Queries
from konomi.recommender import incoming
from konomi.recommender.catalog import Catalog, listed
from konomi.recommender.histories import Fresh, Histories
from konomi.recommender.rules import Repeats, RuleOptions, Rules


class Options(RuleOptions, total=False):
    """What `Recommender.recommend` takes beside the users and k."""

    history: incoming.History | None
    repeats: Repeats | bool | None
    explain: bool


@dataclass(frozen=True, eq=False)
class Request:
    """It has a query for each of `rows`."""

    histories: Histories
    rows: np.ndarray  # in `histories`, or -1
    asked: list[Any] | None  # the user ids as they were given, unless everyone is meant
    k: int
    rules: Rules
    explain: bool
    skipped: dict[str, list[Any]]  # unknown items, by where they were named
    fresh: Fresh | None = None
    left_out: int = 0  # rows of the history with no user or item

    @classmethod
    def of(cls, histories: Histories, catalog: Catalog, users: Any, k: int, options: Options) -> "Request":
        for name in options.keys() - Options.__optional_keys__:
            raise unknown("option", name, sorted(Options.__optional_keys__))
        k = min(checked_count(k), len(catalog.ids))
        rules, skipped = Rules.of(catalog, options, options.get("repeats"))
        asked = None if users is None else listed(users)
        fresh, unknown_items, left_out = None, list[Any](), 0
        if (history := options.get("history")) is not None:
            named, fresh, unknown_items, left_out = incoming.read_history(history, catalog, histories.feedback)
            asked, fresh = _whose(asked, named, fresh)
        rows = _customers(histories.ids) if asked is None else histories.rows(asked)
        missing = {"history": unknown_items, "filters": skipped}
        return cls(histories, rows, asked, k, rules, bool(options.get("explain")), missing, fresh, left_out)

    def queries(self, places: np.ndarray) -> Queries:
        """Some of its queries."""
        rows, asked = self.rows[places], self.asked
        if self.fresh is None:
            found = self.histories.queries.take(rows)
        else:
            found = self.histories.extended(rows, self.fresh.take(places))
        return found if asked is None or rows.min(initial=0) >= 0 else replace(found, fetch_ids=_from(asked, places))

    def user_ids(self, places: np.ndarray) -> pl.Series:
        """As the log has them; unknown ones as they were given."""
        rows = self.rows[places]
        found, strangers = self.histories.ids.gather(rows.clip(0)), np.flatnonzero(rows < 0)
        given = pl.Series([ids.as_text((self.asked or [])[at]) for at in places[strangers]], dtype=pl.String)
        both = ids.appended(found, given)
        return both[: len(found)].scatter(strangers, both[len(found) :])


def checked_count(k: Any, name: str = "k") -> int:
    if not isinstance(k, int | np.integer) or isinstance(k, bool) or k < 1:
        raise KonomiError(f"{name} must be a whole number, 1 or more; got {k!r}.")
    return int(k)


def _whose(asked: list[Any] | None, named: list[Any] | None, fresh: Fresh) -> tuple[list[Any], Fresh]:
    """The users to list for, and a row of fresh events for each."""
    if named is None:
        if asked is not None and len(asked) != 1:
            raise KonomiError(
                f"A history belongs to one user, and {len(asked)} were given. For many, give a table with user_id."
            )
        return asked or [None], fresh
    return (named, fresh) if asked is None else (asked, fresh.take(ids.Lookup(pl.Series(named))(asked)))


def _customers(user_ids: pl.Series) -> np.ndarray:
    """Everyone but the sessions that stand in for unknown users, unless there are only those."""
    if user_ids.dtype == pl.String and len(known := (~user_ids.str.starts_with(ANONYMOUS)).arg_true()):
        return known.to_numpy().astype(np.int32)
    return np.arange(len(user_ids), dtype=np.int32)


def _from(asked: list[Any], places: np.ndarray) -> Callable[[np.ndarray], list[Any]]:
    return lambda some: [asked[at] for at in places[some]]
