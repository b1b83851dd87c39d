from collections import Counter
from datetime import date

import numpy as np
import polars as pl
import pytest
import shop
from hypothesis import given
from made_up import cells, rngs, sparse
from shop import listed, model

import konomi
from konomi import KonomiError
from konomi.evaluation import metrics
from konomi.kernels import arrange
from konomi.kernels.csr import Csr
from konomi.kernels.topk import Top
from konomi.recommender import arranging, traits

ITEMS = shop.items()
SURFACES = {
    "user": lambda **rules: model().recommend("u1", **rules),
    "stranger": lambda **rules: model().recommend("nobody", **rules),
    "cart": lambda **rules: model().recommend("u1", cart=["torch"], **rules),
    "reorders": lambda **rules: model().recommend("u1", repeats="only", **rules),
    "similar": lambda **rules: model().similar("torch", **rules),
    "together": lambda **rules: model().similar("torch", by="together", **rules),
    "attributes": lambda **rules: model().similar("torch", by="attributes", **rules),
}
every_surface = pytest.mark.parametrize("surface", SURFACES.values(), ids=SURFACES)


def bags(table):
    return sum(item.startswith("lunch-bag") for item in listed(table))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"price": {"lt": 3}}, pl.col("price") < 3),
        ({"price": {"ge": "3", "le": 5.5, "ne": [4, 5]}}, pl.col("price").is_in([3.0, 3.5, 4.5, 5.5])),
        ({"since": {"gt": "2024-02-10"}}, pl.col("since") > date(2024, 2, 10)),
        ({"since": {"le": "2024-01-03T09:00:00+09:00"}}, pl.col("since") <= date(2024, 1, 3)),
        ({"since": date(2024, 1, 5)}, pl.col("since") == date(2024, 1, 5)),
        ({"brand": {"ne": "ACME"}}, pl.col("brand").ne_missing("Acme")),
        (
            {"tags": {"ne": "garden"}, "brand": "elm"},
            ~pl.col("tags").list.contains("garden") & (pl.col("brand") == "Elm"),
        ),
    ],
    ids=str,
)
def test_where_compares_numbers_dates_and_categories(where, expected):
    assert set(listed(model().recommend("u1", 100, where=where))) == set(listed(ITEMS.filter(expected))) != set()


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"brand": ["Elm", "Cobolt"]}, "No item has brand 'Cobolt'. Did you mean 'Cobalt'?"),
        ({"tags": {"ne": "zzz"}}, "The commonest are 'garden'"),
        ({"price": 99}, "run from 0.5 to 23"),
    ],
)
def test_a_value_that_matches_nothing_is_pointed_out(where, words, capsys):
    model().recommend("u1", where=where)
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"where": {"price": {"lte": 3}}}, "Did you mean l[te]"),
        ({"where": {"brand": {"lt": "C"}}}, "holds text"),
        ({"where": {"since": {"lt": 2024}}}, "holds dates"),
        ({"where": {"price": {"lt": [1, 2]}}}, "one value"),
        ({"where": {"price": {"lt": float("nan")}}}, "holds numbers"),
        ({"max_per": {"brands": 1}}, "Did you mean brand"),
        ({"max_per": {"brand": 0}}, "1 or more"),
        ({"max_per": 2}, "maps attributes"),
        ({"diversity": 1.5}, "from 0 to 1"),
        ({"exclude": pl.DataFrame({"a": [1], "b": [2]})}, "no item column"),
        ({"exclude": [{"user": "u1", "item_id": "milk"}]}, "holds an item_id"),
        ({"dversity": 1}, "Did you mean diversity"),
    ],
    ids=str,
)
@pytest.mark.parametrize("surface", ["user", "similar"])
def test_a_mistaken_rule_names_its_cause(surface, rules, words):
    with pytest.raises(KonomiError, match=words):
        SURFACES[surface](**rules)


@every_surface
def test_filters_come_before_the_top_k_on_every_surface(surface):
    whole = listed(surface(k=100, diversity=0))
    passing = set(listed(ITEMS.filter(pl.col("price") > 2))) & set(whole[1:]) - {whole[2]}
    found = surface(k=3, only=whole[1:], exclude=[whole[2]], where={"price": {"gt": 2}}, diversity=0)
    assert listed(found) == [item for item in whole if item in passing][:3] != []


@every_surface
def test_caps_take_the_best_items_that_they_allow(surface):
    described, used, expected = {row["item_id"]: row for row in ITEMS.to_dicts()}, Counter(), []
    for item in listed(surface(k=100, diversity=0)):
        caps = {described[item]["brand"]: 1} | dict.fromkeys(described[item]["tags"], 3)
        if all(value is None or used[value] < most for value, most in caps.items()):
            used.update(list(caps))
            expected.append(item)
    assert listed(surface(k=6, max_per={"brand": 1, "tags": 3}, diversity=0)) == expected[:6]


