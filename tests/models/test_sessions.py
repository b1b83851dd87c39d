"""`next-item` and `session-knn`."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import dense, rngs
from models.histories import fit, of_baskets, random_baskets, scores, training
from numpy.testing import assert_allclose

from konomi.models.scorers.session_neighbors import QUERY_ITEMS, WINDOW

A, B, C, D = range(4)


def steps_back(baskets):
    """(item, steps) for each event: the later events, and half of the others in its basket."""
    sizes = [len(basket) for basket in baskets]
    return [(item, sum(sizes[at + 1 :]) + (sizes[at] - 1) / 2) for at, basket in enumerate(baskets) for item in basket]


def faded(baskets, n_items, recency):
    events, history = steps_back(baskets), np.zeros(n_items)
    for item, steps in events:
        history[item] += np.exp((events[-1][1] - steps) / recency)
    return history


@given(rngs, st.sampled_from([0.3, 1, 4]), st.sampled_from([1, 4]), st.booleans())
def test_next_item_follows_its_formula_over_every_event(rng, lag, size, repeats):
    histories, following = random_baskets(rng, 6, 7, size), np.zeros((7, 7))
    for baskets in histories:
        events = steps_back(baskets)
        for a, (i, here) in enumerate(events):
            for b, (j, there) in enumerate(events):
                distance = abs(here - there) or 2 * sum(steps == here for _, steps in events) // 3 / 2
                if a != b and distance <= round(3 * lag) and (repeats or i != j):
                    following[i, j] += np.exp(-distance / lag) * (1 if here > there else 0.3 if here < there else 0.65)
    train = of_baskets(histories, repeats=repeats)
    weights = following * (train.counts[:, None] + 20.0) ** -0.75 * (train.counts + 20.0) ** -0.2
    expected = np.array([faded(baskets, 7, 4) for baskets in histories]) @ weights
    assert_allclose(scores(f"next-item:lag={lag}", train), expected, rtol=1e-4, atol=1e-6)


def test_a_short_lag_keeps_only_the_very_next_item():
    weights = dense(fit("next-item:lag=0.1,back=0", of_baskets([[A, B, A, C, D, D]])).weights)
    assert set(zip(*weights.nonzero(), strict=True)) == {(A, B), (B, A), (A, C), (C, D), (D, D)}


@given(rngs, st.sampled_from([1, 3]), st.sampled_from([1, 3, 100]))
def test_session_knn_follows_its_formula(rng, size, sample):
    histories = random_baskets(rng, 12, 9, size)
    train = of_baskets(histories)
    days = [{item: day for day, basket in enumerate(baskets) for item in basket} for baskets in histories]
    steps = [
        {
            i: sum(d > day for d in mine.values()) + (sum(d == day for d in mine.values()) - 1) / 2
            for i, day in mine.items()
        }
        for mine in days
    ]
    latest = sorted((s for s in range(12) if len(days[s]) > 1), key=lambda s: -len(histories[s]))
    holders = [[s for s in latest if item in days[s]][:sample] for item in range(9)]
    expected, sizes = np.zeros((12, 9)), train.counts + 20.0
    for user, baskets in enumerate(histories):
        x = faded(baskets, 9, 2).astype(np.float32)
        for other in set(latest) - {user}:
            if shared := [item for item in days[user] if other in holders[item] and x[item] > 1e-6]:
                age = max(train.period[1] - train.times[train.matrix.rows == other].max(), 0) / train.day
                similarity = (x * sizes**-0.5)[shared].sum() / np.sqrt(len(days[other])) * 0.5 ** (age / train.days)
                anchor = steps[other][min(shared, key=lambda item: (-x[item], item))]
                for item, step in steps[other].items():
                    expected[user, item] += similarity * np.exp(-abs(step - anchor) / 5) * sizes[item] ** -0.2
    assert_allclose(scores(f"session-knn:sample={sample}", train), expected, rtol=1e-3, atol=1e-5)


def test_the_nearest_session_is_never_the_users_own():
    train = of_baskets([[A, B, C], [B, C, D], [4, A, 5]])
    scorer = fit("session-knn:k=1", train)
    assert set(scorer.score(train.queries).row(0)[0]) == {B, C, D}
    assert set(scorer.score(replace(train.queries, users=np.full(3, -1, np.int32))).row(0)[0]) == {A, B, C}


def test_with_a_session_column_neighbours_are_visits_not_users():
    columns, visits = ([0, 0, 0, 0, 1], [A, B, C, D, A], range(5)), np.array([0, 0, 1, 1, 2], np.int32)
    assert scores("session-knn", training(*columns))[1].all()
    by_visit = scores("session-knn", training(*columns, sessions=visits))
    assert by_visit[1].nonzero()[0].tolist() == [A, B]
    assert not by_visit[0].any()  # the only other visits with anything to suggest are their own


def test_a_crawler_gets_and_gives_a_bounded_number_of_votes():
    train = of_baskets([range(3000), range(3000), [1500]])
    found = fit("session-knn:recency=1000", train).score(train.queries)
    assert found.lengths.max() <= 2 * WINDOW + QUERY_ITEMS
    assert sorted(found.row(2)[0]) == list(range(1500 - WINDOW, 1501 + WINDOW))


@pytest.mark.parametrize("spec", ["next-item", "session-knn"])
def test_explanations_sum_to_the_score_where_items_repeat(spec):
    train = of_baskets(random_baskets(np.random.default_rng(0), 30, 12, 2))
    scorer = fit(spec, train)
    for user in range(5):
        one = train.queries.take(np.array([user]))
        assert_allclose(scorer.contributions(one, np.arange(12)).sum(axis=1), dense(scorer.score(one))[0], rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("next-item", ["beta=0", "beta=0.5", "lag=1", "lag=1,back=0"]),
        ("session-knn", ["k=3", "beta=0", "half_life=1", "sample=2"]),
        ("tifu-knn", ["k=20", "k=2", "groups=2", "groups=2,basket_decay=0.5"]),
        ("graph", ["beta=0", "sharpen=1", "alpha=0.5", "alpha=0.5,k=2"]),
    ],
)
def test_work_shared_between_trials_changes_no_score(name, trials):
    train, cache = of_baskets(random_baskets(np.random.default_rng(0), 30, 12, 2)), {}
    for spec in (f"{name}:{settings}" for settings in trials):
        assert_allclose(dense(fit(spec, train, cache).score(train.queries)), scores(spec, train))
