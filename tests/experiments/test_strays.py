"""No single row or user decides anything: each log here is tried clean, and with one piece of dirt."""

import functools

import made_up
import numpy as np
import polars as pl
import pytest
from made_up import figures
from polars import col
from shipped import SPECS, brief

import konomi

YEAR_2099, YEAR_1971 = 4_070_908_800, 31_536_000
MADE = konomi.generate(150, 60, 3000)


def drifting(table):
    """Lately a few items are all the fashion, so that what counts as recent matters."""
    lately = (col("timestamp") > col("timestamp").quantile(0.8)) & (pl.int_range(pl.len()) % 2 == 0)
    return table.with_columns(item_id=pl.when(lately).then(col("item_id") % 10 * 6).otherwise("item_id"))


CLEAN = {
    "ratings": made_up.table(MADE),
    "events": drifting(made_up.shop(200)).drop("order").with_columns(count=1.0 + pl.int_range(pl.len()) % 3),
    "visits": made_up.visits(),
}


def changed(column, value):
    def dirt(table, rng):
        row = pl.int_range(pl.len()) == rng.integers(len(table))
        return table.with_columns(pl.when(row).then(value).otherwise(column).cast(table[column].dtype).alias(column))

    return dirt


def rated(value):
    def dirt(table, rng):
        row = table.sample(1, seed=rng.integers(99)).with_columns(
            col("timestamp") + 1, rating=pl.lit(value, pl.Float32)
        )
        return pl.concat([table, row])

    return dirt


def busy(items):
    """One more user, with 50,000 rows on the last day."""

    def dirt(table, rng):
        times = table["timestamp"].max() - rng.integers(86_400, size=50_000)
        rows = table.sample(50_000, with_replacement=True, seed=0)
        return pl.concat([table, rows.with_columns(user_id=pl.lit(10**6, int), item_id=items, timestamp=times)])

    return dirt


DIRT = {
    "late time": changed("timestamp", YEAR_2099),
    "early time": changed("timestamp", YEAR_1971),
    "high rating": rated(10),
    "low rating": rated(-50),
    "count": changed("count", 1e9),
    "crawler": busy(np.arange(50_000) + 1),
    "repeats": busy(np.arange(50_000) % 3 + 1),
}
CASES = [
    (kind, dirt)
    for kind, own in [("ratings", ["high rating", "low rating"]), ("events", ["count"]), ("visits", [])]
    for dirt in [*own, "late time", "early time", "crawler", "repeats"]
]


@functools.cache
def log(kind, dirt=None):
    table = CLEAN[kind] if dirt is None else DIRT[dirt](CLEAN[kind], np.random.default_rng(len(dirt)))
    items = made_up.shelves().with_columns(col("item_id") + (kind == "ratings"))
    return konomi.load(table, items=items, kind="ratings" if kind == "ratings" else "events")


def lists(model, kind, dirt=None, seed=0):
    """Those of known users, of someone unknown, and of someone new with a history."""
    trained = konomi.train(log(kind, dirt), model, trials=0, seed=seed)
    tables = [trained.recommend(range(1, 101)), trained.recommend([-1]), trained.recommend(history=[3, 14, 15])]
    return [[set(each["item_id"]) for each in table.partition_by("user_id")] for table in tables]


def overlaps(one, other):
    """For each kind of list, the mean share of its items that both have."""
    shared = ([len(a & b) / len(a) for a, b in zip(*pair, strict=True)] for pair in zip(one, other, strict=True))
    return np.array([np.mean(each) for each in shared])


def suited():
    """Each model on the kinds of log that it takes. A heavy one is only tried on one."""
    for name in SPECS:
        kinds = [kind for kind in ("events", "ratings") if not brief(name).unsuited(training(kind))]
        yield from (
            pytest.param(brief(name), kind, id=f"{name}-{kind}") for kind in kinds[: 2 - (brief(name).cost == "heavy")]
        )


