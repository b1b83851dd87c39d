from collections import Counter
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import rows

import konomi
from konomi import KonomiError
from konomi.evaluation import questions
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.splits import Split

SPLITS = ["time:0.2", "time:2020-09-13T12:26:55", "last:3", "last:10,share=0.2", "random:0.2", "folds:3"]
kinds = st.sampled_from(["ratings", "events"])
TEMPLATE = made_up.log(np.arange(12), np.arange(12), np.arange(12) % 5 + 1, np.arange(12))


def messy(rng, kind):
    """Full of repeated pairs and equal times."""
    users, items = rng.integers(12, size=(2, 150), dtype=np.int32)
    values, times = rng.integers(1, 6, 150).astype(np.float32), TEMPLATE.times[0] + rng.integers(20, size=150) * 10**6
    return replace(TEMPLATE, kind=kind, users=users, items=items, values=values, times=times)


def cut(spec, log, seed=0, **more):
    return Split.parse(spec).apply(log, seed, **more)


def pairs(log):
    return {row[:2] for row in rows(log)}


@pytest.mark.parametrize("spec", [*SPLITS, "leave-one-out"])
@given(made_up.rngs, kinds, st.booleans())
def test_every_row_is_on_one_side_and_accounted_for(spec, rng, kind, repeats):
    train, test = cut(spec, log := messy(rng, kind), repeats=repeats)
    assert sorted(rows(train) + rows(test)) == rows(log)
    accounts = made_up.fold_of(train, test, repeats).accounts()
    assert sum(list(accounts.values())[:7]) == len(log)
    assert accounts["training_rows"] == len(pairs(train))
    assert accounts["test_rows"] == len(pairs(test) if repeats else pairs(test) - pairs(train))
    users = sum(accounts[key] for key in ("tested_users", "users_with_nothing_liked", "untested_users"))
    assert users == len(set(log.users))


@pytest.mark.parametrize("spec", SPLITS)
@given(made_up.rngs, kinds)
def test_file_order_does_not_change_which_pairs_are_held_out(spec, rng, kind):
    log = messy(rng, kind)
    assert pairs(cut(spec, log)[1]) == pairs(cut(spec, log.take(rng.permutation(len(log))))[1])


@given(made_up.rngs, kinds)
def test_random_splits_keep_pairs_whole_and_folds_test_each_row_once(rng, kind):
    log = messy(rng, kind)
    folds = [cut("folds:3", log, fold=fold) for fold in range(3)]
    assert not any(pairs(train) & pairs(test) for train, test in [*folds, cut("random:0.3", log)])
    assert sorted(row for _, test in folds for row in rows(test)) == rows(log)


def test_a_random_split_takes_its_share_and_follows_the_seed():
    log = konomi.generate(50, 40, 1000)
    first, again, other = (rows(cut("random:0.2", log, seed)[1]) for seed in (1, 1, 2))
    assert len(first) == 200
    assert first == again != other


@given(made_up.rngs)
def test_a_time_split_tests_only_later_rows(rng):
    train, test = cut("time:0.2", messy(rng, "events"))
    assert train.times.max() < test.times.min()


@pytest.mark.parametrize("date", ["2020-09-13T12:26:45", "2020-09-13T21:26:45+09:00"])
def test_a_row_exactly_at_the_cut_is_tested(date):
    assert [row[0] for row in rows(cut(f"time:{date}", TEMPLATE)[1])] == list(range(5, 12))


@given(made_up.rngs, kinds, st.sampled_from([(3, None), (12, None), (2, 0.5), (10, 0.3)]))
def test_last_takes_each_users_latest_and_never_divides_a_basket(rng, kind, form):
    (count, share), log = form, messy(rng, kind)
    train, test = Split("last", share, count).apply(log, 0)
    for user, size in Counter(log.users).items():
        before, after = (side.times[side.users == user] for side in (train, test))
        assert len(after) <= (share * size if share else size - 1)
        if kind == "ratings":
            assert len(after) == (min(count, int(share * size + 1e-9)) if share else count * (size > count))
        if len(after):
            assert before.max() < after.min() if kind == "events" else before.max() <= after.min()


def test_among_equal_times_neither_file_order_nor_id_order_decides_what_is_last():
    users, items = np.divmod(np.arange(6000), 10)
    held = cut("last:1", made_up.log(users, items, items % 5 + 1, 0 * items))[1]
    assert np.bincount(held.items, minlength=10).min() > 35  # 60 each on average


