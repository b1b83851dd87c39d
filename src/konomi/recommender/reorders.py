"""`repeats="only"`: a user's own items, by the rhythms that `buy-again` learns, whichever model was trained."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from konomi.data.times import NO_TIME
from konomi.kernels.csr import Csr
from konomi.models import Queries, Scorer, Training
from konomi.models.buy_again import rhythms
from konomi.models.scorers.repeats import RepeatScores, Rhythms


class Reorders(NamedTuple):
    scorer: RepeatScores
    liked: float

    @classmethod
    def of(cls, trained: Scorer, train: Training, n_items: int) -> "Reorders":
        scorer = trained if isinstance(trained, Rhythms) else train.derived(rhythms)
        if isinstance(scorer, Rhythms):  # an item that was added since is taken to be like most
            rates, periods = (
                np.pad(each, (0, n_items - len(each)), "median") for each in (scorer.rates, scorer.periods)
            )
            scorer = replace(scorer, rates=rates, periods=periods)
        return cls(scorer, train.liked)

    def scores(self, block: Queries) -> Csr:
        """Each liked item's chance of being wanted now."""
        matrix = block.matrix
        return self.scorer.score(block).where(matrix.data >= np.float32(self.liked)) if len(matrix.data) else matrix

    def due(self, block: Queries, items: np.ndarray) -> np.ndarray:
        """For each query's list of `items`, when each is likely to be wanted again; NO_TIME without a clock."""
        if not (isinstance(self.scorer, Rhythms) and self.scorer.in_days and len(block.matrix.data)):
            return np.full(items.shape, NO_TIME)
        entries = block.matrix.find(np.repeat(np.arange(len(block)), items.shape[1]), items.ravel())
        return self.scorer.due(block)[entries].reshape(items.shape)
