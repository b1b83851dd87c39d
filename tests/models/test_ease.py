import numpy as np
import pytest

import konomi


@pytest.mark.parametrize("shape", [(30, 600), (600, 30)], ids=["few users", "few items"])
@pytest.mark.parametrize("input", ["presence", "liked"])
def test_the_weights_are_those_of_the_closed_form(shape, input):
    ranker = konomi.train(konomi.generate(*shape, 4000), f"ease:l2=25,input={input}").ranker
    x = ranker.train.read(input).scipy().toarray()[:, ranker.scorer.covered].astype(float)
    p = np.linalg.inv(x.T @ x + 25 * np.eye(x.shape[1]))
    assert ranker.scorer.weights == pytest.approx(np.eye(len(p)) - p / p.diagonal(), abs=1e-5)
