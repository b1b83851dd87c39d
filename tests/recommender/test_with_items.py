from datetime import date

import numpy as np
import polars as pl
import pytest
import shop
from shipped import every_model, trained
from shop import listed, model

import konomi
from konomi.models import local_ridge

NEW = pl.DataFrame(
    {"item_id": ["n1", "n2"], "name": ["Tent Large", "Lunch Bag Teal"], "brand": ["Fern", None], "price": [99, None]}
)


def attributes(served, item):
    return served.catalog.attributes.row(served.catalog.row(item), named=True)


@pytest.mark.parametrize("spec", ["ease:l2=50", "ials:factors=8", "item-knn:k=20"])
def test_a_new_item_appears_in_lists_in_similar_and_in_histories(spec):
    named = konomi.train(konomi.load(shop.orders(), items=shop.items()["item_id", "name"]), spec)
    grown = named.with_items(NEW["item_id", "name"])
    both = grown.with_items([{"item_id": "n3", "name": "Pesto Large"}])
    assert listed(both.recommend(["u3", "u1"], 1, only=["n1", "n3"])) == ["n1", "n3"]
    assert all(item.startswith("lunch-bag") for item in listed(grown.similar("Lunch Bag Teal", 3)))
    assert "n1" in listed(grown.similar("tent")) and "pegs" in listed(grown.similar("n1", 3, by="together"))
    for table in (grown.recommend(history=["n1"], k=5), grown.recommend(cart=["n1"], k=3)):
        assert "pegs" in listed(table) and set(table["source"]) == {"model"}
    assert listed(model(spec).with_items(NEW).recommend("nobody", where={"price": {"gt": 50}})) == ["n1"]
    assert "n1" in listed(grown.with_events([{"user_id": "u1", "item_id": "n1"}]).recommend("u1", 50, repeats="only"))
    assert not named.catalog.has("n1")


@pytest.mark.parametrize("warm", [False, True])
def test_a_new_item_finds_a_known_one_by_its_new_name(warm):
    served = model().with_items(NEW) if warm else model()
    served = served.with_items([{"item_id": "soap", "name": "Quartz Zither"}])
    assert listed(served.with_items([{"item_id": "n3", "name": "Quartz Zither II"}]).similar("n3", 1)) == ["soap"]


@pytest.mark.parametrize("item", [{"year": 1999.5}, {"colour": "teal"}], ids=["another type", "another column"])
def test_a_dead_stock_is_not_linked_for_the_sake_of_one_new_item(item):
    served = konomi.train(konomi.generate(100, 6000, 700, kind="events"), "item-knn:k=10")
    served = served.with_items(
        [{"item_id": 9001, "name": served.catalog.label(served.ranker.by_popularity[0]), **item}]
    )
    assert served.ranker.new.rows.tolist() == [served.catalog.row(9001)]


def test_a_new_price_keeps_the_index_of_the_known_items(monkeypatch):
    served = model().with_items(NEW)
    monkeypatch.setattr(local_ridge.Index, "of", None)
    served = served.with_items([{"item_id": "tent", "name": "Tent", "price": 12.5}])
    assert "tent" in listed(served.with_items([{"item_id": "n3", "name": "Tent Small"}]).similar("n3", 2))


@every_model
def test_any_model_takes_new_items_and_is_saved_whole(name, tmp_path):
    old = trained(name)
    table = pl.DataFrame({"item_id": [901, 902, 5], "name": [old.catalog.label(2) + " II", None, None]})
    grown = old.with_items(table.with_columns(available=pl.Series([None, None, False])))
    grown = grown.with_events([{"user_id": 1, "item_id": 901}, {"user_id": 77, "item_id": 902}])
    grown.save(tmp_path / "m.konomi")
    opened = konomi.load_model(tmp_path / "m.konomi")
    assert opened.info["unavailable_items"] == 1 and opened.similar(901).equals(grown.similar(901))
    assert grown.similar(901).height and grown.map().height == 32
    for rules in ({"explain": True}, {"cart": [901, 902]}, {"repeats": "only"}, {"diversity": 0.5}):
        found = grown.recommend([1, 2, 77, 0], 40, **rules)
        assert found.equals(opened.recommend([1, 2, 77, 0], 40, **rules)) and 5 not in listed(found)
    assert {901, 902} <= set(listed(grown.recommend(2, 40)))


