"""Estimated ratings for pairs of a user and an item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from konomi.kernels import pool
from konomi.kernels.csr import Csr, group
from konomi.models import Queries
from konomi.models.bias import biases
from konomi.models.scorers.votes import residuals
from konomi.recommender.ranker import Ranker


@dataclass(frozen=True, eq=False)
class Estimator:
    ranker: Ranker
    everyone: Queries
    scale: tuple[float, float]

    def ratings(self, users: np.ndarray, items: np.ndarray, times: np.ndarray | None, threads: int) -> np.ndarray:
        """Estimates within the scale. Where the user or the item is unknown (-1), the `bias` model answers."""
        ranker, out = self.ranker, np.empty(len(users), np.float32)
        known = (users >= 0) & (items >= 0) & ((ranker.counts > 0) | ranker.described)[items]
        if not known.all():
            user_biases, baseline = self._biases
            out[:] = user_biases[users] + baseline[items]

        starts, order = group(users, len(self.everyone), np.flatnonzero(known).astype(np.int32))
        asked = np.flatnonzero(np.diff(starts)).astype(np.int32)

        def block(ends: tuple[int, int]) -> None:
            mine = asked[slice(*ends)]
            at = order[starts[mine[0]] : starts[mine[-1] + 1]]
            pairs = Csr.of(starts[mine + 1] - starts[mine], items[at], np.zeros(len(at)), len(ranker.counts))
            out[at] = ranker.serving.estimate(self.everyone.take(mine), pairs, None if times is None else times[at])

        with pool.serial_blas():
            pool.run(block, ranker.blocks(len(asked)) if len(asked) else [], threads)
        return out.clip(*self.scale)

    @cached_property
    def _biases(self) -> tuple[np.ndarray, np.ndarray]:
        """With a last entry for whoever is unknown."""
        matrix = self.everyone.matrix
        baseline = biases(matrix)[1]
        return np.append(residuals(matrix, baseline)[1], 0), np.append(baseline, matrix.data.mean(dtype=np.float64))
