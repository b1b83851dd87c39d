"""The validation rows that tuning judges by."""

from typing import NamedTuple

import numpy as np

from konomi.errors import KonomiError
from konomi.evaluation import questions
from konomi.evaluation.cache import SplitCache, SplitKey, ValidationKey
from konomi.evaluation.dataset import VALIDATION
from konomi.evaluation.folds import Fold
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.execution.jobs import Workspace
from konomi.models.scorers.index import is_wide

_ENOUGH_QUERIES = 20
_WIDE_SAMPLE = 10_000  # on a wide catalogue hits are rare, and a list costs no more than on a narrow one


class Validation(NamedTuple):
    """Which rows, and by what metric. It travels with each job."""

    key: ValidationKey
    metric: Metric
    available: int  # queries that have some history and something to judge by
    sampled: int  # how many of them a trial is judged on

    @classmethod
    def find(
        cls, cache: SplitCache, outer: SplitKey | None, question: Split, metric: Metric, seed: int
    ) -> "Validation | None":
        """One that asks `question` of the rows that `outer` trains on, or failing that the nearest that has enough."""
        splits = list(questions.validations(question))
        if cache.dataset.has(VALIDATION):
            splits = [question]
        elif outer is None and question.kind != "last":  # `last` must still leave each user half a history
            splits.insert(0, question)
        best = None
        for split in splits:
            try:
                fold = cache.fold(key := ValidationKey(seed, split, outer))
            except KonomiError:
                continue
            available = len(_judged(fold, metric))
            if available > (best.available if best else 1):
                best = cls(key, metric, available, min(available, _sample(fold.train.n_items)))
            if available >= _ENOUGH_QUERIES:
                break
        return best

    def fold(self, workspace: Workspace, most: int | None = None) -> Fold:
        """With only a sample of its queries asked. A larger sample holds every smaller one."""
        fold = workspace.cache.fold(self.key)
        drawn = np.random.default_rng(self.key.seed).permutation(_judged(fold, self.metric))
        return fold.among(drawn[: most or self.sampled])


def _sample(n_items: int) -> int:
    return _WIDE_SAMPLE if is_wide(n_items) else int(np.clip(4e7 / n_items, 2000, 5000))


def _judged(fold: Fold, metric: Metric) -> np.ndarray:
    return np.flatnonzero(fold.judged(metric.is_error) & fold.warm)
