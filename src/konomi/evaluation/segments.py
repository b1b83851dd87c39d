"""The test users of all folds as one group, and its segments."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from konomi.data import ids
from konomi.evaluation.evaluate import UserMetric
from konomi.evaluation.folds import Fold
from konomi.models.scorers.votes import moments


@dataclass(frozen=True, eq=False)
class TestUsers:
    """Each user's figures come from their training rows, averaged over the folds that test them."""

    user_ids: pl.Series
    places: list[np.ndarray]  # per fold: where its test users stand here
    history: np.ndarray  # the number of training items; under replay, of events before their mean query too
    rating_mean: np.ndarray | None
    rating_spread: np.ndarray | None

    @classmethod
    def of(cls, tested: Iterator[Fold]) -> "TestUsers":
        user_ids, figures, rated = [], [], False
        for fold in tested:
            matrix, rated = fold.train.matrix, fold.train.kind == "ratings"
            known = np.column_stack([matrix.lengths, *moments(matrix, 0, 0), np.ones(matrix.height)])
            user_ids.append(fold.user_ids)
            figures.append(known[fold.users] * (fold.users >= 0)[:, None])
            if fold.replay is not None:
                asked = np.maximum(np.bincount(fold.owners, fold.asked), 1)
                figures[-1][:, 0] += np.bincount(fold.owners, fold.replay.before) / asked
        everyone, at = ids.index(pl.concat(user_ids))
        length, mean, spread, folds = (np.bincount(at, column) for column in np.concatenate(figures).T)
        folds = np.maximum(folds, 1)
        places = np.split(at, np.cumsum([len(each) for each in user_ids])[:-1])
        return cls(
            everyone,
            places,
            np.round(length / folds).astype(int),
            *((mean / folds, spread / folds) if rated else (None, None)),
        )

    def pooled(self, scores: list[UserMetric], average: bool) -> UserMetric:
        """The folds' scores as one. With `average`, each user counts once, at their mean over the folds."""
        at = np.concatenate(self.places)
        sums, weights = (
            np.bincount(at, np.concatenate(each), len(self.user_ids)) for each in zip(*scores, strict=True)
        )
        return UserMetric(sums / np.maximum(weights, 1), (weights > 0) * 1.0) if average else UserMetric(sums, weights)

    def segments(self, judged: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
        """What is segmented by, the segment, and who is in it. Bounds are quantiles among the `judged` users."""
        warm = judged & (self.history > 0)
        yield "history length", "0 (cold)", self.history == 0
        if not warm.any():
            return
        for by, figure, parts, form in [
            ("history length", self.history, 4, ",d"),
            ("rating mean", self.rating_mean, 3, ".2f"),
            ("rating spread", self.rating_spread, 3, ".2f"),
        ]:
            if figure is not None:
                bounds = np.unique(np.quantile(figure[warm], np.arange(1, parts + 1) / parts, method="lower"))
                for low, high in pairwise([-np.inf, *bounds]):
                    inside = warm & (figure > low) & (figure <= high)
                    ends = dict.fromkeys(f"{end:{form}}" for end in (figure[inside].min(), high))
                    yield by, " to ".join(ends), inside
