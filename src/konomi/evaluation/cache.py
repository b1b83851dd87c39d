"""Keys that name a set of rows, and the folds cut for them. A job carries only a key."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from konomi.data.events import fingerprints
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.dataset import DATA, TEST, VALIDATION, Dataset
from konomi.evaluation.folds import Fold
from konomi.evaluation.splits import Split
from konomi.models import Training
from konomi.recommender.prepare import compact

_ROWS_KEPT = 12_000_000  # in cached folds, though a test fold and its validation are always kept
_MOST_KEPT = 64


@dataclass(frozen=True)
class SplitKey:
    """The rows to train on and to test on. `question` cuts them, or says how to ask a given test set."""

    seed: int
    question: Split
    cohort: Cohort = field(default_factory=Cohort)
    fold: int = 0
    thin: Callable[[Interactions], Interactions] | None = None  # takes training rows away; must be hashable


@dataclass(frozen=True)
class ValidationKey:
    """The given validation set, or else a cut of the rows that `outer` trains on (of all rows, if that is None)."""

    seed: int
    question: Split
    outer: SplitKey | None


Key = SplitKey | ValidationKey


class SplitCache:
    """What the jobs in one process share: the dataset, and the folds most lately cut from it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._folds: dict[Key, Fold] = {}
        self._cutting: dict[Key, Any] = {}
        self._everything: tuple[Interactions, Training] | None = None
        self._lock = threading.Lock()

    def fold(self, key: Key) -> Fold:
        with self._cutting.setdefault(key, threading.Lock()):  # only those who want the same fold wait
            fold = self._folds.get(key) or self._cut(key)
            with self._lock:
                self._folds.pop(key, None)
                self._folds[key] = fold
                for old in list(self._folds)[: -max(2, min(_ROWS_KEPT // len(self.dataset.log), _MOST_KEPT))]:
                    del self._folds[old]
            return fold

    def everything(self) -> tuple[Interactions, Training]:
        """All rows, for the model that ships. Items that have only a name are in its catalogue."""
        if self._everything is None:
            rows = self._frequent(self.dataset.log)
            named = None
            if rows.item_names is not None:
                named = rows.item_names.is_not_null().to_numpy()
                named = named & (np.bincount(self.dataset.log.items, minlength=len(named)) == 0)
            log = compact(rows, named)
            self._everything = log, self.dataset.training(log)
        return self._everything

    def training(self, key: Key | None) -> Training:
        return self.everything()[1] if key is None else self.fold(key).train

    def forget(self) -> None:
        with self._lock:
            self._folds.clear()

    def _cut(self, key: Key) -> Fold:
        train, test = self._test_sides(key) if isinstance(key, SplitKey) else self._validation_sides(key)
        return Fold.of(self.dataset, self._frequent(train), test, key.question, unfiltered_rows=len(train))

    def _test_sides(self, key: SplitKey, with_validation: bool = True) -> tuple[Interactions, Interactions]:
        dataset = self.dataset
        users = key.cohort.users(dataset.rows(None, DATA), key.seed)
        if dataset.has(TEST):
            roles = (DATA, VALIDATION) if with_validation else (DATA,)
            train, test = dataset.rows(users, *roles), dataset.rows(users, TEST)
            if not len(test):
                raise KonomiError(f"The test set has no rows for the cohort {key.cohort}. Choose a larger one.")
        else:
            train, test = key.question.apply(dataset.rows(users, DATA), key.seed, key.fold, dataset.repeats)
        return key.thin(train) if key.thin else train, test

    def _validation_sides(self, key: ValidationKey) -> tuple[Interactions, Interactions]:
        dataset, outer = self.dataset, key.outer
        train, test = (dataset.rows(None, DATA), None) if outer is None else self._test_sides(outer, False)
        if test is not None:
            train = Fold.without_tags_on(train, test)
        if not dataset.has(VALIDATION):
            return key.question.apply(train, key.seed + 1, repeats=dataset.repeats)
        users = None if outer is None else outer.cohort.users(dataset.rows(None, DATA), key.seed)
        given = dataset.rows(users, VALIDATION)
        if test is not None:
            offered, tested = (fingerprints(log.users, log.items, log.times) for log in (given, test))
            given = given.take(~np.isin(offered, tested))
        if not len(given):
            raise KonomiError("The validation set has no rows that are not test rows too.")
        return train, given

    def _frequent(self, rows: Interactions) -> Interactions:
        if not len(kept := self.dataset.frequent(rows)):
            raise KonomiError("--min-user-rows and --min-item-rows leave no training rows. Lower them.")
        return kept
