"""A model's answers to requests, as plain values. Nothing here knows of HTTP."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from konomi.data.times import NO_TIME
from konomi.recommender.histories import Histories
from konomi.recommender.incoming import microseconds
from konomi.recommender.recommender import Recommender
from konomi.recommender.request import Request
from konomi.server import schemas

Answer = dict[str, Any]
# A model whose dearest list takes less answers small requests on the event loop. A thread adds 35 µs of CPU time to a
# lone request, and under load, as threads pass the GIL around, about doubles that of a list with fresh events.
_QUICK_SECONDS = 0.003


@dataclass(frozen=True, eq=False)
class Answers:
    model: Recommender
    info: dict[str, Any]
    quick: bool = False
    # From the store:
    histories: Histories | None = None  # of this request's users, in place of the model's own
    available: np.ndarray | None = None  # bool per item

    @classmethod
    def warmed(cls, model: Recommender) -> "Answers":
        """So that no request waits for a kernel to load or an index to be built."""
        info = {key: value for key, value in model.info.items() if key != "source"}  # a path on another's disk
        histories = model.histories
        dated = histories.queries.times is not None and histories.feedback.clock
        last_time = pl.Series([histories.end]).cast(pl.Datetime("us", "UTC"))[0].isoformat() if dated else None
        answers = cls(model, info | {"trained_at": model.trained_at, "log_last_time": last_time})
        busiest = model.user_ids[int(histories.queries.matrix.lengths.argmax())]
        item = model.catalog.id_list[model.ranker.by_popularity[0]]
        answers._warm(busiest, item)
        return replace(answers, quick=min(answers._seconds(busiest, item) for _ in range(3)) < _QUICK_SECONDS)

    def info_now(self) -> Answer:
        trained_at = self.model.trained_at
        age = (datetime.now(UTC) - datetime.fromisoformat(trained_at)).total_seconds() if trained_at else None
        return self.info | {"age_seconds": None if age is None else round(age)}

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
        return self.model.answer(request).records()[0] | _skipped(request)

    def many_lists(self, asked: schemas.ManyLists) -> Answer:
        request = self._request(**asked.model_dump())
        records = self.model.answer(request).records()
        named = [{"user_id": user} | record for user, record in zip(asked.users, records, strict=True)]
        return {"lists": named} | _skipped(request)

    def similar(self, asked: schemas.SimilarQuery) -> Answer:
        return {"items": self.model.similar(asked.item, asked.k, by=asked.by).to_dicts()}

    def search(self, asked: schemas.SearchQuery) -> Answer:
        order, catalog = self.model.ranker.by_popularity, self.model.catalog
        return {"items": pl.DataFrame(catalog.columns(order[catalog.matching(asked.q)[order]][: asked.k])).to_dicts()}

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
        request = model.request(users, **options)
        if self.available is None:
            return request
        allowed = self.available if request.rules.allowed is None else self.available & request.rules.allowed
        return replace(request, rules=replace(request.rules, allowed=allowed))

    def _warm(self, user: Any, item: Any) -> None:
        # Not validated: the log's own ids may be longer than a request's.
        event = schemas.Event.model_construct(item_id=item, timestamp=datetime.now(UTC))
        self.one_list(schemas.OneList.model_construct(user=user, history=[event, item], k=2, explain=True))
        self.many_lists(schemas.ManyLists.model_construct(users=[user, ""], k=2))
        self.similar(schemas.SimilarQuery.model_construct(item=item))
        self.search(schemas.SearchQuery(q="a"))
        if self.model.ranker.estimates:
            pairs = [schemas.Pair.model_construct(user_id=each, item_id=item) for each in (user, None)]
            self.ratings(schemas.Pairs.model_construct(pairs=pairs))

    def _seconds(self, user: Any, item: Any) -> float:
        started = time.perf_counter()
        self.model.answer(self._request([user], history=[item])).records()
        return time.perf_counter() - started


def _skipped(request: Request) -> Answer:
    items = [item for named in request.skipped.values() for item in named]
    return {"skipped": items} if items else {}
