"""Choosing a model's settings on a validation split."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from konomi.errors import KonomiError
from konomi.evaluation import judge, protocol
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.experiments.effort import MOST_TRIALS, Effort, affordable, allowance, trial_work
from konomi.experiments.jobs import Bench, Executor, Job, Part, failure
from konomi.models import Model, Scorer, Search, Training
from konomi.recommender.ranker import ranker

BATCH = 4
_ENOUGH_USERS = 20


@dataclass(frozen=True)
class Tuned:
    model: Model
    gain: float | None = None  # on validation; the metric, negated if it is an error
    trials: int = 0
    stopped: int = 0  # early, for being poor
    failed: int = 0
    seconds: float = 0.0
    tally: judge.Tally | None = None  # the validation users' scores, from which `gain` comes


class Plan(NamedTuple):
    """A validation split, with what tuning needs to know of it."""

    part: Part
    train: Training
    users: int


class _Trial(NamedTuple):
    gain: float | None
    early: float | None  # the gain a third of the way through training
    problem: str | None = None
    tally: judge.Tally | None = None


class _HopelessError(Exception):
    pass


def plan(bench: Bench, part: Part, like: Split, metric: Metric) -> Plan | None:
    """A validation of the same kind as `like` if that holds enough users, else of a kind that does."""
    best = None
    # With no test rows, `like` is the validation that was asked for. `last` still leaves each user half a history.
    asked = [] if part.split or bench.test or like.kind == "last" else [like]
    for split in (*asked, *protocol.validations(like)):
        inner = replace(part, validation=split, for_ratings=metric.is_error)
        try:
            task = bench.task(inner)
        except KonomiError:
            continue
        if len(task.users) > (best.users if best else 1):
            best = Plan(inner, task.train, len(task.users))
        if len(task.users) >= _ENOUGH_USERS:
            break
    return best


def tune(
    executor: Executor, model: Model, plan: Plan, metric: Metric, effort: Effort, seconds: float = math.inf
) -> Tuned:
    """The best of `model` as it stands and the trials that follow. With `trials=0`, it is only judged."""
    started, train = time.monotonic(), plan.train
    ranges = {} if effort.trials == 0 else model.search(train, metric.is_error)
    ranges = affordable(model, ranges, train) if effort.trials is None else ranges
    model = model.initial_settings(train, metric.is_error) if ranges else model
    if metric.is_error and not model.estimates(train):
        return Tuned(model)
    most = min(effort.trials or MOST_TRIALS, _variety(ranges, effort))
    proposer = None
    if most > 1:
        from konomi.experiments.proposals import Proposer

        proposer = Proposer(model.resolved(train), ranges, plan.part.seed)
    work = allowance(train) * effort.share if effort.trials is None else math.inf
    if model.estimates(train) and not metric.is_error and "input" not in ranges:
        work /= 3  # however it is tuned, a rating model seldom ranks well
    tried: list[tuple[Model, _Trial]] = []
    while len(tried) < most and (not tried or (work > 0 and time.monotonic() - started < seconds)):
        size = min(BATCH, most - len(tried), max(2, int(min(work / trial_work(model, train, plan.users), BATCH))))
        asked = proposer.ask(size - (not tried)) if proposer else []
        models = [model] * (not tried) + [model.with_settings(**settings) for settings in asked]
        earlier = [trial.early for _, trial in tried if trial.early is not None]
        bar, left = float(np.median(earlier)) if earlier else -math.inf, seconds - (time.monotonic() - started)
        limits = [math.inf if each is model else left for each in models]  # the defaults always finish
        jobs = [
            Job(partial(_trial, plan.part, each, metric, bar, limit), each.memory(train))
            for each, limit in zip(models, limits, strict=True)
        ]
        results: list[_Trial] = executor.map(jobs, f"trial {len(tried) + 1}")
        if proposer:
            proposer.tell([result.gain for result in results[not tried :]])
            if not tried and results[0].gain is not None:
                proposer.tell_defaults(results[0].gain)
        tried += zip(models, results, strict=True)
        work -= sum(trial_work(each, train, plan.users) for each in models)
    finished = [(result.gain, -at) for at, (_, result) in enumerate(tried) if result.gain is not None]
    gain, at = max(finished, default=(None, 0))
    failed = sum(result.problem is not None for _, result in tried)
    trials = len(tried) if ranges else 0
    best, stopped = tried[-at][0].resolved(train) if ranges else model, len(tried) - len(finished) - failed
    return Tuned(best, gain, trials, stopped, failed, time.monotonic() - started, tried[-at][1].tally)


def gain(tally: judge.Tally, metric: Metric) -> float:
    return float(metric.finish(np.array(tally.mean))) * (-1 if metric.is_error else 1)


def _trial(part: Part, model: Model, metric: Metric, bar: float, seconds: float, bench: Bench) -> _Trial:
    task, started, early = bench.task(part), time.monotonic(), None

    def step(done: int, total: int, scorer: Callable[[], Scorer] | None = None) -> None:
        nonlocal early
        bench.step(done, total)
        if time.monotonic() - started > seconds:
            raise _HopelessError
        if scorer and total >= 9 and done == total // 3:
            early = gain(judge.tally(ranker(model, task.train, scorer()), task, metric, bench.threads), metric)
            if early < bar - abs(bar) * (0.03 if metric.is_error else 0.1):  # slow starters often end best
                raise _HopelessError

    try:
        tally = judge.tally(bench.fit(model, part, step), task, metric, bench.threads)
        found = gain(tally, metric)
    except _HopelessError:
        return _Trial(None, early)
    except Exception as error:
        return _Trial(None, None, failure(error))
    return _Trial(found, early, tally=tally) if math.isfinite(found) else _Trial(None, None, "gave no finite score")


def _variety(ranges: dict[str, Search], effort: Effort) -> int:
    """The trials beyond which a space this small has little left to show."""
    numbers = sum(not each.choices for each in ranges.values())
    if not numbers:
        return 1 + math.prod(len(each.choices) for each in ranges.values()) if ranges else 1
    return effort.trials or 8 * len(ranges)
