"""What can be evaluated: anything that gives lists for a fold's queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from konomi.evaluation.evaluate import Errors, Hits, UserMetric, queries_to_list
from konomi.evaluation.folds import Fold, View
from konomi.evaluation.metrics import Metric
from konomi.recommender.ranker import Lists, Ranker
from konomi.recommender.ratings import Estimator
from konomi.recommender.rules import NO_RULES, Rules


class System(ABC):
    """Items go in and come out as the fold numbers them."""

    @abstractmethod
    def lists(self, fold: Fold, queries: np.ndarray, k: int, rules: Rules) -> Lists: ...

    def ratings(self, fold: Fold, users: np.ndarray, items: np.ndarray, times: np.ndarray | None) -> np.ndarray | None:
        """Estimates for pairs of a test user and an item, if it gives any."""
        return None

    def listed(self, fold: Fold, k: int, view: View | None = None, rules: Rules = NO_RULES) -> tuple[Lists, Hits]:
        """Lists for the queries that have something relevant in this view, and how they did."""
        view = view or fold.view
        lists = self.lists(fold, queries_to_list(fold, view), k, rules_for(fold, view, rules))
        return lists, Hits.of(fold, view, lists.items)

    def errors(self, fold: Fold) -> Errors | None:
        counted = fold.counted(fold.view)
        test, times = fold.test.where(counted), None if fold.times is None else fold.times[counted]
        estimates = self.ratings(fold, fold.owners[test.rows], test.indices, times)
        return None if estimates is None else Errors(fold, test.holding(estimates - test.data))

    def evaluate(self, fold: Fold, metric: Metric) -> UserMetric:
        """One metric alone."""
        found = self.errors(fold) if metric.is_error else self.listed(fold, metric.k)[1]
        if found is None:
            raise ValueError("it estimates no ratings")
        return found.metric(metric)


@dataclass(frozen=True, eq=False)
class Fitted(System):
    """A model that was fitted to the fold's own training rows."""

    ranker: Ranker
    threads: int = 1
    step: Callable[[int, int], None] = lambda done, total: None

    def lists(self, fold: Fold, queries: np.ndarray, k: int, rules: Rules) -> Lists:
        return self.ranker.lists(fold.queries, queries, k, rules, self.threads, self.step)

    def ratings(self, fold: Fold, users: np.ndarray, items: np.ndarray, times: np.ndarray | None) -> np.ndarray | None:
        if not self.ranker.estimates:
            return None
        estimator = Estimator(self.ranker, fold.train.queries, fold.train.scale)
        return estimator.ratings(
            fold.users[users], np.where(items < fold.train.n_items, items, -1), times, self.threads
        )


def rules_for(fold: Fold, view: View, rules: Rules = NO_RULES) -> Rules:
    """`rules`, with what the question and the view add."""
    allowed = rules.allowed
    if fold.candidates is not None:
        allowed = fold.candidates if allowed is None else allowed & fold.candidates
    return replace(rules, allowed=allowed, repeats="never" if view == "new items" else "allow")
