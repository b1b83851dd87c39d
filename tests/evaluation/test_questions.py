"""Each question beside a naive loop over `recommend`, and which question a log is asked by default."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import made_up
import numpy as np
import polars as pl
import pytest
from made_up import figures, positions, shelves, shop, visits
from polars import col

import konomi
from konomi import KonomiError
from konomi.evaluation import questions
from konomi.evaluation.cache import SplitCache, SplitKey, ValidationKey
from konomi.evaluation.dataset import Dataset
from konomi.evaluation.splits import Split
from konomi.evaluation.systems import Fitted

NEXT, KNN = "next-item:recency=2", "item-knn:k=10,input=presence"
RATINGS = made_up.table(konomi.generate(80, 60, 1500))
ROW, SEVERAL = pl.int_range(pl.len()), (pl.len() > 1).over("user_id")
CUT = 1_600_000_000 + 7200 * 440 + 60  # within a visit
CUT_DATE = f"time:{np.datetime64(CUT, 's')}"


class Case(NamedTuple):
    table: pl.DataFrame
    held: Any  # the test rows, as an expression
    spec: str
    asked: dict
    reading: dict = {}  # noqa: RUF012

    def load(self, table=None):
        return konomi.load(self.table if table is None else table, **self.reading)

    @property
    def clock(self):
        return self.reading.get("order_column", "timestamp")


def last_row(clock):
    return (ROW.over("user_id", order_by=clock) == pl.len().over("user_id") - 1) & SEVERAL


def last_basket(basket, clock):
    return (col(basket) == col(basket).sort_by(clock).last().over("user_id")) & (col(basket).n_unique() > 1).over(
        "user_id"
    )


def new_items(seed):
    log = konomi.load(shop(), items=shelves())
    return col("item_id").is_in(log.item_ids.gather(log.items[Split("new-items", 0.2).held(log, seed)]).to_list())


# Train cuts its validation with the next seed, which only matters where the split is drawn.
SEED = 1
SLOW_ORDERS = shop().with_columns(col("timestamp") + ROW.over("order"))  # a second between the rows of one order
ORDERED = {"order_column": "position"}
CASES = {
    "next item": Case(RATINGS, last_row("timestamp"), KNN, {"split": "leave-one-out"}),
    "next item, equal times": Case(shop(), last_row("timestamp"), KNN, {"split": "leave-one-out", "repeats": False}),
    "next item, by position": Case(
        positions(visits()), last_row("position"), NEXT, {"split": "leave-one-out", "repeats": True}, ORDERED
    ),
    "next basket": Case(
        shop(),
        last_basket("timestamp", "timestamp"),
        "buy-again:half_life=30",
        {"split": "last-basket", "repeats": True},
    ),
    "next basket, new items only": Case(
        shop(), last_basket("timestamp", "timestamp"), KNN, {"split": "last-basket", "repeats": False}
    ),
    "next basket, by position": Case(
        positions(shop()), last_basket("position", "position"), KNN, {"split": "last-basket", "repeats": True}, ORDERED
    ),
    "next basket, by session": Case(
        SLOW_ORDERS,
        last_basket("order", "timestamp"),
        KNN,
        {"split": "last-basket", "repeats": True},
        {"session_column": "order"},
    ),
    "next click": Case(visits(), col("timestamp") >= CUT, NEXT, {"split": CUT_DATE, "replay": True, "repeats": True}),
    "next click, new items only": Case(
        visits(), col("timestamp") >= CUT, "ials:factors=8", {"split": CUT_DATE, "replay": True, "repeats": False}
    ),
    "next click, in baskets": Case(
        shop(), col("timestamp") >= 1_615_507_200, NEXT, {"split": "time:2021-03-12", "replay": True, "repeats": True}
    ),
    "new items": Case(
        shop(), new_items(SEED), "content:recency=5", {"split": "new-items:0.2", "repeats": False}, {"items": shelves()}
    ),
}
every_case = pytest.mark.parametrize("name", CASES)


def ndcg(listed, relevant):
    gains = 1 / np.log2(np.arange(2, 12))
    return (
        sum(gain for gain, item in zip(gains, listed, strict=False) if item in relevant) / gains[: len(relevant)].sum()
    )


def naive_scores(case, train, test, seed):
    """A row per query: user_id, whether they had any history, and nDCG@10."""
    repeats, scores = case.asked.get("repeats", False), []
    model = konomi.train(case.load(train), case.spec, repeats=repeats, seed=seed)
    only = test["item_id"].unique().to_list() if "new-items" in case.asked.get("split", "") else None
    for (user,), theirs in test.group_by("user_id", maintain_order=True):
        had = set(train.filter(user_id=user)["item_id"])
        if not case.asked.get("replay"):
            if relevant := set(theirs["item_id"]) - (set() if repeats else had):
                scores.append((user, bool(had), ndcg(model.recommend([user], only=only)["item_id"], relevant)))
            continue
        events = theirs.select("item_id", timestamp=case.clock).to_dicts()
        for event in events:
            before = [each for each in events if each["timestamp"] < event["timestamp"]]
            seen = had | {each["item_id"] for each in before}
            if seen and (repeats or event["item_id"] not in seen):
                scores.append(
                    (user, True, ndcg(model.recommend([user], history=before)["item_id"], {event["item_id"]}))
                )
    return pl.DataFrame(scores, ["user_id", "warm", "ndcg"], orient="row")


@functools.cache
def expected(name, seed=SEED):
    case = CASES[name]
    scores = naive_scores(case, case.table.filter(~case.held), case.table.filter(case.held), seed)
    assert len(scores) > 30 and scores["ndcg"].mean() > 0.05
    return scores


@every_case
def test_compare_agrees_with_a_loop_over_recommend(name):
    case = CASES[name]
    result = konomi.compare(case.load(), [case.spec], seed=SEED, **case.asked)
    found = dict(result.user_scores.filter(model=case.spec).drop_nulls("ndcg@10")["user_id", "ndcg@10"].rows())
    assert found == pytest.approx(dict(expected(name).group_by("user_id").agg(col("ndcg").mean()).rows()), abs=1e-6)
    assert figures(result)[case.spec] == pytest.approx(expected(name)["ndcg"].mean())


@every_case
def test_a_study_of_all_rows_agrees_with_a_loop_over_recommend(name):
    case = CASES[name]
    if case.spec.startswith("ials"):  # a study gives the models seeds of its own
        case, name = CASES["next click"], "next click"
    study = konomi.study(case.load(), [case.spec], vary="share=0.5,1", samples=1, seed=SEED, **case.asked)
    whole = study.table.filter(model=case.spec, x=1)["value"].item()
    assert whole == pytest.approx(expected(name).filter("warm")["ndcg"].mean())


@every_case
def test_the_validation_in_train_agrees_with_a_loop_over_recommend(name):
    case = CASES[name]
    found = konomi.train(case.load(), case.spec, seed=SEED - 1, **case.asked).info["validation"]
    assert (found["split"], found.get("replay")) == (case.asked["split"], case.asked.get("replay"))
    assert found["value"] == pytest.approx(expected(name, SEED - 1).filter("warm")["ndcg"].mean())


@pytest.mark.parametrize("name", ["next basket", "next basket, by position", "next click", "new items"])
def test_given_rows_are_asked_the_question_that_they_resemble(name):
    case, mean = CASES[name], expected(name)["ndcg"].mean()
    train, held = case.load(case.table.filter(~case.held)), case.table.filter(case.held)
    asked = {"repeats": case.asked["repeats"], "seed": SEED}
    held = konomi.load(held, order_column=case.reading.get("order_column"))
    result = konomi.compare(train, [case.spec], test=held, **asked)
    assert result.cohorts[0].question.kind == Split.parse(case.asked["split"]).kind
    assert figures(result)[case.spec] == pytest.approx(mean)
    model = konomi.train(train, case.spec, validation=held, **asked)
    assert model.info["validation"]["split"] == "given"
    assert model.info["validation"]["value"] == pytest.approx(expected(name).filter("warm")["ndcg"].mean())
    assert model.info["rows"] == case.table.n_unique(["user_id", "item_id"])


def test_in_a_given_test_set_only_liked_ratings_count_even_if_each_user_has_one():
    held = last_row("timestamp")
    result = konomi.compare(RATINGS.filter(~held), [KNN], test=RATINGS.filter(held))
    assert result.cohorts[0].accounts["tested_users"] == len(RATINGS.filter(held, col("rating") >= 4))


def test_ratings_of_users_never_seen_can_be_estimated():
    held = col("user_id") > 60
    assert (
        figures(konomi.compare(RATINGS.filter(~held), ["top-rated"], test=RATINGS.filter(held), metric="rmse"), "rmse")[
            "bias"
        ]
        > 0
    )


class Spy(made_up.Power):
    """Notes the times of the rows that it is fitted to."""

    def fit(self, train, context):
        FITS.append(set((train.events.times // 10**6).tolist()))
        return super().fit(train, context)


FITS = []


@pytest.mark.parametrize("run", [konomi.compare, functools.partial(konomi.study, vary="share=0.5,1", samples=1)])
def test_given_validation_rows_tune_and_then_train_and_test_rows_do_neither(run):
    table = RATINGS.with_columns(timestamp=1_600_000_000 + 3600 * ROW.shuffle(0))
    train, validation, test = (
        table.sort("timestamp")[rows] for rows in (slice(900), slice(900, 1200), slice(1200, None))
    )
    FITS.clear()
    run(train, [Spy], validation=validation, test=test, trials=3)
    assert set(train["timestamp"]) in FITS[:-1]
    assert all(each <= set(train["timestamp"]) for each in FITS[:3])
    assert FITS[-1] == {*train["timestamp"], *validation["timestamp"]}
    assert not any(each & set(test["timestamp"]) for each in FITS)


def test_tags_on_test_pairs_do_not_reach_tuning_on_given_rows():
    log = konomi.generate(50, 30, 900)
    log = replace(log, tags=pl.DataFrame({"user": log.users, "item": log.items, "tag": "seen", "time": log.times}))
    train, validation, test = (log.take(np.arange(900) % 3 == part) for part in range(3))
    key = SplitKey(0, Split("random", 0.2))
    tags = SplitCache(Dataset.of(train, validation, test)).fold(ValidationKey(0, key.question, key)).log.tags
    assert len(tags) <= len(train)


@pytest.mark.parametrize("spec", [NEXT, "ease:recency=3", "ials:factors=8", "buy-again", "user-knn"])
def test_under_replay_changing_later_events_changes_no_earlier_list(spec):
    def lists(table):
        cache = SplitCache(Dataset.of(konomi.load(table), repeats=True))
        fold = cache.fold(SplitKey(0, Split.parse("time:2021-02-01", replay=True)))
        system = Fitted(made_up.fit(konomi.models.parse(spec), fold.train))
        found = system.ranker.lists(fold.queries, np.arange(len(fold.owners)), 10)
        return np.hstack([found.items, found.scores]), fold.times // 10**6

    table = shop()
    moment = table.filter(col("timestamp") > 1_614_500_000)["timestamp"].min()
    changed = table.with_columns(
        item_id=pl.when(col("timestamp") >= moment).then(59 - col("item_id")).otherwise("item_id")
    )
    (before, times), (after, _) = lists(table), lists(changed)
    np.testing.assert_array_equal(before[times <= moment], after[times <= moment])
    assert (before[times > moment] != after[times > moment]).any()


def returning_customers():
    rng = np.random.default_rng(0)
    return made_up.table(made_up.log(*rng.integers(900, size=(2, 20_000)), seconds=600 * np.arange(20_000)))


@pytest.mark.parametrize(
    ("table", "reading", "split", "replay", "why"),
    [
        (shop(), {}, "last-basket", False, "holds baskets, of 3."),
        (positions(shop()), ORDERED, "last-basket", False, "holds baskets"),
        (visits(), {}, "time:0.1", True, "anonymous sessions"),
        (visits().drop("timestamp"), {"order_column": "row"}, "time:0.1", True, "anonymous sessions"),
        (positions(visits()), ORDERED, "leave-one-out", False, "in order"),
        (returning_customers(), {}, "time:0.1", False, "have history"),
    ],
    ids=["baskets", "numbered baskets", "visits", "visits in file order", "sequences", "customers"],
)
def test_auto_sees_a_log_for_what_it_is_and_says_so(table, reading, split, replay, why):
    [cohort] = konomi.compare(konomi.load(table, **reading), ["popular"]).cohorts
    assert (cohort.split, cohort.question.replay) == (split, replay)
    assert why in " ".join(cohort.protocol)
    assert "order_column" not in reading or not any("days" in each for each in cohort.protocol)


def test_anonymous_visitors_tell_the_models_apart():
    table = visits().select("item_id", "timestamp", visit="user_id", user_id=pl.lit(None, pl.String))
    result = konomi.compare(konomi.load(table, session_column="visit"), ["next-item", "trending"], trials=0)
    assert result.cohorts[0].verdict.pick == "next-item"
    assert result.cohorts[0].accounts["cold_users"] == 0


@pytest.mark.parametrize(
    "question",
    [Split.parse(each) for each in ("leave-one-out", "last-basket", "new-items:0.3")]
    + [Split("time", 0.2, replay=True)],
    ids=str,
)
def test_tuning_asks_the_question_of_the_test(question):
    assert next(questions.validations(question)) == question


@pytest.mark.parametrize(("table", "repeats"), [(shop(), True), (RATINGS, False), (returning_customers(), False)])
def test_repeats_follow_the_log(table, repeats):
    result = konomi.compare(table, ["popular"])
    assert result.settings["repeats"] == konomi.train(table, "popular").info["repeats"] == repeats
    assert ("--no-repeats" in " ".join(result.cohorts[0].protocol)) == repeats


def test_a_view_that_leads_to_a_purchase_is_no_repeat():
    viewed = returning_customers().with_columns(event=pl.lit("view"))
    bought = viewed.with_columns(col("timestamp") + 60, event=pl.lit("purchase"))
    assert not konomi.train(pl.concat([viewed, bought]), "popular").info["repeats"]


UNORDERED = visits().drop("timestamp")


@pytest.mark.parametrize(
    "run",
    [konomi.compare, functools.partial(konomi.study, vary="share"), functools.partial(konomi.train, model=KNN)],
    ids=["compare", "study", "train"],
)
@pytest.mark.parametrize(
    ("table", "reading", "asked", "message"),
    [
        (UNORDERED, {}, {"split": "leave-one-out"}, "needs the rows' order.* --order-column"),
        (UNORDERED, {}, {"split": "last-basket"}, "needs the rows' order.* --order-column"),
        (UNORDERED, {}, {"replay": True}, "needs the rows' order.* --order-column"),
        (visits(), {}, {"split": "last-basket"}, "needs baskets.* --session-column"),
        (
            shop().drop("order").with_columns(timestamp=col("timestamp").min().over("user_id")),
            {},
            {"split": "last-basket"},
            "No user has two baskets",
        ),
        (shop(), {}, {"split": "new-items:0.2"}, "no item names, descriptions or attributes.* --items"),
        (shop(), {}, {"split": "random:0.2", "replay": True}, "--replay goes through test events in order"),
        (positions(visits()), ORDERED, {"split": "time:0.1"}, "an order that all users share"),
        (UNORDERED, {"order_column": "row"}, {"split": "time:2024-01-01"}, "needs real times"),
        (RATINGS, {}, {"replay": True, "metric": "rmse"}, "--replay measures lists"),
        (visits().unique("user_id"), {}, {"split": "leave-one-out"}, "longest history has 1 row"),
        (visits().unique("user_id"), {}, {"replay": True}, "nothing to replay"),
    ],
)
def test_a_question_that_the_log_cannot_answer_says_what_is_missing(run, table, reading, asked, message):
    with pytest.raises(KonomiError, match=message):
        run(konomi.load(table, **reading), **asked)
