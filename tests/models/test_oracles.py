"""Estimates beside Surprise's, pair by pair."""

import itertools
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import konomi

surprise = pytest.importorskip("surprise")

ALGORITHMS = {"none": "KNNBasic", "mean": "KNNWithMeans", "zscore": "KNNWithZScore", "baseline": "KNNBaseline"}
# Ratings a little off the whole stars, so that few similarities tie.
LOG = konomi.generate(40, 30, 700)
LOG = replace(LOG, values=LOG.values + np.random.default_rng(0).integers(-25, 25, len(LOG)).astype(np.float32) / 64)
PAIRS = pl.DataFrame(list(itertools.product(LOG.user_ids, LOG.item_ids)), ["user_id", "item_id"], orient="row")


def theirs(algorithm):
    rows = [(*row[:3], None) for row in made_up.rows(LOG)]
    algorithm.fit(surprise.Dataset(surprise.Reader(rating_scale=LOG.scale)).construct_trainset(rows))
    return [algorithm.predict(*pair) for pair in PAIRS.rows()]


def ours(spec):
    return konomi.train(LOG, spec).predict(PAIRS)["rating"].to_numpy()


def test_bias_agrees():
    assert_allclose(ours("bias"), [each.est for each in theirs(surprise.BaselineOnly(verbose=False))], atol=1e-5)


@pytest.mark.parametrize("side", ["user", "item"])
@pytest.mark.parametrize("similarity", ["cosine", "msd", "pearson", "pearson_baseline"])
@pytest.mark.parametrize("centering", ALGORITHMS)
@pytest.mark.parametrize(("k", "min_k"), [(5, 1), (40, 8)])
def test_neighbours_agree(side, similarity, centering, k, min_k):
    options = {"name": similarity, "user_based": side == "user", "shrinkage": 20}
    oracle = getattr(surprise, ALGORITHMS[centering])(k=k, min_k=min_k, sim_options=options, verbose=False)
    expected = theirs(oracle)

    def tied(prediction):
        """Surprise breaks a tie at the k-th neighbour by row order, and one at 0 by rounding."""
        x, y = oracle.switch(oracle.trainset.to_inner_uid(prediction.uid), oracle.trainset.to_inner_iid(prediction.iid))
        near = np.sort([oracle.sim[x, other] for other, _ in oracle.yr[y]])[::-1]
        return (len(near) > k and near[k] > 0 and near[k - 1] - near[k] < 1e-5) or (abs(near[near != 0]) < 1e-9).any()

    clear = ~np.array(list(map(tied, expected)))
    found = ours(f"{side}-knn:k={k},min_k={min_k},similarity={similarity},centering={centering},shrinkage=20")
    assert clear.mean() > 0.9
    assert_allclose(found[clear], np.array([each.est for each in expected])[clear], atol=1e-4)
