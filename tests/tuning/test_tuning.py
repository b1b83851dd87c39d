import itertools
from dataclasses import replace
from types import SimpleNamespace

import made_up
import numpy as np
import polars as pl
import pytest
from made_up import Power, figures, fold_of, runs
from polars.testing import assert_frame_equal

import konomi
from konomi import KonomiError
from konomi.evaluation.splits import Split
from konomi.execution.jobs import Workspace
from konomi.models import REGISTRY, parse
from konomi.tuning import budget, search

LOG = konomi.generate(200, 80, 5000)


class Brittle(Power):
    def fit(self, train, context):
        if self.power:
            raise MemoryError
        return super().fit(train, context)


def disturbed(log, held, scale=(0, 7)):
    """The log with other items, some of them new, and other ratings on this `scale` in the `held` rows."""
    rng, item_ids = np.random.default_rng(1), pl.concat([log.item_ids, pl.Series([998, 999])])
    items = np.where(held, rng.integers(len(item_ids), size=len(log)), log.items).astype(np.int32)
    values = np.where(held, rng.integers(*scale, len(log), endpoint=True), log.values).astype(np.float32)
    return replace(log, items=items, values=values, item_ids=item_ids, item_names=None)


@pytest.mark.parametrize(
    ("split", "metric", "models"),
    [("time:0.2", "ndcg@10", ["ease", "trending", "ials"]), ("given", "rmse", ["mf", "item-knn"])],
)
def test_changing_the_test_rows_changes_no_tuned_setting_and_no_blend_weight(split, metric, models):
    log = replace(LOG, item_attributes=None, item_names=None)
    held = log.times >= Split("time", 0.2).apply(log, 0)[1].times.min()

    def result(log):
        sides = {"data": log.take(~held), "test": log.take(held)} if split == "given" else {"data": log, "split": split}
        return konomi.compare(models=[*models, "blend"], metric=metric, trials=5, **sides)

    # The scale is that of the log, whichever rows a split holds out. A given test set has no say in it.
    before, after = result(log), result(disturbed(log, held, (0, 7) if split == "given" else log.scale))
    assert "weights=" in runs(before)["blend"].spec
    assert [run.spec for run in runs(before).values()] == [run.spec for run in runs(after).values()]
    assert figures(before, metric) != figures(after, metric)


@pytest.mark.parametrize("split", ["time:0.2", "last:3", "random:0.2"])
def test_models_learn_from_arrays_that_hold_no_trace_of_the_test_rows(split):
    train, test = Split.parse(split).apply(replace(LOG, item_attributes=None, item_names=None), 0)
    others = disturbed(test, np.ones(len(test), bool))
    before = fold_of(train, test).train
    after = fold_of(replace(train, item_ids=others.item_ids), others).train
    for part in ("matrix", "times", "events", "user_ids", "scale", "liked", "period"):
        np.testing.assert_equal(getattr(before, part), getattr(after, part))
    assert before.item_ids.equals(after.item_ids)


def tunable():
    """Each model that has ranges, for ranking; and for ratings, if it can estimate them."""
    train = made_up.training(LOG)
    for name, kind in REGISTRY.items():
        if kind.searched():
            yield name, "ndcg@10"
            if "ratings" in kind.kinds and kind().initial_settings(train, for_ratings=True).estimates(train):
                yield name, "rmse"


