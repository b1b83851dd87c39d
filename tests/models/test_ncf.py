import subprocess
import sys

import pytest
from models import planted

import konomi


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(("stretch", "shift"), [(1, 0), (5, -15)])
def test_it_learns_tastes_on_any_scale(torch, stretch, shift):
    log, held = planted.split(planted.tastes() * stretch + shift)
    assert planted.rmse(konomi.train(log, "ncf", trials=0), held) < 0.3 * stretch


def test_a_batch_cannot_read_its_own_ratings(torch, monkeypatch):
    """With its inputs and m_i blind to a target, the error is linear in it, and so is every gradient."""
    from konomi.models.torch import ncf

    real, checked = ncf._backward, []

    def probed(both, sides, ratings, batch, *rest):
        slopes = []
        for change in (2, 1, 0):
            for tower in both:
                tower.second.grad = None
            real(both, sides, ratings.index_add(0, batch, torch.full_like(ratings[batch], change)), batch, *rest)
            slopes.append(torch.cat([tower.second.grad for tower in both]).cpu().numpy())
        checked.append(slopes[0] - slopes[1] == pytest.approx(slopes[1] - slopes[2], abs=1e-5))

    monkeypatch.setattr(ncf, "_backward", probed)
    konomi.train(planted.split(planted.tastes())[0], "ncf:epochs=1")
    assert checked and all(checked)


def test_a_newcomer_takes_the_same_pass_as_a_trained_user(torch):
    log = planted.split(planted.tastes())[0]
    trained, new = planted.as_newcomer(konomi.train(log, "ncf:epochs=3"), log)
    assert new == pytest.approx(trained, abs=1e-5)


def test_the_seed_alone_decides_and_pytorch_is_left_as_it_was(torch, monkeypatch):
    monkeypatch.setattr("konomi.models.torch.ncf._ROWS_FOR_TWO_THREADS", 0)
    log, before = planted.split(planted.tastes())[0], (torch.get_num_threads(), torch.get_rng_state().tolist())
    one, two, other = (
        konomi.train(log, "ncf:epochs=3", seed=seed, threads=threads).ranker.scorer.items
        for seed, threads in [(0, 2), (0, 1), (1, 1)]
    )
    assert (one == two).all() and one != pytest.approx(other, abs=1e-2)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_odd_logs_give_finite_lists(torch):
    planted.survives_odd_logs("ncf:epochs=2,factors=40")


def test_without_pytorch_it_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    runs = konomi.compare(planted.split(planted.tastes())[0], ["ncf"]).cohorts[0].runs
    assert 'the neural extra; run pip install "torch>=' in runs[-1].problem


def test_listing_the_models_does_not_load_pytorch():
    subprocess.run([sys.executable, "-c", "import sys, konomi.models; assert 'torch' not in sys.modules"], check=True)


def test_its_defaults_suit_both_pokemon_and_movielens(torch, real_data):
    assert planted.scored(*planted.pokemon(real_data), "ncf") < 0.55
    assert planted.scored(*planted.u1(real_data), "ncf") < 0.93
