"""The last job for each model: fit on the training rows, then meet the test rows."""

import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from konomi.evaluation import metrics
from konomi.evaluation.cache import SplitKey
from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.folds import Fold, View
from konomi.evaluation.metrics import Metric
from konomi.evaluation.systems import System, rules_for
from konomi.execution.jobs import Workspace, failure
from konomi.models import Model
from konomi.models.blend import Blend
from konomi.recommender import defaults, likeness
from konomi.recommender.catalog import Catalog
from konomi.recommender.rules import RuleOptions, Rules

MAP_ITEMS = 600
VIEWS: tuple[View, ...] = ("new items", "reorders")
WITHOUT_RULES = "without the rules"
_OFTEN_REPEATS = 0.1  # of the test rows


class Measures(NamedTuple):
    """What to measure, and under which rules."""

    asked: tuple[Metric, ...]  # the first decides
    rules: RuleOptions

    def all(self, rated: bool) -> list[Metric]:
        """Those that were asked for, and then every other at the first one's k."""
        names = [*metrics.RANKING, *metrics.OF_LISTS, *(metrics.ERRORS if rated else ()), *metrics.OVERALL]
        usual = [Metric(name) if name in metrics.ERRORS else Metric(name, self.asked[0].k) for name in names]
        return list(dict.fromkeys([*self.asked, *usual]))


@dataclass(frozen=True)
class Measured:
    scores: dict[str, UserMetric] = field(default_factory=dict)  # by metric
    overall: dict[str, float] = field(default_factory=dict)
    tiers: dict[str, UserMetric] = field(default_factory=dict)
    views: dict[str, UserMetric] = field(default_factory=dict)  # the main metric for VIEWS and WITHOUT_RULES
    rank_seconds: float = 0.0
    fallback_users: int = 0  # whose list is in part or whole the fallback
    sample_lists: np.ndarray | None = None  # for `sample_queries`
    fit_seconds: float = 0.0
    facts: dict[str, Any] = field(default_factory=dict)
    points: np.ndarray | None = None  # the most popular items in two dimensions
    problem: str | None = None


def fit_and_measure(measures: Measures, key: SplitKey, model: Model, workspace: Workspace) -> Measured:
    fold = workspace.cache.fold(key)
    try:
        fit = workspace.fit(model, key, key.seed)
        workspace.keep(model, key, fit)
        ranker = defaults.settled(fit.system.ranker, fold.log, fold.train, just_added=fold.candidates is not None)
        points = None
        # A blend's map would be one member's under another name.
        if not (key.fold or isinstance(model, Blend)) and ranker.scorer.similar(np.zeros(1, np.int32)) is not None:
            points = likeness.model_map(ranker, ranker.by_popularity[:MAP_ITEMS])
        facts = ranker.scorer.facts | model.facts(fold.train) | defaults.in_words(ranker)
        measured = measure(measures, replace(fit.system, ranker=ranker), fold)
        return replace(measured, fit_seconds=fit.seconds, facts=facts, points=points)
    except Exception as error:
        return Measured(problem=failure(error))


def measure(measures: Measures, system: System, fold: Fold) -> Measured:
    main, wanted = measures.asked[0], measures.all(fold.train.kind == "ratings")
    rules = Rules.of(Catalog.of(fold.log), measures.rules)[0]
    started = time.perf_counter()
    lists, hits = system.listed(fold, max(each.k for each in wanted if not each.is_error), rules=rules)
    seconds, errors = time.perf_counter() - started, None if fold.replay else system.errors(fold)

    scores = {
        str(each): found.metric(each)
        for each in wanted
        if each.name not in metrics.OVERALL and (found := errors if each.is_error else hits)
    }
    tiers = hits.by_tier(main.k)
    views: dict[str, UserMetric] = {}
    if main.is_error:
        tiers = errors.by_tier(main) if errors else {}
    elif often_repeats(fold):
        for view in VIEWS:
            views[view] = (hits if view == fold.view else system.listed(fold, main.k, view, rules)[1]).metric(main)
    if measures.rules and not main.is_error:
        views[WITHOUT_RULES] = system.listed(fold, main.k, rules=Rules.of(Catalog.of(fold.log), {})[0])[1].metric(main)
    short = lists.own < (lists.items[:, : main.k] >= 0).sum(axis=1)
    return Measured(
        scores,
        {str(each): hits.overall(each) for each in wanted if each.name in metrics.OVERALL},
        tiers,
        views,
        seconds,
        len(np.unique(fold.owners[hits.queries[short]])),
        system.lists(fold, sample_queries(fold), min(main.k, 10), rules_for(fold, fold.view, rules)).items,
    )


def sample_queries(fold: Fold) -> np.ndarray:
    """Those of test users with a short, a middling and a long history."""
    queries = np.flatnonzero(fold.judged(for_ratings=False) & fold.warm)
    lengths = np.append(fold.train.matrix.lengths, 0)[fold.users[fold.owners[queries]]]
    queries = queries[np.argsort(lengths + (fold.replay.before[queries] if fold.replay else 0), kind="stable")]
    return queries[np.unique((np.array([0.2, 0.5, 0.9]) * len(queries)).astype(int))[: len(queries)]]


def often_repeats(fold: Fold) -> bool:
    return bool(fold.repeated.mean() > _OFTEN_REPEATS)
