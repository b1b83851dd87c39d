"""A trained model as users meet it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from konomi import machine, text
from konomi.data import ids
from konomi.errors import KonomiError, unknown
from konomi.kernels import pool
from konomi.models.training import Features
from konomi.models.queries import Queries
from konomi.progress import note
from konomi.recommender import likeness, modelfile
from konomi.recommender.catalog import Catalog, listed
from konomi.recommender.explain import explanations
from konomi.recommender.history import History, extended
from konomi.recommender.prepare import features
from konomi.recommender.ranker import Lists, Ranker

NO_TIME = -(2**62)  # of a pair to estimate
_SOURCES = pl.Series(["model", "fallback"])
_ROWS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """Lists, estimates and similar items, in the log's own ids. `konomi.train` and `konomi.load_model` make one."""

    spec: str
    ranker: Ranker
    user_ids: pl.Series
    catalog: Catalog
    facts: dict[str, Any] = field(default_factory=dict)
    threads: int = field(default_factory=machine.threads)

    def __repr__(self) -> str:
        return f"<Recommender {self.spec}: {len(self.user_ids):,} users, {len(self.catalog.ids):,} items>"

    @property
    def info(self) -> dict[str, Any]:
        """Settings, sizes, and facts such as explained variance."""
        train = self.ranker.train
        return {
            "model": self.spec.partition(":")[0],
            "spec": self.spec,
            "kind": train.kind,
            "rows": train.n_rows,
            "users": train.n_users,
            "items": int(np.count_nonzero(self.ranker.counts)),
            "eligible_items": int(self.ranker.eligible.sum()),
            "min_item_count": self.ranker.floor,
            "repeats": train.repeats,
            "estimates_ratings": self.ranker.estimates,
            **({"scale": list(train.scale), "liked": train.liked} if train.kind == "ratings" else {}),
            **self.ranker.scorer.facts,
            **self.facts,
        }

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: History | None = None,
        only: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        where: Mapping[str, Any] | None = None,
        explain: bool = False,
    ) -> pl.DataFrame:
        """The best k items per user, as user_id, rank, item_id, score, source and, if there are names, name.

        Without `users` or `history`, everyone in the log gets a list. `history` describes someone new, oldest item
        first, as items, (item, rating) pairs or {item: rating}; with one user, it is added to what is stored of them.
        `only` and `exclude` list items, and `where` maps an item attribute to one or more values.
        `explain` adds because (history items), basis (exact or similarity) and reason (a sentence).
        """
        filters: dict[str, Any] = {"only": only, "exclude": exclude, "where": where}
        return pl.concat(self.batches(users, k, history=history, explain=explain, **filters))

    def batches(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: History | None = None,
        only: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        where: Mapping[str, Any] | None = None,
        explain: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """What `recommend` returns, a piece at a time."""
        k = min(_checked(k), len(self.catalog.ids))
        allowed, skipped = self.catalog.allowed(only, exclude, where)
        self._note_skipped(skipped, "filters")
        if allowed is not None and not (allowed & self.ranker.eligible).any():
            note("No item that the model can recommend passes the filters.")
        user_ids, rows = self._users([None] if users is None and history is not None else users)
        if history is not None:
            if len(rows) != 1:
                raise KonomiError(f"A history belongs to one user, and {len(rows)} were given.")
            one, skipped = self.block(int(rows[0]), history)
            self._note_skipped(skipped, "history")
            with pool.serial_blas():
                lists = self.ranker.top(one, k, allowed)
            yield self._table(user_ids, lists, one if explain else None)
            return
        for start, stop in pool.spans(len(rows), max(_ROWS_AT_ONCE // (100 if explain else 1) // k, 1)) or [(0, 0)]:
            lists = self.ranker.lists(rows[start:stop], k, self.threads, allowed)
            explained = self.ranker.histories.take(rows[start:stop]) if explain else None
            yield self._table(user_ids[start:stop], lists, explained)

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
        return table.with_columns(rating=self.ranker.ratings(users, items, clock, self.threads))

    def similar(self, item: Any, k: int = 10, *, by: Literal["model", "attributes"] = "model") -> pl.DataFrame:
        """The k items most like `item` (an id or a name), as rank, item_id, score and, if there are names, name.

        By the model, that is the cosine of factors or its own item weights; for a model with neither, the cosine of
        the two items' sets of users.
        """
        row = np.array([self.catalog.row(item)], np.int32)
        if self._by_attributes(by):
            scores, allowed = likeness.by_attributes(self._features, row), np.ones(len(self.catalog.ids), bool)
        else:
            scores, allowed = likeness.by_model(self.ranker, row), self.ranker.eligible
        items, values = likeness.nearest(scores, int(row[0]), _checked(k), allowed, self.ranker)
        table = pl.DataFrame({"rank": np.arange(1, len(items) + 1), "score": values, **self.catalog.columns(items)})
        return table.select("rank", "item_id", "score", pl.exclude("rank", "item_id", "score"))

    def map(self, limit: int = 1000, *, by: Literal["model", "attributes"] = "model") -> pl.DataFrame:
        """The `limit` most popular items in two dimensions, as item_id, name if there are names, x and y."""
        items = self.ranker.by_popularity[: _checked(limit, "limit")]
        if self._by_attributes(by):
            points = likeness.attribute_map(self._features, items)
        else:
            points = likeness.model_map(self.ranker, items)
        return pl.DataFrame({**self.catalog.columns(items), "x": points[:, 0], "y": points[:, 1]})

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model to one file, whole or not at all. It holds every user's history, so a new one is private.

        It replaces no file but a model file, unless `force`.
        """
        contents = modelfile.Contents(self.spec, self.ranker, self.user_ids, self.catalog, self.facts)
        modelfile.write(path, contents, force)

    def block(self, user: int, history: History) -> tuple[Queries, list[Any]]:
        """What is stored of a user (-1 for someone new) followed by `history`, and the items that were unknown."""
        stored = self.ranker.histories.take(np.array([user], np.int32))
        return extended(self.ranker.train, stored, history, self.catalog, self._latest)

    def check_estimates(self) -> None:
        if not self.ranker.estimates:
            rated = self.ranker.train.kind == "ratings"
            fix = "For those, train with --metric rmse." if rated else "Its log holds events, not ratings."
            raise KonomiError(f"{self.spec.partition(':')[0]} ranks items and estimates no ratings. {fix}")

    @cached_property
    def user_rows(self) -> ids.Lookup:
        return ids.Lookup(self.user_ids)

    @cached_property
    def _latest(self) -> int:
        return 0 if self.ranker.train.times is None else int(self.ranker.train.times.max())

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

    def _users(self, users: Any) -> tuple[pl.Series, np.ndarray]:
        """Ids as the log has them (unknown ones as they were given), and their rows."""
        if users is None:
            return self.user_ids, np.arange(len(self.user_ids), dtype=np.int32)
        asked = listed(users)
        rows = self.user_rows(asked)
        found = self.user_ids.gather(rows.clip(0))
        strangers = np.flatnonzero(rows < 0)
        given = pl.Series([ids.as_text(asked[at]) for at in strangers], dtype=pl.String)
        same_type = given.cast(found.dtype, strict=False)
        if same_type.cast(pl.String).equals(given):
            return found.scatter(strangers, same_type), rows
        return found.cast(pl.String).scatter(strangers, given), rows

    def _table(self, user_ids: pl.Series, lists: Lists, explained: Queries | None) -> pl.DataFrame:
        filled = lists.items >= 0
        users, ranks = filled.nonzero()
        items = self.catalog.columns(lists.items[filled])
        columns = {"user_id": user_ids.gather(users), "rank": ranks + 1, "item_id": items.pop("item_id")}
        source = _SOURCES.gather((ranks >= lists.own[users]).view(np.uint8))
        table = pl.DataFrame(columns | {"score": lists.scores[filled], "source": source} | items)
        if explained is None:
            return table
        records = [each for one in explanations(self.ranker, self.catalog, explained, lists) for each in one]
        schema: dict[str, Any] = {"because": pl.List(self.catalog.ids.dtype), "basis": pl.String, "reason": pl.String}
        return table.hstack(pl.DataFrame(records, schema=schema))


def load_model(path: str | os.PathLike[str], *, threads: int | None = None) -> Recommender:
    """Open a file that `Recommender.save` or `konomi train` wrote. This runs no code from the file."""
    return Recommender(*modelfile.read(path), machine.threads(threads))


def _checked(k: Any, name: str = "k") -> int:
    if not isinstance(k, int | np.integer) or isinstance(k, bool) or k < 1:
        raise KonomiError(f"{name} must be a whole number, 1 or more; got {k!r}.")
    return int(k)
