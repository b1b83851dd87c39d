"""A trained model's score for each test user."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from konomi.evaluation import metrics
from konomi.evaluation.metrics import Metric
from konomi.evaluation.task import Task, View
from konomi.kernels.csr import Csr
from konomi.recommender.ranker import Lists, Ranker

TIERS = ("most popular", "middling", "long tail")  # each holds a third of the training rows


class Tally(NamedTuple):
    """A metric per test user. Its value over any of them is sum(sums) / sum(weights); weight 0 is not judged."""

    sums: np.ndarray
    weights: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.weights.sum())


class Ranked(NamedTuple):
    testers: np.ndarray  # the test users with something relevant
    lists: Lists
    hits: np.ndarray
    relevant: Csr  # for all test users

    def tally(self, values: np.ndarray) -> Tally:
        sums = np.zeros(self.relevant.height)
        sums[self.testers] = values
        return Tally(sums, (self.relevant.lengths > 0) * 1.0)


def rank(
    ranker: Ranker, task: Task, k: int, threads: int, view: View, step: Callable[[int, int], None] = lambda *_: None
) -> Ranked:
    relevant = task.relevant(view)
    testers = np.flatnonzero(relevant.lengths)
    lists = ranker.lists(task.users[testers], k, threads, repeats=view != "new items", step=step)
    return Ranked(testers, lists, hits(relevant, testers, lists.items), relevant)


def hits(relevant: Csr, testers: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Which of each tester's `items` are relevant to them."""
    return relevant.find(np.repeat(testers, items.shape[1]), items.ravel()).reshape(items.shape) >= 0


def ranking(ranked: Ranked, task: Task, metric: Metric) -> Tally:
    if metric.name == "novelty":
        return ranked.tally(metrics.novelty(ranked.lists.items, np.maximum(task.train.counts, 1) / task.train.n_users))
    return ranked.tally(metrics.RANKING[metric.name](ranked.hits, ranked.relevant.lengths[ranked.testers], metric.k))


def overall(ranked: Ranked, task: Task) -> dict[str, float]:
    items = ranked.lists.items
    exposure = np.bincount(items[items >= 0], minlength=task.train.n_items)
    exposure = exposure[(task.train.counts > 0) | (exposure > 0)]
    return {"coverage": metrics.coverage(exposure), "gini": metrics.gini(exposure)}


def misses(ranker: Ranker, task: Task, threads: int) -> Csr:
    """Estimate less rating, for each test entry that counts."""
    counted = task.counted(task.view)
    test, times = task.test.where(counted), None if task.times is None else task.times[counted]
    items = np.where(test.indices < task.train.n_items, test.indices, -1)
    return test.holding(ranker.ratings(task.users[test.rows], items, times, threads) - test.data)


def error(missed: Csr, metric: Metric) -> Tally:
    return Tally(missed.row_sums(metrics.ERRORS[metric.name](missed.data)), missed.lengths * 1.0)


def tally(ranker: Ranker, task: Task, metric: Metric, threads: int, view: View | None = None) -> Tally:
    """One metric alone."""
    if metric.is_error:
        return error(misses(ranker, task, threads), metric)
    return ranking(rank(ranker, task, metric.k, threads, view or task.view), task, metric)


def by_tier(task: Task, ranked: Ranked, missed: Csr | None, metric: Metric) -> dict[str, Tally]:
    """By the test items' popularity: the share of relevant items that were listed, or else the error."""
    counts = task.train.counts
    ordered = np.sort(counts)[::-1]
    bounds = ordered[np.searchsorted(ordered.cumsum(), [task.train.n_rows / 3, 2 * task.train.n_rows / 3])]
    tiers = np.full(task.test.width, 2)
    tiers[: len(counts)] = (counts[:, None] < bounds).sum(axis=1)
    out = {}
    for tier, name in enumerate(TIERS):
        if not metric.is_error:
            found = ranked.tally((ranked.hits & (tiers[ranked.lists.items] == tier)).sum(axis=1))
            out[name] = Tally(found.sums, ranked.relevant.row_sums(tiers[ranked.relevant.indices] == tier))
        elif missed is not None:
            out[name] = error(missed.where(tiers[missed.indices] == tier), metric)
    return out
