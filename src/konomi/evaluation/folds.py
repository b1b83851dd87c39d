"""Training rows, the queries to put to a model, and the held-out rows that answer each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.data.events import Events, repeated
from konomi.data.interactions import Interactions
from konomi.evaluation.dataset import Dataset
from konomi.evaluation.splits import Split
from konomi.kernels.csr import Csr, merge
from konomi.models import Queries, Training
from konomi.recommender.prepare import compact, events

# Which test pairs count: those the user did not have yet, those they did, or both.
View = Literal["new items", "reorders", "all"]


class Replay(NamedTuple):
    """Each test event is a query."""

    events: Events  # a row per test user
    before: np.ndarray  # per query: how many of its user's test events came at an earlier time


@dataclass(frozen=True, eq=False)
class Fold:
    """A query is a test user, or under replay a test event. Items that training never saw come after its own."""

    log: Interactions  # the training rows
    train: Training
    question: Split
    user_ids: pl.Series  # the users who have test rows
    users: np.ndarray  # the row of each in training, or -1
    item_ids: pl.Series
    owners: np.ndarray  # per query: its test user
    asked: np.ndarray  # bool per query: it is put to the models
    test: Csr  # queries x items
    times: np.ndarray | None  # per test entry
    repeated: np.ndarray  # per test entry: the query's history has this item
    replay: Replay | None
    held_out: Interactions  # the test rows as they came; users and items are positions in `user_ids` and `item_ids`
    unfiltered_rows: int  # the training rows before --min-user-rows and --min-item-rows

    @classmethod
    def of(
        cls, dataset: Dataset, train_log: Interactions, test_log: Interactions, question: Split, unfiltered_rows: int
    ) -> "Fold":
        """Both logs have the same ids."""
        new_items = None
        if question.kind == "new-items":  # they are in the catalogue, with no rows
            new_items = np.bincount(test_log.items, minlength=len(test_log.item_ids)) > 0
        log = compact(cls.without_tags_on(train_log, test_log), new_items)
        train = dataset.training(log)

        test_log = compact(replace(test_log, item_attributes=None, tags=None))
        columns = ids.positions(log.item_ids, test_log.item_ids)
        unseen = columns < 0
        columns[unseen] = train.n_items + np.arange(np.count_nonzero(unseen))
        item_ids = pl.concat([log.item_ids, test_log.item_ids.filter(unseen)])
        test_log = replace(test_log, items=columns[test_log.items], item_ids=item_ids, item_names=None)

        users, replay = ids.positions(log.user_ids, test_log.user_ids), None
        if question.replay:
            replay, test, again = _replayed(events(test_log), len(item_ids))
            owners, times = replay.events.rows, replay.events.times
            asked = (replay.before > 0) | (users[owners] >= 0)
        else:
            shape, add = (len(users), len(item_ids)), log.kind == "events"
            test, times = merge(test_log.users, test_log.items, test_log.values, test_log.times, shape, add)
            owners, asked, again = np.arange(len(users)), np.ones(len(users), bool), np.zeros(len(test.data), bool)
        again |= train.matrix.find(users[owners][test.rows], test.indices) >= 0
        sides = log, train, question, test_log.user_ids, users, item_ids
        return cls(*sides, owners, asked, test, times, again, replay, test_log, unfiltered_rows)

    @staticmethod
    def without_tags_on(train: Interactions, test: Interactions) -> Interactions:
        """A tag that a user put on one of their test items would give that row away."""
        if train.tags is None:
            return train
        pairs = pl.DataFrame({"user": test.users, "item": test.items}).cast(train.tags.select("user", "item").schema)
        return replace(train, tags=train.tags.join(pairs, ["user", "item"], "anti"))

    def queries(self, rows: np.ndarray) -> Queries:
        owners = self.owners[rows]
        stored = self.train.queries.take(self.users[owners])
        stored = replace(stored, fetch_ids=lambda some: ids.at(self.user_ids, owners[some]))
        if self.replay is None:
            return stored
        so_far = self.so_far(rows)
        return stored.plus(so_far.where(so_far.items < self.train.n_items), add=self.train.kind == "events")

    def so_far(self, rows: np.ndarray) -> Events:
        """Under replay, the test events that came before these queries."""
        assert self.replay
        return self.replay.events.take(self.owners[rows], self.replay.before[rows])

    @cached_property
    def warm(self) -> np.ndarray:
        """Per query: it has some history."""
        return self.users[self.owners] >= 0 if self.replay is None else self.asked

    @cached_property
    def candidates(self) -> np.ndarray | None:
        """Per training item: it is among those to rank. None if all are."""
        if self.question.kind != "new-items":
            return None
        return np.bincount(self.test.indices, minlength=self.train.n_items) > 0

    @property
    def view(self) -> View:
        return "all" if self.train.repeats else "new items"

    def counted(self, view: View) -> np.ndarray:
        """Per test entry: it belongs to this view."""
        asked = self.asked[self.test.rows]
        return asked if view == "all" else asked & (self.repeated == (view == "reorders"))

    def relevant(self, view: View) -> Csr:
        liked = self.question.kind == "leave-one-out" or self.test.data >= np.float32(self.train.liked)
        return self.test.where(self.counted(view) & liked)

    def judged(self, for_ratings: bool) -> np.ndarray:
        """Per query: there is something to judge a model by."""
        return (self.test.where(self.counted(self.view)) if for_ratings else self.relevant(self.view)).lengths > 0

    def among(self, rows: np.ndarray) -> "Fold":
        """With only these queries asked."""
        asked = np.zeros_like(self.asked)
        asked[rows] = True
        return replace(self, asked=asked & self.asked)

    def accounts(self) -> dict[str, int]:
        """Where every row and user went. The first seven add up to the rows that were split."""
        relevant, counted = self.relevant(self.view), int(self.counted(self.view).sum())
        unasked = int(self.test.lengths[~self.asked].sum())
        tested = np.bincount(self.owners, relevant.lengths, len(self.users)) > 0
        has_rows = np.append(self.train.counts > 0, False)
        return {
            "training_rows": self.train.n_rows,
            "training_rows_merged": len(self.log) - self.train.n_rows,
            "training_rows_filtered": self.unfiltered_rows - len(self.log),
            "test_rows": counted,
            "test_rows_merged": len(self.held_out) - len(self.test.data),
            "test_rows_set_aside": len(self.test.data) - counted - unasked,
            "test_rows_with_nothing_before": unasked,
            "repeated_test_rows": int(self.repeated.sum()),
            "liked_test_rows": len(relevant.data),
            "unreachable_test_rows": int((~has_rows.take(relevant.indices, mode="clip")).sum()),
            "tested_users": int(tested.sum()),
            "cold_users": int(((relevant.lengths > 0) & ~self.warm).sum()),
            "users_with_nothing_liked": int((~tested).sum()),
            "untested_users": self.train.n_users - int((self.users >= 0).sum()),
        }

    def gap(self) -> float | None:
        """The median of the seconds from a user's last training row to their test rows."""
        users = self.users[self.owners[self.test.rows]]
        if self.times is None or self.train.times is None or not self.train.clock or not (users >= 0).any():
            return None
        last = np.maximum.reduceat(self.train.times, self.train.matrix.indptr[:-1])
        return float(np.median((self.times - last[users])[users >= 0])) / 1e6


def _replayed(test: Events, n_items: int) -> tuple[Replay, Csr, np.ndarray]:
    """The replay, each query's one test item, and whether an earlier test event had that item too.

    Events at one time are not before each other, so a basket never gives itself away.
    """
    assert test.times is not None
    rows, places = test.rows, np.arange(len(test.items))
    opened = np.maximum.accumulate(np.where(test._replace(sessions=None).basket_starts, places, 0))
    again = repeated(rows, test.items, test.times, (test.n_users, n_items))
    answers = Csr.of(np.ones(len(places), np.int32), test.items, test.values, n_items)
    return Replay(test, opened - test.indptr[rows]), answers, again
