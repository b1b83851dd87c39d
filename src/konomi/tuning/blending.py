"""Learning a blend on the validation split, and deciding whether it has earned its place."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from konomi.evaluation import evaluate
from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.folds import Fold
from konomi.evaluation.metrics import Metric
from konomi.evaluation.systems import Fitted
from konomi.execution.jobs import Executor, Job, Workspace, failure
from konomi.kernels import pool
from konomi.models import REGISTRY
from konomi.models.blend import Average, Blend, Mixture
from konomi.tuning.blend_weights import Choices, Misses
from konomi.tuning.search import Tuned, gain
from konomi.tuning.validation import Validation

_STRANGERS = 20  # random items per user, so that the weights do not favour what no member put forward


def combine(
    executor: Executor, tuned: list[Tuned], validation: Validation | None, metric: Metric, always: bool
) -> Tuned:
    """The blend of the tuned models; or, unless `always`, the best of them if validation prefers that."""
    started = time.monotonic()
    judged = sorted((each for each in tuned if each.gain is not None), key=lambda each: -(each.gain or 0))
    if not validation or not judged:
        safe = REGISTRY["bias" if metric.is_error else "item-knn"]()
        return Tuned(safe, remark=f"is {safe.name} at its defaults: there are too few rows to choose by validation")

    train = executor.cache.training(validation.key)
    members = [each.model for each in judged]
    if not metric.is_error:  # the blend has its own measures of popularity and trend
        members = [each for each in members if each.name not in ("popular", "trending", "random")] or members[:1]
        members += [each for member in members for each in member.companions(train)]
    blend = Blend.unweighted(tuple(member.pinned() for member in members), metric.is_error)
    [learned] = executor.map([Job(partial(_learn, validation, blend), blend.memory(train))], "weighing")
    if isinstance(learned, str):
        return replace(judged[0], remark=f"is {judged[0].model.name} alone: the blend {learned}")
    if not always and not _holds_its_own(learned, judged[0], metric):
        return judged[0]
    return replace(learned, seconds=time.monotonic() - started)


def _holds_its_own(blend: Tuned, single: Tuned, metric: Metric) -> bool:
    """The single model was picked from many trials on these very users, which flatters it by about a standard error."""
    assert blend.scores and single.scores
    leads = (blend.scores.sums - single.scores.sums)[single.scores.weights > 0] * metric.sign
    return bool(leads.mean() > -leads.std() / np.sqrt(len(leads)))


def _learn(validation: Validation, blend: Blend, workspace: Workspace) -> Tuned | str:
    """Weights from all the validation users, or why there are none.

    The gain comes from judging each half of the users by weights from the other.
    """
    fold, metric = validation.fold(workspace), validation.metric
    try:
        system = workspace.fit(blend, validation.key, validation.key.seed).system
    except Exception as error:  # such as members that fit in memory only one at a time
        return failure(error)
    examples = _misses(system, fold) if metric.is_error else _choices(system, fold, validation.key.seed)

    halves, both = fold.owners % 2, np.zeros((2, len(fold.users)))
    for half in (halves == 0, halves == 1):
        scorer = replace(system.ranker.scorer, weights=examples.weigh(~half).astype(np.float32))  # type: ignore[call-arg]
        weighed = replace(system, ranker=replace(system.ranker, scorer=scorer))
        both += weighed.evaluate(fold.among(np.flatnonzero(half)), metric)
    scores = UserMetric(*both)
    return Tuned(blend.weighted(examples.weigh(halves >= 0)), gain(scores, metric), scores=scores)


def _misses(system: Fitted, fold: Fold) -> Misses:
    assert isinstance(system.ranker.scorer, Average)
    alone = [replace(system, ranker=replace(system.ranker, scorer=each)) for each in system.ranker.scorer.members]
    errors = [found.errors for each in alone if (found := each.errors(fold))]
    return Misses(np.column_stack([each.data for each in errors]).astype(np.float64), errors[0].rows)


def _choices(system: Fitted, fold: Fold, seed: int) -> Choices:
    ranker, relevant, queries = system.ranker, fold.relevant(fold.view), evaluate.queries_to_list(fold, fold.view)
    mixture, eligible = ranker.scorer, ranker.eligible if fold.candidates is None else fold.candidates
    assert isinstance(mixture, Mixture)
    strangers = (
        np.random.default_rng(seed).choice(np.flatnonzero(eligible), (len(queries), _STRANGERS)).astype(np.int32)
    )

    def block(ends: tuple[int, int]) -> tuple[np.ndarray, ...]:
        mine = queries[slice(*ends)]
        rows, items, features = mixture.examples(
            fold.queries(mine), strangers[slice(*ends)], eligible, fold.train.repeats
        )
        hits = relevant.find(mine[rows], items) >= 0
        useful = eligible[items] & np.isin(rows, rows[hits & eligible[items]])
        return features[useful], hits[useful], mine[rows[useful]]

    parts = pool.run(block, ranker.blocks(len(queries)), system.threads)
    features, hits, owners = (np.concatenate(each) for each in zip(*parts, strict=True))
    return Choices(features, hits, owners, len(mixture.members))
