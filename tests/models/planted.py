"""Logs with known structure, and the published splits, for the tests of single models."""

import runpy
from pathlib import Path

import numpy as np
import polars as pl

import konomi


def table(ratings, cells):
    users, items = cells.nonzero()
    return pl.DataFrame({"user_id": users, "item_id": items, "rating": ratings[cells]})


def split(ratings, share=0.4, **attributes):
    """A users x items array as a training log with about `share` of the cells, and a table of the others."""
    observed = np.random.default_rng(1).random(ratings.shape) < share
    return konomi.load(table(ratings, observed), kind="ratings", **attributes), table(ratings, ~observed)


def tastes(users=120, items=60):
    """Ratings about 3 that come of two factors alone: no user is generous, and no item good."""
    rng = np.random.default_rng(0)
    return 3 + 0.8 * rng.choice([-1, 1], (users, 2)) @ rng.choice([-1, 1], (2, items))


def rmse(model, held):
    return float(((model.predict(held.drop("rating"))["rating"] - held["rating"]) ** 2).mean()) ** 0.5


def as_newcomer(model, log, user=0):
    """A user's scores by item, as they were trained and as someone new with the same history."""
    mine = log.users == user
    history = dict(zip(log.item_ids.gather(log.items[mine]), log.values[mine].tolist(), strict=True))
    lists = model.recommend([log.user_ids[user]], k=1000), model.recommend(history=history, k=1000)
    return [each.sort("item_id")["score"].to_numpy() for each in lists]


def scored(train, test, spec, metric="rmse"):
    result = konomi.compare(train, [spec], test=test, metric=metric, trials=0)
    return result.table.filter(model=spec, metric=metric)["value"].item()


def u1(real_data):
    return [konomi.load(real_data / "ml-100k" / name) for name in ("u1.base", "u1.test")]


def pokemon(real_data):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pokemon.py"))
    return example["logs"](*example["read"](real_data / "pokemon"))


def odd_logs():
    """One user, one item, one row, equal ratings, a negative scale, and items known only by their attributes."""
    ratings, described = tastes(12, 8), pl.DataFrame({"item_id": range(11), "genre": list("aabbaabbaab")})
    shapes = [ratings[:1], ratings[:, :1], ratings[:1, :1], np.full((6, 5), 4.0), ratings - 10]
    return [*(split(each, 1)[0] for each in shapes), split(ratings, 0.6, items=described)[0]]


def survives_odd_logs(spec):
    for log in odd_logs():
        model = konomi.train(log, spec, repeats=True)
        for lists in (model.recommend(), model.recommend(history={0: log.scale[1]})):
            assert len(lists) and lists["score"].is_finite().all()
            assert lists["item_id"].max() <= log.items.max() or "new_items" in model.info
        assert model.similar(0)["score"].is_finite().all() and model.map()["x"].is_finite().all()
