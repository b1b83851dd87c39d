"""The cart, taken-together items, reorders, fresh events and strangers."""

from datetime import UTC, timedelta

import numpy as np
import polars as pl
import pytest
import shop
from shipped import every_model, trained
from shop import listed, model

import konomi

LATER = shop.START + timedelta(weeks=9)


def events(*rows, columns=("user_id", "item_id", "quantity", "timestamp")):
    """Each a minute after the last."""
    dated = [(*row, LATER + timedelta(minutes=at)) for at, row in enumerate(rows)]
    return pl.DataFrame(dated, list(columns), orient="row")


def bought(recommender, user):
    one = recommender.histories.queries.take(recommender.histories.rows([user])).matrix
    return dict(zip(recommender.catalog.ids.gather(one.indices), one.data.tolist(), strict=True))


@pytest.mark.parametrize("spec", ["ease:l2=50", "popular"])
@pytest.mark.parametrize("user", [None, "u0", "nobody"])
def test_a_list_follows_the_cart_whatever_the_history(spec, user):
    table = model(spec).recommend(user, cart=["Paint", "tent"], explain=True)
    assert set(listed(table)[:2]) == {"brush", "pegs"} and not {"paint", "tent"} & set(listed(table))
    assert table.height == 10 and table["user_id"].to_list() == [user] * 10
    assert table.filter(item_id="pegs").select("because", "basis", "reason").row(0) == (
        ["tent"],
        "together",
        "often taken with Tent",
    )


def test_a_cart_keeps_the_rule_for_repeats_and_skips_unknown_items(capsys):
    assert "batteries" not in listed(model().recommend("u0", cart=["torch"], repeats="never"))
    assert model().recommend("u0", cart=["nothing"]).equals(model().recommend("u0"))
    assert "1 unknown item in the cart" in capsys.readouterr().err
    assert set(model().recommend(cart=[])["source"]) == {"fallback"}


@every_model
def test_any_model_serves_every_surface(name):
    served, had = trained(name), set(bought(trained(name), 1))
    assert 3 not in listed(with_cart := served.recommend(1, 5, cart=[3], explain=True)) and with_cart.height == 5
    assert set() < set(listed(served.recommend([1, "nobody"], 50, repeats="only", explain=True))) <= had
    assert served.recommend(1, 5, diversity=0.5, max_per={"year": 3}).height == 5
    assert served.similar(3, by="together").height > 0


def test_what_is_in_every_basket_is_not_taken_together_with_anything():
    table = model().similar("torch", by="together")
    assert listed(table)[0] == "batteries" and table["score"][0] > 5 * table.filter(item_id="postage")["score"].sum()


def test_without_baskets_a_visit_or_else_a_whole_history_is_one():
    def together(minutes):
        rows = [(user, item, 1e9 + 60 * at) for user in range(9) for item, at in zip("abcd", minutes, strict=True)]
        rows += [(user, item, 1e9 + 1e6 * user) for user, item in zip(range(9, 30), "xyz" * 7, strict=True)]
        log = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
        return sorted(listed(konomi.train(log, "popular").similar("a", by="together")))

    assert together([0, 5, 500, 505]) == ["b"]
    assert together([0, 500, 1000, 1500]) == ["b", "c", "d"]


@pytest.mark.parametrize("repeats", [True, False])
def test_reorders_are_the_users_own_items_with_when_each_is_due(repeats):
    served = model(repeats=repeats)
    table = served.recommend("u0", 100, repeats="only")
    assert set(listed(table)) == set(bought(served, "u0")) and table["score"].is_sorted(descending=True)
    last_order = (shop.START + timedelta(weeks=7)).replace(tzinfo=UTC)
    due = dict(table.select("item_id", "due").rows())
    assert abs(due["milk"] - last_order - timedelta(weeks=2)) < timedelta(days=2)
    assert abs(due["pasta"] - last_order - timedelta(weeks=1)) < timedelta(days=2)
    [record] = served.answer(served.request("u0", 1, repeats="only")).records()[0]["items"]
    assert record["due"] == table["due"][0].strftime("%Y-%m-%dT%H:%M:%SZ")


