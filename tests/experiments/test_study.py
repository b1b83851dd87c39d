"""Varying one thing and holding the rest."""

import json
import pickle
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import konomi
from konomi import KonomiError, text
from konomi.cli import app
from konomi.evaluation.metrics import Metric
from konomi.experiments.study.curves import Curves, Findings
from konomi.experiments.study.variables import Thin, Variable
from konomi.models import Model, Popular
from konomi.models.scorers.plain import Chart

NDCG = Metric("ndcg")


@pytest.fixture(scope="module")
def log():
    return konomi.generate(300, 120, 9000)


@pytest.fixture(scope="module")
def baskets():
    """Events with many repeated pairs."""
    rng = np.random.default_rng(0)
    columns = {"user_id": rng.integers(80, size=4000), "item_id": rng.integers(60, size=4000)}
    return konomi.load(pl.DataFrame(columns | {"timestamp": 10**9 + np.arange(4000)}))


def pairs(log):
    return set(zip(log.users.tolist(), log.items.tolist(), strict=True))


def curve(study, model):
    return study.table.filter(model=model)["value"].to_numpy()


class Fixed(Model):
    """The same order of items, whatever the training rows."""

    def fit(self, train, context):
        return Chart(np.arange(train.n_items, dtype=np.float32))


@pytest.mark.parametrize(
    ("vary", "name", "values"),
    [
        ("history", "history", ()),
        ("History length = 20, 5,10", "history", (5, 10, 20)),
        ("history_length:5,10", "history", (5, 10)),
        ({"history": np.array([5, 10])}, "history", (5, 10)),
        (("n_users", [100, "2k"]), "users", (100, 2000)),
        ("ratings=10%,50%,100%", "share", (0.1, 0.5, 1)),
        ("density=[25,100]", "share", (0.25, 1)),
        ("ease:l2=10,100", "ease.l2", ("10", "100")),
        ("item_knn.min-k", "item-knn.min_k", ()),
    ],
)
def test_axes_can_be_spelled_many_ways(vary, name, values):
    assert (str(Variable.parse(vary)), Variable.parse(vary).values) == (name, values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vary": "histroy"}, "Did you mean history"),
        ({"vary": "history=5"}, "at least two"),
        ({"vary": "history=0,5"}, "whole numbers"),
        ({"vary": "history=5,5000"}, "the longest has"),
        ({"vary": "users=50,5000"}, "there are 300"),
        ({"vary": "share=0.5,2"}, "up to 1"),
        ({"vary": "share=nan,1"}, "up to 1"),
        ({"vary": "l2"}, "Say whose l2"),
        ({"vary": "eas.l2"}, "Did you mean ease"),
        ({"vary": "ease.l3=1,2"}, "Unknown ease setting"),
        ({"vary": "ease.l2=1,much"}, "cannot take l2=much"),
        ({"vary": "ease.min_item_count"}, "Give values"),
        ({"vary": "ease.l2", "metric": "rmse"}, "estimates no ratings"),
        ({"vary": {"history": [1, 2], "users": [1, 2]}}, "one thing"),
        ({"vary": ("history", range(1, 99))}, "at most 30"),
        ({"vary": "share", "samples": 0}, "samples must"),
    ],
)
def test_mistakes_are_named(log, arguments, message):
    with pytest.raises(KonomiError, match=message):
        konomi.study(log, trials=0, **arguments)


def test_a_history_counts_distinct_items_and_grows_by_adding_to_itself(baskets):
    short, long = (Thin("history", size, 1)(baskets) for size in (3, 10))
    assert pairs(short) < pairs(long) != pairs(Thin("history", 10, 2)(baskets))
    assert set(np.bincount([user for user, _ in pairs(long)])) == {10}
    assert len(long) == sum(pair in pairs(long) for pair in zip(baskets.users, baskets.items, strict=True))


def test_a_share_keeps_every_user(log):
    few, half = (Thin("share", share, 1)(log) for share in (0.001, 0.5))
    assert set(few.users) == set(log.users)
    assert pairs(few) < pairs(half)
    assert len(half) / len(log) == pytest.approx(0.5, abs=0.02)


