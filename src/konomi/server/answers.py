"""A model's answers to requests, as plain values. Nothing here knows of HTTP."""

import time
from typing import Any

import numpy as np
import polars as pl

from konomi.data.times import NO_TIME
from konomi.recommender.incoming import microseconds
from konomi.recommender.recommender import Recommender
from konomi.server import schemas

Answer = dict[str, Any]
_QUICK_SECONDS = 0.001


class Answers:
    """Making one warms it, so that no request waits for a kernel to load or an index to be built."""

    def __init__(self, model: Recommender) -> None:
        self.model, self.ranker, self.catalog = model, model.ranker, model.catalog
        self.info = {key: value for key, value in model.info.items() if key != "source"}  # a path on another's disk
        busiest = model.user_ids[int(model.histories.queries.matrix.lengths.argmax())]
        self._warm(busiest)
        # Whether a known user's list is cheap enough to make on the event loop, where a thread would cost more.
        self.quick = min(self._seconds(busiest) for _ in range(3)) < _QUICK_SECONDS

    def for_user(self, user: Any, k: int) -> Answer:
        """The plainest case of `one_list`, and the one to keep fast."""
        return self.model.answer(self.model.request([user], k)).records()[0]

    def one_list(self, asked: schemas.OneList) -> Answer:
        options = asked.model_dump(exclude={"user"})
        request = self.model.request([asked.user], **options)
        return self.model.answer(request).records()[0] | _skipped(request.skipped)

    def many_lists(self, asked: schemas.ManyLists) -> Answer:
        request = self.model.request(**asked.model_dump())
        answers = self.model.answer(request).records()
        named = [{"user_id": user} | answer for user, answer in zip(asked.users, answers, strict=True)]
        return {"lists": named} | _skipped(request.skipped)

    def similar(self, asked: schemas.SimilarQuery) -> Answer:
        return {"items": self.model.similar(asked.item, asked.k, by=asked.by).to_dicts()}

    def search(self, asked: schemas.SearchQuery) -> Answer:
        order = self.ranker.by_popularity
        rows = order[self.catalog.matching(asked.q)[order]][: asked.k].tolist()
        return {"items": pl.DataFrame(self.catalog.columns(np.array(rows, np.int32))).to_dicts()}

    def ratings(self, asked: schemas.Pairs) -> Answer:
        self.model.check_estimates()
        users = self.model.histories.rows([pair.user_id for pair in asked.pairs])
        items = self.catalog.by_id([pair.item_id for pair in asked.pairs])
        times = np.array([microseconds(pair.timestamp) for pair in asked.pairs], np.int64)
        ratings = self.model.estimator.ratings(users, items, times if (times != NO_TIME).any() else None, 1)
        return {"ratings": ratings.tolist()}

    def _warm(self, user: Any) -> None:
        item = self.catalog.id_list[self.ranker.by_popularity[0]]
        # Not validated: the log's own ids may be longer than a request's.
        self.one_list(schemas.OneList.model_construct(history=[item], k=2, explain=True))
        self.many_lists(schemas.ManyLists.model_construct(users=[user, ""], k=2))
        self.similar(schemas.SimilarQuery.model_construct(item=item))
        self.search(schemas.SearchQuery(q="a"))
        if self.ranker.estimates:
            pairs = [schemas.Pair.model_construct(user_id=each, item_id=item) for each in (user, None)]
            self.ratings(schemas.Pairs.model_construct(pairs=pairs))

    def _seconds(self, user: Any) -> float:
        started = time.perf_counter()
        self.for_user(user, 10)
        return time.perf_counter() - started


def _skipped(by_place: dict[str, list[Any]]) -> Answer:
    items = [item for named in by_place.values() for item in named]
    return {"skipped": items} if items else {}
