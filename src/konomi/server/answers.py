"""A model's answers to requests, as plain values. Nothing here knows of HTTP."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from konomi.data.times import NO_TIME
from konomi.errors import KonomiError
from konomi.kernels import pool
from konomi.recommender.histories import Histories
from konomi.recommender.incoming import EPOCH, microseconds
from konomi.recommender.recommender import Recommender
from konomi.recommender.request import Request
from konomi.recommender.rules import Rules
from konomi.server import schemas

Answer = dict[str, Any]
# A model whose lists take less answers small requests on the event loop. A thread adds 35 µs of CPU time to a lone
# request, and under load, as threads pass the GIL around, about doubles that of a list with fresh events.
_QUICK_SECONDS = {0.99: 0.005, 1.0: 0.025}  # by the quantile of the history's length
_EARLIEST, _LATEST = (microseconds(datetime(year, 1, 1)) for year in (1700, 2201))


@dataclass(frozen=True, eq=False)
class Answers:
    model: Recommender
    info: dict[str, Any]
    quick: bool = False
    histories: Histories | None = None  # of this request's users as the store amends them, in place of the model's

    @classmethod
    def warmed(cls, model: Recommender) -> "Answers":
        """So that no request waits for a kernel to load or an index to be built."""
        info = {key: value for key, value in model.info.items() if key != "source"}  # a path on another's disk
        by_length = model.histories.queries.matrix.lengths.argsort()
        users = [model.user_ids[int(by_length[int(share * (len(by_length) - 1))])] for share in _QUICK_SECONDS]
        item = model.catalog.id_list[model.ranker.by_popularity[0]]
        info |= {
            "trained_at": model.trained_at,
            "log_last_time": model.last_time,
            "personal": model.ranker.scorer.personal,
            "uses_ratings": _uses_ratings(model),
        }
        answers = cls(model, info)
        with pool.serial_blas():  # as when serving: on a busy machine BLAS's threads make a list 100 times slower
            answers._warm(users[-1], item)
            quick = all(
                any(answers._seconds(user, item) < most for _ in range(5))
                for user, most in zip(users, _QUICK_SECONDS.values(), strict=True)
            )
        return replace(answers, quick=quick)

    def info_now(self) -> Answer:
        trained_at = self.model.trained_at
        age = (datetime.now(UTC) - datetime.fromisoformat(trained_at)).total_seconds() if trained_at else None
        attributes = self.model.catalog.attributes
        kinds = {} if attributes is None else {name: _kind(dtype) for name, dtype in attributes.schema.items()}
        return self.info | {"age_seconds": None if age is None else round(age), "attributes": kinds}

    def user_id(self, user: Any) -> str:
        """As the store has it. The model takes 7.0 for 7, so the store must too."""
        text = str(user)
        if text.endswith(".0") and (row := int(self.model.histories.rows([text])[0])) >= 0:
            return str(self.model.user_ids[row])
        return text

    def for_user(self, user: Any, k: int) -> Answer:
        """The plainest case of `one_list`, and the one to keep fast."""
        return self.model.answer(self._request([user], k=k)).records()[0]

    def one_list(self, asked: schemas.OneList) -> Answer:
        request = self._request([asked.user], **asked.model_dump(exclude={"user"}))
        return self.model.answer(request).records()[0] | _notes(
            request.skipped, request.remarks + request.rules.remarks
        )

    def many_lists(self, asked: schemas.ManyLists) -> Answer:
        options = asked.model_dump(exclude={"users", "history"})
        if asked.history:
            options["history"] = list(map(_as_row, asked.history))
        request = self._request(asked.user_ids, **options)
        records = self.model.answer(request).records()
        named = [{"user_id": user} | record for user, record in zip(asked.user_ids, records, strict=True)]
        return {"lists": named} | _notes(request.skipped, request.remarks + request.rules.remarks)

    def similar(self, asked: schemas.Similar) -> Answer:
        options: Any = asked.model_dump(exclude={"item", "k", "by"})
        rules, skipped = Rules.of(self.model.catalog, options)
        items = self.model.similar_under(rules, asked.item, asked.k, asked.by).to_dicts()
        return {"items": items} | _notes({"filters": skipped}, rules.remarks)

    def search(self, asked: schemas.SearchQuery) -> Answer:
        order, catalog = self.model.ranker.by_popularity, self.model.catalog
        rows, exact = order[catalog.matching(asked.q)[order]], catalog.by_id([asked.q.strip()])
        rows = np.concatenate([exact[exact >= 0], rows[rows != exact[0]]])
        return {"items": pl.DataFrame(catalog.columns(rows[: asked.k])).to_dicts()}

    def history(self, asked: schemas.HistoryQuery) -> Answer:
        histories = self.histories or self.model.histories
        feedback, events = histories.feedback, histories.queries.take(histories.rows([asked.user])).events
        latest = np.arange(len(events.items))[::-1][: asked.k]
        columns = self.model.catalog.columns(events.items[latest])
        if feedback.kind == "ratings":
            columns["rating"] = pl.Series(events.values[latest])
        if events.types is not None and feedback.event_weights:
            columns["event"] = pl.Series(list(feedback.event_weights)).gather(events.types[latest])
        if events.times is not None and feedback.clock:
            columns["timestamp"] = pl.Series(events.times[latest]).cast(pl.Datetime("us")).dt.to_string("%FT%T%.fZ")
        return {"items": pl.DataFrame(columns).to_dicts(), "total": len(events.items)}

    def ratings(self, asked: schemas.Pairs) -> Answer:
        self.model.check_estimates()
        estimator, ranker = self.model.estimator, self.model.ranker
        histories = self.histories or self.model.histories
        users, items = histories.rows(asked.user_ids), self.model.catalog.by_id([pair.item_id for pair in asked.pairs])
        times = np.array([microseconds(pair.timestamp) for pair in asked.pairs], np.int64)
        dated = (times != NO_TIME).any()
        if self.histories is None:
            return {"ratings": estimator.ratings(users, items, times if dated else None, 1).tolist()}
        # The averages that stand in for an unknown user or item are those of the whole log, not of these few users.
        ratings = estimator.ratings(histories.queries.users[users], items, times if dated else None, 1)
        known = (items >= 0) & ((ranker.counts > 0) | ranker.described)[items]
        fresh = known & (histories.queries.changed & (histories.queries.matrix.lengths > 0))[users]
        ratings[fresh] = replace(estimator, everyone=histories.queries).ratings(
            users[fresh], items[fresh], times[fresh] if dated else None, 1
        )
        return {"ratings": ratings.tolist()}

    def _request(self, users: list[Any], **options: Any) -> Request:
        model = self.model if self.histories is None else replace(self.model, histories=self.histories)
        return model.request(users, **options)

    def _warm(self, user: Any, item: Any) -> None:
        # Not validated: the log's own ids may be longer than a request's.
        event = schemas.Event.model_construct(item_id=item, timestamp=datetime.now(UTC))
        self.one_list(schemas.OneList.model_construct(user=user, history=[event, item], k=2, explain=True))
        self.many_lists(schemas.ManyLists.model_construct(users=[user, ""], k=2))
        self.similar(schemas.Similar.model_construct(item=item))
        self.search(schemas.SearchQuery(q="a"))
        # Each of these derives arrays from all of the log. Servers of ratings seldom need them, and wait until asked.
        if self.model.histories.feedback.kind == "events":
            for options in ({"cart": [item]}, {"repeats": "only"}, {"diversity": 0.5}):
                self.model.answer(self._request([user], **options))
        if self.model.ranker.estimates:
            pairs = [schemas.Pair.model_construct(user_id=each, item_id=item) for each in (user, None)]
            self.ratings(schemas.Pairs.model_construct(pairs=pairs))

    def _seconds(self, user: Any, item: Any) -> float:
        started = time.perf_counter()
        self.model.answer(self._request([user], history=[item])).records()
        return time.perf_counter() - started


def _as_row(event: schemas.UserEvent) -> dict[str, Any]:
    """For a table, where a column has one type: ids as text, and times in UTC."""
    row = event.model_dump() | {"user_id": str(event.user_id), "item_id": str(event.item_id)}
    if event.timestamp is not None:
        row["timestamp"] = EPOCH + timedelta(microseconds=checked_time(event.timestamp))
    return row


def checked_time(timestamp: datetime) -> int:
    """In microseconds since 1970."""
    if not _EARLIEST <= (found := microseconds(timestamp)) < _LATEST:
        raise KonomiError(f"The timestamp {timestamp} is not within the years 1700 to 2200. Check its unit.")
    return found


def _notes(skipped: dict[str, list[Any]], remarks: tuple[str, ...]) -> Answer:
    notes = {"skipped": [item for named in skipped.values() for item in named], "remarks": remarks}
    return {key: value for key, value in notes.items() if value}


def _uses_ratings(model: Recommender) -> bool:
    """Whether a new user's list depends on how they rate their items."""
    if model.histories.feedback.kind != "ratings":
        return False
    items = [model.catalog.id_list[row] for row in model.ranker.by_popularity[:2]]
    low, high = model.histories.feedback.scale
    histories = [dict.fromkeys(items, high) | {items[0]: rating} for rating in (low, high)]
    disliked, liked = (model.answer(model.request(history=each)).records() for each in histories)
    return disliked != liked


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "number"
    return "date" if dtype.is_temporal() else "text"
