"""A request for lists, turned from the log's own ids into queries and rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.errors import KonomiError, unknown
from konomi.models import Queries
from konomi.recommender import incoming
from konomi.recommender.catalog import Catalog, listed
from konomi.recommender.histories import Fresh, Histories
from konomi.recommender.rules import Repeats, RuleOptions, Rules, checked_count


class Options(RuleOptions, total=False):
    """What `Recommender.recommend` takes beside the users and k."""

    history: incoming.History | None
    cart: Iterable[Any] | None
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
    remarks: tuple[str, ...] = ()  # on rows of the history that were left out

    @classmethod
    def of(cls, histories: Histories, catalog: Catalog, users: Any, k: int, options: Options) -> "Request":
        check_names(options, Options)
        k = min(checked_count(k), len(catalog.ids))
        rules, skipped = Rules.of(catalog, options, options.get("repeats"))
        asked = None if users is None else listed(users)
        fresh, unknown_items, remarks = None, list[Any](), tuple[str, ...]()
        if (history := options.get("history")) is not None:
            named, fresh, unknown_items, remarks = incoming.read_history(history, catalog, histories.feedback)
            asked, fresh = _whose(asked, named, fresh)
        missing = {"history": unknown_items, "filters": skipped}
        if (cart := options.get("cart")) is not None:
            items, missing["cart"] = catalog.find(cart)
            if len(items := np.unique(items[items >= 0])):
                rules = replace(rules.without(items), cart=items)
            asked = [None] if asked is None else asked
        rows = histories.customers if asked is None else histories.rows(asked)
        return cls(histories, rows, asked, k, rules, bool(options.get("explain")), missing, fresh, remarks)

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


def check_names(options: Any, kind: Any) -> None:
    """Refuse an option that the TypedDict `kind` lacks."""
    for name in options.keys() - kind.__optional_keys__:
        raise unknown("option", name, sorted(kind.__optional_keys__))


def _whose(asked: list[Any] | None, named: list[Any] | None, fresh: Fresh) -> tuple[list[Any], Fresh]:
    """The users to list for, and a row of fresh events for each."""
    if named is None:
        if asked is not None and len(asked) != 1:
            raise KonomiError(
                f"A history belongs to one user, and {len(asked)} were given. For many, give a table with user_id."
            )
        return asked or [None], fresh
    return (named, fresh) if asked is None else (asked, fresh.take(ids.Lookup(pl.Series(named))(asked)))


def _from(asked: list[Any], places: np.ndarray) -> Callable[[np.ndarray], list[Any]]:
    return lambda some: [asked[at] for at in places[some]]
