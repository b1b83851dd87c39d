"""Logs written out as histories, and models driven on them without the list stage."""

from dataclasses import replace

import made_up
import numpy as np

from konomi.models import Context, parse
from konomi.recommender import prepare

DAY = 86_400


def training(users, items, seconds=None, repeats=True, counts=None, **changes):
    """Ids that run from 0 without gaps are their own rows."""
    log = replace(made_up.log(users, items, counts, seconds, kind="events"), **changes)
    return prepare.training(prepare.compact(log), log.scale, 0, repeats)


def of_baskets(histories, **options):
    """From a list of baskets for each user, a day apart. A bare item is a basket of one."""
    rows = [
        (user, int(item), day * DAY)
        for user, baskets in enumerate(histories)
        for day, basket in enumerate(baskets)
        for item in np.atleast_1d(basket)
    ]
    return training(*map(list, zip(*rows, strict=True)), **options)


def random_baskets(rng, users, items, size):
    """Every item is in the first user's first basket, so none is missing."""
    histories = [
        [rng.integers(items, size=rng.integers(1, size + 1)) for _ in range(rng.integers(1, 12))] for _ in range(users)
    ]
    histories[0][0] = np.arange(items)
    return histories


def fit(spec, train, cache=None):
    return parse(spec).fit(train, Context(np.random.default_rng(0), cache=cache))


def scores(spec, train):
    """users x items, 0 where the model has nothing to say."""
    return made_up.dense(fit(spec, train).score(train.queries))
