"""The blend whose candidates are ranked by trees."""

import functools
import sys

import lightgbm
import made_up
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import konomi
from konomi.evaluation.evaluate import UserMetric
from konomi.kernels import candidates
from konomi.kernels.csr import Csr
from konomi.models.scorers.forest import Forest
from konomi.tuning import blending, second_stage

MEMBERS = "blend:members=[item-knn:k=30|next-item:k=30|ials:factors=8,epochs=3]"


@functools.cache
def log():
    """A user takes again what they took two steps ago if that has an odd number, which no weighted sum can say."""
    rng, histories = np.random.default_rng(0), []
    for length in rng.integers(5, 9, 2500):
        items = rng.integers(300, size=length)
        for step in range(2, length):
            items[step] = items[step - 2] if items[step - 2] % 2 and rng.random() < 0.7 else items[step]
        histories.append(items)
    users = np.repeat(np.arange(len(histories)), list(map(len, histories)))
    return made_up.log(users, np.concatenate(histories), seconds=np.arange(len(users)))


@functools.cache
def trained(threads=1):
    return konomi.train(log(), MEMBERS, split="leave-one-out", repeats=True, threads=threads)


def test_trees_are_learned_where_they_pay_and_say_what_mattered():
    info = trained().info
    assert info["trees"] > 0
    assert sum(share for name, share in info["features"].items() if "had" in name) > 0.2
    assert "weights" not in info["spec"]


def test_a_small_log_keeps_the_weights():
    model = konomi.train(log().take(log().users < 300), MEMBERS, split="leave-one-out", repeats=True)
    assert "weights=" in model.spec
    assert "trees" not in model.info


def test_the_trees_do_not_depend_on_the_thread_count():
    assert_frame_equal(trained(2).recommend(range(200)), trained().recommend(range(200)))


def test_a_saved_blend_lists_the_same_without_lightgbm(tmp_path, monkeypatch):
    trained().save(tmp_path / "model.konomi")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    loaded = konomi.load_model(tmp_path / "model.konomi")
    assert_frame_equal(loaded.recommend(range(50), explain=True), trained().recommend(range(50), explain=True))


@pytest.mark.parametrize("k", [3, 150, 300])
def test_lists_are_full_under_any_filter_and_start_alike_at_any_length(k):
    only = list(range(0, 300, 2))
    lists = trained().recommend(range(20), k, only=only)
    assert lists.group_by("user_id").agg(pl.col("item_id").n_unique())["item_id"].eq(min(k, len(only))).all()
    assert lists["item_id"].is_in(only).all()
    assert lists.select((pl.col("score").diff().over("user_id") <= 0).all()).item()
    assert_frame_equal(lists.filter(pl.col("rank") <= 3), trained().recommend(range(20), 3, only=only))


def test_a_list_does_not_depend_on_who_else_is_asked_for():
    alone = pl.concat(trained().recommend([user]) for user in range(10))
    assert (alone["item_id"] == trained().recommend(range(10))["item_id"]).mean() > 0.95


def test_the_winner_of_a_comparison_ships_with_the_trees_that_were_measured():
    result = konomi.compare(log(), [MEMBERS], split="leave-one-out", repeats=True)
    measured = made_up.runs(result)[MEMBERS].facts
    assert konomi.train(log(), result.best).info["features"] == measured["features"]


def test_a_second_stage_that_fails_is_said_and_the_weights_stay(monkeypatch, capsys):
    monkeypatch.setattr(lightgbm, "train", lambda *_: 1 / 0)
    assert "weights=" in konomi.train(log(), MEMBERS, split="leave-one-out", repeats=True).spec
    assert "the second stage failed with ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("leaves", [2, 9, 32])
def test_trees_as_arrays_predict_what_lightgbm_does(leaves):
    rng = np.random.default_rng(leaves)
    features = rng.standard_normal((3000, 6)).round(1).astype(np.float32)
    settings = {"num_leaves": leaves, "verbosity": -1, "use_missing": False, "num_threads": 1, "min_data_in_leaf": 5}
    booster = lightgbm.train(settings, lightgbm.Dataset(features, np.sin(features).prod(axis=1) + features[:, 0]), 20)
    forest = Forest.of([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])
    assert_allclose(forest.predict(features.T), booster.predict(features), atol=1e-5)


@given(made_up.rngs, made_up.widths)
def test_products_at_candidates_are_those_of_the_whole(rng, width):
    left, right, cells = (
        made_up.cells(rng, 7, 9),
        made_up.cells(rng, 9, width),
        made_up.sparse(made_up.cells(rng, 7, width)),
    )
    expected = (left @ right)[cells.rows, cells.indices]
    assert_allclose(candidates.product(made_up.sparse(left), made_up.sparse(right), cells), expected)
    assert_allclose(candidates.dense_product(made_up.sparse(left), right, cells), expected)
    assert_allclose(candidates.gather(made_up.sparse(left @ right), cells), expected)


