"""Combining tuned models: by weights, by trees or not at all, as validation decides."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from konomi.evaluation.metrics import Metric
from konomi.execution.jobs import Executor, Job, Workspace, failure
from konomi.models import REGISTRY
from konomi.models.blend import Blend
from konomi.tuning import linear_blend, second_stage
from konomi.tuning.scouting import CHARTS
from konomi.tuning.search import Tuned
from konomi.tuning.validation import Validation

_AMPLE_QUERIES = 10_000  # trees from this many, if clearly ahead of every member, beat the weights on each log tried


def combine(
    executor: Executor, tuned: list[Tuned], validation: Validation | None, metric: Metric, label: str, given: bool
) -> Tuned:
    """The blend of the tuned models; or for `auto`, the best of them if validation prefers that.

    If the members were `given`, no variants of them are added.
    """
    started = time.monotonic()
    judged = sorted((each for each in tuned if each.gain is not None), key=lambda each: -(each.gain or 0))
    if not validation or not judged:
        safe = REGISTRY["bias" if metric.is_error else "item-knn"]()
        return Tuned(safe, remark=f"is {safe.name} at its defaults: there are too few rows to choose by validation")

    train, chosen = executor.cache.training(validation.key), judged
    if not (metric.is_error or given):
        # A blend has its own measures of popularity and trend.
        personal = [each for each in judged if each.model.name not in CHARTS]
        # A model that is poor alone may still add to a chart, so the best two stay whatever they scored.
        chosen = [each for at, each in enumerate(personal) if at < 2 or not each.hopeless] or judged[:1]
    members = [each.model for each in chosen]
    if not (metric.is_error or given):
        members += [each for member in members for each in member.companions(train)]

    def learned(learn: Callable[..., Tuned], blend: Blend, doing: str) -> Tuned | str:
        return executor.map([Job(partial(_or_why_not, learn, validation, blend), blend.memory(train))], doing)[0]

    best: Tuned | None = None
    remark = None
    if _suits_trees(validation):
        leading = [] if judged[0] is chosen[0] else judged[:1]  # a chart that beats every member needs its own say
        trees = learned(second_stage.learn, second_stage.untrained(leading + chosen, angles=not given), "growing trees")
        if isinstance(trees, str):
            remark = f"has weights and no trees: the second stage {trees}"
        else:
            best = trees
    if best is None or validation.available < _AMPLE_QUERIES or _lead(best, judged[0], metric) < 2:
        unweighted = Blend.unweighted(tuple(each.pinned() for each in members), metric.is_error)
        linear = learned(linear_blend.learn, unweighted, "weighing")
        if isinstance(linear, str):
            if best is None:
                return replace(judged[0], remark=f"is {judged[0].model.name} alone: the blend {linear}")
        elif best is None or _lead(best, linear, metric) <= 0:
            best = replace(linear, remark=remark)
    # The single model was picked from many trials on these very users, which flatters it by about a standard error.
    if label == "auto" and _lead(best, judged[0], metric) <= -1:
        return replace(judged[0], remark=None)
    return replace(best, seconds=time.monotonic() - started)


def _suits_trees(validation: Validation) -> bool:
    """Trees need many examples, and a validation that looks like the future.

    Rows drawn at random do not: they leave holes in the counts that trees learn to find, and that no refit has.
    """
    enough = validation.available >= second_stage.FEWEST_QUERIES
    return enough and validation.key.question.in_order and not validation.metric.is_error


def _lead(one: Tuned, other: Tuned, metric: Metric) -> float:
    """By how many standard errors `one` is ahead, on the same users."""
    assert one.scores and other.scores
    leads = (one.scores.sums - other.scores.sums)[other.scores.weights > 0] * metric.sign
    return float(leads.mean() / max(leads.std() / np.sqrt(len(leads)), 1e-12))


def _or_why_not(learn: Callable[..., Tuned], validation: Validation, blend: Any, workspace: Workspace) -> Tuned | str:
    try:
        return learn(validation, blend, workspace)
    except Exception as error:  # such as members that fit in memory only one at a time
        return failure(error)
