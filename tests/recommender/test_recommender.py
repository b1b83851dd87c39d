import numpy as np
import pandas as pd
import polars as pl
import pytest
from shipped import every_model, log, trained

import konomi
from konomi import KonomiError
from konomi.recommender import recommender


def history_of(user, data=None):
    """{item: rating}, oldest first."""
    data = data or log()
    mine = np.flatnonzero(data.users == data.user_ids.index_of(user))
    mine = mine[np.argsort(data.times[mine], kind="stable")]
    return dict(zip(data.item_ids.gather(data.items[mine]), data.values[mine].tolist(), strict=True))


def items(table):
    return table["item_id"].to_list()


@pytest.fixture(scope="module")
def shop():
    ids = ["1", "2", "3", "4", "5", "6"]
    names = ["Green Tea", "Green Tea", "2012", "Straße", "ｶﾒﾗ", None]
    table = pl.DataFrame({"item": ids, "name": names, "aisle": ["a", "b", "a", "STRAßE", "b", None]})
    rows = pl.DataFrame({"user": ["196", "196", "7", "7", "8", "8", "8"], "item": ["1", "2", "2", "3", "4", "5", "6"]})
    return konomi.train(konomi.load(rows, items=table), "ease", trials=0)


@every_model
@pytest.mark.parametrize("who", [{"users": 1}, {"users": "nobody"}, {"history": [3, 9]}], ids=str)
def test_filters_hold_together_and_come_before_the_top_k(name, who):
    model, only, exclude = trained(name), range(1, 25), [2, 4, 6]
    years = model.catalog.attributes["year"]
    wanted = years.unique().sort()[::2].to_list()
    passing = set(only) & set(model.catalog.ids.filter(years.is_in(wanted))) - set(exclude)
    expected = model.recommend(**who, k=100).filter(pl.col("item_id").is_in(passing)).head(4)
    found = model.recommend(**who, k=4, only=only, exclude=exclude, where={"year": wanted})
    assert items(found) == items(expected) != [] and found["source"].equals(expected["source"])


@every_model
def test_a_large_k_gives_each_unseen_eligible_item_once(name):
    model = trained(name)
    eligible = set(model.catalog.ids.filter(model.ranker.eligible))
    seen = set() if model.info["repeats"] else {3, 9}
    assert sorted(items(model.recommend(history=[3, 9], k=10**12))) == sorted(eligible - seen)


@every_model
def test_reasons_come_from_the_history_and_leave_the_list_alone(name):
    model = trained(name)
    table = model.recommend([1, "nobody", 2], explain=True)
    assert table.drop("because", "basis", "reason").equals(model.recommend([1, "nobody", 2]))
    for row in table.to_dicts():
        if row["source"] == "fallback":
            assert (row["because"], row["reason"]) == ([], "popular with everyone")
        elif row["because"]:
            assert set(row["because"]) <= set(history_of(int(row["user_id"]), log(model.info["kind"])))
            assert row["reason"].startswith({"exact": "because you", "similarity": "similar to"}[row["basis"]])
            assert model.catalog.label(model.catalog.row(row["because"][0])) in row["reason"]
    if model.ranker.scorer.personal and name != "bias":
        assert table["because"].list.len().sum() > 0


@pytest.mark.parametrize("name", ["ease", "rp3beta", "item-knn-2", "user-knn-2", "content", "next-item"])
def test_exact_reasons_add_up_to_the_score(name):
    model = trained(name)
    table = model.recommend(1, explain=True).filter(source="model")
    parts = model.ranker.scorer.contributions(
        model.histories.queries.take(np.array([0])), model.catalog.rows(table["item_id"])
    )
    assert parts.sum(axis=1) == pytest.approx(table["score"].to_numpy(), abs=1e-4)
    assert set(table["basis"].drop_nulls()) == {"exact"}


def test_factor_models_call_their_reasons_similarity():
    assert set(trained("ials").recommend(1, explain=True)["basis"].drop_nulls()) == {"similarity"}


@pytest.mark.parametrize("name", ["ease", "rp3beta", "item-knn", "item-knn-2", "content"])
def test_item_models_treat_a_given_history_as_they_do_a_stored_one(name):
    stored, given = trained(name).recommend(2), trained(name).recommend(history=history_of(2))
    assert items(given) == items(stored) and given["user_id"].is_null().all()


