"""Test rows reach nothing but the scores: on noise, no way of reading or filtering a log makes a winner."""

import numpy as np
import polars as pl
import pytest
from made_up import Power

import konomi
from konomi.models.scorers.plain import Chart

SEEDS = 6


class Rarest(Power):
    """Exploits a filter that counted test rows: an item that is short of training rows must then have some."""

    def fit(self, train, context):
        return Chart(-train.counts.astype(np.float32))


def noise(seed):
    """600 users with 10 rows each, of items drawn evenly from 1,800."""
    rng = np.random.default_rng(seed)
    items = rng.integers(1800, size=6000)
    columns = {"user_id": np.repeat(np.arange(600), 10), "item_id": items}
    return pl.DataFrame(columns | {"timestamp": 1_600_000_000 + rng.integers(10**7, size=6000)})


def named(table):
    return table.with_columns(name=pl.format("the thing called {}", "item_id"))


@pytest.mark.parametrize(
    ("reading", "asked", "form"),
    [
        ({"min_item_rows": 5}, {}, None),
        ({"min_item_rows": 3, "min_user_rows": 3}, {"split": "time:0.2"}, None),
        ({"min_item_rows": 5}, {"split": "random:0.3"}, None),
        ({"min_item_rows": 5}, {"replay": True}, None),
        ({"min_item_rows": 4}, {"cohorts": ["active:500"]}, None),
        ({"name_column": "name"}, {}, named),
        ({"order_column": "row"}, {}, lambda table: table.drop("timestamp")),
    ],
    ids=lambda each: str(each) if isinstance(each, dict) else "",
)
def test_on_noise_no_option_makes_a_winner(reading, asked, form):
    picks, leads = [], []
    for seed in range(SEEDS):
        log = konomi.load(form(noise(seed)) if form else noise(seed), **reading)
        result = konomi.compare(log, [Rarest(min_item_count=0)], metric="recall@100", **asked)
        picks.append(result.cohorts[0].verdict.pick)
        popular, rarest = result.table.filter(metric="recall@100")["value"]
        leads.append(rarest - popular)
    assert picks.count("popular") >= SEEDS - 1
    assert np.mean(leads) <= 4 * np.std(leads, ddof=1) / np.sqrt(SEEDS)


def test_a_filter_that_counted_test_rows_would_be_noticed():
    leaky = noise(0).filter((pl.len() >= 5).over("item_id"))
    assert konomi.compare(leaky, [Rarest], metric="recall@100", trials=0).cohorts[0].verdict.pick == "rarest"


def test_filters_count_training_rows_only_and_take_no_test_row_away():
    plain, filtered = (
        konomi.compare(konomi.load(noise(0), **reading), ["popular"], split="time:0.2").cohorts[0].accounts
        for reading in ({}, {"min_item_rows": 5})
    )
    train = noise(0).sort("timestamp")[:4800]
    assert filtered["training_rows_filtered"] == len(train.filter((pl.len() < 5).over("item_id")))
    assert filtered["test_rows"] >= plain["test_rows"]
