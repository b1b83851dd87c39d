"""Scorers made of other scorers."""

from dataclasses import dataclass

import numpy as np

from konomi.models.scorers.base import Scorer, Scores


@dataclass(frozen=True, eq=False)
class Ensemble(Scorer):
    """Items are alike as the first member that has a view of it holds them to be."""

    members: tuple[Scorer, ...]

    def vectors(self) -> np.ndarray | None:
        return next((found for member in self.members if (found := member.vectors()) is not None), None)

    def similar(self, items: np.ndarray) -> Scores | None:
        return next((found for member in self.members if (found := member.similar(items)) is not None), None)
