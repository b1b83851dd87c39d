"""Learning a blend's weights from the validation queries."""

from dataclasses import replace

import numpy as np

from konomi.evaluation import evaluate
from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.folds import Fold
from konomi.evaluation.systems import Fitted
from konomi.execution.jobs import Workspace
from konomi.kernels import pool
from konomi.models.blend import Average, Blend, Mixture
from konomi.tuning.blend_weights import Choices, Misses
from konomi.tuning.search import Tuned, gain
from konomi.tuning.validation import Validation

_STRANGERS = 20  # random items per user, so that the weights do not favour what no member put forward


def learn(validation: Validation, blend: Blend, workspace: Workspace) -> Tuned:
    """Weights from all the validation users.

    The gain comes from judging each half of the users by weights from the other.
    """
    fold, metric = validation.fold(workspace), validation.metric
    system = workspace.fit(blend, validation.key, validation.key.seed).system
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
