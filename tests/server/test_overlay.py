"""A model plus what is in the store answers as `with_events` and `with_items` do."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from shipped import every_model, trained

import konomi
from konomi.io.store import user_hash
from konomi.kernels.csr import Csr
from konomi.recommender.incoming import microseconds
from konomi.recommender.strangers import Strangers
from konomi.server import schemas
from konomi.server.answers import Answers
from konomi.server.overlay import Overlay
from konomi.server.store import Changes, Event, Item

NO_CHANGES = Changes(0, {}, {})
LATER, EARLIER = datetime(2031, 5, 1, tzinfo=UTC), datetime(2001, 5, 1, tzinfo=UTC)
SENT = [
    ("2", "9", None, None),
    ("new", "3", 5.0, LATER),
    ("2", "4", 2.0, EARLIER),
    ("new", "11", None, None),
    ("2", "lost", None, None),
    ("5", "7", 4.0, LATER),
    ("2", "9", 3.0, None),
]


def stored(rows):
    return [Event(*row, None, microseconds(time or LATER), time is not None) for *row, time in rows]


def same(served, table):
    expected = table.drop("user_id").to_dicts()
    assert served and served == [row | {"score": pytest.approx(row["score"], rel=1e-4, abs=1e-5)} for row in expected]


@every_model
def test_live_events_list_what_with_events_lists(name):
    model, users = trained(name), ["2", "1", "new", "nobody", "5"]
    expected = model.with_events(pl.DataFrame(SENT, ["user_id", "item_id", "rating", "timestamp"], orient="row"))
    overlay, events = Overlay(Answers(model, {}), "store"), stored(SENT)

    everyone = overlay.answers(NO_CHANGES, users, events)
    lists = everyone.many_lists(schemas.ManyLists(users=users))["lists"]
    same([item for each in lists for item in each["items"]], expected.recommend(users))
    for user in users:
        one = overlay.answers(NO_CHANGES, [user], [each for each in events if each.user_id == user])
        same(one.for_user(user, 10)["items"], expected.recommend(user))
        same(one.one_list(schemas.OneList(user=user, history=[12]))["items"], expected.recommend(user, history=[12]))
    if model.info["estimates_ratings"]:
        pairs = pl.DataFrame({"user_id": ["2", "1", "new", "nobody", "1"], "item_id": ["8", "8", "8", "8", "lost"]})
        ratings = everyone.ratings(schemas.Pairs(pairs=pairs.to_dicts()))["ratings"]
        assert ratings[:3] == pytest.approx(expected.predict(pairs)["rating"][:3].to_list(), rel=1e-4)
        assert ratings[3:] == pytest.approx(model.predict(pairs)["rating"][3:].to_list())


def test_a_deleted_user_is_a_stranger_until_a_model_has_read_the_deletion():
    model, changes = trained("mf"), Changes(50, {}, {user_hash("2"): 50})
    before = Overlay(Answers(model, {"stores": {"store": 49}}), "store").answers(changes, ["2", "nobody"], [])
    assert before.for_user(2, 10) == before.for_user("nobody", 10)
    assert before.history(schemas.HistoryQuery(user="2")) == {"items": [], "total": 0}
    ratings = before.ratings(schemas.Pairs(pairs=[{"user_id": user, "item_id": 3} for user in (2, "nobody")]))
    assert len(set(ratings["ratings"])) == 1
    after = Overlay(Answers(model, {"stores": {"store": 50}}), "store").answers(changes, ["2"], [])
    same(after.for_user(2, 10)["items"], model.recommend(2))


@every_model
@pytest.mark.parametrize("rows", [[], [("5", 4.0, None)]])
def test_no_surface_tells_a_deleted_user_from_someone_new(name, rows):
    def served(user):
        overlay = Overlay(Answers(trained(name), {}), "store")
        events = stored([(user, *row) for row in rows])
        answers = overlay.answers(Changes(1, {}, {user_hash("2"): 1}), [user], events)
        options = [{}, {"repeats": "only"}, {"repeats": "allow"}, {"cart": [3]}]
        found = [answers.one_list(schemas.OneList(user=user, explain=True, **each)) for each in options]
        found.append(answers.many_lists(schemas.ManyLists(users=[user]))["lists"][0]["items"])
        if answers.model.ranker.estimates:
            found.append(answers.ratings(schemas.Pairs(pairs=[{"user_id": user, "item_id": 3}])))
        return found, answers.history(schemas.HistoryQuery(user=user))

    assert served("2") == served("nobody")


def test_an_attribute_that_a_later_model_refuses_costs_no_other():
    items = {"3": Item(None, {"year": "soon", "name": "Three"}, 1), "900": Item(None, {"name": "New"}, 1)}
    catalog = Overlay(Answers(trained("ease"), {}), "store").with_items(Changes(1, items, {})).model.catalog
    assert [catalog.label(catalog.row(item)) for item in (3, 900)] == ["Three", "New"]


def test_a_batchs_times_may_mix_zones_and_absurd_ones_are_refused():
    def listed(*times):
        history = [{"user_id": "new", "item_id": 3, "rating": 5 - 4 * at, "timestamp": t} for at, t in enumerate(times)]
        return Answers(trained("ease"), {}).many_lists(schemas.ManyLists(history=history))

    assert listed("2030-01-01T05:00:00", "2030-01-01T09:00:00+09:00") == listed(
        "2030-01-01T05:00Z", "2030-01-01T00:00Z"
    )
    with pytest.raises(konomi.KonomiError, match="1700 to 2200"):
        listed("0001-01-01T00:00:00+05:00")


def test_a_date_beyond_the_calendar_is_a_mistake_in_where():
    model = trained("ease").with_items(pl.DataFrame({"item_id": [3], "added": [datetime(2020, 1, 1)]}))
    with pytest.raises(konomi.KonomiError, match="holds dates"):
        Answers(model, {}).one_list(schemas.OneList(where={"added": {"lt": "9999-12-31T23:59:59-05:00"}}))


def test_items_that_a_later_model_refuses_cost_no_list(capsys):
    model = trained("ease")
    changes = Changes(1, {"3": Item(None, {"year": "soon"}, 1), "8": Item(False, {}, 1)}, {})
    answers = Overlay(Answers(model, {}), "store").answers(changes, ["1"], [])
    same(answers.for_user(1, 10)["items"], model.recommend(1, exclude=[8]))
    assert "holds numbers" in capsys.readouterr().err


@pytest.mark.parametrize(("stored_id", "asked"), [("ann", "ann"), ("900", "900.0")])
def test_a_deleted_users_attributes_shape_no_list(stored_id, asked):
    model, one = trained("ease"), np.ones(1, np.int32)
    groups, lifts = Csr.of(one, 0 * one, np.ones(1), 1), np.zeros((1, 1), np.float32)
    strangers = Strangers(pl.Series([stored_id]), groups, model.ranker.by_popularity[20:21], lifts)
    overlay = Overlay(Answers(replace(model, ranker=replace(model.ranker, strangers=strangers)), {}), "store")
    before = overlay.answers(NO_CHANGES, [asked], []).for_user(asked, 5)
    after = overlay.answers(Changes(1, {}, {user_hash(stored_id): 1}), [asked], [])
    assert before != after.for_user(asked, 5) == Answers(model, {}).for_user("nobody", 5)


def test_an_event_that_a_later_model_refuses_is_passed_over():
    model = trained("ease")
    events = stored([("new", "3", 99.0, None), ("new", "4", 5.0, None)])
    answers = Overlay(Answers(model, {}), "store").answers(NO_CHANGES, ["new"], events)
    same(answers.for_user("new", 10)["items"], model.recommend(history={4: 5}))


@pytest.mark.parametrize("times", [["2024-03-01 19:00", "2024-03-05 19:00"], ["2024-03-01", "2024-03-05"], None])
def test_a_purchase_that_the_model_has_from_the_orders_alone_counts_once(times):
    orders = {"user": [1, 2], "item": ["a", "b"]} | ({"time": times} if times else {})
    overlay = Overlay(Answers(konomi.train(konomi.load(orders), "popular"), {}), "store")
    bought = Event("1", "a", None, "purchase", microseconds(datetime(2024, 3, 1, 10)), dated=False)

    def totals(*events):
        answers = overlay.answers(NO_CHANGES, ["2", "1", "new"], events)
        return [answers.history(schemas.HistoryQuery(user=user))["total"] for user in ("1", "2", "new")]

    assert totals(bought) == [1, 1, 0]
    assert totals(bought, bought._replace(user_id="2"), bought._replace(user_id="new")) == [1, 2, 1]
    for other in (bought, bought._replace(event="view"), bought._replace(item_id="b")):
        assert totals(bought, other) == [2, 1, 0]
    assert totals(bought._replace(event="view")) == totals(bought._replace(timestamp=2**62 // 1000)) == [2, 1, 0]


def test_after_training_on_the_store_only_an_event_sent_late_is_taken_for_a_row():
    orders = {"user": [1, 2], "item": ["a", "b"], "time": ["2024-03-01 19:00", "2024-03-01 20:00"]}
    overlay = Overlay(Answers(konomi.train(konomi.load(orders), "popular"), {"stores": {"store": 5}}), "store")
    for hour, total in [(10, 1), (21, 2)]:
        bought = Event("1", "a", None, None, microseconds(datetime(2024, 3, 1, hour)))
        assert overlay.answers(NO_CHANGES, ["1"], [bought]).history(schemas.HistoryQuery(user="1"))["total"] == total