@given(made_up.rngs)
def test_votes_add_up(rng):
    lists, points, expected = rng.integers(-1, 9, (5, 12)), rng.random(12) + 0.1, np.zeros((5, 10))
    np.add.at(expected, (np.arange(5)[:, None], lists), points)
    assert_allclose(made_up.dense(candidates.vote(lists, points, 9)), expected[:, :9], rtol=1e-5)


@given(made_up.rngs)
def test_repeat_features_are_those_of_a_plain_loop(rng):
    items, ages = rng.integers(5, size=12), np.sort(rng.integers(6, size=12))[::-1] * 2.0
    back = np.unique(ages, return_inverse=True)[1]
    events, every = Csr.of([12], items, np.full(12, 2), 7), Csr.of([7], np.arange(7), np.zeros(7), 7)
    for item, found in enumerate(candidates.repeat_features(events, back, ages, every).T):
        had = items == item
        gap = np.ptp(ages[had]) / max(had.sum() - 1, 1) if had.any() else 0
        since = [back[had].min(), back[had].min(), ages[had].min()] if had.any() else [-1] * 3
        faded = [(fade ** back[had]).sum() / (fade ** np.arange(back.max() + 1)).sum() for fade in candidates.FADES]
        rhythm = [gap, since[2] / gap] if gap else [-1, -1]
        assert_allclose(found, [had.sum(), 2 * had.sum(), *since, *rhythm, *faded], rtol=1e-4, atol=1e-6)


@given(made_up.rngs)
def test_relative_scores_are_over_the_scale_and_against_each_querys_best(rng):
    cells = made_up.sparse(made_up.cells(rng, 6, 5))
    values, scales = rng.standard_normal((3, len(cells.data))), np.array([1, 2, 5], np.float32)
    values[rng.random(values.shape) < 0.2] = np.nan
    found, values = candidates.relative(values, scales, cells), np.nan_to_num(values)
    best = np.where(cells.rows[:, None] == cells.rows, values[:, None], -np.inf).max(axis=2, initial=-np.inf)
    assert_allclose(found[::2], values / scales[:, None], rtol=1e-5)
    assert_allclose(found[1::2], (values - best) / np.abs(best).clip(1e-20), rtol=1e-3, atol=1e-5)


@given(made_up.rngs)
def test_basket_means_are_those_of_a_plain_loop(rng):
    events = made_up.sparse(made_up.cells(rng, 6, 5))
    back, values = rng.integers(4, size=len(events.data)), rng.random((2, len(events.data)))
    found = candidates.basket_means(events, back, values)
    for basket, among in enumerate([back == 0, back == 1, back >= 0]):
        for row in range(6):
            mine = among & (events.rows == row)
            assert_allclose(found[basket, :, row], values[:, mine].sum(axis=1) / max(mine.sum(), 1))


@pytest.mark.parametrize(("loss", "members"), [({2: 0}, 2), ({2: 0.2, 4: 0.005}, 4), ({2: 0.2, 4: 0.02}, 5)])
def test_a_large_logs_blend_has_the_fewest_members_that_lose_under_a_hundredth(monkeypatch, loss, members):
    def sketch(validation, blend, workspace):
        share = 1 - loss.get(len(blend.members), 0)
        return UserMetric(np.full(100, share), np.ones(100)), {"user-knn": 0.3, "rp3beta": 0.2}

    monkeypatch.setattr(blending, "LARGE", 1000)
    monkeypatch.setattr(second_stage, "sketch", sketch)
    specs = ["buy-again", "item-knn:k=30", "rp3beta:k=30", "user-knn:k=30", "ials:factors=8,epochs=3", "blend"]
    result = konomi.compare(log(), specs, split="leave-one-out", repeats=True, trials=0)
    names = [each.name for each in konomi.models.parse(made_up.runs(result)["blend"].spec).members]
    assert len(names) == members
    assert {"buy-again", "user-knn"} <= set(names)  # the best, and the one that the trees use most


def test_members_that_only_add_noise_are_left_out_of_a_large_logs_blend(monkeypatch):
    specs = ["buy-again", "item-knn:k=30", "ease:l2=50", "ials:factors=8,epochs=3", "blend"]
    whole = konomi.compare(log(), specs, split="leave-one-out", repeats=True, trials=0)
    monkeypatch.setattr(blending, "LARGE", 1000)
    lean = konomi.compare(log(), specs, split="leave-one-out", repeats=True, trials=0)
    assert made_up.runs(lean)["blend"].spec.count("|") == 1 < made_up.runs(whole)["blend"].spec.count("|")
    scores = [each.table.filter(model="blend", metric="ndcg@10")["value"].item() for each in (whole, lean)]
    assert scores[1] > 0.97 * scores[0]


def test_auto_says_which_model_failed_and_is_left_out(monkeypatch, capsys):
    monkeypatch.setattr(konomi.models.RP3Beta, "fit", lambda *_: 1 / 0)
    assert "rp3beta" not in konomi.train(log().take(log().users < 300), trials=0).spec
    assert "rp3beta was not tuned: on the validation rows it failed with ZeroDivisionError" in capsys.readouterr().err
