import json
import tracemalloc
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from made_up import Greedy, Power, figures, runs
from polars.testing import assert_frame_equal

import konomi
from konomi import KonomiError
from konomi.evaluation.splits import Split

LOG = konomi.generate(300, 100, 7000)
EVENTS = konomi.generate(300, 100, 7000, kind="events")


class Broken(Power):
    def fit(self, train, context):
        raise ValueError("a slip")


class Interrupting(Power):
    def fit(self, train, context):
        raise KeyboardInterrupt


def test_the_default_line_up_finds_the_planted_tastes_and_its_best_can_be_trained():
    result = konomi.compare(LOG, trials=0)
    assert {"popular", "trending", "ease", "next-item", "blend"} <= set(runs(result))
    assert not any(run.problem for run in runs(result).values())
    assert result.cohorts[0].verdict.beats_baseline
    assert result.table.columns == ["cohort", "model", "metric", "value", "low", "high"]
    assert result.table.select(pl.col("value").is_between("low", "high").all()).item()
    assert konomi.train(LOG, result.best).spec == result.best
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] == result.verdict


def test_on_pure_noise_nothing_beats_popular():
    rng = np.random.default_rng(0)
    items = rng.choice(80, 7000, p=(odds := 1 / np.arange(5, 85)) / odds.sum())
    noise = made_up.log(rng.integers(400, size=7000), items, seconds=rng.integers(10**7, size=7000))
    result = konomi.compare(noise, trials=4)
    assert result.verdict.startswith("Nothing beats popular")
    assert result.best == "popular"


def test_file_order_is_no_signal_where_times_are_equal():
    """Every user's rows come in the same cyclic order, which would tell what is last if it were read as time."""
    rng = np.random.default_rng(0)
    items = np.concatenate([np.roll(np.sort(rng.choice(40, 20, False)), rng.integers(20)) for _ in range(300)])
    users = np.repeat(np.arange(300), 20)
    log = made_up.log(users, items, np.where(np.arange(6000), 5, 1), seconds=users * 1000)
    result = konomi.compare(log, ["next-item", "ease:recency=2"], split="last:1", trials=0)
    assert result.verdict.startswith("Nothing beats popular")


def test_under_replay_the_interval_is_as_wide_as_the_users_make_it():
    """Each visitor clicks one item 40 times, and half pick a favourite. So there are 60 facts here, not 2,340."""
    users, times = np.repeat(np.arange(600), 40), np.arange(24_000)
    log = made_up.log(users, np.where(users % 2, users % 10 + 100, users % 50), seconds=times)
    result = konomi.compare(log, ["popular"], split="time:0.1", replay=True, metric="hit@5")
    value, low, high = result.table.filter(metric="hit@5")["value", "low", "high"].row(0)
    assert (value, high - low) == pytest.approx((0.5, 2 * 1.96 * 0.5 / 60**0.5), abs=0.03)


def test_many_attributes_take_little_memory():
    rng = np.random.default_rng(0)
    tags = [[f"tag {tag}" for tag in rng.choice(8000, 60, replace=False)] for _ in range(100)]
    log = replace(EVENTS, item_attributes=pl.DataFrame({"tags": tags}))
    konomi.compare(EVENTS, ["content"], trials=0)  # compiles and imports
    tracemalloc.start()
    maps = konomi.compare(log, ["content"], trials=0).cohorts[0].maps
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # a square of the tags in use would take 60 MB
    assert maps["attributes"].shape == (100, 2) and np.isfinite(maps["attributes"]).all()


def test_too_few_users_give_no_winner():
    assert "too few users" in konomi.compare(LOG, ["ease"], cohorts=["active:12"], trials=0).verdict


def test_each_cohort_has_its_own_users_and_verdict():
    result = konomi.compare(LOG, ["ease"], cohorts=["active:60", "random:80"], split="random:0.2", trials=0)
    assert [each.split(": ")[0] for each in result.verdict.split("\n\n")] == ["active:60", "random:80"]
    for cohort, size in zip(result.cohorts, (60, 80), strict=True):
        assert (
            sum(cohort.accounts[key] for key in ("tested_users", "users_with_nothing_liked", "untested_users")) == size
        )


def test_under_folds_each_user_counts_once():
    result = konomi.compare(EVENTS, ["ease"], split="folds:3", trials=0)
    mine = result.user_scores.filter(model="ease")
    assert (len(mine), result.cohorts[0].accounts["test_rows"]) == (300, len(EVENTS))
    assert figures(result)["ease"] == pytest.approx(mine["ndcg@10"].mean())