def test_without_a_clock_nothing_has_a_due_time():
    table = konomi.train(shop.orders().drop("timestamp"), "popular").recommend("u0", 2, repeats="only")
    assert table["due"].null_count() == 2 and "postage" in listed(table)


def test_one_fresh_event_shows_in_the_list_of_a_long_history():
    served = model("item-knn:k=40")
    assert "pegs" not in listed(served.recommend("u0"))
    assert listed(served.recommend("u0", history=["tent"])).index("pegs") <= 2
    assert "pegs" not in listed(served.recommend("u0", history=["tent"], exclude=["pegs"]))


@pytest.mark.parametrize(
    "fresh",
    [
        events(("u0", "tent", 500), ("new", "soap", 2), ("u0", "milk", 0)),
        events(("u0", "tent", 3), ("u0", "tent", -3), ("u0", "pegs", 1)),
        events(("u0", "tent", 10), ("u0", "tent", -1), ("u0", "tent", -1)),
        events(("u0", "tent", 2), ("u0", "tent", 2), ("u0", "tent", -1), ("u0", "tent", -1)),
        events(("u0", "tent", -1), ("u0", "tent", 1), ("new", "soap", 1)),
    ],
)
def test_quantities_and_returns_are_read_as_in_a_log(fresh):
    whole = pl.concat([shop.orders().with_columns(quantity=pl.lit(1, pl.Int64)), fresh], how="diagonal")
    updated, retrained = model().with_events(fresh), konomi.train(whole, "popular")
    for user in ("u0", "new"):
        assert bought(updated, user) == bought(retrained, user)
    assert updated.recommend(fresh["user_id"].unique(maintain_order=True)).equals(model().recommend(history=fresh))


def test_a_return_in_part_leaves_a_purchase_that_was_trained_on(capsys):
    orders, fresh = shop.orders().with_columns(quantity=pl.lit(12, pl.Int64)), events(("u0", "milk", -1))
    served, retrained = (konomi.train(log, "popular") for log in (orders, pl.concat([orders, fresh], how="diagonal")))
    capsys.readouterr()
    assert bought(served.with_events(fresh), "u0") == bought(retrained, "u0") == bought(served, "u0")
    assert "Left out 1 return whose quantity" in capsys.readouterr().err


@pytest.mark.parametrize(("returned", "kept"), [(1, {"tent": 3}), (3, {}), (None, {})])
def test_a_history_and_a_table_read_the_size_of_a_return_alike(returned, kept):
    history = [
        {"item_id": "tent", "rating": 3, "event": "purchase"},
        {"item_id": "tent", "rating": returned, "event": "return"},
    ]
    table = [each | {"user_id": "new"} for each in history]
    assert bought(model().with_events(table), "new") == kept
    assert listed(model().recommend(history=history, repeats="only")) == list(kept)


def test_a_return_cancels_a_purchase_and_leaves_a_view():
    kinds = pl.when(pl.col("item_id") == "torch").then(pl.lit("view")).otherwise(pl.lit("purchase"))
    served = konomi.train(shop.orders().with_columns(event=kinds), "popular")
    fresh = events(
        ("u0", "milk", "Refund"), ("u0", "torch", "return"), columns=("user_id", "item_id", "event", "timestamp")
    )
    assert bought(served.with_events(fresh), "u0") == bought(served, "u0") | {"milk": 3}
    undone = [{"item_id": "tent", "event": kind} for kind in ("purchase", "cancelled")]
    assert served.recommend(history=undone, repeats="only").is_empty()


