import numpy as np
import pytest
from numpy.testing import assert_allclose

from konomi.models.scorers.factors import Factors


@pytest.mark.parametrize("weighing", ["ones", "values", "zeros"])
@pytest.mark.parametrize("length", [0, 1, 5, 30])
def test_short_and_long_histories_solve_the_same_equation(weighing, length):
    random = np.random.default_rng(length)
    items, prior = random.normal(size=(40, 16)).astype(np.float32), random.normal(size=16)
    penalty, values = (items.T @ items).astype(np.float64), random.uniform(1, 5, length).astype(np.float32)
    scorer = Factors(items[:1], items, 16, prior, penalty, weighing, 0.3, input="ratings", liked=4)
    q, weights = items[:length].astype(np.float64), {"ones": 1, "values": values, "zeros": 0}[weighing]
    system = penalty + 0.3 * length * np.eye(16) + (q.T * weights) @ q
    expected = prior + np.linalg.solve(system, (values - q @ prior) @ q)
    assert_allclose(scorer._fold_in(np.arange(length), values), expected, atol=1e-7)