def test_a_cap_reaches_as_far_down_the_catalogue_as_it_must(monkeypatch):
    monkeypatch.setattr(arranging, "_CANDIDATES_AT_ONCE", 500)
    items = pl.DataFrame({"item_id": range(400), "brand": ["big"] * 397 + ["a", "b", "c"]})
    rows = pl.DataFrame({"user_id": [1] * 400 + [2] * 397 + [3], "item_id": [*range(400), *range(397), 0]})
    popular = konomi.train(konomi.load(rows, items=items), "popular", repeats=True)
    assert listed(popular.recommend(k=9, max_per={"brand": 2})) == [0, 1, 397, 398, 399] * 3


@pytest.mark.parametrize("form", [lambda table: table, pl.DataFrame.to_pandas, pl.DataFrame.to_dicts])
def test_exclusions_hold_for_their_own_user_known_or_not(form):
    users = ["u1", "u2", "nobody"]
    before = {user: listed(model().recommend(user, 30, diversity=0)) for user in users}
    pairs = [("u1", before["u1"][0]), ("nobody", before["nobody"][1]), (None, before["u2"][3]), ("u9", "soap")]
    table = pl.DataFrame(pairs, ["user_id", "item_id"], orient="row")
    after = model().recommend(users, 5, exclude=form(table), diversity=0)
    for user in users:
        gone = {item for owner, item in pairs if owner in (user, None)}
        assert listed(after.filter(user_id=user)) == [item for item in before[user] if item not in gone][:5]
    assert listed(model().recommend("u1", exclude=table[:1].drop("user_id"))).count(pairs[0][1]) == 0
    assert model().recommend("u1", exclude=table[:0]).equals(model().recommend("u1"))


def test_remembered_filters_are_not_changed_by_other_rules():
    only, where = listed(ITEMS) * 2, {"price": {"gt": 0}}
    for rules in ({"only": only}, {"where": where}):
        model().recommend(cart=["milk"], exclude=["soap"], **rules)
        assert model().recommend("u1", 100, **rules).height == ITEMS.height


def test_by_default_no_list_is_mostly_one_product():
    few = {"only": listed(ITEMS[:8]) + shop.OTHERS}
    plain, varied = (model("popular").recommend("u1", **few, diversity=each) for each in (0, None))
    assert (bags(plain), bags(varied), varied.height) == (8, 4, 10)
    assert varied["score"].is_sorted(descending=True) and "named alike" in model("popular").info["variety"]
    assert model("popular").recommend("u1", 20, **few).head(10).equals(varied)


def test_near_duplicates_still_fill_a_list_that_has_nothing_else():
    assert bags(model().recommend("u1", only=listed(ITEMS[:9]))) == 8


def test_ratings_and_logs_without_names_keep_their_plain_lists():
    rated = konomi.load(shop.orders().with_columns(rating=pl.int_range(pl.len()) % 5 + 1), items=ITEMS)
    for log in (rated, konomi.load(shop.orders(), items=ITEMS.drop("name"))):
        trained = konomi.train(log, "popular", repeats=True)
        assert "variety" not in trained.info and trained.recommend().equals(trained.recommend(diversity=0))


def test_near_duplicates_stay_where_users_take_whole_families():
    series = [f"{name} episode {number}" for name in ["amber coast", "night shift", "old mill"] for number in range(20)]
    random = np.random.default_rng(0)
    rows = [
        (user, user % 3 * 20 + at, user + 1e9 + 9e4 * step)
        for user in range(200)
        for step, at in enumerate(random.permutation(20)[:8])
    ]
    log = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    log = konomi.load(log, items=pl.DataFrame({"item_id": range(60), "name": series}))
    assert "variety" not in konomi.train(log, "popular").info


@pytest.mark.parametrize(
    "names",
    [
        ["Kaffeebecher, türkis", "KAFFEEBECHER rot", "Tischlampe aus Messing"],
        ["ランチバッグ赤", "ﾗﾝﾁﾊﾞｯｸﾞ青", "ステンレス水筒"],
        ["不锈钢保温杯红色", "不锈钢保温杯蓝色", "儿童雨伞红色"],
        ["Сумка для обеда красная", "сумка для обеда синяя", "Чехол для телефона кожаный чёрный"],
    ],
)
def test_names_are_alike_in_any_script(names):
    words = traits.of_names(pl.Series([*names, None, *shop.OTHERS])).scipy().toarray()
    assert words[0] @ words[1] >= arrange.SAME_FAMILY > words[0] @ words[2] and not words[3].any()