def test_fresh_events_join_the_stored_history_and_change_nothing_stored():
    model = trained("ease")
    before = model.recommend(2)
    fresh = {items(before)[0]: 5}
    assert items(model.recommend(2, history=fresh)) == items(model.recommend(history=history_of(2) | fresh))
    assert items(before)[0] not in items(model.recommend(2, history=fresh))
    assert model.recommend(2).equals(before) and model.recommend(2, history=[]).equals(before)


def test_the_order_of_a_history_counts_and_the_latest_rating_stands():
    assert items(trained("next-item").recommend(history=[3, 9])) != items(
        trained("next-item").recommend(history=[9, 3])
    )
    assert trained("mf").recommend(history=[(3, 1), (3, 5)]).equals(trained("mf").recommend(history={3: 5}))


@pytest.mark.parametrize("spec", ["ials:factors=16", "bpr:factors=16", "mf:factors=16", "user-knn:input=presence"])
def test_a_folded_in_user_is_served_about_as_well_as_a_trained_one(spec):
    data = konomi.generate(900, 200, 27_000)
    users, picks = data.user_ids.gather(data.users), data.item_ids.gather(data.items)
    rows = pl.DataFrame({"user": users, "item": picks, "rating": data.values})
    tested = (users % 3 == 0).to_numpy()
    hidden = tested & (np.random.default_rng(0).random(len(rows)) < 0.25)
    with_them, without = (konomi.train(rows.filter(~gone), spec, trials=0) for gone in (hidden, tested))
    liked, hits = set(rows.filter(hidden & (data.values >= 4)).select("user", "item").rows()), np.zeros(2)
    for (user,), theirs in rows.filter(tested & ~hidden).group_by("user"):
        lists = with_them.recommend(user), without.recommend(history=theirs.select("item", "rating").rows())
        hits += [sum((user, item) in liked for item in items(table)) for table in lists]
    assert hits[0] > 50 and hits[1] > 0.85 * hits[0]


@pytest.mark.parametrize("rating", [0, 6, float("nan"), "5", 10**400])
def test_a_rating_off_the_scale_is_refused(rating):
    with pytest.raises(KonomiError, match="a rating from 1 to 5"):
        trained("ease").recommend(history={3: rating})


def test_unknown_items_are_counted_with_a_suggestion(shop, capsys):
    assert items(shop.recommend(history=["3", "Gren Tea", "99"])) == items(shop.recommend(history=["3"]))
    assert "2 unknown items in the history, such as 'Gren Tea'. Did you mean 'Green Tea'?" in capsys.readouterr().err
    assert set(shop.recommend(history=["99"], exclude=["98"])["source"]) == {"fallback"}
    assert "1 unknown item in the filters" in capsys.readouterr().err


def test_items_go_by_a_unique_name_in_any_case_or_width(shop):
    assert shop.recommend(history=[" strasse", "カメラ"]).equals(shop.recommend(history=[4, 5]))
    with pytest.raises(KonomiError, match=r"2 items are named 'green tea'.*1, 2"):
        shop.similar("green tea")
    with pytest.raises(KonomiError, match="Did you mean 'Straße'"):
        shop.similar("Strase")


def test_a_new_items_number_is_not_taken_for_a_name(shop):
    assert shop.recommend("8", only=["2012"]).is_empty()


def test_ids_match_as_text_and_come_back_as_the_log_has_them(shop):
    assert shop.recommend(196).equals(shop.recommend("196")) and shop.recommend(196.0)["source"][0] == "model"
    assert trained("ease").recommend(["1", 999], k=1)["user_id"].to_list() == [1, 999]
    assert trained("ease").recommend([1, "007"], k=1)["user_id"].to_list() == ["1", "007"]


def test_where_takes_any_of_several_values_in_any_case(shop):
    assert sorted(items(shop.recommend(history=[], where={"aisle": ["A", "straße"]}))) == ["1", "3", "4"]
    model = trained("popular")
    wanted = model.catalog.ids.filter(model.catalog.attributes["genres"].list.contains("Action"))
    assert sorted(items(model.recommend(history=[], k=30, where={"genres": "action"}))) == wanted.to_list() != []


