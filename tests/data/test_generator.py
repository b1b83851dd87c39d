import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from konomi import KonomiError, generate
from konomi.data.generator import demo


def pairs(log):
    return log.users.astype(np.int64) * len(log.item_ids) + log.items


@given(st.integers(1, 40), st.integers(1, 70), st.floats(0, 1), st.integers(0, 9))
def test_any_possible_request_gives_exactly_that_many_distinct_pairs(users, items, density, seed):
    rows = max(1, round(density * users * items))
    log = generate(users, items, rows, seed=seed)
    assert len(log) == len(set(pairs(log))) == rows
    assert set(log.users) == set(range(min(users, rows)))
    assert set(log.values) <= {1, 2, 3, 4, 5}
    assert len(log.item_ids) == len(log.item_attributes) == log.item_names.n_unique() == items
    assert len(log.user_ids) == len(log.user_attributes)


def test_a_million_ratings_have_long_tails():
    log = generate(6040, 3706, 1_000_000)
    per_item, per_user = np.bincount(log.items), np.bincount(log.users)
    assert len(np.unique(pairs(log))) == 1_000_000
    assert 0.4 < per_item.max() / 6040 < 0.7
    assert per_item.max() > 10 * np.median(per_item)
    assert per_user.max() > 10 * np.median(per_user)
    assert log.item_names.n_unique() == 3706


def test_the_seed_decides_the_log():
    first, again, other = (generate(50, 40, 600, seed=seed) for seed in (1, 1, 2))
    for column in ("users", "items", "values", "times"):
        assert np.array_equal(getattr(first, column), getattr(again, column))
        assert not np.array_equal(getattr(first, column), getattr(other, column))


def test_events_all_count_once():
    log = generate(2000, 500, 6000, kind="events")
    assert (log.kind, log.scale) == ("events", (1, 1))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"ratings": 101}, "only 100 pairs"),
        ({"users": 0}, "users must be"),
        ({"items": 2.5}, "items must be"),
        ({"seed": -1}, "seed must be"),
        ({"kind": "event"}, "Did you mean events"),
        ({"items": 2_000_000_000}, "needs about"),
    ],
)
def test_impossible_requests_are_refused(request_, message):
    with pytest.raises(KonomiError, match=message):
        generate(**{"users": 10, "items": 10, "ratings": 10} | request_)


def test_the_demo_says_that_it_is_generated():
    log = demo()
    assert "generated" in log.source and "generated" in log.notes[0]
    assert log.user_ids.dtype == log.item_ids.dtype == pl.String


def test_genres_predict_both_picks_and_ratings():
    log = demo()
    genre = log.item_attributes["genres"].list.first().rank("dense").to_numpy()[log.items]
    residual = log.values - np.bincount(log.items, log.values)[log.items] / np.bincount(log.items)[log.items]
    residual -= (np.bincount(log.users, residual) / np.bincount(log.users))[log.users]
    picks = csr_array((np.ones(len(log)), (log.users, genre))).toarray()
    share = (picks[log.users, genre] - 1) / picks.sum(axis=1)[log.users]
    assert share.mean() > 1.5 * np.sum((picks.sum(axis=0) / len(log)) ** 2)
    assert np.corrcoef(share, residual)[0, 1] > 0.1


def test_older_users_pick_older_items():
    log = demo()
    age, year = log.user_attributes["age"][log.users], log.item_attributes["year"][log.items]
    assert np.corrcoef(age, year)[0, 1] < -0.1


def test_items_trend_and_late_users_have_history():
    log = demo()
    late = log.times > np.quantile(log.times, 0.9)
    assert np.isin(log.users[late], log.users[~late]).mean() > 0.9
    assert len(np.unique(log.users[late])) > 500
    rows = np.bincount(log.items)
    late_share = np.bincount(log.items, late)[rows > 100] / rows[rows > 100]
    assert late_share.std() > 2 * np.sqrt(0.1 * 0.9 / 100)  # twice what chance would give


def test_the_command_writes_the_log_that_python_makes(tmp_path):
    words = "generate --users 30 --items 20 --ratings 200 --seed 3 --out r.csv --items-out i.csv --users-out u.csv"
    subprocess.run([sys.executable, "-m", "konomi", *words.split()], cwd=tmp_path, check=True)
    log = generate(30, 20, 200, seed=3)
    written = pl.read_csv(tmp_path / "r.csv")
    assert written.columns == ["user_id", "item_id", "rating", "timestamp"]
    assert np.array_equal(written, np.c_[log.users + 1, log.items + 1, log.values, log.times // 1_000_000])
    assert pl.read_csv(tmp_path / "i.csv").columns == ["item_id", "name", "genres", "year"]
    assert pl.read_csv(tmp_path / "u.csv").shape == (30, 3)