def test_users_that_training_never_saw_get_the_fallback_and_a_line_of_their_own():
    train, test = Split("random", 0.2).apply(EVENTS, 0)
    result = konomi.compare(train.take(train.users >= 50), ["ease", "random"], test=test, trials=0)
    cold = len(set(test.users[test.users < 50]))
    assert result.cohorts[0].accounts["cold_users"] == runs(result)["random"].fallback_users == cold
    assert result.segments.filter(segment="0 (cold)")["value"].n_unique() == 1
    assert result.cohorts[0].verdict.users == len(set(test.users)) - cold
    assert f"include {cold} users with no history" in result.verdict


def habits():
    """Each user buys the same four things again and again, and now and then something else."""
    rng = np.random.default_rng(0)
    users = rng.integers(100, size=3000)
    usual = rng.integers(80, size=(100, 4))[users, rng.integers(4, size=3000)]
    return made_up.log(users, np.where(rng.random(3000) < 0.7, usual, rng.integers(80, size=3000)), None, range(3000))


@pytest.mark.parametrize("split", ["time:0.2", "random:0.2"])
def test_with_repeats_buying_again_wins_and_a_hit_counts_once(split):
    result = konomi.compare(habits(), ["buy-again"], split=split, repeats=True, trials=0)
    assert result.cohorts[0].verdict.pick == "buy-again"
    assert result.user_scores["recall@10"].max() == 1
    assert set(result.segments.filter(by="repeats")["segment"]) == {"new items", "reorders"}


def test_without_repeats_they_are_set_aside_and_counted():
    result = konomi.compare(habits(), ["buy-again"], split="time:0.2", repeats=False, trials=0)
    accounts = result.cohorts[0].accounts
    assert accounts["test_rows_set_aside"] == accounts["repeated_test_rows"] > 0
    assert "--repeats" in runs(result)["buy-again"].problem


def test_a_model_that_fails_is_a_row_with_a_reason_and_the_rest_finish():
    result = konomi.compare(LOG, ["mf:learning_rate=50", Greedy, Broken, "ease"], trials=0)
    problems = [run.problem for run in runs(result).values()]
    assert "diverged" in problems[1]
    assert "needs about 1,000,000.0 GB of memory" in problems[2]
    assert "ValueError: a slip" in problems[3]
    assert all(problem in result.verdict for problem in problems[1:4])
    assert set(figures(result)) == {"popular", "ease"}


def test_a_model_class_of_ones_own_is_tuned_compared_and_trained():
    result = konomi.compare(EVENTS, [Power, Power(power=0)], trials=4)
    assert runs(result)["power"].trials == 4
    assert figures(result)["power"] == pytest.approx(figures(result)["popular"])
    assert len(konomi.train(EVENTS, Power(power=1)).recommend([1])) == 10


def test_a_model_of_ones_own_is_never_taken_for_ours_of_the_same_name():
    class Popular(Power):
        pass

    with pytest.raises(KonomiError, match="Two different models are named popular"):
        konomi.compare(EVENTS, [Popular])


def test_an_interrupt_keeps_the_models_that_have_finished():
    result = konomi.compare(LOG, ["ease", Interrupting, "ials"], trials=0)
    assert result.interrupted
    assert list(runs(result)) == ["popular", "ease"]


def test_the_seed_alone_decides_the_result():
    def table(seed, threads):
        return konomi.compare(LOG, ["ials", "item-knn", "blend"], trials=5, seed=seed, threads=threads).table

    assert_frame_equal(table(1, 1), table(1, 2), check_exact=True)
    assert not table(1, 2).equals(table(2, 2))


@pytest.mark.parametrize("metric", ["ndcg@10", "rmse"])
@pytest.mark.parametrize(
    "log",
    [
        LOG.take(LOG.users == 0),
        LOG.take(LOG.items == np.bincount(LOG.items).argmax()),
        LOG.take(np.arange(1)),
        LOG.take(np.arange(60)),
        replace(LOG, values=0 * LOG.values).take(LOG.users < 40),
        replace(LOG, values=5 * LOG.values - 15).take((LOG.items < 3) & (LOG.users < 200)),
    ],
    ids=["one user", "one item", "one row", "a few rows", "all zero", "three items"],
)
@pytest.mark.filterwarnings("error")
def test_an_odd_log_gives_finite_figures_or_a_message(log, metric, monkeypatch):
    monkeypatch.setattr("konomi.models.BayesFM._epochs", lambda *_: 8)  # quality is not the point
    assert konomi.train(log, metric=metric, trials=2).recommend([-1])["score"].is_finite().all()
    if len(log) == 1:
        with pytest.raises(KonomiError, match="leaves no test rows"):
            konomi.compare(log, metric=metric)
        return
    result = konomi.compare(log, metric=metric, trials=2, liked=log.scale[0])
    assert not [run.problem for run in runs(result).values() if run.problem]
    assert "nan" not in result.verdict
    json.dumps(result.to_dict(), allow_nan=False)