def test_a_word_that_all_names_have_makes_none_alike():
    words = traits.of_names(pl.Series([f"Item {number}" for number in range(30)])).scipy().toarray()
    assert np.allclose(words @ words.T, np.eye(30))


def test_compare_measures_the_lists_that_train_ships_and_their_diversity():
    cut, orders = shop.START.replace(month=2, day=17), shop.orders()
    earlier, later = (
        konomi.load(orders.filter(pl.col("timestamp") < cut), items=ITEMS),
        orders.filter(pl.col("timestamp") >= cut),
    )
    trained, wanted, found = (
        konomi.train(earlier, "popular", repeats=True),
        set(later.select("user_id", "item_id").rows()),
        [],
    )
    for rules in [
        {"diversity": 0},
        {},
        {"diversity": 0.8},
        {"max_per": {"brand": 1}, "exclude": later[:200].drop("timestamp")},
    ]:
        table = konomi.compare(earlier, ["popular"], test=later, repeats=True, **rules).table
        values = dict(table.select("metric", "value").rows())
        served = trained.recommend(later["user_id"].unique(), **rules)
        hits = len(wanted & set(served.select("user_id", "item_id").rows()))
        assert values["precision@10"] == pytest.approx(hits / 10 / later["user_id"].n_unique())
        found.append(values["diversity@10"])
    assert 0 < found[0] < found[1] < found[2] < 1


def unit(matrix):
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)


def arranged_naively(items, scores, own, labels, names, likes, weight, k):
    picks = []
    while len(picks) < k:
        taken, page = items[picks], items[picks[len(picks) // 10 * 10 :]]
        full = (labels[taken] > 0).sum(axis=0) >= labels
        free = [at for at, item in enumerate(items) if at not in picks and not (full[item] & (labels[item] > 0)).any()]
        if not (free := [at for at in free if at < own] or free):
            break
        part = scores[:own] if free[0] < own else scores[own:]

        def roomy(at, page=page):
            together = names[[*page, items[at]]]
            alike = together @ together.T >= 1 / 3
            return (alike.sum(axis=1)[alike[-1]] <= 4).all()

        def worth(at, part=part, taken=taken):
            merit = (scores[at] - part[-1]) / max(part[0] - part[-1], 1e-30)
            return (1 - weight) * merit - weight * (likes[taken] @ likes[items[at]]).max(initial=0)

        picks.append(max(filter(roomy, free), key=worth, default=free[0]))
    return picks


@given(rngs)
def test_arranging_equals_its_naive_twin(rng):
    size, k, weight = 40, int(rng.integers(1, 26)), float(rng.choice([0, 0.3, 0.9]))
    labels = (cells(rng, size, 6, 0.2) > 0) * rng.integers(1, 6, 6).astype(np.float32)
    names = unit(np.eye(3)[rng.integers(3, size=size)] + (cells(rng, size, 3) > 4) * 1.3).astype(np.float32)
    likes = unit(cells(rng, size, 9) * rng.random((size, 9))).astype(np.float32)
    items = np.array([rng.permutation(size) for _ in range(3)], np.int32)
    scores, own = -np.sort(-rng.random((3, size), np.float32)), rng.integers(0, size + 1, 3).astype(np.int32)
    limits = arrange.Limits(sparse(labels), sparse(names), sparse(likes), weight)
    lists, kept, _ = arrange.arrange(Top(items, scores, np.full(3, size, np.int32)), own, limits, k)
    for row in range(3):
        picks = arranged_naively(items[row], scores[row].astype(float), own[row], labels, names, likes, weight, k)
        assert lists.columns[row, : lists.lengths[row]].tolist() == items[row, picks].tolist()
        assert kept[row] == sum(at < own[row] for at in picks)


@given(rngs)
def test_the_diversity_of_a_list_is_the_mean_distance_of_its_pairs(rng):
    likes, lists = unit(cells(rng, 12, 7)), np.array([rng.permutation(13)[:5] for _ in range(4)])
    lists[0, 3:], lists[1, 1:] = -1, -1
    wide, expected = np.vstack([likes, np.zeros(7)]), []
    for items in lists:
        vectors = wide[items[items >= 0]]
        pairs = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        expected.append(1 - pairs.mean() if len(pairs) else 0)
    assert metrics.diversity(lists, sparse(likes)) == pytest.approx(expected, abs=1e-6)
    assert metrics.diversity(lists[:0], Csr.empty(0)).size == 0
