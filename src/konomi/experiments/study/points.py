"""The job of a study: one model at one point, judged as if no training row had been taken away."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from konomi.evaluation.cache import SplitKey
from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.foreign import Trained
from konomi.evaluation.metrics import Metric
from konomi.evaluation.systems import System
from konomi.execution.jobs import Workspace, failure
from konomi.models import Model
from konomi.recommender import defaults
from konomi.recommender.catalog import Catalog
from konomi.recommender.rules import Rules


class Point(NamedTuple):
    scores: list[UserMetric] | None  # per metric, for the users who were judged
    rows: int  # trained on
    problem: str | None = None


def measure(
    key: SplitKey, model: Model, metrics: tuple[Metric, ...], judged: np.ndarray, seed: int, workspace: Workspace
) -> Point:
    """`judged` are positions among the test users, and `seed` is the model's own.

    A model of fewer rows is judged on the whole fold, as one that was trained elsewhere would be. So a row that was
    taken away neither turns a repeat into a new item, nor comes back in a list where it could never be a hit.
    """
    whole, fold = workspace.cache.fold(replace(key, thin=None)), workspace.cache.fold(key)
    try:
        fitted = workspace.fit(model, key, seed).system
        if metrics[0].is_error and not fitted.ranker.estimates:
            return Point(None, fold.train.n_rows, "estimates no ratings")
        ranker = defaults.settled(fitted.ranker, fold.log, fold.train, just_added=fold.candidates is not None)
        system: System = replace(fitted, ranker=ranker)
        if key.thin:
            train, log = fold.train, fold.log
            system = Trained(ranker, train.queries, log.user_ids, log.item_ids, train.scale, workspace.threads)
        asked = whole.among(np.flatnonzero(np.isin(whole.owners, judged)))
        lengths = [each.k for each in metrics if not each.is_error]
        rules = Rules.of(Catalog.of(whole.log), {})[0]
        hits = system.listed(asked, max(lengths), rules=rules)[1] if lengths else None
        errors = system.errors(asked) if len(lengths) < len(metrics) else None
    except Exception as error:
        return Point(None, fold.train.n_rows, failure(error))
    blank = UserMetric(np.full(len(whole.users), np.nan), np.zeros(len(whole.users)))
    scores = [found.metric(each) if (found := errors if each.is_error else hits) else blank for each in metrics]
    return Point([UserMetric(each.sums[judged], each.weights[judged]) for each in scores], fold.train.n_rows)