def test_errors_can_be_compared_where_no_test_row_is_liked():
    train, test = Split("random", 0.2).apply(LOG, 0)
    result = konomi.compare(train, ["top-rated"], test=test.take(test.values < 3), metric="rmse", trials=0)
    assert figures(result, "rmse")["bias"] > 0
    assert figures(result)["bias"] is None
    json.dumps(result.to_dict(), allow_nan=False)


STRANGERS = made_up.log(["x", "y"], [1, 2], [1, 5])


@pytest.mark.parametrize(
    ("log", "asked", "message"),
    [
        (LOG, {"models": ["eas"]}, "Did you mean ease"),
        (LOG, {"models": [3]}, "A model is a spec"),
        (LOG, {"models": ["auto:k=1"]}, "auto takes no settings"),
        (LOG, {"test": STRANGERS}, "shares no user ids"),
        (LOG, {"test": made_up.log([1, 2], ["x", "y"], [1, 5])}, "shares no item"),
        (LOG, {"test": LOG}, "Every test row is a pair that training has too"),
        (LOG, {"test": EVENTS}, "must agree"),
        (LOG, {"test": LOG, "split": "last:1"}, "not both"),
        (LOG.take(np.arange(99)), {"test": LOG.take(LOG.values < 3)}, "No test row is rated 4 or more"),
        (LOG, {"metric": "coverage@10"}, "no value per user"),
        (LOG, {"metrc": "rmse"}, "Did you mean metric"),
        (LOG, {"liked": 6}, "No rating reaches"),
        (LOG, {"liked": float("nan")}, "liked must be a number"),
        (LOG, {"trials": -1}, "trials must be"),
        (LOG, {"budget": 0}, "budget must be"),
        (LOG, {"seed": -1}, "seed must be"),
        (LOG, {"threads": 0}, "threads must be"),
        (EVENTS, {"liked": 1}, "--liked is for ratings"),
        (EVENTS, {"metric": "rmse"}, "rmse needs ratings"),
    ],
)
def test_a_mistake_is_a_message(log, asked, message):
    with pytest.raises(KonomiError, match=message):
        konomi.compare(log, **asked)


def test_the_best_model_trains_as_it_was_measured():
    best = konomi.compare(LOG, ["ease:input=liked"], liked=5, repeats=True).best
    info, told = konomi.train(LOG, best).info, konomi.train(LOG, best, liked=4, repeats=False).info
    assert (info["liked"], info["repeats"], told["liked"], told["repeats"]) == (5, True, 4, False)


def test_the_cohort_with_the_most_users_decides():
    result = konomi.compare(LOG, ["ease:l2=100"], split="random:0.2", cohorts=["random:10", "all"])
    assert (result.cohorts[0].verdict.pick, result.best) == ("popular", "ease:l2=100")


@pytest.mark.parametrize("copied", ["test rows in the log", "test rows in the validation set", "validation rows"])
def test_given_rows_that_come_twice_do_not_train(copied):
    table = made_up.shop(100).drop("order")
    first, second = table["timestamp"].quantile(0.6), table["timestamp"].quantile(0.8)
    train, test = table.filter(pl.col("timestamp") < first), table.filter(pl.col("timestamp") >= second)
    validation = table.filter(pl.col("timestamp").is_between(first, second, "left"))
    logs = {
        "test rows in the log": (pl.concat([train, test]), validation),
        "test rows in the validation set": (train, pl.concat([validation, test])),
        "validation rows": (pl.concat([train, validation]), validation),
    }
    clean, twice = (
        konomi.compare(log, ["buy-again"], test=test, validation=tuning, repeats=True, trials=2)
        for log, tuning in [(train, validation), logs[copied]]
    )
    assert twice.table.equals(clean.table)
    assert any("with the user, item and time of a given" in each for each in twice.cohorts[0].protocol)


def test_a_log_that_is_its_own_test_set_is_refused():
    with pytest.raises(konomi.KonomiError, match="Every row of the log is in the test"):
        konomi.compare(made_up.shop(), ["popular"], test=made_up.shop(), repeats=True)
