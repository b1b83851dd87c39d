"""A trained model as users meet it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from konomi import machine
from konomi.data import ids
from konomi.data.times import NO_TIME
from konomi.errors import KonomiError, unknown
from konomi.kernels import pool
from konomi.progress import note
from konomi.recommender import defaults, incoming, item_updates, likeness, modelfile
from konomi.recommender.catalog import Catalog
from konomi.recommender.explain import explanations
from konomi.recommender.histories import Histories
from konomi.recommender.listing import Listing
from konomi.recommender.ranker import Ranker
from konomi.recommender.ratings import Estimator
from konomi.recommender.request import Options, Request, check_names
from konomi.recommender.rules import RuleOptions, Rules, checked_count
from konomi.recommender.similar import By, nearest

_ROWS_AT_ONCE = 2_000_000
_EXPLAINED_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """Lists, estimates and similar items, in the log's own ids. `konomi.train` and `konomi.load_model` make one."""

    spec: str
    ranker: Ranker
    histories: Histories
    catalog: Catalog
    facts: dict[str, Any] = field(default_factory=dict)
    trained_at: str | None = None  # ISO 8601
    threads: int = field(default_factory=machine.threads)

    def __repr__(self) -> str:
        return f"<Recommender {self.spec}: {len(self.user_ids):,} users, {len(self.catalog.ids):,} items>"

    @property
    def user_ids(self) -> pl.Series:
        return self.histories.ids

    @property
    def last_time(self) -> str | None:
        """When its log ends, in ISO 8601, if that has a clock."""
        if self.histories.queries.times is None or not self.histories.feedback.clock:
            return None
        return (incoming.EPOCH + timedelta(microseconds=self.histories.end)).isoformat()

    @property
    def info(self) -> dict[str, Any]:
        """Settings, sizes, and facts such as explained variance."""
        feedback = self.histories.feedback
        return {
            "model": self.spec.partition(":")[0],
            "spec": self.spec,
            "kind": feedback.kind,
            "rows": len(self.histories.queries.matrix.data),
            "users": len(self.user_ids),
            "items": int(np.count_nonzero(self.ranker.counts)),
            "eligible_items": int(self.ranker.eligible.sum()),
            "min_item_count": self.ranker.floor,
            "repeats": self.ranker.repeats,
            "estimates_ratings": self.ranker.estimates,
            **({"scale": list(feedback.scale), "liked": feedback.liked} if feedback.kind == "ratings" else {}),
            **({} if self.last_time is None else {"log_last_time": self.last_time}),
            **({} if self.catalog.available is None else {"unavailable_items": int((~self.catalog.available).sum())}),
            **defaults.in_words(self.ranker),
            **self.ranker.scorer.facts,
            **self.facts,
        }

    def recommend(self, users: Any = None, k: int = 10, **options: Unpack[Options]) -> pl.DataFrame:
        """The best k items per user, as user_id, rank, item_id, score, source and, if there are names, name.

        Without `users`, `history` or `cart`, everyone in the log gets a list.

        Args:
            history: Someone new, oldest first: items, (item, rating) pairs, {item: rating}, or dicts of item_id and
                any of rating, timestamp and event. With one user, it is added to what is stored of them. A table of
                those columns and user_id holds many users' events, and each of them gets a list.
            cart: Items that the list is to go with. It never holds them.
            repeats: "never" or "allow" what the user already has; by default, as the model was trained. "only" lists
                nothing else, what is likeliest to be wanted now first, and adds the column due.
            only: List only these items.
            exclude: Never list these items. A table with a user column excludes each row's item for that user.
            where: Item attributes, each with one or more values to allow, or with comparisons such as {"lt": 3}: lt,
                le, gt, ge and ne.
            max_per: Item attributes, each with the most items that may share a value.
            diversity: From 0 to 1: how much score to give up for items unlike those above them. 0 also turns off the
                default rule against near-duplicate names.
            explain: Add because (history or cart items), basis and reason (a phrase).
        """
        return pl.concat(self.batches(users, k, **options))

    def batches(self, users: Any = None, k: int = 10, **options: Unpack[Options]) -> Iterator[pl.DataFrame]:
        """What `recommend` returns, a piece at a time."""
        request = self.request(users, k, **options)
        self.note_on(request)
        for ends in self.pieces(request):
            yield self.answer(request, np.arange(*ends)).table()

    def note_on(self, request: Request) -> None:
        """Tell the user what in a request was skipped, or is probably not what was meant."""
        for place, items in request.skipped.items():
            self._note_skipped(items, place)
        for remark in request.remarks:
            note(remark)
        self._note_on(request.rules)

    def pieces(self, request: Request) -> list[tuple[int, int]]:
        """The runs of a request's queries that are answered at once."""
        size = max((_EXPLAINED_AT_ONCE if request.explain else _ROWS_AT_ONCE) // request.k, 1)
        return pool.spans(len(request.rows), size) or [(0, 0)]

    def request(self, users: Any = None, k: int = 10, **options: Unpack[Options]) -> Request:
        """The arguments of `recommend`, checked and turned into rows."""
        return Request.of(self.histories, self.catalog, users, k, options)

    def answer(self, request: Request, places: np.ndarray | None = None) -> Listing:
        """The lists for all of a request's queries, or for those at `places`."""
        places = np.arange(len(request.rows)) if places is None else places
        lists = self.ranker.lists(request.queries, places, request.k, request.rules, self.threads)
        reasons, due = None, None
        if request.explain:
            block = request.queries(places)
            reasons = list(explanations(self.ranker, self.histories, self.catalog, block, lists, request.rules))
        if request.rules.repeats == "only":
            due = self.ranker.reorders.due(request.queries(places), lists.items)
        return Listing(lists, self.catalog, partial(request.user_ids, places), reasons, due)

    def with_items(self, items: Any, **reading: Any) -> "Recommender":
        """A new Recommender with these items added or changed. Nothing is retrained.

        `items` is a table or file of item_id and any of name, attributes and available. A blank cell changes nothing.
        An item that is not available is never listed. `reading` takes the options of `konomi.load` that apply.
        """
        catalog, changed = item_updates.updated(self.catalog, items, **reading)
        ranker = self.ranker.with_catalog(self.catalog, catalog, changed, self.histories.feedback)
        return replace(self, catalog=catalog, ranker=ranker, histories=self.histories.with_width(len(catalog.ids)))

    def with_events(self, events: Any, **reading: Any) -> "Recommender":
        """A new Recommender whose users' histories hold these events too. Nothing is retrained.

        `events` is a table or file of user_id, item_id and any of rating, timestamp and event. `reading` takes the
        options of `konomi.load` that apply, such as `user_column`.
        """
        found = incoming.read_table(events, self.catalog, self.histories.feedback, **reading)
        if found.user_ids is None:
            raise KonomiError("The events name no users. Call their column user_id, or name it with user_column.")
        self._note_skipped(found.skipped, "events")
        for remark in found.remarks:
            note(remark)
        return replace(self, histories=self.histories.plus(found.user_ids, found.fresh))

    def predict(self, pairs: Any, **reading: Any) -> pl.DataFrame:
        """`pairs` (a table or file of user_id, item_id and perhaps timestamp) in order, with an estimated rating.

        Other columns come back as they were, except one called rating. `reading` takes the options of `konomi.load`
        that apply, such as `user_column`.
        """
        from konomi.io.tables import read_pairs

        self.check_estimates()
        table, times = read_pairs(pairs, **reading)
        users, items = ids.positions(self.user_ids, table["user_id"]), ids.positions(self.catalog.ids, table["item_id"])
        clock = None if times is None else times.fill_null(NO_TIME).to_numpy()
        return table.with_columns(rating=self.estimator.ratings(users, items, clock, self.threads))

    def similar(self, item: Any, k: int = 10, *, by: By = "model", **options: Unpack[RuleOptions]) -> pl.DataFrame:
        """The k items most like `item` (an id or a name), as rank, item_id, score and, if there are names, name.

        By the model, that is the cosine of factors or its own item weights; where it has neither, the cosine of the two
        items' sets of users, or else of their attributes or names. "together" gives the items that share a basket or
        visit with it more often than by chance. The options are the rules of `recommend`.
        """
        check_names(options, RuleOptions)
        rules, skipped = Rules.of(self.catalog, options)
        if rules.exclusions is not None:
            raise KonomiError("Similar items are the same for every user. Give exclude as a list of items.")
        self._note_skipped(skipped, "filters")
        self._note_on(rules)
        return self.similar_under(rules, item, k, by)

    def similar_under(self, rules: Rules, item: Any, k: int, by: By) -> pl.DataFrame:
        """`similar`, with the rules already checked and nothing printed."""
        items, scores, [size] = nearest(self.ranker, self.catalog, self.catalog.row(item), checked_count(k), by, rules)
        columns = self.catalog.columns(items[0, :size])
        first = {"rank": np.arange(1, size + 1), "item_id": columns.pop("item_id"), "score": scores[0, :size]}
        return pl.DataFrame(first | columns)

    def map(self, limit: int = 1000, *, by: Literal["model", "attributes"] = "model") -> pl.DataFrame:
        """The `limit` most popular items in two dimensions, as item_id, name if there are names, x and y."""
        items = self.ranker.by_popularity[: checked_count(limit, "limit")]
        if by == "model":
            points = likeness.model_map(self.ranker, items)
        elif by != "attributes":
            raise unknown("way to compare items", by, ["model", "attributes"])
        elif self.catalog.features is None:
            raise KonomiError(likeness.NO_ATTRIBUTES)
        else:
            points = likeness.attribute_map(self.catalog.features, items)
        return pl.DataFrame({**self.catalog.columns(items), "x": points[:, 0], "y": points[:, 1]})

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model to one file, whole or not at all. It holds every user's history, so a new one is private.

        It replaces no file but a model file, unless `force`.
        """
        contents = modelfile.Contents(self.spec, self.ranker, self.histories, self.catalog, self.facts, self.trained_at)
        modelfile.write(path, contents, force)

    def check_estimates(self) -> None:
        if not self.ranker.estimates:
            rated = self.histories.feedback.kind == "ratings"
            fix = "For those, train with --metric rmse." if rated else "Its log holds events, not ratings."
            raise KonomiError(f"{self.spec.partition(':')[0]} ranks items and estimates no ratings. {fix}")

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(self.ranker, self.histories.queries, self.histories.feedback.scale)

    def _note_on(self, rules: Rules) -> None:
        for remark in rules.remarks:
            note(remark)
        if rules.allowed is not None and not (rules.allowed & self.ranker.eligible).any():
            note("No item that the model can recommend passes the filters.")

    def _note_skipped(self, items: list[Any], place: str) -> None:
        for remark in self.catalog.on_skipped(items, place):
            note(remark)


def load_model(path: str | os.PathLike[str], *, threads: int | None = None) -> Recommender:
    """Open a file that `Recommender.save` or `konomi train` wrote. This runs no code from the file."""
    return Recommender(*modelfile.read(path), machine.threads(threads))
