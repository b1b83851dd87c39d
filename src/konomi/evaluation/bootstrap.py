"""95% intervals, by resampling users."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.metrics import Metric

_DRAWS = 2000
_BUNDLES = 500  # beyond this many, users are resampled in random bundles: the same variance, at a fixed cost


@dataclass(frozen=True, eq=False)
class Resampled:
    """One metric for several models, on the users and on resamples of them that are the same for every model."""

    values: np.ndarray  # per model
    draws: np.ndarray  # resamples x models
    users: int

    @cached_property
    def _widening(self) -> float:
        """Resamples vary less than fresh samples would, by a factor that matters for few users (Hesterberg 2015)."""
        units = min(self.users, _BUNDLES)
        return float(stdtrit(units - 1, 0.975) / ndtri(0.975) * np.sqrt(units / (units - 1))) if units > 1 else np.nan

    def intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each model's own interval."""
        if self.users < 2:
            return self.values * np.nan, self.values * np.nan
        tail = ndtr(-ndtri(0.975) * self._widening)
        low, high = np.quantile(self.draws, [tail, 1 - tail], axis=0)
        return np.minimum(low, self.values), np.maximum(high, self.values)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return np.atleast_2d(np.cov(self.draws, rowvar=False))

    @cached_property
    def _reach(self) -> float:
        """How many standard errors hold the differences of all pairs at once in 95% of resamples."""
        first, second = np.triu_indices(len(self.values), 1)
        centred = self.draws - self.values
        gaps = centred[:, first] - centred[:, second]
        largest = (np.abs(gaps) / np.maximum(gaps.std(axis=0), 1e-12)).max(axis=1, initial=0)
        return max(float(np.quantile(largest, 0.95)), float(ndtri(0.975))) * self._widening

    def difference(self, a: int, b: int) -> tuple[float, float]:
        """An interval for model a less model b that holds together with those of every other pair."""
        margin, gap = self._reach * (self.draws[:, a] - self.draws[:, b]).std(ddof=1), self.values[a] - self.values[b]
        return gap - margin, gap + margin

    def ratio(self, a: int, b: int) -> tuple[float, float] | None:
        """The same for a / b (Fieller 1954), or None if b cannot be told from 0."""
        (x, y), spread = self.values[[a, b]], self._reach**2 * self._covariance
        square, cross, constant = y * y - spread[b, b], x * y - spread[a, b], x * x - spread[a, a]
        if square <= 0:
            return None
        root = np.sqrt(max(cross * cross - square * constant, 0))
        return (cross - root) / square, (cross + root) / square


def resample(scores: list[UserMetric], metric: Metric, seed: int, among: np.ndarray | None = None) -> Resampled:
    """`scores` has one entry per model, all with the same weights. `among` marks some users, not all unjudged."""
    judged = scores[0].weights > 0
    users = np.random.default_rng(seed).permutation(np.flatnonzero(judged if among is None else judged & among))
    units = min(len(users), _BUNDLES)
    starts = np.arange(units) * len(users) // units
    sums = np.stack([np.add.reduceat(each.sums[users], starts) for each in scores], axis=1)
    weights = np.add.reduceat(scores[0].weights[users], starts)
    times = _times_drawn(_DRAWS, units, seed)
    draws = metric.finish(times @ sums / (times @ weights)[:, None])
    return Resampled(metric.finish(sums.sum(axis=0) / weights.sum()), draws, len(users))


@lru_cache(maxsize=1)  # drawing is most of the cost, and successive metrics have the same users
def _times_drawn(draws: int, units: int, seed: int) -> np.ndarray:
    """resamples x units: how often each is in each."""
    picks = np.random.default_rng([seed, 1]).integers(units, size=(draws, units)) + units * np.arange(draws)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float64)
