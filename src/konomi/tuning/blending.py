"""Combining tuned models: by weights, by trees or not at all, as validation decides."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from konomi import progress
from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.metrics import Metric
from konomi.execution.jobs import Executor, Job, Workspace, failure
from konomi.models import REGISTRY
from konomi.models.blend import Blend
from konomi.models.ease import EASE
from konomi.models.tree_blend import TreeBlend
from konomi.tuning import linear_blend, second_stage
from konomi.tuning.scouting import CHARTS, LARGE
from konomi.tuning.search import Tuned
from konomi.tuning.validation import Validation

_AMPLE_QUERIES = 10_000  # trees from this many, if clearly ahead of every member, beat the weights on each log tried
_LEAN_SIZES = 2, 4  # members
_BEARABLE = 0.01  # of the score: what a blend of fewer members may lose, with a standard error added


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

    for each in tuned:
        if each.failed and each.gain is None and label == "auto":  # in a comparison, its own row says so
            progress.note(f"{each.model.name} {each.remark}, so it is left out.")
    train, chosen = executor.cache.training(validation.key), judged
    if not (metric.is_error or given):
        # A blend has its own measures of popularity and trend.
        personal = [each for each in judged if each.model.name not in CHARTS]
        # A model that is poor alone may still add to a chart, so the best two stay whatever they scored.
        chosen = [each for at, each in enumerate(personal) if at < 2 or not each.hopeless] or judged[:1]
    members = [each.model for each in chosen]
    if not (metric.is_error or given):
        members += [each for member in members for each in member.companions(train)]

    def run(learn: Callable[..., Any], blend: Blend, doing: str) -> Any:
        return executor.map([Job(partial(_or_why_not, learn, validation, blend), blend.memory(train))], doing)[0]

    best: Tuned | None = None
    remark = None
    if _suits_trees(validation):
        leading = [] if judged[0] is chosen[0] else judged[:1]  # a chart that beats every member needs its own say
        blend = second_stage.untrained(leading + chosen, angles=not given)
        if not given and len(executor.cache.dataset.log) > LARGE:
            blend = _lean(run, blend, leading + chosen, metric)
        trees = run(second_stage.learn, blend, "growing trees")
        if isinstance(trees, str):
            remark = f"has weights and no trees: the second stage {trees}"
        else:
            best = trees
    if best is None or validation.available < _AMPLE_QUERIES or _lead(best, judged[0], metric) < 2:
        unweighted = Blend.unweighted(tuple(each.pinned() for each in members), metric.is_error)
        linear = run(linear_blend.learn, unweighted, "weighing")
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


def _lean(run: Callable[..., Any], whole: TreeBlend, tuned: list[Tuned], metric: Metric) -> TreeBlend:
    """The blend of the best model and those that its trees use most, if that is shown to do about as well as `whole`.

    Every list pays for every member, and on a large log most of them only repeat the others.
    """
    sizes = [size for size in _LEAN_SIZES if size < len(tuned)]
    if not sizes or isinstance(found := run(second_stage.sketch, whole, "choosing members"), str):
        return whole
    scores, shares = found
    by_use = [0, *sorted(range(1, len(tuned)), key=lambda at: -shares.get(tuned[at].model.name, 0))]
    teams = [[tuned[at] for at in sorted(by_use[:size])] for size in sizes]
    blends = [second_stage.untrained(team, angles=True) for team in teams]
    # First of all with shorter vectors, and with an `ease` that only scores candidates, which is far quicker.
    if any(each.lighter or isinstance(each.model, EASE) for each in teams[0]):
        lighter = [replace(each, model=each.lighter or each.model) for each in teams[0]]
        blends.insert(0, second_stage.untrained(lighter, angles=True, quiet=[EASE.name]))
    for blend in blends:
        if not isinstance(found := run(second_stage.sketch, blend, "choosing members"), str):
            loss, error = _difference(scores, found[0], metric)
            if loss + error <= _BEARABLE * abs(scores.mean):
                return blend
    return whole


def _lead(one: Tuned, other: Tuned, metric: Metric) -> float:
    """By how many standard errors `one` is ahead, on the same users."""
    assert one.scores and other.scores
    lead, error = _difference(one.scores, other.scores, metric)
    return lead / max(error, 1e-12)


def _difference(one: UserMetric, other: UserMetric, metric: Metric) -> tuple[float, float]:
    """How far `one` is ahead, and the standard error of that."""
    leads, total = (one.sums - other.sums)[other.weights > 0] * metric.sign, other.weights.sum()
    return float(leads.sum() / total), float(leads.std() * np.sqrt(len(leads)) / total)


def _or_why_not(learn: Callable[..., Any], validation: Validation, blend: Blend, workspace: Workspace) -> Any:
    try:
        return learn(validation, blend, workspace)
    except Exception as error:  # such as members that fit in memory only one at a time
        return failure(error)
