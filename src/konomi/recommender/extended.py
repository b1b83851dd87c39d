"""A scorer for a catalogue that has grown since it was trained."""

from dataclasses import dataclass, replace

import numpy as np

from konomi.kernels.csr import Csr
from konomi.models import Queries
from konomi.models.scorers.base import Scorer, Scores


@dataclass(frozen=True, eq=False)
class Extended(Scorer):
    """It is made from a model file's contents, and never saved."""

    inner: Scorer
    trained_items: int
    n_items: int

    @property
    def personal(self) -> bool:
        return self.inner.personal

    @property
    def dense(self) -> bool:
        return self.inner.dense

    def score(self, block: Queries) -> Scores:
        return self._widened(self.inner.score(self._narrowed(block)))

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        banned = self._trained(banned)
        return self._widened(self.inner.score_allowed(self._narrowed(block), k, allowed[: self.trained_items], banned))

    def estimate(self, block: Queries, pairs: Csr, times: np.ndarray | None) -> np.ndarray:
        return self.inner.estimate(self._narrowed(block), self._trained(pairs), times)

    def vectors(self) -> np.ndarray | None:
        found = self.inner.vectors()
        return None if found is None else np.pad(found, [(0, self.n_items - len(found)), (0, 0)])

    def similar(self, items: np.ndarray) -> Scores | None:
        found = None if (items >= self.trained_items).any() else self.inner.similar(items)
        return None if found is None else self._widened(found)

    def _trained(self, matrix: Csr) -> Csr:
        return matrix.where(matrix.indices < self.trained_items)._replace(width=self.trained_items)

    def _narrowed(self, block: Queries) -> Queries:
        known = block.matrix.indices < self.trained_items
        return replace(
            block,
            matrix=self._trained(block.matrix),
            times=None if block.times is None else block.times[known],
            fetch_events=lambda: block.events.where(block.events.items < self.trained_items),
            excluded=None,
        )

    def _widened(self, scores: Scores) -> Scores:
        if isinstance(scores, Csr):
            return scores._replace(width=self.n_items)
        wide = np.full((*scores.shape[:-1], self.n_items), np.nan, np.float32)
        wide[..., : self.trained_items] = scores
        return wide
