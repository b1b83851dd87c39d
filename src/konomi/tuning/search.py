"""Choosing a model's settings on a validation split."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.folds import Fold
from konomi.evaluation.metrics import Metric
from konomi.evaluation.systems import Fitted
from konomi.execution.jobs import Executor, Job, Workspace, failure
from konomi.models import Model, Scorer
from konomi.recommender.ranker import Ranker
from konomi.tuning.budget import Budget, Effort
from konomi.tuning.validation import Validation

_SLOW_START = {True: 0.03, False: 0.1}  # by `is_error`: how far a trial may trail early on, since many such end best
_SHORT_MEMORY = 3.0  # steps


@dataclass(frozen=True)
class Tuned:
    model: Model
    gain: float | None = None  # on validation; the metric, negated if it is an error
    trials: int = 0
    stopped: int = 0  # early, for being poor
    failed: int = 0
    seconds: float = 0.0
    scores: UserMetric | None = None  # the validation users', from which `gain` comes
    remark: str | None = None  # what did not go as asked; continues a sentence that starts with the name
    hopeless: bool = False  # its first trial was below the floor, so it had no other
    lighter: Model | None = None  # if tuning added factors, the best trial that had no more than the first


class _Trial(NamedTuple):
    gain: float | None
    early: float | None = None  # the gain a third of the way through training
    problem: str | None = None
    scores: UserMetric | None = None
    hopeless: bool = False


class _HopelessError(Exception):
    pass


def tune(
    executor: Executor,
    model: Model,
    validation: Validation,
    effort: Effort,
    seconds: float = math.inf,
    floor: float | None = None,
) -> Tuned:
    """The best of `model` as it stands and the trials that follow. With `trials=0`, it is only judged.

    If its gain as it stands is below `floor`, no trials follow.
    """
    started, train, metric = time.monotonic(), executor.cache.training(validation.key), validation.metric
    budget = Budget.of(model, train, validation, effort)
    model = model.initial_settings(train, metric.is_error) if budget.ranges else model
    if metric.is_error and not model.estimates(train):
        return Tuned(model)

    proposer = None
    if budget.trials > 1:
        from konomi.tuning.proposals import Proposer

        proposer = Proposer(model.resolved(train), budget.ranges, validation.key.seed)
    tried: list[tuple[Model, _Trial]] = []
    while size := budget.next_batch([each for each, _ in tried], model):
        left = seconds - (time.monotonic() - started)
        if tried and left <= 0:
            break
        first = [] if tried else [model]
        asked = proposer.ask(size - len(first)) if proposer else []
        models = first + [model.with_settings(**settings) for settings in asked]
        earlier = [trial.early for _, trial in tried if trial.early is not None]
        bar = float(np.median(earlier)) if earlier else -math.inf
        # The defaults always finish.
        work = [partial(_trial, validation, each, bar, math.inf if each is model else left) for each in models]
        jobs = [Job(run, each.memory(train)) for run, each in zip(work, models, strict=True)]
        results: list[_Trial] = []
        if first and floor is not None:
            results = executor.map([jobs[0]._replace(work=partial(work[0], floor=floor))], "trial 1")
            if results[0].hopeless:
                tried = [(model, results[0])]
                break
        results += executor.map(jobs[len(results) :], f"trial {len(tried) + len(results) + 1}")
        if proposer:
            proposer.tell([result.gain for result in results[len(first) :]])
            if first and results[0].gain is not None:
                proposer.tell_defaults(results[0].gain)
        tried += zip(models, results, strict=True)

    finished = [each for each in tried if each[1].gain is not None]
    best, trial = max(finished, key=lambda each: each[1].gain or 0, default=tried[0])
    failed = sum(result.problem is not None for _, result in tried)
    light = [each for each in finished if _factors(each[0]) <= _factors(model) < _factors(best)]
    remark = None if finished else f"was not tuned: on the validation rows it {trial.problem}"
    if trial.hopeless and budget.ranges:
        remark = "was not tuned: at its first settings it trailed a plain chart by far. --trials tunes it all the same"
    return Tuned(
        best.resolved(train) if budget.ranges else model,
        trial.gain,
        len(tried) if budget.ranges else 0,
        len(tried) - len(finished) - failed,
        failed,
        time.monotonic() - started,
        trial.scores,
        remark,
        trial.hopeless,
        max(light, key=lambda each: each[1].gain or 0)[0].resolved(train) if light else None,
    )


def _factors(model: Model) -> int:
    return getattr(model, "factors", 0)


def gain(scores: UserMetric, metric: Metric) -> float:
    return float(metric.finish(np.array(scores.mean))) * metric.sign


def _trial(
    validation: Validation, model: Model, bar: float, seconds: float, workspace: Workspace, floor: float = -math.inf
) -> _Trial:
    fold, metric, started, early = validation.fold(workspace), validation.metric, time.monotonic(), None

    def step(done: int, total: int, scorer: Callable[[], Scorer] | None = None) -> None:
        nonlocal early
        workspace.step(done, total)
        if time.monotonic() - started > seconds:
            raise _HopelessError
        if scorer and total >= 9 and done == total // 3:
            early = gain(
                Fitted(Ranker.of(model, fold.train, scorer()), workspace.threads).evaluate(fold, metric), metric
            )
            if early < bar - abs(bar) * _SLOW_START[metric.is_error]:
                raise _HopelessError

    try:
        fit = workspace.fit(model, validation.key, validation.key.seed, step)
        scores = fit.system.evaluate(fold, metric)
    except _HopelessError:
        return _Trial(None, early)
    except Exception as error:
        return _Trial(None, problem=failure(error))
    if not math.isfinite(found := gain(scores, metric)):
        return _Trial(None, problem="gave no finite score")
    if found < floor and not _fades_above(floor, model, fit.system, fold, metric):
        return _Trial(found, early, scores=scores, hopeless=True)
    workspace.keep(model, validation.key, fit, found)
    return _Trial(found, early, scores=scores)


def _fades_above(floor: float, model: Model, system: Fitted, fold: Fold, metric: Metric) -> bool:
    """Whether a short memory lifts it to the floor. No other setting can do as much, and this one needs no new fit."""
    if "recency" not in model.scoring_settings or "recency" not in model.search(fold.train, metric.is_error):
        return False
    scorer = model.with_settings(recency=_SHORT_MEMORY).reused(model, system.ranker.scorer, fold.train)
    assert scorer
    return gain(replace(system, ranker=replace(system.ranker, scorer=scorer)).evaluate(fold, metric), metric) >= floor
