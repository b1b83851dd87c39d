"""What ships is what was measured, and every option that is accepted takes effect."""

import json
import shlex

import made_up
import numpy as np
import polars as pl
import pytest
from made_up import Power, figures, runs
from polars import col
from shipped import SPECS, brief
from typer.testing import CliRunner

import konomi
from konomi.cli import app

LOG = konomi.generate(80, 60, 1600)
NAMES = pl.DataFrame({"name": [f"a thing from shelf{item // 10} called thing{item}" for item in range(60)]})
ITEMS = made_up.shelves().hstack(NAMES)
# Each has something to settle that the defaults would settle otherwise, and rows that a filter takes away.
TABLES = {"ratings": made_up.table(LOG).with_columns(col("item_id") - 1), "events": made_up.shop().drop("order")}
SETTLED = {"ratings": {"liked": 3, "seed": 5}, "events": {"repeats": True, "seed": 5}}
READING = {"min_item_rows": 12, "min_user_rows": 5}


def sides(kind):
    """Training rows, and test rows: every fourth row of each user, a day after all others."""
    table, held = TABLES[kind], pl.int_range(pl.len()).over("user_id") % 4 == 3
    return table.filter(~held), table.filter(held).with_columns(timestamp=table["timestamp"].max() + 86_400)


def suited(name):
    """The model, and the first kind of log that it takes."""
    model = brief(name)
    for kind, table in TABLES.items():
        if not (reason := model.unsuited(made_up.training(konomi.load(table, items=ITEMS), kind == "events"))):
            return model, kind
    assert "pip install" in reason
    pytest.skip(reason)


def served(model, kind):
    """Each test user's precision@10 by the model's own lists."""
    _, test = sides(kind)
    if kind == "ratings":
        test = test.filter(col("rating") >= SETTLED[kind]["liked"])
    lists = model.recommend(test["user_id"].unique().sort()).cast({"user_id": int, "item_id": int})
    hits = lists.join(test, ["user_id", "item_id"], "semi")["user_id"].to_list()
    return {user: hits.count(user) / 10 for user in test["user_id"]}


def measured(scores, name):
    scores = scores.filter(model=name).drop_nulls("precision@10").cast({"user_id": int})
    return dict(scores["user_id", "precision@10"].rows())


def winning(result, name):
    """The result, had `name` won."""
    object.__setattr__(result.cohorts[0].verdict, "pick", name)
    return result


@pytest.mark.parametrize("name", SPECS)
def test_the_winner_trains_as_it_was_measured(name):
    model, kind = suited(name)
    train, test = sides(kind)
    log = konomi.load(train, items=ITEMS, **READING)
    result = winning(konomi.compare(log, [model], test=test, **SETTLED[kind]), model.spec)
    shipped = konomi.train(log, result.best)
    assert served(shipped, kind) == pytest.approx(measured(result.user_scores, model.spec))
    if shipped.info["estimates_ratings"]:
        misses = shipped.predict(test.drop("rating"))["rating"] - test["rating"]
        assert (misses**2).mean() ** 0.5 == pytest.approx(figures(result, "rmse")[model.spec], rel=1e-5)


@pytest.mark.parametrize("name", SPECS)
def test_the_printed_command_trains_the_model_as_it_was_measured(name, tmp_path, monkeypatch):
    model, kind = suited(name)
    monkeypatch.chdir(tmp_path)
    for table, path in zip([*sides(kind), ITEMS], ["train.csv", "later.csv", "things.csv"], strict=True):
        table.write_csv(path)
    spec = model.pinned().spec
    monkeypatch.setattr("konomi.experiments.result.CohortResult.to_train", spec)
    words = ["train.csv", "--items", "things.csv", "--min-item-rows", "12", "--min-user-rows", "5", "--seed", "5"]
    words += ["--liked", "3"] if kind == "ratings" else ["--repeats"]
    run = CliRunner().invoke(app, ["compare", *words, "--test", "later.csv", "--model", spec, "--show-ids"])
    command = shlex.split(run.stdout[run.stdout.index("konomi train") :].splitlines()[0])[1:]
    command.remove("later.csv")  # the command trains on the test rows too, and then there is nothing to measure by
    assert CliRunner().invoke(app, command).exit_code == 0
    scores = pl.read_parquet("konomi-results/user-scores.parquet")
    assert served(konomi.load_model("model.konomi"), kind) == pytest.approx(measured(scores, spec))


