"""Events that come after training: a table as `history`, and `with_events`."""

import functools
from datetime import UTC, datetime

import made_up
import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal
from shipped import every_model, log, trained

import konomi
from konomi import KonomiError

KINDS = np.random.default_rng(0).choice(["view", "view", "purchase"], len(made_up.shop()))
TABLE = made_up.shop().drop("order").with_columns(event=pl.Series(KINDS))
LATER = col("timestamp") >= 1_614_500_000
EARLY, FRESH = TABLE.filter(~LATER), TABLE.filter(LATER)
OLD, NEW = datetime(2021, 5, 1, tzinfo=UTC), datetime(2021, 6, 1, tzinfo=UTC)
USERS = FRESH["user_id"].unique(maintain_order=True).to_list()


@functools.cache
def model(spec="ease:recency=3"):
    return konomi.train(konomi.load(EARLY, event_weights="view=1,purchase=9,dislike=seen"), spec, trials=0)


def alike(one, other):
    assert_frame_equal(one, other, rel_tol=1e-4, abs_tol=1e-5)


@pytest.mark.parametrize(
    "spec", ["ease:recency=3", "next-item", "buy-again:half_life=20", "ials:factors=8", "user-knn"]
)
def test_a_table_of_histories_gives_each_user_the_list_that_they_get_alone(spec):
    alone = [
        model(spec).recommend([user], history=FRESH.filter(user_id=user).drop("user_id").to_dicts()) for user in USERS
    ]
    assert set(USERS) - set(EARLY["user_id"])  # some are new
    alike(model(spec).recommend(history=FRESH), pl.concat(alone))


@pytest.mark.parametrize("spec", ["ease:recency=3", "next-item"])
def test_a_newcomer_with_a_known_users_events_gets_that_users_list(spec):
    copies = EARLY.with_columns(col("user_id") + 1000).sample(fraction=1, shuffle=True, seed=0)
    known = (copies["user_id"].unique(maintain_order=True) - 1000).to_list()
    alike(model(spec).recommend(history=copies).drop("user_id"), model(spec).recommend(known).drop("user_id"))


@pytest.mark.parametrize(
    ("strong", "weak"),
    [((NEW, "purchase"), (NEW, "view")), ((NEW, "view"), (OLD, "view"))],
    ids=["kinds", "times"],
)
def test_times_and_kinds_count(strong, weak):
    def from_first_shelf(first, fifth):
        events = [(item, *first) for item in (4, 5, 6)] + [(item, *fifth) for item in (44, 45, 46)]
        table = pl.DataFrame(events, ["item_id", "timestamp", "event"], orient="row")
        return (model().recommend(history=table, repeats="never")["item_id"] < 10).sum()

    assert from_first_shelf(strong, weak) > from_first_shelf(weak, strong) + 1


def test_what_was_seen_and_not_liked_is_never_listed():
    first = model().recommend([3])["item_id"][0]
    dislike = pl.DataFrame({"user_id": [3], "item_id": [first], "event": ["dislike"]})
    assert first not in model().recommend(history=dislike)["item_id"]
    assert first not in model().with_events(dislike).recommend([3])["item_id"]


@every_model
def test_with_events_gives_the_lists_of_that_history_and_leaves_the_others(name, tmp_path):
    old = trained(name)
    table = made_up.table(log(old.info["kind"]))
    fresh = table.filter(col("user_id") <= 3).with_columns(col("user_id") * 30, col("timestamp") + 10**8)  # 30 is known
    before, new = old.recommend(), old.with_events(fresh)
    users = fresh["user_id"].unique(maintain_order=True)
    alike(new.recommend(users), old.recommend(history=fresh))
    alike(new.recommend(range(1, 30)), before.filter(col("user_id") < 30))
    assert old.recommend().equals(before) and new.info["users"] == old.info["users"] + 2
    new.save(tmp_path / "model.konomi")
    assert konomi.load_model(tmp_path / "model.konomi").recommend().equals(new.recommend())


def test_events_in_two_parts_or_given_twice_count_as_given_once():
    whole = model().with_events(FRESH).recommend(USERS)
    alike(model().with_events(FRESH.gather_every(2)).with_events(FRESH.gather_every(2, 1)).recommend(USERS), whole)
    alike(model().with_events(FRESH).with_events(TABLE).recommend(USERS), whole)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ({"item_id": [1]}, "name no users"),
        ({"user_id": [1], "item_id": [1], "event": ["veiw"]}, "Did you mean view"),
        ({"user_id": [1], "item_id": [1], "timestamp": ["soon"]}, "soon"),
    ],
)
def test_bad_events_are_a_message(events, message):
    with pytest.raises(KonomiError, match=message):
        model().with_events(pl.DataFrame(events))