def test_an_unavailable_item_is_on_no_surface_until_it_is_back():
    gone = model().with_items([{"item_id": "batteries", "available": False}])
    for served, shown in [
        (gone, False),
        (gone.with_items(NEW), False),
        (gone.with_items({"item_id": ["batteries"], "available": ["yes"]}), True),
    ]:
        tables = [
            served.recommend(["u0", "nobody"], 99, **rules) for rules in ({}, {"cart": ["torch"]}, {"repeats": "only"})
        ]
        tables += [served.similar("torch", 99, by=by) for by in ("model", "attributes", "together")]
        assert {"batteries" in listed(table) for table in tables} == {shown}
    assert listed(gone.similar("batteries", 1)) == ["torch"]


def test_an_available_column_holds_in_training_too():
    items = shop.items().with_columns(available=pl.col("item_id") != "milk")
    served = konomi.train(konomi.load(shop.orders(), items=items), "popular")
    assert "milk" not in listed(served.recommend("u0", 99)) and served.info["unavailable_items"] == 1


def test_changes_take_their_attributes_type_and_blanks_change_nothing():
    changes = {"item_id": ["soap", "milk"], "brand": [7, None], "tags": ["bath", None], "price": [None, "1.25"]}
    changed = model().with_items(pl.DataFrame(changes | {"since": ["2025-01-02", None], "colour": ["red", None]}))
    expected = {"brand": "7", "tags": ["bath"], "since": date(2025, 1, 2), "colour": "red"}
    assert attributes(changed, "Soap") == attributes(model(), "soap") | expected
    assert attributes(changed, "milk") == attributes(model(), "milk") | {"price": 1.25, "colour": None}
    assert model().with_items([]).recommend("u1").equals(model().recommend("u1"))


def test_a_description_does_not_become_the_name():
    described = model().with_items({"item_id": ["soap"], "name": ["Soap"], "description": ["Smells of pine"]})
    changed = described.with_items({"item_id": ["soap"], "description": ["Smells of roses"]})
    assert attributes(changed, "Soap")["description"] == "Smells of roses"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"price": "cheap"}, "holds numbers"),
        ({"since": "soon"}, "holds dates"),
        ({"available": "maybe"}, "true or false"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(change, words):
    with pytest.raises(konomi.KonomiError, match=words):
        model().with_items([{"item_id": "soap"} | change])


def test_items_of_the_training_catalogue_with_no_rows_are_served_as_added_ones_are():
    names = shop.items().select("item_id", "name")
    log, whole = (konomi.load(shop.orders(), items=each) for each in (names, names.vstack(NEW["item_id", "name"])))
    added, there = konomi.train(log, "ease:l2=50").with_items(NEW["item_id", "name"]), konomi.train(whole, "ease:l2=50")
    lists = [listed(each.recommend("u3", 15, repeats="never", diversity=0)) for each in (added, there)]
    assert lists[0] == lists[1] and "n1" in lists[0]
    assert "n1" not in listed(konomi.train(whole, "ease:l2=50,min_item_count=5").recommend("u3", 99))


def test_the_question_of_new_items_measures_what_with_items_serves():
    names, orders = shop.items().select("item_id", "name"), shop.orders()
    new = ["lunch-bag-red", "tea-cup-blue", "wall-clock-pink", "tea-cup-ivory"]
    earlier, test = orders.filter(~pl.col("item_id").is_in(new)), orders.filter(pl.col("item_id").is_in(new))
    earlier, test = earlier.drop("timestamp"), test.drop("timestamp").unique()
    result = konomi.compare(konomi.load(earlier, items=names), ["ease:l2=50"], test=test, metric="hit@1", repeats=False)
    assert result.cohorts[0].question.kind == "new-items"
    served = konomi.train(
        konomi.load(earlier, items=names.filter(~pl.col("item_id").is_in(new))), "ease:l2=50", repeats=False
    )
    lists = served.with_items(names.filter(pl.col("item_id").is_in(new))).recommend(
        test["user_id"].unique(), 1, only=new
    )
    hit = np.mean([row in set(test.rows()) for row in lists.select("user_id", "item_id").rows()])
    assert result.table.filter(pl.col("model").str.starts_with("ease"), metric="hit@1")["value"][0] == pytest.approx(
        hit
    )


@pytest.mark.parametrize("spec", ["item-knn:k=5", "ease:l2=50,min_item_count=2"])
def test_an_item_that_the_model_has_nothing_on_is_compared_by_its_name(spec):
    lonely = pl.DataFrame({"user_id": "solo", "item_id": "n2", "timestamp": shop.START})
    names = shop.items().select("item_id", "name").vstack(NEW["item_id", "name"])
    served = konomi.train(konomi.load(shop.orders().vstack(lonely), items=names), spec)
    assert [item[:9] for item in listed(served.similar("n2", 3))] == ["lunch-bag"] * 3