def test_an_empty_allow_list_gives_an_empty_table_and_says_so(capsys):
    assert trained("ease").recommend(1, only=[], explain=True).is_empty() and trained("ease").recommend([]).is_empty()
    assert "passes the filters" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"where": {"genre": "Drama"}}, "Did you mean genres"),
        ({"where": {"year": ">1990"}}, "holds numbers"),
        ({"where": "genres=Drama"}, "maps attributes to values"),
        ({"only": pl.DataFrame({"item_id": [1]})}, "one of its columns"),
        ({"users": [1, 2], "history": [3]}, "belongs to one user"),
    ],
)
def test_mistakes_name_their_cause(arguments, words):
    with pytest.raises(KonomiError, match=words):
        trained("ease").recommend(**arguments)


def test_everyones_lists_come_in_bounded_pieces(monkeypatch):
    whole = trained("rp3beta").recommend(k=5)
    monkeypatch.setattr(recommender, "_ROWS_AT_ONCE", 35)
    pieces = list(trained("rp3beta").batches(k=5))
    assert max(piece.height for piece in pieces) <= 35 and pl.concat(pieces).equals(whole)


@every_model
def test_similar_items_are_ordered_and_leave_out_the_item(name):
    table = trained(name).similar(3, k=5)
    assert 0 < table.height <= 5 and 3 not in items(table) and table["score"].is_sorted(descending=True)


def test_estimates_keep_their_order_and_cover_strangers():
    pairs = pl.DataFrame({"user_id": [2, 999, 1, 2], "item_id": [5, 5, 999, 5]})
    table = trained("mf").predict(pairs)
    assert table.drop("rating").equals(pairs) and table["rating"].is_between(1, 5).all()
    assert table["rating"][0] == table["rating"][3]
    with pytest.raises(KonomiError, match="estimates no ratings"):
        trained("ials").predict(pairs)


def test_a_series_keyed_by_item_does_not_pass_its_values_for_ids():
    pd = pytest.importorskip("pandas")
    model, rows = trained("ease"), pd.DataFrame({"item_id": [3, 9], "rating": [5, 4]}, index=[10, 20])
    for keyed in (rows.set_index("item_id")["rating"], pd.Series({3: 5, 9: 4})):
        with pytest.raises(KonomiError, match="to_dict"):
            model.recommend(history=keyed)
    assert model.recommend(history=rows["item_id"]).equals(model.recommend(history=[3, 9]))


def test_a_repeat_with_no_other_reason_says_that_it_is_one():
    rows = pl.DataFrame({"user": [1, 1, 2, 2], "item": ["a", "a", "a", "b"]})
    model = konomi.train(rows, "popular", repeats=True, trials=0)
    assert model.recommend(history=["a"], explain=True)["reason"].to_list() == ["you had this before", None]


def test_no_users_get_no_lists_from_neighbours():
    assert konomi.train(log(), "user-knn:input=liked").recommend(users=[]).is_empty()


def test_unknown_users_from_a_float_column_come_back_as_integers():
    assert trained("popular").recommend([1.0, 999.0, np.nan], k=1)["user_id"].to_list() == [1, 999, None]
    assert trained("ease").recommend("1.0").equals(trained("ease").recommend(1))


def test_a_series_of_ratings_or_counts_is_not_taken_for_ids():
    for given in pd.Series({5: 4, 7: 3}, name="rating"), pd.Series([1, 1, 2], name="user_id").value_counts():
        with pytest.raises(KonomiError, match="ids in its index"):
            trained("ease").recommend(given)


def test_predict_gives_the_other_columns_back_as_they_were():
    when = pd.to_datetime(["2024-01-01 09:00"]).tz_localize("Asia/Tokyo")
    found = trained("bias").predict(pd.DataFrame({"user_id": [1], "item_id": [2], "timestamp": when, "row": [7]}))
    assert found.columns == ["user_id", "item_id", "timestamp", "row", "rating"]
    assert found["timestamp"][0].isoformat() == "2024-01-01T09:00:00+09:00"


def test_an_order_that_is_the_same_for_everyone_gets_no_personal_reason():
    assert trained("bias").recommend(1, explain=True)["basis"].is_null().all()


def test_an_id_in_the_wrong_case_is_suggested():
    with pytest.raises(KonomiError, match="Did you mean '85123A'"):
        konomi.train({"user": [1, 1], "item": ["85123A", "B"], "name": ["Heart", "Pen"]}, "popular").similar("85123a")
