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
from konomi.kernels import pool
from konomi.models import REGISTRY, Blend, Model
from konomi.models.blend import TRAITS, Average, Mixture
from konomi.recommender.ranker import Ranker

_STRANGERS = 30  # random items per user, which stand for all that no member put forward


def combine(executor: Executor, candidates: list[Tuned], plan: Plan | None, metric: Metric, always: bool) -> Tuned:
    """The blend of the candidates; or, unless `always`, the best of them if validation prefers that."""
    started = time.monotonic()
    judged = sorted((each for each in candidates if each.gain is not None), key=lambda each: -(each.gain or 0))
    if not plan or not judged:  # too few rows to hold any out
        safe = REGISTRY[lineup.baseline(metric) if metric.is_error else "item-knn"]()
        return Tuned(safe)
    # The blend has its own measures of popularity and trend.
    members = tuple(each.model for each in judged if metric.is_error or each.model.name not in ("popular", "trending"))
    blend = _unweighted(members or (judged[0].model,), metric)
    learned = executor.map([Job(partial(_learn, plan.part, blend, metric), blend.memory(plan.train))], "weighing")[0]
    if learned is None or not (always or learned.gain > judged[0].gain):
        return judged[0]
    return replace(learned, seconds=time.monotonic() - started)


def _unweighted(members: tuple[Model, ...], metric: Metric) -> Blend:
    pinned = tuple(member.pinned() for member in members)
    return Blend(members=pinned, weights=(0,) * (len(members) if metric.is_error else 4 * len(members) + 2 * TRAITS))


def _learn(part: Part, blend: Blend, metric: Metric, bench: Bench) -> Tuned | None:
    """Weights from all the validation users. The gain comes from judging each half by weights from the other."""
    task = bench.task(part)
    try:
        ranker = bench.fit(blend, part)
    except Exception:  # such as members that fit in memory only one at a time
        return None
    halves = np.arange(len(task.users)) % 2
    if metric.is_error:
        weigh = partial(_least_squares, *_estimates(ranker, task, bench.threads))
    else:
        weigh = partial(_softmax, *_examples(ranker, task, part.seed, bench.threads))
    tallies = [
        judge.tally(
            _weighted(ranker, weigh(halves != half)), task.among(np.flatnonzero(halves == half)), metric, bench.threads
        )
        for half in (0, 1)
    ]
    both = judge.Tally(*(np.concatenate(parts) for parts in zip(*tallies, strict=True)))
    return Tuned(blend.but(weights=tuple(np.round(weigh(halves >= 0), 3).tolist())), gain(both, metric))


def _weighted(ranker: Ranker, weights: np.ndarray) -> Ranker:
    return replace(ranker, scorer=replace(ranker.scorer, weights=weights.astype(np.float32)))  # type: ignore[call-arg]


def _estimates(ranker: Ranker, task: Task, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each member's misses, rows x members, and the user of each row."""
    assert isinstance(ranker.scorer, Average)
    misses = [judge.misses(replace(ranker, scorer=member), task, threads) for member in ranker.scorer.members]
    return np.column_stack([each.data for each in misses]).astype(np.float64), misses[0].rows


def _least_squares(misses: np.ndarray, users: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The weighted mean with the least squared error: no weight below 0, and all summing to 1."""
    from scipy.optimize import nnls

    factor = np.linalg.qr(misses[chosen[users]], mode="r")
    heavy = 1e3 * (np.abs(factor).max() + 1)
    weights = nnls(np.vstack([factor, np.full(misses.shape[1], heavy)]), np.append(np.zeros(len(factor)), heavy))[0]
    whole = np.round(1000 * weights / weights.sum())
    whole[whole.argmax()] += 1000 - whole.sum()  # still 1 in all when written with three digits
    return whole / 1000


def _examples(ranker: Ranker, task: Task, seed: int, threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per user and candidate item: the features, whether it is relevant, and how many items it stands for."""
    mixture, relevant, eligible = ranker.scorer, task.relevant(task.view), np.flatnonzero(ranker.eligible)
    assert isinstance(mixture, Mixture)
    strangers = np.random.default_rng(seed).choice(eligible, (len(task.users), _STRANGERS)).astype(np.int32)

    def block(ends: tuple[int, int]) -> tuple[np.ndarray, ...]:
        testers = np.arange(*ends)
        histories = ranker.histories.take(task.users[testers])
        items, features = mixture.examples(histories, strangers[testers])
        order = np.argsort(items, axis=1, kind="stable")
        ordered, last = np.take_along_axis(items, order, 1), np.empty(items.shape, bool)
        np.put_along_axis(last, order, np.diff(ordered, axis=1, append=-2) != 0, 1)  # each item counts once
        usable = last & (items >= 0) & ranker.eligible[items]
        if not task.train.repeats:
            usable &= ~judge.hits(histories.matrix, testers - ends[0], items)
        return features, judge.hits(relevant, testers, items) & usable, usable.astype(np.float32)

    parts = pool.run(block, ranker.blocks(len(task.users)), threads)
    features, hits, counts = (np.concatenate(each) for each in zip(*parts, strict=True))
    return features, hits, counts


def _softmax(features: np.ndarray, hits: np.ndarray, counts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """By Newton's method, the weights that make each user's relevant items the likeliest of their candidates."""
    users = chosen & hits.any(axis=1)
    features, hits, counts, size = features[users], hits[users], counts[users], features.shape[2]
    mass = hits / np.sqrt(hits.sum(axis=1, keepdims=True), dtype=np.float32)
    totals, observed = mass.sum(axis=1), np.einsum("uc,ucf->f", mass, features, dtype=np.float64)
    penalty, weights = np.tile([1.0, 10.0], size // 2), np.zeros(size)
    for _ in range(12):
        logits = features @ weights.astype(np.float32)
        odds = counts * np.exp(
            logits - np.where(counts > 0, logits, -np.inf).max(axis=1, keepdims=True),
            where=counts > 0,
            out=np.zeros_like(logits),
        )
        odds /= odds.sum(axis=1, keepdims=True)
        means = (odds[:, None] @ features)[:, 0]
        spread = (features * np.sqrt(odds * totals[:, None])[..., None]).reshape(-1, size)
        curvature = spread.T @ spread - (means.T * totals) @ means + np.diag(penalty)
        step = np.linalg.solve(curvature, observed - totals @ means - penalty * weights)
        weights += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 0.01:
            break
    return weights