@functools.cache
def training(kind):
    return made_up.training(log(kind), repeats=kind == "events")


@pytest.mark.parametrize(("model", "kind"), [*suited(), ("auto", "ratings"), ("auto", "events")])
def test_dirt_leaves_the_lists_nearly_as_they_were(model, kind):
    clean, least = lists(model, kind), np.array([0.9, 0.8, 0.8])
    found = {dirt: overlaps(clean, lists(model, kind, dirt)) for each, dirt in CASES if each == kind}
    if any((each < least).any() for each in found.values()):  # any change to its rows gives a sampler other draws
        least = np.minimum(least, overlaps(clean, lists(model, kind, seed=1)) - 0.1)
    assert not {dirt: each for dirt, each in found.items() if (each < least).any()}


@functools.cache
def compared(kind, dirt=None):
    return konomi.compare(log(kind, dirt), ["trending", "ease", "next-item"], trials=0)


@pytest.mark.parametrize(("kind", "dirt"), CASES)
def test_dirt_leaves_the_question_and_the_verdict_as_they_were(kind, dirt):
    clean, dirty = compared(kind), compared(kind, dirt)
    assert dirty.cohorts[0].question == clean.cohorts[0].question
    assert (dirty.best, dirty.best.options) == (clean.best, clean.best.options)
    assert figures(dirty) == pytest.approx(figures(clean), abs=0.015)
    assert dirty.data["scale"] == clean.data["scale"] or dirt == "count"


@pytest.mark.parametrize("dirt", ["late time", "early time", "crawler"])
def test_dirt_leaves_the_ranges_of_tuning_as_they_were(dirt):
    clean, dirty = (konomi.train(log("events", each), "trending", trials=4).info["settings"] for each in (None, dirt))
    assert dirty["half_life"] == pytest.approx(clean["half_life"], rel=0.05)


@pytest.mark.parametrize(
    ("kind", "dirt", "words"),
    [
        ("events", "late time", "1 row dated far from all others"),
        ("events", "early time", "1 row dated far from all others"),
        ("ratings", "high rating", "off the usual scale of 1 to 5"),
        ("events", "count", "1 count of up to 1,000,000,000, far above all others, is taken as 3"),
        ("events", "crawler", "1 user with 50,000 rows"),
        ("visits", "repeats", "1 user with 50,000 rows"),
    ],
)
def test_dirt_is_counted_and_named(kind, dirt, words):
    assert words in str(compared(kind, dirt).to_dict())


def test_a_crawler_costs_nothing_and_keeps_their_history():
    model = konomi.train(log("events", "crawler"), "ease:l2=50", repeats=False)
    assert model.info["items"] == 60
    assert set(model.recommend([10**6])["item_id"]) == {0}  # the only item that they did not visit


@pytest.mark.parametrize("kind", ["ratings", "events"])
def test_one_other_time_puts_no_order_into_a_log_that_has_none(kind):
    table = CLEAN[kind].with_columns(timestamp=pl.lit(1_600_000_000, int))
    dirty = konomi.load(DIRT["late time"](table, np.random.default_rng(0)), kind=kind)
    assert konomi.compare(dirty, ["popular"]).cohorts[0].split == "random:0.2"


def test_one_stray_position_does_not_hide_that_each_history_is_numbered_afresh():
    dirty = changed("position", 0)(made_up.positions(made_up.visits()), np.random.default_rng(0))
    assert konomi.compare(konomi.load(dirty, order_column="position"), ["popular"]).cohorts[0].split == "leave-one-out"


def test_a_stray_time_in_a_given_test_set_leaves_the_question_as_it_was():
    rows = CLEAN["ratings"].sort("timestamp")
    rows = rows.with_columns(col("user_id").shuffle(0))
    test = DIRT["early time"](rows[2400:], np.random.default_rng(0))
    assert konomi.compare(rows[:2400], ["popular"], test=test).cohorts[0].question.kind == "time"
