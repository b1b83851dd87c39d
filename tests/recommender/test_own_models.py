import numpy as np
import pytest
from shipped import log

import konomi
from konomi import KonomiError
from konomi.models import Model
from konomi.models.scorers.plain import Chart


def returning(make):
    class Mine(Model):
        def fit(self, train, context):
            return make(train)

    return Mine()


def test_a_scorer_in_double_precision_saves(tmp_path):
    model = konomi.train(log(), returning(lambda train: Chart(train.counts / 7)))
    model.save(tmp_path / "mine.konomi")
    assert konomi.load_model(tmp_path / "mine.konomi").recommend(1).equals(model.recommend(1))


def test_a_fit_that_returns_no_scorer_is_refused():
    with pytest.raises(KonomiError, match="mine returned ndarray from fit"):
        konomi.train(log(), returning(lambda train: train.counts))


@pytest.mark.parametrize("extra", [-1, 1])
def test_scores_of_the_wrong_shape_reach_no_kernel(extra):
    model = konomi.train(log(), returning(lambda train: Chart(np.ones(train.n_items + extra, np.float32))))
    with pytest.raises(KonomiError, match="users x items"):
        model.recommend(1)
