"""Learning a blend's weights on the validation split, and deciding whether it has earned its place."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from konomi.evaluation import judge
from konomi.evaluation.metrics import Metric
from konomi.evaluation.task import Task
from konomi.experiments import lineup
from konomi.experiments.jobs import Bench, Executor, Job, Part
from konomi.experiments.tune import Plan, Tuned, gain
from konomi.experiments.weighing import Choices, Misses
from konomi.kernels import pool
from konomi.models import REGISTRY
from konomi.models.blend import TRAITS, Average, Blend, Mixture
from konomi.recommender.ranker import Ranker

_STRANGERS = 20  # random items per user, so that the weights do not favour what no member put forward


def combine(executor: Executor, candidates: list[Tuned], plan: Plan | None, metric: Metric, always: bool) -> Tuned:
    """The blend of the candidates; or, unless `always`, the best of them if validation prefers that."""
    started = time.monotonic()
    judged = sorted((each for each in candidates if each.gain is not None), key=lambda each: -(each.gain or 0))
    if not plan or not judged:  # too few rows to hold any out
        safe = REGISTRY[lineup.baseline(metric) if metric.is_error else "item-knn"]()
        return Tuned(safe)
    # The blend has its own measures of popularity and trend.
    members = [each.model for each in judged if metric.is_error or each.model.name not in ("popular", "trending")]
    if not metric.is_error:
        members += [each for member in members for each in member.companions(plan.train)]
    pinned = tuple(member.pinned() for member in members or [judged[0].model])
    blend = Blend(members=pinned, weights=(0,) * (len(pinned) if metric.is_error else 4 * len(pinned) + 2 * TRAITS))
    learned = executor.map([Job(partial(_learn, plan.part, blend, metric), blend.memory(plan.train))], "weighing")[0]
    if learned is None or not (always or _holds_its_own(learned, judged[0], metric)):
        return judged[0]
    return replace(learned, seconds=time.monotonic() - started)


def _holds_its_own(blend: Tuned, single: Tuned, metric: Metric) -> bool:
    """The single model was picked from many trials on these very users, which flatters it by about a standard error."""
    assert blend.tally and single.tally
    leads = (blend.tally.sums - single.tally.sums) * (-1 if metric.is_error else 1)
    return bool(leads.mean() > -leads.std() / np.sqrt(len(leads)))


def _learn(part: Part, blend: Blend, metric: Metric, bench: Bench) -> Tuned | None:
    """Weights from all the validation users. The gain comes from judging each half by weights from the other."""
    task = bench.task(part)
    try:
        ranker = bench.fit(blend, part)
    except Exception:  # such as members that fit in memory only one at a time
        return None
    halves = np.arange(len(task.users)) % 2
    examples = (
        _misses(ranker, task, bench.threads) if metric.is_error else _choices(ranker, task, part.seed, bench.threads)
    )
    both = judge.Tally(*np.zeros((2, len(task.users))))
    for half in (halves == 0, halves == 1):
        scorer = replace(ranker.scorer, weights=examples.weigh(~half).astype(np.float32))  # type: ignore[call-arg]
        theirs = task.among(np.flatnonzero(half))
        both.sums[half], both.weights[half] = judge.tally(replace(ranker, scorer=scorer), theirs, metric, bench.threads)
    return Tuned(blend.weighted(examples.weigh(halves >= 0)), gain(both, metric), tally=both)


def _misses(ranker: Ranker, task: Task, threads: int) -> Misses:
    assert isinstance(ranker.scorer, Average)
    misses = [judge.misses(replace(ranker, scorer=member), task, threads) for member in ranker.scorer.members]
    return Misses(np.column_stack([each.data for each in misses]).astype(np.float64), misses[0].rows)


def _choices(ranker: Ranker, task: Task, seed: int, threads: int) -> Choices:
    mixture, relevant, eligible = ranker.scorer, task.relevant(task.view), np.flatnonzero(ranker.eligible)
    assert isinstance(mixture, Mixture)
    strangers = np.random.default_rng(seed).choice(eligible, (len(task.users), _STRANGERS)).astype(np.int32)

    def block(ends: tuple[int, int]) -> tuple[np.ndarray, ...]:
        testers = np.arange(*ends)
        histories = ranker.histories.take(task.users[testers])
        rows, items, features = mixture.examples(histories, strangers[testers], task.train.repeats)
        hits = relevant.find(testers[rows], items) >= 0
        useful = ranker.eligible[items] & np.isin(rows, rows[hits & ranker.eligible[items]])
        return features[useful], hits[useful], testers[rows[useful]]

    parts = pool.run(block, ranker.blocks(len(task.users)), threads)
    features, hits, users = (np.concatenate(each) for each in zip(*parts, strict=True))
    return Choices(features, hits, users, len(mixture.members))
