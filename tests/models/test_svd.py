import numpy as np
import pytest
from models import planted

import konomi


@pytest.mark.parametrize("input", ["presence", "ratings"])
@pytest.mark.parametrize("shape", [(20, 70), (90, 60)])
def test_scores_are_the_truncated_decomposition(shape, input):
    log = planted.split(np.random.default_rng(0).integers(1, 6, shape))[0]
    matrix = np.zeros(shape)
    matrix[log.users, log.items] = log.values if input == "ratings" else 1
    right, model = np.linalg.svd(matrix)[2][:4], konomi.train(log, f"svd:factors=4,input={input}")
    assert model.ranker.scorer.score(model.histories.queries) == pytest.approx(matrix @ right.T @ right, abs=1e-4)
    trained, new = planted.as_newcomer(model, log)
    assert new == pytest.approx(trained, abs=1e-4)
    assert not model.info["estimates_ratings"]


def test_a_matrix_of_lower_rank_keeps_only_the_factors_it_has():
    model = konomi.train(planted.split(planted.tastes(), 1)[0], "svd:factors=8,input=ratings")
    assert model.ranker.scorer.vectors().shape[1] == 3


@pytest.mark.parametrize("spec", ["svd:factors=1", "svd:factors=40,input=ratings", "svd:input=liked"])
def test_odd_logs_give_finite_lists(spec):
    planted.survives_odd_logs(spec)
