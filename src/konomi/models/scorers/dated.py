"""Ratings that depend on the day."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.kernels.csr import Csr
from konomi.models.scorers.base import Scorer, Shape
from konomi.models.scorers.factors import Factors
from konomi.models.training import DAY, Histories


@dataclass(frozen=True, eq=False)
class Dated(Scorer):
    """Factors with a term for the day, and a curve from their sum to the rating. Lists use the factors alone."""

    factors: Factors
    days: Annotated[np.ndarray, Shape("days", "int64")]  # ascending, counted from 1970
    day_vectors: Annotated[np.ndarray, Shape("days day_columns")]  # a vector that meets p + q, then a bias
    sums: Annotated[np.ndarray, Shape("points")]
    ratings: Annotated[np.ndarray, Shape("points")]

    def __post_init__(self) -> None:
        if (
            not isinstance(self.factors, Factors)
            or self.day_vectors.shape[1] != self.factors.tastes + 1
            or not len(self.sums)
        ):
            raise ValueError("the days do not match the factors")

    def score(self, block: Histories) -> np.ndarray:
        return self.factors.score(block)

    def estimate(self, block: Histories, pairs: Csr, times: np.ndarray | None) -> np.ndarray:
        sums = self.factors.estimate(block, pairs, times)
        if times is not None and len(self.days):
            places = np.searchsorted(self.days, times // DAY).clip(max=len(self.days) - 1)
            seen = np.flatnonzero(self.days[places] == times // DAY)
            day, tastes = self.day_vectors[places[seen]], self.factors.tastes
            both = (
                self.factors.user_vectors(block)[pairs.rows[seen], :tastes]
                + self.factors.items[pairs.indices[seen], :tastes]
            )
            sums[seen] += np.einsum("ij,ij->i", day[:, :-1], both) + day[:, -1]
        return np.interp(sums, self.sums, self.ratings)

    def vectors(self) -> np.ndarray | None:
        return self.factors.vectors()