@pytest.mark.parametrize("name", ["ease", "item-knn", "blend", "auto"])
def test_a_tuned_winner_trains_as_it_was_measured(name):
    train, test = sides("ratings")
    result = konomi.compare(
        train, [name], test=test, trials=0 if name in ("blend", "auto") else 2, **SETTLED["ratings"]
    )
    shipped = konomi.train(train, winning(result, name).best)
    assert served(shipped, "ratings") == pytest.approx(measured(result.user_scores, name))


def test_a_model_has_one_score_in_the_verdict_the_table_and_the_json():
    result = konomi.compare(made_up.shop(300), ["ease:l2=50"], split="time:0.4")
    assert result.cohorts[0].accounts["cold_users"] > 10
    table = {row["model"]: row["value"] for row in result.to_dict()["table"] if row["metric"] == "ndcg@10"}
    assert all(f"{table[name]:.3f}" in result.verdict for name in ("ease:l2=50", "popular"))


@pytest.mark.parametrize("name", ["ease", "rp3beta", "ials", "item-knn", "user-knn", "next-item"])
@pytest.mark.parametrize("trials", [0, 2])
def test_given_event_weights_count_or_the_model_says_that_it_ignores_them(name, trials):
    kinds = np.random.default_rng(0).choice(["view", "view", "cart", "purchase"], len(TABLES["events"]))
    table = TABLES["events"].with_columns(event=pl.Series(kinds))
    one, other = (
        konomi.train(konomi.load(table, event_weights=weights), name, trials=trials)
        for weights in ("view=1,cart=3,purchase=50", "view=50,cart=3,purchase=1")
    )
    assert one.recommend()["item_id"].equals(other.recommend()["item_id"]) == ("ignores" in one.info)
    assert "ignores" not in one.info or name == "next-item"


METRICS = ["recall@5", "ndcg@20", "rmse"]


def test_compare_reports_every_metric_and_the_first_decides():
    result = konomi.compare(LOG, ["mf:factors=4"], metric=METRICS)
    assert "recall@5" in result.verdict and "nDCG" not in result.verdict
    for metric in METRICS:
        alone = konomi.compare(LOG, ["mf:factors=4"], metric=metric)
        assert figures(result, metric)["mf:factors=4"] == pytest.approx(figures(alone, metric)["mf:factors=4"])


def test_a_study_reports_every_metric():
    def study(metric):
        return konomi.study(LOG, ["bias"], vary="share=0.5,1", samples=2, metric=metric, trials=0)

    found = study(METRICS)
    assert found.table.equals(study(METRICS[0]).table)
    assert found.other_metrics["ndcg@20"].equals(study("ndcg@20").table)
    assert found.other_metrics["rmse"]["value"].is_null().to_list() == [True, False] * 2  # popular estimates none
    json.dumps(found.to_dict(), allow_nan=False)


def test_train_reports_every_metric():
    def validation(metric):
        return konomi.train(LOG, "mf:factors=4", metric=metric, split="random:0.2").info["validation"]

    found = validation(METRICS)
    assert (found["metric"], found["value"]) == ("recall@5", validation("recall@5")["value"])
    assert found["ndcg@20"] == validation("ndcg@20")["value"] and found["rmse"] > 0


@pytest.mark.parametrize("command", [["compare"], ["study", "--vary", "share=0.5,1"], ["train", "--out", "m.konomi"]])
def test_every_command_prints_every_metric(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up.table(LOG).write_csv("log.csv")
    metrics = [word for each in METRICS for word in ("--metric", each)]
    run = CliRunner().invoke(app, [*command, "log.csv", "--model", "mf:factors=4", *metrics])
    assert run.exit_code == 0 and all(each in run.stdout.lower() for each in METRICS)


def test_a_blend_whose_member_fails_says_so_with_the_cause():
    class Once(Power):
        """Fits once, as if the memory had then run out."""

        def fit(self, train, context):
            fits.append(train.n_rows)
            if fits.count(train.n_rows) > 1:
                raise MemoryError
            return super().fit(train, context)

    fits = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("konomi.execution.jobs._KEPT_BYTES", 0)  # so that the blend has to fit its members again
        result = konomi.compare(LOG, [Once(power=1), "ease", "blend"], trials=0)
    assert "ran out of memory" in " ".join([*runs(result)["blend"].remarks, runs(result)["blend"].problem or ""])
    assert "ran out of memory" in result.verdict


@pytest.mark.parametrize("run", [konomi.compare, konomi.train])
def test_where_there_is_too_little_to_tune_on_it_is_said(run):
    table = TABLES["ratings"].unique("user_id", maintain_order=True)
    found = run(table, ["ease"], split="random:0.2") if run is konomi.compare else run(table, "ease")
    assert "ease was not tuned" in (found.verdict if run is konomi.compare else found.info["remark"])
