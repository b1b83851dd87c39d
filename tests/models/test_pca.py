import numpy as np
import pytest
from models import planted
from sklearn.decomposition import PCA

import konomi


@pytest.mark.parametrize("shape", [(20, 70), (70, 20), (90, 60)])  # the last is large enough for Lanczos
def test_it_is_scikit_learns_pca_of_the_mean_shifted_matrix(shape):
    log = planted.split(np.random.default_rng(0).integers(-2, 3, shape), 0.6)[0]
    ratings = np.full(shape[::-1], np.nan)
    ratings[log.items, log.users] = log.values
    means = np.nanmean(ratings, axis=1, keepdims=True)
    oracle, model = PCA(4, svd_solver="full"), konomi.train(log, "pca:factors=4")
    expected = means + oracle.inverse_transform(oracle.fit_transform(np.nan_to_num(ratings - means)))
    assert model.ranker.scorer.score(model.histories.queries) == pytest.approx(expected.T, abs=1e-4)
    assert model.info["explained_variance"] == pytest.approx(oracle.explained_variance_ratio_.sum(), abs=1e-9)


def test_a_newcomer_is_projected_just_as_a_trained_user_is():
    log = planted.split(planted.tastes())[0]
    trained, new = planted.as_newcomer(konomi.train(log, "pca:factors=3"), log)
    assert new == pytest.approx(trained, abs=1e-4)


@pytest.mark.parametrize("factors", [1, 40])
def test_odd_logs_give_finite_lists(factors):
    planted.survives_odd_logs(f"pca:factors={factors}")


def test_the_pokemon_reference_values(real_data):
    observed, hidden = planted.pokemon(real_data)
    model = konomi.train(observed, "pca", trials=0)
    assert model.info["explained_variance"] == pytest.approx(0.508967784318267, abs=1e-12)
    for trainer, best, without_centre in [
        ("トレーナー2", "ミュウツー", 4.5389146),
        ("トレーナー3", "ドードリオ", 4.4449694),
    ]:
        top, centre = model.recommend(trainer, 1), model.ranker.scorer.users[model.histories.rows([trainer])[0], -2]
        assert (top["item_id"].item(), top["score"].item() - centre) == (best, pytest.approx(without_centre, abs=1e-5))
    assert planted.scored(observed, hidden, "pca") == pytest.approx(0.591, abs=0.001)
    assert planted.scored(observed, hidden, "top-rated:shrinkage=0") == pytest.approx(0.638, abs=0.001)
    assert planted.scored(observed, hidden, "mf:factors=5,epochs=300,learning_rate=0.02,l2=0.05") < 0.47