def test_repeated_pairs_merge_within_their_side():
    columns = ["a"] * 5, list("xxxxy"), [2, 1, 5, 4, 3], [2, 1, 4, 3, 0]
    for kind, trained, tested in [("ratings", [2, 3], [5]), ("events", [3, 3], [9])]:
        fold = made_up.fold(made_up.log(*columns, kind=kind), "last:2", repeats=True)
        assert (fold.train.matrix.data.tolist(), fold.test.data.tolist()) == (trained, tested)


def test_tags_from_the_test_period_or_on_test_pairs_do_not_train():
    log = made_up.log(list("aabb"), list("xyxy"), [1, 5, 4, 2], [0, 9, 1, 2])
    tags = {"user": [0, 0, 1], "item": [0, 1, 0], "tag": ["early", "on a test pair", "late"]}
    log = replace(log, tags=pl.DataFrame(tags | {"time": log.times[[0, 0, 1]]}))
    assert made_up.fold(log, "time:0.25").log.tags["tag"].to_list() == ["early"]


def test_auto_follows_the_log():
    rng, small = np.random.default_rng(0), konomi.generate(100, 40, 2000)
    returning = made_up.log(*rng.integers(900, size=(2, 20_000)), seconds=np.arange(20_000))
    once_each = made_up.log(np.arange(50), np.arange(50) % 3, seconds=np.arange(50))
    for log, split, why in [
        (returning, "time:0.1", "have history"),
        (small, "last:10,share=0.2", "only"),
        (replace(small, times=None), "random:0.2", "no times"),
        (replace(small, times=0 * small.times), "random:0.2", "same time"),
        (once_each, "random:0.2", "no history is long enough"),
    ]:
        chosen, reason = questions.automatic(log, 0, 0, replay=False)
        assert str(chosen) == split
        assert why in reason


@pytest.mark.parametrize("spec", ["time:0.2", "last:3", "random:0.2"])
def test_validation_is_of_the_same_kind_as_the_test_also_where_that_is_given(spec):
    split, log = Split.parse(spec), konomi.generate(100, 40, 2000)
    assert next(questions.validations(split)).kind == split.kind
    assert questions.resembling(*split.apply(log, 0), replay=False).kind == split.kind


@pytest.mark.parametrize("spec", [*SPLITS, "auto", "time:2024-06-01", "leave-one-out", "last-basket", "new-items:0.2"])
def test_a_split_is_written_as_it_was_read(spec):
    assert str(Split.parse(spec)) == spec


@pytest.mark.parametrize(
    "spec",
    ["tme:0.1", "time", "time:1", "time:nan", "time:2024-13-01", "last:0", "last:5,share=2", "folds:1", "auto:1"],
)
def test_a_bad_split_is_a_message(spec):
    with pytest.raises(KonomiError, match=r"Write it as|Did you mean time"):
        Split.parse(spec)


@pytest.mark.parametrize(
    ("spec", "log", "message"),
    [
        ("time:2030-01-01", TEMPLATE, "no test rows. The log runs from 2020-09-13"),
        ("time:2000-01-01", TEMPLATE, "no training rows"),
        ("last:5", TEMPLATE, "longest history has 1 row"),
        ("random:0.01", TEMPLATE, "only 12 rows"),
        ("last:1", replace(TEMPLATE, times=None), "has no times"),
    ],
)
def test_a_split_that_cannot_work_says_why(spec, log, message):
    with pytest.raises(KonomiError, match=message):
        cut(spec, log)


def test_cohorts_take_whole_users():
    log = konomi.generate(100, 60, 2000)
    sizes = Counter(log.users)
    active, one, other, all_ = (
        Counter(log.users[Cohort.parse(spec).users(log, seed)[log.users]])
        for spec, seed in [("active:10", 0), ("random:10", 0), ("random:10", 1), ("random:999", 0)]
    )
    assert sorted(active.values()) == sorted(sizes.values())[-10:]
    assert len(one) == 10
    assert one.items() <= sizes.items()
    assert one != other
    assert all_ == sizes


@pytest.mark.parametrize("spec", ["active", "active:0", "random:x", "everyone"])
def test_a_bad_cohort_is_a_message(spec):
    with pytest.raises(KonomiError, match="active:300"):
        Cohort.parse(spec)
