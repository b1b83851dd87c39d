"""The last job for each model: fit on the training rows, then meet the test rows."""

import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from konomi.evaluation import judge, metrics
from konomi.evaluation.judge import Tally
from konomi.evaluation.metrics import Metric
from konomi.evaluation.task import Task, View
from konomi.experiments.jobs import Bench, Job, Part, failure
from konomi.models import Model
from konomi.recommender import likeness
from konomi.recommender.ranker import Ranker

MAP_ITEMS = 600
_OTHER_VIEWS: tuple[View, ...] = ("new items", "reorders")


@dataclass
class Measured:
    tallies: dict[str, Tally] = field(default_factory=dict)  # by metric
    overall: dict[str, float] = field(default_factory=dict)
    tiers: dict[str, Tally] = field(default_factory=dict)
    views: dict[str, Tally] = field(default_factory=dict)  # the main metric for new items and for reorders
    fit_seconds: float = 0.0
    rank_seconds: float = 0.0
    fallback_users: int = 0  # whose list is in part or whole the fallback
    facts: dict[str, Any] = field(default_factory=dict)
    sample_lists: np.ndarray | None = None  # for `sample_users`
    points: np.ndarray | None = None  # the most popular items in two dimensions
    problem: str | None = None


def job(bench: Bench, metric: Metric, pictures: bool, part: Part, model: Model) -> Job:
    return Job(partial(_measure, part, model, metric, pictures and not part.fold), model.memory(bench.task(part).train))


def sample_users(task: Task) -> np.ndarray:
    """Test users with a short, a middling and a long history."""
    testers = np.flatnonzero(task.judged(for_ratings=False) & (task.users >= 0))
    testers = testers[np.argsort(task.train.matrix.lengths[task.users[testers]], kind="stable")]
    return testers[np.unique((np.array([0.2, 0.5, 0.9]) * len(testers)).astype(int))[: len(testers)]]


def often_repeats(task: Task) -> bool:
    return bool(task.repeated.mean() > 0.2)


def _measure(part: Part, model: Model, metric: Metric, pictures: bool, bench: Bench) -> Measured:
    task, started = bench.task(part), time.perf_counter()
    try:
        ranker = bench.fit(model, part)
        out = Measured(fit_seconds=time.perf_counter() - started, facts=ranker.scorer.facts)
        _score(ranker, task, metric, bench, out)
        if pictures:
            out.sample_lists = ranker.lists(task.users[sample_users(task)], min(metric.k, 10), 1).items
            if ranker.scorer.similar(np.zeros(1, np.int32)) is not None:
                out.points = likeness.model_map(ranker, ranker.by_popularity[:MAP_ITEMS])
    except Exception as error:
        return Measured(problem=failure(error))
    return out


def _score(ranker: Ranker, task: Task, metric: Metric, bench: Bench, out: Measured) -> None:
    started = time.perf_counter()
    ranked = judge.rank(ranker, task, metric.k, bench.threads, task.view, bench.step)
    out.rank_seconds = time.perf_counter() - started
    out.fallback_users = int((ranked.lists.own < (ranked.lists.items >= 0).sum(axis=1)).sum())
    for each in (Metric(name, metric.k) for name in [*metrics.RANKING, "novelty"]):
        out.tallies[str(each)] = judge.ranking(ranked, task, each)
    out.overall = {f"{name}@{metric.k}": value for name, value in judge.overall(ranked, task).items()}
    missed = judge.misses(ranker, task, bench.threads) if ranker.estimates else None
    if missed is not None:
        out.tallies |= {name: judge.error(missed, Metric(name)) for name in metrics.ERRORS}
    out.tiers = judge.by_tier(task, ranked, missed, metric)
    if often_repeats(task) and not metric.is_error:
        for view in _OTHER_VIEWS:
            same = view == task.view
            out.views[view] = (
                out.tallies[str(metric)] if same else judge.tally(ranker, task, metric, bench.threads, view)
            )
