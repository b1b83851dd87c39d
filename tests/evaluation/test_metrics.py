import made_up
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import konomi
from konomi import KonomiError
from konomi.evaluation import evaluate, metrics
from konomi.evaluation.metrics import Metric


@given(made_up.rngs, st.sampled_from([1, 5, 10]))
def test_ranking_metrics_agree_with_trec_eval(rng, k):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    liked = rng.random((8, 30)) < rng.random((8, 1))
    liked[:, 0] = True
    lists, sizes = rng.random((8, 30)).argsort()[:, :k].astype(np.int32), liked.sum(axis=1)
    names = {"ndcg": "ndcg_cut", "recall": "recall", "precision": "P", "map": "map_cut", "hit": "success"}
    names = {ours: f"{theirs}_{k}" for ours, theirs in names.items()} | {"mrr": "recip_rank"}
    truth = {str(user): {str(item): 1 for item in np.flatnonzero(row)} for user, row in enumerate(liked)}
    run = {str(user): {str(item): float(k - at) for at, item in enumerate(row)} for user, row in enumerate(lists)}
    expected = pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(run)
    hits = evaluate.hits(made_up.sparse(liked), np.arange(8), lists)
    for ours, theirs in names.items():
        divisor = np.minimum(sizes, k) / sizes if ours == "map" else 1  # trec_eval divides by all that is relevant
        found = metrics.RANKING[ours](hits, sizes, k) * divisor
        assert_allclose(found, [expected[str(user)][theirs] for user in range(8)])


@pytest.mark.parametrize(
    ("hits", "relevant", "expected"),
    [
        ("1100000000", 2, {"ndcg": 1, "map": 1, "precision": 0.2, "recall": 1, "mrr": 1, "hit": 1}),
        ("1111111111", 40, {"ndcg": 1, "map": 1, "precision": 1, "recall": 0.25}),
        ("001", 2, {"ndcg": 0.5 / (1 + 1 / np.log2(3)), "map": 1 / 6, "precision": 0.1, "mrr": 1 / 3}),
        ("000", 1, dict.fromkeys(metrics.RANKING, 0)),
    ],
)
def test_worked_examples_at_ten(hits, relevant, expected):
    hits = np.array([[each == "1" for each in hits]])
    assert {name: metrics.RANKING[name](hits, np.array([relevant]), 10)[0] for name in expected} == pytest.approx(
        expected
    )


def test_novelty_coverage_and_gini():
    assert metrics.novelty(np.array([[0, 1], [1, -1], [-1, -1]]), np.array([0.5, 0.125])).tolist() == [2, 3, 0]
    assert metrics.coverage(np.array([3, 0, 0, 1])) == 0.5
    assert [metrics.gini(np.array(each)) for each in ([2, 2, 2, 2], [0, 8, 0, 0])] == [0, 0.75]


def test_a_comparison_worked_by_hand():
    train = made_up.log(list("aabbcd"), list("xyxzxy"), [5, 3, 5, 1, 5, 3])
    # c meets y then z. d meets x then z, and also likes an item that no list can hold. e is new; a likes nothing.
    test = made_up.log(list("cddea"), list("zxwyz"), [5, 5, 4, 4, 2])
    result = konomi.compare(train, ["top-rated"], test=test, metric="recall@2", trials=0)
    assert made_up.figures(result, "recall@2")["popular"] == pytest.approx((1 + 1 / 2 + 1) / 3)
    assert made_up.figures(result, "mrr@2")["popular"] == pytest.approx((1 / 2 + 1 + 1 / 2) / 3)
    assert made_up.figures(result, "rmse")["popular"] is None
    accounts = result.cohorts[0].accounts
    keys = "tested_users", "cold_users", "users_with_nothing_liked", "untested_users", "unreachable_test_rows"
    assert [accounts[key] for key in keys] == [3, 1, 1, 1, 1]


def test_errors_are_over_rows_and_not_over_users():
    train = made_up.log(list("aabbb"), list("xyuvw"), [1, 5, 2, 3, 4])
    result = konomi.compare(train, ["top-rated"], test=made_up.log(list("aaab"), list("uvwx"), [2, 3, 4, 5]), trials=0)
    assert [made_up.figures(result, name)["top-rated"] for name in ("rmse", "mae")] == [2, 1]


@pytest.mark.parametrize("spec", ["ndgc", "ndcg@0", "ndcg@", "ndcg@x", "ndcg@10001", "rmse@5", ""])
def test_a_bad_metric_is_a_message(spec):
    with pytest.raises(KonomiError, match="metric"):
        Metric.parse(spec)
