import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import dense, rngs
from models.histories import fit, of_baskets, random_baskets, scores, training
from numpy.testing import assert_allclose

from konomi.kernels import topk
from konomi.kernels.csr import Csr


def vector(baskets, n_items, groups):
    latest_first = np.array([np.isin(np.arange(n_items), basket) for basket in baskets[::-1]])
    runs = np.array_split(latest_first, min(groups, len(baskets)))
    means = [0.8 ** np.arange(len(run)) @ run / len(run) for run in runs]
    return 0.6 ** np.arange(len(runs)) @ means / len(runs)


@given(rngs, st.sampled_from([1, 3, 7]), st.sampled_from([1, 4, 100]))
def test_scores_follow_the_papers_formula(rng, groups, k):
    histories = random_baskets(rng, 10, 15, 5)
    vectors = np.array([vector(baskets, 15, groups) for baskets in histories])
    found = scores(f"tifu-knn:k={k},groups={groups},basket_decay=0.8,group_decay=0.6", of_baskets(histories))
    for user, own in enumerate(vectors):
        others = np.delete(vectors, user, axis=0)
        distances = np.linalg.norm(others - own, axis=1)
        if k > len(others) or np.diff(np.sort(distances))[k - 1] > 1e-5:  # a tie may go either way
            assert_allclose(found[user], 0.7 * own + 0.3 * others[np.argsort(distances)[:k]].mean(axis=0), atol=1e-5)


def test_the_weights_of_events_are_read_only_where_they_were_given():
    columns = [0, 0, 0], [0, 1, 2], [0, 9, 9]
    plain, weighted = (
        scores("tifu-knn", training(*columns, counts=[1, 1, 7], weighted=each))[0] for each in (False, True)
    )
    assert plain[2] == plain[1]
    assert weighted[2] == pytest.approx(3 * weighted[1])


def test_someone_without_a_history_can_be_scored():
    train = of_baskets([[[0, 1], 2], [1, 2]])
    assert np.isfinite(dense(fit("tifu-knn", train).score(train.queries.take(np.array([-1, 0, -1]))))).all()


def test_the_published_settings_reach_the_known_figure_on_tafeng(real_data):
    table = pl.read_parquet(real_data / "benchmarks" / "tafeng" / "log.parquet")
    is_last = pl.col("position") == pl.col("position").max().over("user_id")
    train = training(*table.filter(~is_last))
    last = dict(table.filter(is_last).group_by("user_id").agg("item_id").iter_rows())
    scorer, items, gains = fit("tifu-knn:group_decay=0.7", train), np.array(train.item_ids), []
    discounts, ties = 1 / np.log2(np.arange(2, 12)), np.arange(train.n_items, dtype=np.int32)
    for rows in np.array_split(np.arange(train.n_users), 30):
        block = train.queries.take(rows)
        top = topk.choose(scorer.score(block), 10, Csr.empty(len(rows)), np.ones(train.n_items, bool), ties)
        for user, listed in zip(block.user_ids, items[top.columns], strict=True):
            gains.append(np.isin(listed, last[user]) @ discounts / discounts[: len(last[user])].sum())
    assert np.mean(gains) == pytest.approx(0.112, abs=0.002)
