"""Ratings that depend on the day."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.data.times import DAY
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores, Shape
from konomi.models.scorers.factors import Factors


@dataclass(frozen=True, eq=False)
class TemporalFactors(Scorer, tag="Dated"):
    """Factors with a term for the day, and a curve from their sum to the rating. Lists are for an average day."""

    factors: Factors
    days: Annotated[np.ndarray, Shape("days", "int64")]  # ascending, counted from 1970
    day_vectors: Annotated[np.ndarray, Shape("days day_columns")]  # a vector that meets p + q, then a bias
    sums: Annotated[np.ndarray, Shape("points")]
    ratings: Annotated[np.ndarray, Shape("points")]

    curved: bool = True  # whether lists' scores go through the curve too

    def __post_init__(self) -> None:
        if (
            not isinstance(self.factors, Factors)
            or self.day_vectors.shape[1] != self.factors.n_factors + 1
            or not len(self.sums)
        ):
            raise ValueError("the days do not match the factors")

    @property
    def selective(self) -> bool:
        return self.factors.selective

    @property
    def dense(self) -> bool:
        return self.factors.dense

    def score(self, block: Queries) -> np.ndarray:
        return self._listed(self.factors.score(block))

    def score_candidates(self, block: Queries, candidates: Csr) -> np.ndarray:
        return self._listed(self.factors.score_candidates(block, candidates))

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        sums = self.factors.score_allowed(block, k, allowed, banned)  # the curve never falls, so the best stay the best
        return sums.holding(self._listed(sums.data)) if isinstance(sums, Csr) else self._listed(sums)

    def estimate(self, block: Queries, pairs: Csr, times: np.ndarray | None) -> np.ndarray:
        sums = self.factors.estimate(block, pairs, times)
        if times is not None and len(self.days):
            places = np.searchsorted(self.days, times // DAY).clip(max=len(self.days) - 1)
            seen = np.flatnonzero(self.days[places] == times // DAY)
            day, n_factors = self.day_vectors[places[seen]], self.factors.n_factors
            both = (
                self.factors.user_vectors(block)[pairs.rows[seen], :n_factors]
                + self.factors.items[pairs.indices[seen], :n_factors]
            )
            sums[seen] += np.einsum("ij,ij->i", day[:, :-1], both) + day[:, -1]
        return self._curve(sums)

    def vectors(self) -> np.ndarray | None:
        return self.factors.vectors()

    def _listed(self, sums: np.ndarray) -> np.ndarray:
        return self._curve(sums) if self.curved else sums

    def _curve(self, sums: np.ndarray) -> np.ndarray:
        return np.interp(sums, self.sums, self.ratings).astype(np.float32)
