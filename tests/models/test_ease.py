import made_up
import numpy as np
import pytest

import konomi


@pytest.mark.parametrize("shape", [(30, 600), (600, 30)], ids=["few users", "few items"])
@pytest.mark.parametrize("input", ["presence", "liked"])
@pytest.mark.parametrize(("dropout", "damping"), [(0, 0), (0.4, 0.6)])
def test_the_weights_are_those_of_the_closed_form(shape, input, dropout, damping):
    model = konomi.models.EASE(l2=25, input=input, dropout=dropout, damping=damping)
    train = made_up.training(konomi.generate(*shape, 4000))
    ranker = made_up.fit(model, train)
    x = train.read(input).scipy().toarray()[:, ranker.scorer.covered].astype(float)
    shares = np.maximum(x.sum(axis=1), 1) ** -damping
    gram = x.T * (shares / np.average(shares, weights=x.sum(axis=1))) @ x
    p = np.linalg.inv(gram + np.diag(25 + gram.diagonal() * dropout / (1 - dropout)))
    assert ranker.scorer.weights == pytest.approx(np.eye(len(p)) - p / p.diagonal(), abs=1e-5)
