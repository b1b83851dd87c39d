"""A model's answers to requests, as plain values. Nothing here knows of HTTP."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np


from konomi.models.queries import Queries
from konomi.recommender.explain import explanations
from konomi.recommender.ranker import Lists
from konomi.recommender.recommender import NO_TIME, Recommender
from konomi.server import schemas

Answer = dict[str, Any]
_QUICK_SECONDS = 0.001
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Answers:
    """Making one warms it, so that no request waits for a kernel to load or an index to be built."""

    def __init__(self, model: Recommender) -> None:
        self.model, self.ranker, self.catalog = model, model.ranker, model.catalog
        self.info = {key: value for key, value in model.info.items() if key != "source"}  # a path on another's disk
        busiest = model.user_ids[int(self.ranker.train.matrix.lengths.argmax())]
        self._warm(busiest)
        # Whether a known user's list is cheap enough to make on the event loop, where a thread would cost more.
        self.quick = min(self._seconds(busiest) for _ in range(3)) < _QUICK_SECONDS

    def for_user(self, user: Any, k: int) -> Answer:
        """The plainest case of `one_list`, and the one to keep fast."""
        return self._list(self.ranker.top(self.ranker.histories.take(self.model.user_rows((user,))), k), 0)

    def one_list(self, asked: schemas.OneList) -> Answer:
        allowed, skipped = self.catalog.allowed(asked.only, asked.exclude, asked.where)
        history: Any = asked.history or []
        if isinstance(history, list):
            history = [(each.item_id, each.rating) if isinstance(each, schemas.Event) else each for each in history]
        user = -1 if asked.user is None else int(self.model.user_rows([asked.user])[0])
        one, unknown = self.model.block(user, history)
        [answer] = self._lists(self.ranker.top(one, asked.k, allowed), one if asked.explain else None)
        return answer | _skipped(unknown + skipped)

    def many_lists(self, asked: schemas.ManyLists) -> Answer:
        allowed, skipped = self.catalog.allowed(asked.only, asked.exclude, asked.where)
        users = self.model.user_rows(asked.users)
        lists = self.ranker.lists(users, asked.k, 1, allowed)
        answers = self._lists(lists, self.ranker.histories.take(users) if asked.explain else None)
        named = [{"user_id": user} | answer for user, answer in zip(asked.users, answers, strict=True)]
        return {"lists": named} | _skipped(skipped)

    def similar(self, asked: schemas.SimilarQuery) -> Answer:
        return {"items": self.model.similar(asked.item, asked.k, by=asked.by).to_dicts()}

    def search(self, asked: schemas.SearchQuery) -> Answer:
        order = self.ranker.by_popularity
        rows = order[self.catalog.matching(asked.q)[order]][: asked.k].tolist()
        return {"items": self._named([{"item_id": self.catalog.id_list[row]} for row in rows], rows)}

    def ratings(self, asked: schemas.Pairs) -> Answer:
        self.model.check_estimates()
        users = self.model.user_rows([pair.user_id for pair in asked.pairs])
        items = self.catalog.by_id([pair.item_id for pair in asked.pairs])
        times = np.array([_microseconds(pair.timestamp) for pair in asked.pairs], np.int64)
        return {"ratings": self.ranker.ratings(users, items, times if (times != NO_TIME).any() else None, 1).tolist()}

    def _lists(self, lists: Lists, explained: Queries | None) -> list[Answer]:
        answers = [self._list(lists, row) for row in range(len(lists.own))]
        if explained is not None:
            for answer, reasons in zip(answers, explanations(self.ranker, self.catalog, explained, lists), strict=True):
                answer["items"] = [item | reason for item, reason in zip(answer["items"], reasons, strict=True)]
        return answers

    def _list(self, lists: Lists, at: int) -> Answer:
        rows, scores, own, ids = (
            lists.items[at].tolist(),
            lists.scores[at].tolist(),
            lists.own.item(at),
            self.catalog.id_list,
        )
        items = [
            {"rank": at + 1, "item_id": ids[row], "score": scores[at], "source": "model" if at < own else "fallback"}
            for at, row in enumerate(rows)
            if row >= 0
        ]
        return {"items": self._named(items, rows), "source": "model" if own else "fallback"}

    def _named(self, items: list[Answer], rows: list[int]) -> list[Answer]:
        if names := self.catalog.name_list:
            for item, row in zip(items, rows, strict=False):
                item["name"] = names[row]
        return items

    def _warm(self, user: Any) -> None:
        item = self.catalog.id_list[self.ranker.by_popularity[0]]
        # Not validated: the log's own ids may be longer than a request's.
        self.one_list(schemas.OneList.model_construct(history=[item], k=2, explain=True))
        self.many_lists(schemas.ManyLists.model_construct(users=[user, None], k=2))
        self.similar(schemas.SimilarQuery.model_construct(item=item))
        self.search(schemas.SearchQuery(q="a"))
        if self.ranker.estimates:
            pairs = [schemas.Pair.model_construct(user_id=each, item_id=item) for each in (user, None)]
            self.ratings(schemas.Pairs.model_construct(pairs=pairs))

    def _seconds(self, user: Any) -> float:
        started = time.perf_counter()
        self.for_user(user, 10)
        return time.perf_counter() - started


def _skipped(items: list[Any]) -> Answer:
    return {"skipped": items} if items else {}


def _microseconds(moment: datetime | None) -> int:
    if moment is None:
        return NO_TIME
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