@pytest.mark.parametrize(("name", "metric"), list(tunable()))
@pytest.mark.filterwarnings("error")
def test_tuning_starts_from_valid_settings_and_stays_among_them(name, metric, monkeypatch):
    tried = []

    def trial(validation, model, bar, seconds, workspace):
        tried.append((model, workspace.cache.training(validation.key)))
        return search._Trial(float(len(tried) % 3))

    monkeypatch.setattr(search, "_trial", trial)
    log = LOG if "ratings" in REGISTRY[name].kinds else replace(LOG, kind="events")
    if "pip install" in (reason := REGISTRY[name]().unsuited(made_up.training(log, repeats=True)) or ""):
        pytest.skip(reason)
    monkeypatch.setattr(Workspace, "fit", lambda *_: 1 / 0)  # only the trials are of interest
    with pytest.raises(ZeroDivisionError):
        konomi.train(log, name, metric=metric, trials=8, repeats=True, split="random:0.2")
    assert len({model.spec for model, _ in tried}) > 1
    assert not any(model.unsuited(train) for model, train in tried)
    assert metric != "rmse" or all(model.estimates(train) for model, train in tried)


def test_a_tuned_spec_can_be_pasted_and_is_not_tuned_again():
    tuned = konomi.compare(LOG, ["ease", "ials"], trials=5)
    specs = [runs(tuned)[name].spec for name in ("ease", "ials")]
    pasted = konomi.compare(LOG, specs, trials=5)
    assert [run.trials for run in runs(tuned).values()] == [0, 5, 5]
    assert [run.trials for run in runs(pasted).values()] == [0, 0, 0]
    assert list(figures(pasted).values()) == list(figures(tuned).values())


def test_tuning_never_ends_below_the_defaults_on_validation():
    few, many = (konomi.train(LOG, "ease", trials=trials).info["validation"]["value"] for trials in (1, 12))
    assert many > few


@pytest.mark.parametrize(
    ("asked", "used"),
    [
        ("time:2024-06-01",) * 2,
        ("random:0.5",) * 2,
        ("last:3", "last:3,share=0.5"),
        ("time:0.001", "last:10,share=0.2"),
    ],
)
def test_training_validates_on_the_given_split_if_it_holds_enough_users_and_says_which(asked, used):
    assert konomi.train(LOG, "ease", split=asked, trials=2).info["validation"]["split"] == used


def test_failed_trials_are_counted_and_end_nothing():
    run = runs(konomi.compare(LOG, [Brittle], trials=6))["brittle"]
    assert (run.trials, run.failed_trials, run.problem, run.spec) == (6, 5, None, "brittle:power=0")


def test_a_budget_ends_tuning_and_the_defaults_always_finish(monkeypatch):
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=itertools.count().__next__))  # a second per look
    short, long = (runs(konomi.compare(LOG, ["ease"], trials=1000, budget=each))["ease"] for each in (0.001, 60))
    assert 1 <= short.trials <= budget.BATCH < long.trials < 60
    assert short.problem is None


@pytest.mark.parametrize("metric", ["ndcg@10", "rmse"])
def test_a_bare_blend_is_learned_and_its_spec_trains_the_same_model(metric, monkeypatch):
    monkeypatch.setattr("konomi.models.BayesFM._epochs", lambda *_: 8)  # quality is not the point
    model = konomi.train(LOG, "blend", metric=metric, trials=0)
    assert len(parse(model.spec).members) > 1
    assert model.info["estimates_ratings"] == (metric == "rmse")
    assert_frame_equal(konomi.train(LOG, model.spec).recommend(), model.recommend())


def test_auto_trains_on_every_row_and_beats_popular():
    model = konomi.train(LOG, trials=0)
    assert (model.info["rows"], model.info["users"]) == (5000, 200)
    assert konomi.compare(LOG, ["auto"], trials=0).cohorts[0].verdict.pick == "auto"


@pytest.mark.parametrize(
    ("model", "asked", "message"),
    [
        ("buy-again", {}, "buy-again needs events"),
        ("mf:learning_rate=50", {}, "mf diverged"),
        ("ease", {"split": "time:2040-01-01"}, "leaves no test rows"),
        ("user-knn:similarity=jaccard,input=ratings", {}, "cannot use similarity=jaccard"),
    ],
)
def test_a_model_that_cannot_be_trained_is_a_message(model, asked, message):
    with pytest.raises(KonomiError, match=message):
        konomi.train(LOG, model, **asked)
