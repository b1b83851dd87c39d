"""Scorers that learn nothing of tastes."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.kernels import noise
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Shape


@dataclass(frozen=True, eq=False)
class Chart(Scorer, tag="Chart"):
    """One score per item, the same for everybody."""

    personal = False
    scores: Annotated[np.ndarray, Shape("items", gaps=True)]

    @property
    def dense(self) -> bool:
        return False

    def score(self, block: Queries) -> np.ndarray:
        return self.scores


@dataclass(frozen=True, eq=False)
class Noise(Scorer, tag="Noise"):
    """Random scores, fixed for each user. Someone new is told apart by their history."""

    personal = False
    seed: int

    def score(self, block: Queries) -> np.ndarray:
        keys = np.where(block.users >= 0, block.users, -1 - block.matrix.row_sums(block.matrix.indices) % 2**30)
        return noise.uniform(self.seed, keys[:, None], np.arange(block.matrix.width)).astype(np.float32)
