from dataclasses import dataclass
from typing import Annotated

import made_up
import numpy as np
import polars as pl
import pytest
from shipped import log

import konomi
from konomi import KonomiError
from konomi.models import Model, Scorer
from konomi.models.scorers.base import Shape
from konomi.models.scorers.plain import Chart


def returning(make):
    class Mine(Model):
        def fit(self, train, context):
            return make(train)

    return Mine()


def test_a_scorer_in_double_precision_saves(tmp_path):
    model = konomi.train(log(), returning(lambda train: Chart(train.counts / 7)))
    model.save(tmp_path / "mine.konomi")
    assert konomi.load_model(tmp_path / "mine.konomi").recommend(1).equals(model.recommend(1))


def test_a_fit_that_returns_no_scorer_is_refused():
    with pytest.raises(KonomiError, match="mine returned ndarray from fit"):
        konomi.train(log(), returning(lambda train: train.counts))


@pytest.mark.parametrize("extra", [-1, 1])
def test_scores_of_the_wrong_shape_reach_no_kernel(extra):
    model = konomi.train(log(), returning(lambda train: Chart(np.ones(train.n_items + extra, np.float32))))
    with pytest.raises(KonomiError, match="users x items"):
        model.recommend(1)


@dataclass(frozen=True, eq=False)
class Followers(Scorer):
    follows: Annotated[np.ndarray, Shape("items items")]

    def score(self, block):
        events, scores = block.events, np.full((len(block), len(self.follows)), np.nan, np.float32)
        has_any = events.lengths > 0
        scores[has_any] = self.follows[events.items[events.indptr[1:][has_any] - 1]]
        return scores


class Markov(Model):
    """What came straight after the user's last event."""

    def fit(self, train, context):
        events, follows = train.events, np.zeros((train.n_items, train.n_items), np.float32)
        same_user = events.rows[1:] == events.rows[:-1]
        np.add.at(follows, (events.items[:-1][same_user], events.items[1:][same_user]), 1)
        return Followers(follows)


def test_a_model_reads_the_events_in_order_and_with_their_repeats(tmp_path):
    table = made_up.visits().sample(fraction=1, shuffle=True, seed=0)
    konomi.train(table, Markov, repeats=True).save(tmp_path / "mine.konomi")
    model = konomi.load_model(tmp_path / "mine.konomi")
    steps = table.sort("timestamp").with_columns(then=pl.col("item_id").shift(-1).over("user_id"))
    last = steps.filter(user_id=7)["item_id"][-1]
    for item, lists in [(5, model.recommend(history=[5, 30, 5], k=2)), (last, model.recommend([7], k=2))]:
        assert lists["score"].to_list() == [len(steps.filter(item_id=item, then=each)) for each in lists["item_id"]]
        assert lists["item_id"][0] == (item + 1) % 60
    assert konomi.compare(table, [Markov], trials=0).cohorts[0].verdict.pick == "markov"


@dataclass(frozen=True, eq=False)
class Service(Scorer):
    """Stands for something outside, which knows only the log's own ids."""

    item_ids: list

    def score(self, block):
        shelves = [None if user is None else int(user.removeprefix("user ")) % 6 for user in block.user_ids]
        return np.array([[int(item[5:]) // 10 == shelf for item in self.item_ids] for shelf in shelves], np.float32)


@pytest.mark.parametrize("asked", [{}, {"split": "time:0.3", "replay": True}, {"cohorts": ["random:60"]}], ids=str)
def test_a_model_that_wraps_something_outside_gets_the_ids(asked):
    def make(train):
        pairs = zip(train.matrix.rows, train.matrix.indices, strict=True)
        users, items = train.user_ids, list(train.item_ids)
        assert {(users[user], items[item]) for user, item in pairs} <= set(table.rows_by_key(["user_id", "item_id"]))
        return Service(items)

    table = made_up.shop().with_columns(
        user_id=pl.format("user {}", "user_id"), item_id=pl.format("item {}", "item_id")
    )
    assert konomi.compare(table, [returning(make)], **asked).cohorts[0].verdict.pick == "mine"
    model = konomi.train(table, returning(make))
    for lists in (model.recommend(["user 8"]), model.recommend(["user 8000"], history=["item 1"])):
        assert set(lists["item_id"]) == {f"item {item}" for item in range(20, 30)}
