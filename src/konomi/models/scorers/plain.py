"""Scorers that learn nothing of tastes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from konomi.kernels import noise, topk
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores, Shape
from konomi.models.scorers.index import is_wide

_MOST_TIES = 1000  # beyond which one pass over the chart is cheaper than a copy of its head for each query


@dataclass(frozen=True, eq=False)
class Chart(Scorer, tag="Chart"):
    """One score per item, the same for everybody."""

    personal = False
    scores: Annotated[np.ndarray, Shape("items", gaps=True)]

    @property
    def dense(self) -> bool:
        return False

    @property
    def selective(self) -> bool:
        return is_wide(len(self.scores))

    def score(self, block: Queries) -> np.ndarray:
        return self.scores

    def score_allowed(self, block: Queries, k: int, allowed: np.ndarray, banned: Csr) -> Scores:
        """The head of the chart, with all that tie for its last place: the caller knows how to break ties."""
        if not self.selective:
            return self.scores
        needed = k + int(banned.lengths.max(initial=0))
        head = self._order[topk.leading(self._order, allowed, needed + _MOST_TIES)]
        if len(head) > needed:
            head = head[self.scores[head] >= self.scores[head[needed - 1]]]
        if len(head) == needed + _MOST_TIES or needed > _MOST_TIES:
            return self.scores
        columns = np.tile(head, len(block))
        return Csr.of(np.full(len(block), len(head)), columns, self.scores[columns], len(allowed))

    @cached_property
    def _order(self) -> np.ndarray:
        return topk.descending(self.scores)


@dataclass(frozen=True, eq=False)
class Noise(Scorer, tag="Noise"):
    """Random scores, fixed for each user. Someone new is told apart by their history."""

    personal = False
    seed: int

    def score(self, block: Queries) -> np.ndarray:
        keys = np.where(block.users >= 0, block.users, -1 - block.matrix.row_sums(block.matrix.indices) % 2**30)
        return noise.uniform(self.seed, keys[:, None], np.arange(block.matrix.width)).astype(np.float32)
