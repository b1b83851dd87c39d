from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from models import planted

import konomi
from konomi.evaluation.splits import Split

GENRES = np.arange(200) % 2
ITEMS = pl.DataFrame({"item_id": range(200), "genre": np.array(["comedy", "horror"])[GENRES]})
USERS = pl.DataFrame({"user_id": range(200), "fan": np.array(["laughs", "screams"])[GENRES]})
BY_GENRE = np.where(GENRES[:, None] == GENRES, 4.0, 2.0)


def test_it_learns_interactions_that_its_linear_part_cannot():
    log, held = planted.split(planted.tastes())
    assert planted.rmse(konomi.train(log, "fm:interactions=true"), held) < 0.3
    assert planted.rmse(konomi.train(log, "fm:interactions=false"), held) > 1


@pytest.mark.parametrize("signal", [True, False])
def test_attributes_help_only_where_they_carry_signal(signal):
    users = USERS if signal else USERS.with_columns(pl.col("fan").shuffle(0))
    log, held = planted.split(BY_GENRE, 0.01, items=ITEMS, users=users)
    plain, helped = (planted.rmse(konomi.train(log, f"fm:side={side}"), held) for side in ("false", "true"))
    assert (helped < 0.6 * plain) == signal


@pytest.mark.parametrize("input", ["ratings", "liked"])
def test_it_scores_items_with_attributes_and_no_history(input):
    log = planted.split(BY_GENRE[:, :150], 0.2, items=ITEMS, users=USERS)[0]
    lists = konomi.train(log, f"fm:side=true,input={input}").recommend(only=range(150, 200))
    assert len(lists) == 2000 and (lists["source"] == "model").all()
    assert (lists["item_id"] % 2 == lists["user_id"] % 2).mean() > 0.95


def test_on_events_it_beats_popular():
    log = konomi.generate(500, 200, 20_000, kind="events")
    assert konomi.compare(log, ["fm"], split="random:0.2", trials=0).cohorts[0].verdict.beats_baseline


@pytest.mark.parametrize("split", ["time:0.2", "random:0.2"])
def test_tags_after_a_time_cut_or_on_test_pairs_do_not_reach_training(split):
    log = konomi.generate(100, 50, 2000)
    train, test = Split.parse(split).apply(log, 0)

    def tagged(rows, by=None):
        """Tags that tell each rating, as the user would have left them then."""
        users = rows.users if by is None else np.full(len(rows), by, np.int32)
        tags = {"user": users, "item": rows.items, "tag": rows.values.astype(str), "time": rows.times}
        data = replace(log, tags=pl.DataFrame(tags))
        return konomi.compare(data, ["fm:side=true"], split=split, metric="rmse").table

    untagged = konomi.compare(log, ["fm:side=true"], split=split, metric="rmse").table
    assert tagged(test).equals(untagged)
    assert tagged(test, by=-1).equals(untagged) == split.startswith("time")  # by strangers, so only the time tells
    assert not tagged(train).equals(untagged)


def test_its_defaults_suit_movielens(real_data):
    logs = planted.u1(real_data)
    assert planted.scored(*logs, "fm") < 0.93
    assert planted.scored(*logs, "fm:input=presence", "ndcg@10") > 1.3 * planted.scored(*logs, "popular", "ndcg@10")