def test_events_of_no_stated_kind_can_be_returned():
    kinds = (
        pl.when(pl.col("item_id") == "torch")
        .then(pl.lit("purchase"))
        .when(pl.col("item_id") == "soap")
        .then(pl.lit("view"))
    )
    served = konomi.train(shop.orders().with_columns(event=kinds), "popular")
    fresh = [
        {"user_id": "u0", "item_id": item, "event": kind}
        for item, kind in [("milk", "return"), ("tent", None), ("tent", "return")]
    ]
    assert bought(served.with_events(fresh), "u0") == bought(served, "u0") | {"milk": 3}


def test_a_dislike_is_never_listed_and_is_no_sign_of_taste():
    before = listed(model().recommend("u0", 11, diversity=0))
    after = model().recommend("u0", history=[{"item_id": before[0], "event": "dislike"}], diversity=0)
    assert listed(after) == before[1:]


def test_fresh_events_leave_what_was_learned_alone_also_in_a_file(tmp_path):
    fresh = events(*[(f"u{user}", item, 1) for user in range(150) for item in ("torch", "soap")], ("u0", "milk", -1))
    updated = model().with_events(fresh)
    updated.save(tmp_path / "m.konomi")
    opened = konomi.load_model(tmp_path / "m.konomi")
    assert opened.similar("torch", by="together").equals(model().similar("torch", by="together"))
    for rules in ({}, {"repeats": "only"}, {"cart": ["torch"]}, {"diversity": 0.5}):
        assert opened.recommend(["u0", "u140"], **rules).equals(updated.recommend(["u0", "u140"], **rules))


def regions(telling):
    """Users 0 to 299 have rows, and 300 and 301 none. If `telling`, each region has items of its own."""
    random, users = np.random.default_rng(0), np.repeat(np.arange(300), 4)
    items = random.integers(10, size=len(users)) + 10 * (users % 2 if telling else random.integers(2, size=len(users)))
    table = pl.DataFrame({"user_id": range(302), "region": ["north", "south"] * 151})
    return konomi.load(pl.DataFrame({"user_id": users, "item_id": items}), users=table)


def test_a_stranger_gets_what_those_with_the_same_attributes_take(tmp_path):
    konomi.train(regions(True), "item-knn:k=5").save(tmp_path / "m.konomi")
    served = konomi.load_model(tmp_path / "m.konomi")
    table = served.recommend([300, 301, 302], 10)
    assert set(listed(table.filter(user_id=300))) == set(range(10)) and set(table["source"]) == {"fallback"}
    assert set(listed(served.recommend(301, 9, exclude=[10]))) == set(range(11, 20))
    assert listed(table.filter(user_id=302)) == listed(served.recommend(history=[])) and "strangers" in served.info


def test_attributes_that_tell_nothing_are_not_used():
    served = konomi.train(regions(False), "popular")
    assert "strangers" not in served.info and listed(served.recommend(300)) == listed(served.recommend(301))


def test_compare_gives_strangers_the_same_lists():
    test = pl.DataFrame({"user_id": [300] * 3 + [301] * 3, "item_id": [0, 1, 2, 10, 11, 12]})
    table = konomi.compare(
        regions(True), ["popular"], test=test.vstack(pl.DataFrame({"user_id": 0, "item_id": 99}))
    ).table
    assert table.filter(metric="recall@10")["value"][0] == pytest.approx(2 / 3)


def test_the_info_has_the_logs_last_time_and_is_the_same_for_the_same_training():
    again = konomi.train(konomi.load(shop.orders(), items=shop.items()), "ease:l2=50", repeats=True, trials=0)
    assert again.info == model().info and again.trained_at
    assert again.info["log_last_time"] == shop.orders()["timestamp"].max().replace(tzinfo=UTC).isoformat()


def test_search_forgives_accents_apostrophes_and_kana():
    names = ["Café d’Or", "カメラ", "カメ"]
    catalog = konomi.train({"user": [1, 1, 1], "item": ["a", "b", "c"], "name": names}, "popular").catalog
    assert [catalog.matching(words).tolist() for words in ("cafe d'or", "かめら", "が")] == [
        [True, False, False],
        [False, True, False],
        [False, False, False],
    ]
