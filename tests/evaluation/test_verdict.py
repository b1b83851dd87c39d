"""Seeded simulations, in which the truth is known."""

import re

import numpy as np
import pytest

from konomi.evaluation import bootstrap
from konomi.evaluation.bootstrap import resample
from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.metrics import Metric
from konomi.evaluation.verdict import decide
from konomi.kernels.pool import serial_blas

NDCG, RMSE = Metric("ndcg"), Metric("rmse")
NAMES = ["popular", "a", "b", "c", "d", "e"]


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(bootstrap, "_DRAWS", 400)
    with serial_blas():
        yield


def scores(rng, means, users):
    """Like nDCG: mostly 0, skewed, and alike across models since some users are easy."""
    ease = rng.beta(2, 2, users) * 2
    return [UserMetric((rng.random(users) < 2 * mean * ease) * rng.random(users), np.ones(users)) for mean in means]


def verdict(means, users=3000, costs=(0, 2, 2, 2, 2, 2), seed=0):
    measured = scores(np.random.default_rng(seed), means, users)
    return decide(NAMES[: len(means)], costs, "popular", resample(measured, NDCG, seed), NDCG, users)


@pytest.mark.parametrize(("models", "users"), [(3, 40), (6, 200), (4, 900)])
def test_among_equal_models_a_winner_is_named_at_most_one_time_in_twenty(quickly, models, users):
    found = [verdict([0.15] * models, users, seed=seed) for seed in range(200)]
    assert np.mean([not each.tied for each in found]) <= 0.05
    assert np.mean([each.pick != "popular" for each in found]) <= 0.05


@pytest.mark.parametrize("users", [40, 700])
def test_intervals_cover_the_truth_about_95_times_in_100(quickly, users):
    covered = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        ranked = resample(scores(rng, [0.15, 0.2], users), NDCG, seed)
        # A user's errors share a size, so treating rows as independent would give intervals that are too short.
        counts = rng.geometric(0.1, users)
        errors = resample([UserMetric(rng.chisquare(counts) * rng.gamma(5, 0.2, users), counts * 1.0)], RMSE, seed)
        own, error = (np.array(each.intervals())[:, 0] for each in (ranked, errors))
        intervals = [(own, 0.15), (error, 1), (ranked.difference(1, 0), 0.05), (ranked.ratio(1, 0) or (0, 99), 4 / 3)]
        covered.append([low <= truth <= high for (low, high), truth in intervals])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.05 if users < 100 else 0.025)


def test_intervals_cover_the_truth_where_one_user_gives_many_events(quickly):
    """A user's events succeed or fail together, so resampling events would give intervals that are far too short."""
    covered = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        events = np.ceil(rng.lognormal(1, 1, 300))
        hits = [UserMetric(rng.binomial(events.astype(int), rng.beta(1, b, 300)) * 1.0, events) for b in (3, 1)]
        found = resample(hits, NDCG, seed)
        intervals = [(np.array(found.intervals())[:, 0], 0.25), (found.difference(1, 0), 0.25), (found.ratio(1, 0), 2)]
        covered.append([low <= truth <= high for (low, high), truth in intervals])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.03)


def test_a_clear_winner_is_named_with_its_lift():
    found = verdict([0.1, 0.15, 0.25])
    assert (found.pick, found.tied, found.beats_baseline) == ("b", (), True)
    assert found.lift[1] < 1.5 < found.lift[2]
    assert "b is the best model" in str(found)


def test_models_that_cannot_be_told_apart_are_named():
    found = verdict([0.1, 0.25, 0.25, 0.15])
    assert {found.pick, *found.tied} == {"a", "b"}
    assert "cannot be told apart" in str(found)


@pytest.mark.parametrize(
    ("mean", "users", "cheaper"), [(0.248, 200_000, "b"), (0.248, 500, None), (0.2, 200_000, None)]
)
def test_a_cheaper_model_is_offered_only_where_a_loss_above_5_percent_is_ruled_out(mean, users, cheaper):
    assert verdict([0.1, 0.25, mean], users, costs=(0, 2, 1), seed=1).cheaper == cheaper


@pytest.mark.parametrize("means", [[0.2, 0.1, 0.2], [0, 0, 0]])
def test_it_says_so_when_nothing_beats_popular(means):
    assert str(verdict(means)).startswith("Nothing beats popular")


def test_a_baseline_at_zero_gives_a_difference_instead_of_a_percentage():
    found = verdict([0, 0.2])
    assert (found.pick, found.lift) == ("a", None)
    assert "nan" not in str(found)


@pytest.mark.parametrize("users", [1, 2, 29])
def test_it_says_so_when_there_are_too_few_users(users):
    found = verdict([0, 0.25], users)
    assert found.pick == "popular"
    assert "too few users" in str(found)


def test_the_lowest_error_wins():
    rng = np.random.default_rng(0)
    measured = [UserMetric(rng.chisquare(10, 5000) * rmse**2, np.full(5000, 10.0)) for rmse in (1, 0.8, 1.2)]
    found = decide(["bias", "a", "b"], [0, 1, 1], "bias", resample(measured, RMSE, 0), RMSE, 5000)
    assert found.pick == "a"
    assert found.lift[1] < found.lift[0] == pytest.approx(0.2, abs=0.03)


def test_a_baseline_alone_is_not_said_to_have_won():
    alone = verdict([0.1], 500)
    assert "nothing was compared" in str(alone)
    assert alone.pick == "popular"


def test_small_scores_keep_enough_digits_to_be_told_apart():
    assert re.search(r"nDCG@10 0\.00\d{3} ", str(verdict([0.001, 0.003], users=20_000)))
