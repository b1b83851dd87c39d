"""From lists, or estimated ratings, to a metric for each test user. Whatever made the lists is of no account here."""

from typing import NamedTuple

import numpy as np

from konomi.evaluation import metrics
from konomi.evaluation.folds import Fold, View
from konomi.evaluation.metrics import Metric
from konomi.kernels.csr import Csr
from konomi.recommender import traits
from konomi.recommender.catalog import Catalog

TIERS = ("most popular", "middling", "long tail")  # each holds a third of the training rows


class UserMetric(NamedTuple):
    """A metric per test user. Its value over any of them is sum(sums) / sum(weights); weight 0 is not judged."""

    sums: np.ndarray
    weights: np.ndarray  # a user's queries, or test ratings

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.weights.sum())


class Hits(NamedTuple):
    """Lists beside what turned out to be relevant."""

    fold: Fold
    queries: np.ndarray  # those with something relevant
    items: np.ndarray  # their lists
    hits: np.ndarray
    relevant: Csr  # for all queries

    @classmethod
    def of(cls, fold: Fold, view: View, items: np.ndarray) -> "Hits":
        """`items` has a list for each of `queries_to_list`."""
        relevant = fold.relevant(view)
        queries = np.flatnonzero(relevant.lengths)
        return cls(fold, queries, items, hits(relevant, queries, items), relevant)

    def metric(self, metric: Metric) -> UserMetric:
        train = self.fold.train
        if metric.name == "novelty":
            shares = np.append(np.maximum(train.counts, 1), 1) / train.n_users
            values = metrics.novelty(np.minimum(self.items[:, : metric.k], train.n_items), shares)
        elif metric.name == "diversity":
            alike = Catalog.of(self.fold.log).traits(train.derived(traits.of_users))
            values = metrics.diversity(self.items[:, : metric.k], alike)
        else:
            values = metrics.RANKING[metric.name](
                self.hits[:, : metric.k], self.relevant.lengths[self.queries], metric.k
            )
        return UserMetric(self._per_user(values), self._per_user(np.ones(len(values))))

    def overall(self, metric: Metric) -> float:
        """A metric of all lists together."""
        items, counts = self.items[:, : metric.k], self.fold.train.counts
        exposure = np.bincount(items[(items >= 0) & (items < len(counts))], minlength=len(counts))
        listable = counts > 0 if self.fold.candidates is None else self.fold.candidates
        return metrics.OVERALL[metric.name](exposure[listable | (exposure > 0)])

    def by_tier(self, k: int) -> dict[str, UserMetric]:
        """By the test items' popularity: the share of relevant items that were listed."""
        tiers, relevant, found = _tiers(self.fold), self.relevant, {}
        for tier, name in enumerate(TIERS):
            listed = (self.hits & (tiers[self.items] == tier))[:, :k].sum(axis=1)
            wanted = relevant.row_sums(tiers[relevant.indices] == tier)[self.queries]
            found[name] = UserMetric(self._per_user(listed), self._per_user(wanted))
        return found

    def _per_user(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.fold.owners[self.queries], values, len(self.fold.users))


class Errors(NamedTuple):
    """Prediction minus rating, for each test entry that counts."""

    fold: Fold
    errors: Csr  # queries x items

    def metric(self, metric: Metric) -> UserMetric:
        sums = self.errors.row_sums(metrics.ERRORS[metric.name](self.errors.data))
        owners, n_users = self.fold.owners, len(self.fold.users)
        return UserMetric(np.bincount(owners, sums, n_users), np.bincount(owners, self.errors.lengths, n_users))

    def by_tier(self, metric: Metric) -> dict[str, UserMetric]:
        tiers = _tiers(self.fold)[self.errors.indices]
        return {name: Errors(self.fold, self.errors.where(tiers == at)).metric(metric) for at, name in enumerate(TIERS)}


def queries_to_list(fold: Fold, view: View) -> np.ndarray:
    return np.flatnonzero(fold.relevant(view).lengths)


def hits(relevant: Csr, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Which of each query's `items` are relevant to it."""
    return relevant.find(np.repeat(queries, items.shape[1]), items.ravel()).reshape(items.shape) >= 0


def _tiers(fold: Fold) -> np.ndarray:
    counts = fold.train.counts
    ordered = np.sort(counts)[::-1]
    bounds = ordered[np.searchsorted(ordered.cumsum(), [fold.train.n_rows / 3, 2 * fold.train.n_rows / 3])]
    tiers = np.full(fold.test.width, 2)
    tiers[: len(counts)] = (counts[:, None] < bounds).sum(axis=1)
    return tiers
