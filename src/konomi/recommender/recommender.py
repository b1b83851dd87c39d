"""A trained model as users meet it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from konomi import machine, text
from konomi.data import ids
from konomi.data.times import NO_TIME
from konomi.errors import KonomiError, unknown
from konomi.kernels import pool
from konomi.models.training import Features
from konomi.progress import note
from konomi.recommender import incoming, likeness, modelfile
from konomi.recommender.catalog import Catalog
from konomi.recommender.explain import explanations
from konomi.recommender.histories import Histories
from konomi.recommender.listing import Listing
from konomi.recommender.prepare import features
from konomi.recommender.ranker import Ranker
from konomi.recommender.ratings import Estimator
from konomi.recommender.request import Options, Request, checked_count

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
            **self.ranker.scorer.facts,
            **self.facts,
        }

    def recommend(self, users: Any = None, k: int = 10, **options: Unpack[Options]) -> pl.DataFrame:
        """The best k items per user, as user_id, rank, item_id, score, source and, if there are names, name.

        Without `users` or `history`, everyone in the log gets a list.

        Args:
            history: Someone new, oldest first: items, (item, rating) pairs, {item: rating}, or dicts of item_id and
                any of rating, timestamp and event. With one user, it is added to what is stored of them. A table of
                those columns and user_id holds many users' events, and each of them gets a list.
            only: List only these items.
            exclude: Never list these items.
            where: Item attributes, each with one or more values to allow.
            repeats: "never" or "allow" what the user already has. By default, as the model was trained.
            explain: Add because (history items), basis (exact or similarity) and reason (a phrase).
        """
        return pl.concat(self.batches(users, k, **options))

    def batches(self, users: Any = None, k: int = 10, **options: Unpack[Options]) -> Iterator[pl.DataFrame]:
        """What `recommend` returns, a piece at a time."""
        request = self.request(users, k, **options)
        for place, items in request.skipped.items():
            self._note_skipped(items, place)
        _note_left_out(request.left_out)
        if request.rules.allowed is not None and not (request.rules.allowed & self.ranker.eligible).any():
            note("No item that the model can recommend passes the filters.")
        size = max((_EXPLAINED_AT_ONCE if request.explain else _ROWS_AT_ONCE) // request.k, 1)
        for ends in pool.spans(len(request.rows), size) or [(0, 0)]:
            yield self.answer(request, np.arange(*ends)).table()

    def request(self, users: Any = None, k: int = 10, **options: Unpack[Options]) -> Request:
        """The arguments of `recommend`, checked and turned into rows."""
        return Request.of(self.histories, self.catalog, users, k, options)

    def answer(self, request: Request, places: np.ndarray | None = None) -> Listing:
        """The lists for all of a request's queries, or for those at `places`."""
        places = np.arange(len(request.rows)) if places is None else places
        lists = self.ranker.lists(request.queries, places, request.k, request.rules, self.threads)
        reasons = None
        if request.explain:
            reasons = list(explanations(self.ranker, self.histories, self.catalog, request.queries(places), lists))
        return Listing(lists, self.catalog, partial(request.user_ids, places), reasons)

    def with_events(self, events: Any, **reading: Any) -> "Recommender":
        """A new Recommender whose users' histories hold these events too. Nothing is retrained.

        `events` is a table or file of user_id, item_id and any of rating, timestamp and event. `reading` takes the
        options of `konomi.load` that apply, such as `user_column`.
        """
        found = incoming.read_table(events, self.catalog, self.histories.feedback, **reading)
        if found.user_ids is None:
            raise KonomiError("The events name no users. Call their column user_id, or name it with user_column.")
        self._note_skipped(found.skipped, "events")
        _note_left_out(found.left_out)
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

    def similar(self, item: Any, k: int = 10, *, by: Literal["model", "attributes"] = "model") -> pl.DataFrame:
        """The k items most like `item` (an id or a name), as rank, item_id, score and, if there are names, name.

        By the model, that is the cosine of factors or its own item weights; for a model with neither, the cosine of
        the two items' sets of users.
        """
        row = np.array([self.catalog.row(item)], np.int32)
        if self._by_attributes(by):
            scores, allowed = likeness.by_attributes(self._features, row), np.ones(len(self.catalog.ids), bool)
        else:
            scores, allowed = likeness.by_model(self.ranker, self.histories.queries.matrix, row), self.ranker.eligible
        items, values = likeness.nearest(scores, int(row[0]), checked_count(k), allowed, self.ranker)
        table = pl.DataFrame({"rank": np.arange(1, len(items) + 1), "score": values, **self.catalog.columns(items)})
        return table.select("rank", "item_id", "score", pl.exclude("rank", "item_id", "score"))

    def map(self, limit: int = 1000, *, by: Literal["model", "attributes"] = "model") -> pl.DataFrame:
        """The `limit` most popular items in two dimensions, as item_id, name if there are names, x and y."""
        items = self.ranker.by_popularity[: checked_count(limit, "limit")]
        if self._by_attributes(by):
            points = likeness.attribute_map(self._features, items)
        else:
            points = likeness.model_map(self.ranker, self.histories.queries.matrix, items)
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

    @cached_property
    def _features(self) -> Features:
        found = features(self.catalog.attributes, bins=False)
        if found is None:
            raise KonomiError("This model has no item attributes to compare. Give a table of them with --items.")
        return found

    def _by_attributes(self, by: str) -> bool:
        if by not in ("model", "attributes"):
            raise unknown("way to compare items", by, ["model", "attributes"])
        return by == "attributes"

    def _note_skipped(self, items: list[Any], place: str) -> None:
        if items:
            hint = self.catalog.suggestion(items[0])
            note(f"Skipped {text.count(len(items), 'unknown item')} in the {place}, such as {items[0]!r}.{hint}")


def load_model(path: str | os.PathLike[str], *, threads: int | None = None) -> Recommender:
    """Open a file that `Recommender.save` or `konomi train` wrote. This runs no code from the file."""
    return Recommender(*modelfile.read(path), machine.threads(threads))


def _note_left_out(rows: int) -> None:
    if rows:
        note(f"Left out {text.count(rows, 'row')} with no user or no item.")
