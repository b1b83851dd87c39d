"""A blend's weights, and whether it is kept."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.metrics import Metric
from konomi.models import Popular
from konomi.tuning import blending
from konomi.tuning.blend_weights import Choices, Misses
from konomi.tuning.search import Tuned


@pytest.mark.parametrize("seed", range(3))
def test_ranking_weights_reach_the_optimum_though_features_have_long_tails(seed):
    rng = np.random.default_rng(seed)
    features = rng.standard_t(2, (300, 20, 4)).astype(np.float32)
    picks = (features @ [1, 0, -0.5, 0] + rng.gumbel(size=(300, 20))).argmax(axis=1)
    relevant = np.arange(20) == picks[:, None]

    def loss(weights):
        logits = features @ weights
        return logsumexp(logits, axis=1).sum() - logits[relevant].sum() + weights**2 @ [0.5, 15, 0.5, 15] / 2

    choices = Choices(features.reshape(-1, 4), relevant.ravel(), np.repeat(np.arange(300), 20), 1)
    assert choices.weigh(np.ones(300, bool)) == pytest.approx(minimize(loss, np.zeros(4)).x, abs=0.03)


def test_rating_weights_favour_the_member_that_misses_less():
    errors = np.random.default_rng(0).standard_normal((20_000, 2)) * [1, 2]
    weights = Misses(errors, np.zeros(20_000, int)).weigh(np.ones(1, bool))
    assert weights == pytest.approx([0.8, 0.2], abs=0.02)


@pytest.mark.parametrize(("metric", "sign"), [("ndcg", 1), ("mae", -1)])
@pytest.mark.parametrize("lead", [0.02, -0.005, -0.02])
def test_a_blends_lead_is_counted_in_standard_errors(metric, sign, lead):
    noise = np.resize([0.1, -0.1], 100)  # a standard error of 0.01
    blend, single = (
        Tuned(Popular(), scores=UserMetric(sums, np.ones(100)))
        for sums in (0.5 + sign * lead + noise, np.full(100, 0.5))
    )
    assert blending._lead(blend, single, Metric(metric)) == pytest.approx(lead / 0.01)