def test_those_judged_are_among_the_users_at_every_size(log):
    first = np.array([7, 250], np.int32).tobytes()
    few, many = (set(pickle.loads(pickle.dumps(Thin("users", size, 1, first)))(log).users) for size in (5, 50))
    assert (len(few), len(many)) == (5, 50)
    assert {7, 250} < few < many


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("vary", ["history=8,15,25", "share=0.3,0.6,1", "users=30,50,all"])
def test_a_model_that_ignores_its_training_scores_the_same_for_each_user_at_every_point(baskets, vary, repeats):
    study = konomi.study(baskets, [Fixed], vary=vary, samples=2, split="time:0.2", repeats=repeats)
    users = study.user_scores.filter(model="fixed").pivot("x", index="user_id", values="ndcg@10").drop("user_id")
    assert users.width == 3 and users.null_count().sum_horizontal().item() == 0
    assert users[:, 0].sum() > 0 and users[:, 0].equals(users[:, 1]) and users[:, 0].equals(users[:, 2])


@pytest.mark.parametrize(("model", "metric"), [("ease:l2=50", "ndcg@10"), ("bias", "rmse")])
def test_the_last_point_of_share_is_what_compare_measures(log, model, metric):
    study = konomi.study(log, [model], vary="share=0.2,1", samples=2, metric=metric)
    compared = konomi.compare(log, [model], metric=metric).table.filter(model=model, metric=metric)
    assert curve(study, model)[1] == pytest.approx(compared["value"].item())
    assert (curve(study, model)[0] > curve(study, model)[1]) == (metric == "rmse")


def test_a_study_keeps_the_rules_that_compare_keeps_unasked():
    """Nobody wants more than a few of one family, so by default a list holds no more."""
    table = made_up.shop(300).with_columns(pl.col("user_id").shuffle(0)).drop("order")
    names = [
        f"{['lunch bag', 'tea cup'][item % 2]} with pattern{item}" if item < 30 else f"thing{item}"
        for item in range(60)
    ]
    log = konomi.load(table, items=pl.DataFrame({"item_id": range(60), "name": names}))
    compared = konomi.compare(log, ["ease:l2=50"], split="time:0.2")
    study = konomi.study(log, ["ease:l2=50"], split="time:0.2", vary="share=0.5,1", samples=1)
    assert "variety" in made_up.runs(compared)["ease:l2=50"].facts
    warm = compared.user_scores.filter(pl.col("history") > 0, model="ease:l2=50")
    assert curve(study, "ease:l2=50")[1] == pytest.approx(warm["ndcg@10"].mean())


def test_test_rows_never_reach_a_model(log):
    class Spy(Popular):
        def fit(self, train, context):
            seen.append(train.times.max())
            return super().fit(train, context)

    seen = []
    konomi.study(log, [Spy, "ease", "blend"], vary="share=0.5,1", samples=2, split="time:0.2", trials=2)
    assert seen and max(seen) < np.sort(log.times)[round(0.8 * len(log))]


def test_a_planted_crossing_is_found():
    """Each user stays within one of 60 shelves, and a few items are loved by all. Shelves take rows to discover."""
    rng = np.random.default_rng(0)
    rows = [
        (user, item)
        for user in range(600)
        for item in [*rng.choice(8, 7, replace=False), *(8 + user % 60 * 20 + rng.choice(20, 14, replace=False))]
    ]
    table = pl.DataFrame(np.array(rows), ["user_id", "item_id"])
    study = konomi.study(table, ["item-knn:k=20"], vary="history=2,14")
    assert "item-knn:k=20 overtakes popular between 2 and 14 items per user" in study.verdict


def test_a_setting_is_varied_on_the_given_spec_while_other_models_stay_put(log):
    study = konomi.study(log, ["ease:input=liked", "rp3beta"], vary="ease.l2=1e5,1,100", samples=1, trials=0)
    assert study.table["x"].unique(maintain_order=True).to_list() == [1, 100, 1e5]
    assert study.settings["specs"]["ease:input=liked"][1] == "ease:input=liked,l2=100"
    assert len(set(curve(study, "ease:input=liked"))) == 3 and len(set(curve(study, "rp3beta"))) == 1
    assert "ease:input=liked scores best at l2=" in study.verdict


def test_a_setting_that_is_no_number_has_no_crossings(log):
    study = konomi.study(log, ["fm:epochs=3"], vary="side", samples=2, metric="rmse")
    assert study.table["x"].unique().sort().to_list() == ["false", "true"]
    assert "overtakes" not in study.verdict


def test_a_model_that_fails_at_one_point_leaves_a_gap_and_a_reason(log):
    study = konomi.study(log, vary="mf.learning_rate=0.01,50", samples=1, metric="rmse")
    assert study.table.filter(model="mf")["value"].is_null().to_list() == [False, True]
    assert study.protocol[-1] == "At learning_rate=50, mf diverged; lower its learning_rate."
    json.dumps(study.to_dict(), allow_nan=False)


