"""Other people's figures, on their data and under their protocols."""

import gzip
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from models import planted

import konomi


@pytest.fixture(scope="module")
def u1(real_data):
    return [konomi.load(real_data / "ml-100k" / name) for name in ("u1.base", "u1.test")]


@pytest.mark.parametrize(
    ("spec", "measured"),
    [
        ("bias", 0.95994),
        ("user-knn:similarity=pearson,centering=mean,k=30", 0.96707),
        ("user-knn:similarity=pearson_baseline,shrinkage=100,centering=mean,k=15,min_k=5", 0.95858),
        ("item-knn:similarity=pearson_baseline,shrinkage=100,centering=baseline,k=40", 0.93589),
        ("mf:factors=100,epochs=20,learning_rate=0.005,l2=0.02", 0.951),
    ],
)
def test_rmse_on_movielens_100k_is_that_of_surprise(u1, spec, measured):
    pairs = pl.DataFrame({"user_id": u1[1].user_ids.gather(u1[1].users), "item_id": u1[1].item_ids.gather(u1[1].items)})
    misses = konomi.train(u1[0], spec).predict(pairs)["rating"].to_numpy() - u1[1].values
    assert np.sqrt(np.mean(misses**2)) == pytest.approx(measured, abs=0.01)


def test_ials_reaches_the_figures_of_rendle_and_others(real_data):
    """Rendle et al. 2021: each user's held-out item is ranked among 99 given negatives."""
    folder = real_data / "ml-1m-ncf"
    rows = pl.read_csv(folder / "ml-1m.train.rating.gz", has_header=False, separator="\t").to_numpy()
    model = konomi.train(made_up.log(rows[:, 0], rows[:, 1]), "ials:factors=64,l2=0.007,alpha0=0.3,epochs=12")
    lines = gzip.decompress((folder / "ml-1m.test.negative.gz").read_bytes()).decode().splitlines()
    tests = np.array([line.translate(str.maketrans("(),", "   ")).split() for line in lines], int)
    items = model.catalog.rows(tests[:, 1:].ravel()).reshape(len(tests), -1)
    scores = model.ranker.scorer.score(model.histories.queries.take(model.histories.rows(tests[:, 0].tolist())))
    scores = np.where(items >= 0, np.take_along_axis(scores, items, 1), 0)
    ranks = (scores > scores[:, :1]).sum(axis=1)
    assert np.mean(ranks < 10) == pytest.approx(0.722, abs=0.01)
    assert np.mean((ranks < 10) / np.log2(ranks + 2)) == pytest.approx(0.445, abs=0.01)


def test_ease_reaches_the_figure_of_anelli_and_others(real_data):
    """Anelli et al. 2022: ratings of 4 and more, the 10-core, and a fifth of each user's rows held out."""
    log = konomi.load(real_data / "ml-1m")
    log = replace(log, kind="events", values=np.ones_like(log.values)).take(log.values >= 4)
    while not (core := (np.bincount(log.users)[log.users] >= 10) & (np.bincount(log.items)[log.items] >= 10)).all():
        log = log.take(core)
    place = pl.int_range(pl.len()).shuffle(0) / pl.len()
    held = pl.DataFrame({"user": log.users}).select(place.over("user") >= 0.8 - 0.999 / pl.len().over("user"))
    held = held.to_series().to_numpy()
    found = made_up.figures(konomi.compare(log.take(~held), ["ease:l2=238.56"], test=log.take(held)))
    assert found["ease:l2=238.56"] == pytest.approx(0.336, abs=0.01)


def test_bayes_fm_at_its_defaults_matches_the_best_published_rmse(real_data):
    folder = real_data / "ml-100k"
    log = konomi.load(folder / "u1.base", items=folder / "u.item", users=folder / "u.user")
    assert planted.scored(log, folder / "u1.test", "bayes-fm") <= 0.881


def test_a_tuned_mf_fills_in_the_hidden_pokemon_cells(real_data):
    observed, hidden = planted.pokemon(real_data)
    assert made_up.figures(konomi.compare(observed, ["mf"], test=hidden, metric="rmse"), "rmse")["mf"] <= 0.48
