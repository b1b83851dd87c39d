from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from made_up import dense, rngs
from models.histories import DAY, fit, of_baskets, random_baskets, scores, training
from numpy.testing import assert_allclose

from konomi.data import times
from konomi.models.buy_again import rhythms

BREAD, MILK, RICE, KETTLE = range(4)
END = 200


def shop():
    """Everyone comes daily for bread, takes milk every 7 days and rice every 30, and buys one kettle."""
    return [
        [
            [BREAD]
            + [MILK] * ((day + user) % 7 == 0)
            + [RICE] * ((day + user) % 30 == 0)
            + [KETTLE] * (day == 120 + user)
            for day in range(END + 1)
        ]
        for user in range(60)
    ]


def strangers(train, users):
    return train.queries.take(np.full(len(users), -1)).plus(train.events.take(np.array(users)), add=True)


@given(rngs)
def test_purchases_are_tallied_once_per_basket(rng):
    histories = random_baskets(rng, 5, 6, 4)
    train = of_baskets(histories)
    found = np.column_stack(rhythms(train, half_life=3).purchases(train.queries))
    for entry, (user, item) in enumerate(zip(train.matrix.rows, train.matrix.indices, strict=True)):
        held = np.array([item in basket for basket in histories[user][::-1]])
        ages, weights = held.nonzero()[0], 0.5 ** (np.arange(len(held)) / 3)
        expected = len(ages) - 1, weights[ages[:-1]].sum(), weights[: ages[-1]].sum(), ages[-1], ages[0]
        assert_allclose(found[entry], expected, rtol=1e-5)


def test_each_items_period_is_learned_and_gives_the_day_it_is_due():
    train = of_baskets(shop())
    scorer = rhythms(train)
    assert_allclose(scorer.periods[:KETTLE], [1, 7, 30], rtol=0.03)
    assert scorer.rates[KETTLE] < 0.01
    waits = (scorer.due(train.queries) - train.times).reshape(60, 4) / times.DAY
    assert_allclose(waits[:, :KETTLE], np.tile([1, 7, 30], (60, 1)), rtol=0.03)


@pytest.mark.parametrize("clock", [True, False])
def test_what_is_due_scores_above_what_was_just_bought(clock):
    found, since = scores("buy-again", of_baskets(shop(), clock=clock)), END + np.arange(60)
    assert found[since % 7 == 6, MILK].min() > 3 * found[since % 7 == 1, MILK].max()
    assert found[since % 30 == 29, RICE].min() > 3 * found[since % 30 == 2, RICE].max()
    assert (found[since % 7 == 6].argsort(axis=1)[:, -2:] == [MILK, BREAD]).mean() > 0.9


def test_a_users_own_pace_overrides_the_items():
    train = of_baskets([*shop(), [[BREAD] + [MILK] * (day % 20 == 0) for day in range(END + 1)]])
    due = rhythms(train).due(train.queries)
    assert (due - train.times)[-1] / times.DAY == pytest.approx(20, rel=0.1)


def test_someone_new_is_scored_as_a_known_user_is():
    train = of_baskets(shop())
    scorer, known, new = rhythms(train), train.queries.take(np.array([3, -1, 9])), strangers(train, [3, -1, 9])
    assert_allclose(dense(scorer.score(new)), dense(scorer.score(known)))
    assert scorer.due(new).tolist() == scorer.due(known).tolist()
    untimed = replace(new, times=None, fetch_events=lambda: new.events._replace(times=None))
    assert (scorer.score(untimed).data > 0).all()
    assert (scorer.due(untimed) > train.period[1]).all()


def test_a_stray_time_changes_little():
    clean = of_baskets(shop())
    events = clean.events
    seconds = (events.times - events.times.min()) // 10**6
    seconds[[0, -1]] = -15_000 * DAY, 15_000 * DAY
    assert_allclose(rhythms(training(events.rows, events.items, seconds)).periods, rhythms(clean).periods, rtol=0.02)


def test_without_times_the_most_bought_come_first():
    train = training([0] * 6, [0, 1, 1, 1, 2, 2])
    scorer = fit("buy-again", train)
    assert np.argsort(-scorer.score(train.queries).data).tolist() == [1, 2, 0]
    assert np.argsort(scorer.due(train.queries)).tolist() == [1, 2, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "histories", [[[0, 1]], [[0, 1], [1, 2]], [[0] * 8000]], ids=["one user", "no repeats", "long"]
)
def test_a_log_with_little_to_learn_from_gives_finite_scores(histories):
    train = of_baskets(histories)
    assert (rhythms(train).score(train.queries).data > 0).all()