def test_folds_and_a_given_test_set_work(log):
    assert "over 3 samples" in " ".join(konomi.study(log, ["popular"], vary="share", split="folds:3").protocol)
    held = np.arange(len(log)) % 5 == 0
    study = konomi.study(log.take(~held), "popular", test=log.take(held), vary="users", cohort="active:100")
    assert study.table["x"].to_list() == [50, 100]


def test_results_are_the_same_at_any_thread_count_and_on_a_cluster(log):
    distributed = pytest.importorskip("distributed")
    arguments = {"vary": "history=3,10", "samples": 2, "trials": 3}
    alone = konomi.study(log, ["item-knn"], threads=1, **arguments)
    private = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=2, threads_per_worker=1, **private) as client:
        assert konomi.study(log, ["item-knn"], cluster=client, **arguments).table.equals(alone.table)
    assert konomi.study(log, ["item-knn"], threads=2, **arguments).table.equals(alone.table)


def simulated(rng, truth, by_sample, users=200, samples=5):
    """Scores that vary by user, by sample and by both at once, around points x models of `truth`."""
    shape = np.shape(truth)
    noise = rng.normal(0, 0.1, users) + rng.normal(0, 0.05, (*shape, 1, users))
    noise = noise + rng.normal(0, by_sample, (*shape, samples, 1)) + rng.normal(0, 0.05, (*shape, samples, users))
    return Curves(np.array(truth)[..., None, None] + noise, np.ones((samples, users)), NDCG)


def findings(curves):
    return Findings(curves, Variable("history", (5, 10, 20, 50)), ["popular", "knn"], 0, [])


@pytest.mark.parametrize("by_sample", [0, 0.02, 0.1])
def test_bands_hold_the_truth_whichever_noise_is_larger(by_sample):
    rng = np.random.default_rng(0)
    bands = np.array([simulated(rng, [[0.5]], by_sample).band((0, 0)) for _ in range(600)])
    assert 0.92 < np.mean((bands[:, 0] < 0.5) & (bands[:, 1] > 0.5)) < 0.99


@pytest.mark.parametrize("by_sample", [0, 0.02])
def test_equal_models_are_seldom_said_to_differ(by_sample):
    rng = np.random.default_rng(0)
    said = [str(findings(simulated(rng, np.full((4, 2), 0.5), by_sample))) for _ in range(300)]
    assert sum("is clearly" in each for each in said) <= 21
    assert sum("overtakes" in each and "No model" not in each for each in said) <= 2


def test_a_crossing_spans_the_points_that_cannot_be_told_apart():
    curves = simulated(np.random.default_rng(0), [[0.5, 0.47], [0.5, 0.5], [0.5, 0.53], [0.5, 0.6]], 0)
    assert curves.band((2, 0))[1] > curves.band((2, 1))[0] - 0.01  # the bands nearly meet; pairing still tells
    assert str(findings(curves)) == (
        "knn overtakes popular between 5 and 20 items per user.\n\n"
        "knn is clearly ahead of popular at 20 and 50 items per user, and behind it at 5 items per user."
    )
    assert str(findings(replace(curves, metric=Metric("mae")))).startswith("popular overtakes knn between 5 and 20")
    assert "too few users" in str(findings(simulated(np.random.default_rng(0), np.zeros((4, 2)), 0, users=10)))


def test_the_command_prints_the_curves_and_writes_the_folder(tmp_path):
    words = ["study", "demo", "--vary", "share=0.5,1", "--model", "trending", "--samples", "2", "--trials", "0"]
    run = CliRunner().invoke(app, [*words, "--out", str(tmp_path / "out")])
    saved = json.loads((tmp_path / "out" / "results.json").read_text("utf-8"))
    assert run.exit_code == 0 and (tmp_path / "out" / "report.html").exists()
    values = [row["value"] for row in saved["table"]]
    assert all(text.score(value, max(values)) in run.stdout for value in values)
    printed = CliRunner().invoke(app, [*words, "--json", "--out", str(tmp_path / "out")]).stdout
    assert json.loads(printed)["table"] == saved["table"]


def test_a_point_with_too_few_rows_to_tune_on_is_said():
    log = konomi.generate(80, 60, 1600)
    result = konomi.study(log, ["ease"], vary="history=1,8", split="leave-one-out", samples=1, trials=2)
    assert any(each.startswith("At some points, ease was not tuned") for each in result.protocol)
