"""Choosing a model's settings on a validation split."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from konomi.errors import KonomiError
from konomi.evaluation import judge, protocol
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.experiments.effort import MOST_TRIALS, Effort, affordable, allowance, trial_work
from konomi.experiments.jobs import Bench, Executor, Job, Part, failure
from konomi.models import Model, Scorer, Search, Training
from konomi.recommender.ranker import ranker

if TYPE_CHECKING:
    import optuna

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


class Plan(NamedTuple):
    """A validation split, with what tuning needs to know of it."""

    part: Part
    train: Training
    users: int


class _Trial(NamedTuple):
    gain: float | None
    early: float | None  # the gain a third of the way through training
    problem: str | None = None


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
    if metric.is_error and not model.estimates(train):
        return Tuned(model)
    most = min(effort.trials or MOST_TRIALS, _variety(ranges, effort))
    study, space = _study(plan.part.seed, ranges, model) if most > 1 else (None, {})
    work = allowance(train) * effort.share if effort.trials is None else math.inf
    if model.estimates(train) and not metric.is_error and "input" not in ranges:
        work /= 3  # however it is tuned, a rating model seldom ranks well
    tried: list[tuple[Model, _Trial]] = []
    while len(tried) < most and (not tried or (work > 0 and time.monotonic() - started < seconds)):
        size = min(BATCH, most - len(tried), max(2, int(min(work / trial_work(model, train, plan.users), BATCH))))
        asked = [study.ask(space) for _ in range(size - (not tried))] if study else []
        models = [model] * (not tried) + [model.but(**_rounded(trial.params)) for trial in asked]
        earlier = [trial.early for _, trial in tried if trial.early is not None]
        bar, left = float(np.median(earlier)) if earlier else -math.inf, seconds - (time.monotonic() - started)
        jobs = [Job(partial(_trial, plan.part, each, metric, bar, left), each.memory(train)) for each in models]
        results: list[_Trial] = executor.map(jobs, f"trial {len(tried) + 1}")
        for trial, result in zip(asked, results[len(models) - len(asked) :], strict=True):
            _tell(study, trial, result)
        tried += zip(models, results, strict=True)
        work -= sum(trial_work(each, train, plan.users) for each in models)
    finished = [(result.gain, -at) for at, (_, result) in enumerate(tried) if result.gain is not None]
    gain, at = max(finished, default=(None, 0))
    failed = sum(result.problem is not None for _, result in tried)
    trials = len(tried) if ranges else 0
    return Tuned(tried[-at][0], gain, trials, len(tried) - len(finished) - failed, failed, time.monotonic() - started)


def gain(tally: judge.Tally, metric: Metric) -> float:
    return float(metric.finish(np.array(tally.mean))) * (-1 if metric.is_error else 1)


def _trial(part: Part, model: Model, metric: Metric, bar: float, seconds: float, bench: Bench) -> _Trial:
    task, started, early = bench.task(part), time.monotonic(), None

    def step(done: int, total: int, scorer: Callable[[], Scorer] | None = None) -> None:
        nonlocal early
        bench.step(done, total)
        if time.monotonic() - started > seconds and model.model_fields_set:  # the defaults always finish
            raise _HopelessError
        if scorer and total >= 9 and done == total // 3:
            early = gain(judge.tally(ranker(model, task.train, scorer()), task, metric, bench.threads), metric)
            if early < bar - abs(bar) * (0.03 if metric.is_error else 0.1):  # slow starters often end best
                raise _HopelessError

    try:
        found = gain(judge.tally(bench.fit(model, part, step), task, metric, bench.threads), metric)
    except _HopelessError:
        return _Trial(None, early)
    except Exception as error:
        return _Trial(None, None, failure(error))
    return _Trial(found, early) if math.isfinite(found) else _Trial(None, None, "gave no finite score")


def _variety(ranges: dict[str, Search], effort: Effort) -> int:
    """The trials beyond which a space this small has little left to show."""
    numbers = sum(not each.choices for each in ranges.values())
    if not numbers:
        return 1 + math.prod(len(each.choices) for each in ranges.values()) if ranges else 1
    return effort.trials or 8 * len(ranges)


def _study(seed: int, ranges: dict[str, Search], model: Model) -> "tuple[optuna.Study, dict[str, Any]]":
    import optuna
    from optuna import distributions

    space: dict[str, Any] = {}
    for key, each in ranges.items():
        if each.choices:
            space[key] = distributions.CategoricalDistribution(each.choices)
        elif _is_whole(model, key):
            space[key] = distributions.IntDistribution(int(each.low), int(each.high), log=each.low > 0)
        else:
            space[key] = distributions.FloatDistribution(each.low, each.high, log=each.low > 0)
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=BATCH - 1)
    logging.getLogger("optuna.storages._in_memory").addFilter(_not_ours)
    study = optuna.create_study(study_name="konomi", sampler=sampler, direction="maximize")
    for start in _starts(model, ranges):
        study.enqueue_trial(start)
    return study, space


def _is_whole(model: Model, key: str) -> bool:
    schema = model.model_json_schema()["properties"][key]
    return schema.get("anyOf", [schema])[0].get("type") == "integer"


def _not_ours(record: logging.LogRecord) -> bool:
    """Optuna announces each new study. The user's own studies should still be announced."""
    return not record.getMessage().endswith(": konomi")


def _starts(model: Model, ranges: dict[str, Search]) -> list[dict[str, Any]]:
    """The first trials: the defaults with each choice of input, then with what is off by default switched on."""

    def usual(key: str, each: Search) -> Any:
        value = getattr(model, key)
        if each.choices:
            return value if value in each.choices else each.choices[0]
        if value is None:
            value = each.high if key == "recency" else math.sqrt(each.low * each.high)
        value = min(max(value, each.low), each.high)
        return round(value) if _is_whole(model, key) else value

    base = {key: usual(key, each) for key, each in ranges.items()}
    starts = [base | {"input": choice} for choice in ranges["input"].choices[1:]] if "input" in ranges else []
    if "recency" in ranges and not getattr(model, "recency", None):
        starts += [
            base | {"recency": 8} | ({"input": choice} if choice else {})
            for choice in (ranges["input"].choices if "input" in ranges else [None])
        ]
    return starts


def _tell(study: Any, trial: Any, result: _Trial) -> None:
    from optuna.trial import TrialState

    if result.gain is not None:
        study.tell(trial, result.gain)
    else:
        study.tell(trial, state=TrialState.PRUNED)


def _rounded(settings: dict[str, Any]) -> dict[str, Any]:
    """Three digits, so that the spec is short and still exactly what was tried."""
    return {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in settings.items()}
