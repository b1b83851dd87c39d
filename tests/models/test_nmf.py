import numpy as np
import pytest
from models import planted

import konomi


@pytest.mark.parametrize(("stretch", "shift"), [(1, 0), (20, 0), (5, -15)])
def test_it_learns_tastes_on_any_scale_with_no_negative_factor(stretch, shift):
    log, held = planted.split(planted.tastes() * stretch + shift)
    model = konomi.train(log, "nmf:factors=6,epochs=300,l2=0.01")
    assert planted.rmse(model, held) < 0.3 * stretch
    assert model.ranker.scorer.vectors().min() >= 0


def test_zero_filling_drags_scores_down_so_they_are_no_estimates():
    log, held = planted.split(planted.tastes())
    model = konomi.train(log, "nmf:factors=3,missing=zero")
    assert model.recommend(k=60)["score"].mean() < 2 < held["rating"].mean()
    assert not model.info["estimates_ratings"]


@pytest.mark.parametrize("missing", ["ignore", "zero"])
def test_a_newcomer_scores_much_as_they_would_have_trained(missing):
    log = planted.split(planted.tastes() - 3)[0]
    trained, new = planted.as_newcomer(konomi.train(log, f"nmf:factors=4,epochs=300,missing={missing}"), log)
    assert np.corrcoef(trained, new)[0, 1] > 0.9 and abs(trained.mean() - new.mean()) < 0.2


def test_events_are_zero_filled():
    log = konomi.generate(400, 150, 12_000, kind="events")
    assert konomi.compare(log, ["nmf:factors=8"], split="random:0.2").best == "nmf:factors=8"
    with pytest.raises(konomi.KonomiError, match="use missing=zero"):
        konomi.train(log, "nmf:missing=ignore")


@pytest.mark.parametrize("missing", ["ignore", "zero"])
def test_odd_logs_give_finite_lists(missing):
    planted.survives_odd_logs(f"nmf:factors=40,missing={missing}")


def test_it_matches_surprise_on_movielens(real_data):
    found = planted.scored(*planted.u1(real_data), "nmf:factors=15,epochs=50,l2=0.06")
    assert found == pytest.approx(0.980, abs=0.01)


def test_on_pokemon_only_observed_cells_give_good_estimates(real_data):
    logs = planted.pokemon(real_data)
    assert planted.scored(*logs, "nmf") < 0.55
    assert planted.scored(*logs, "nmf:factors=5,missing=zero") is None
