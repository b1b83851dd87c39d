"""Scorers made of other scorers."""

from dataclasses import dataclass

import numpy as np

from konomi.kernels import topk
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Scores, at_cells


@dataclass(frozen=True, eq=False)
class Ensemble(Scorer):
    """Items are alike as the first member that has a view of it holds them to be."""

    members: tuple[Scorer, ...]

    def vectors(self) -> np.ndarray | None:
        return next((found for member in self.members if (found := member.vectors()) is not None), None)

    def similar(self, items: np.ndarray) -> Scores | None:
        return next((found for member in self.members if (found := member.similar(items)) is not None), None)

    def alike(self, items: np.ndarray, others: np.ndarray) -> np.ndarray | None:
        return next((found for member in self.members if (found := member.alike(items, others)) is not None), None)


class Opinion:
    """One member's scores for one block, less `centre`. The full block is worked out once, if need be."""

    def __init__(self, member: Scorer, block: Queries, centre: float = 0.0) -> None:
        self.member, self.block, self.centre = member, block, centre
        self._scores: Scores | None = None

    @property
    def scores(self) -> Scores:
        if self._scores is None:
            self._scores = self._centred(self.member.score(self.block))
        return self._scores

    def best(self, k: int, allowed: np.ndarray, banned: Csr, ties: np.ndarray) -> topk.Top:
        if not self.member.selective:
            return topk.choose(self.scores, k, banned, allowed, ties)
        scores = self._centred(self.member.score_allowed(self.block, k, allowed, banned))
        return topk.choose(scores, k, banned, allowed, ties)

    def at(self, candidates: Csr) -> np.ndarray:
        if self._scores is not None:
            return at_cells(self._scores, candidates)
        return self.member.score_candidates(self.block, candidates) - self.centre

    def _centred(self, scores: Scores) -> Scores:
        if not self.centre:
            return scores
        return scores.holding(scores.data - self.centre) if isinstance(scores, Csr) else scores - self.centre
