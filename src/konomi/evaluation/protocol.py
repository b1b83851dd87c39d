"""Choosing splits: the one that `auto` stands for, and the validation split that goes with a test split."""

from collections.abc import Iterator

import numpy as np

from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation.splits import Split
from konomi.evaluation.task import Task

_TIME, _LAST, _RANDOM = Split("time", 0.1), Split("last", 0.2, 10), Split("random", 0.2)
_ENOUGH_FOR_TIME = 500


def automatic(log: Interactions, liked: float, seed: int) -> tuple[Split, str]:
    """The split that suits this log, and why."""
    if log.times is None or log.times.min() == log.times.max():
        return _RANDOM, "the log has no times" if log.times is None else "all rows have the same time"
    train, test = _TIME.apply(log, seed)
    tested, known = np.zeros((2, len(log.user_ids)), bool)
    tested[test.users[test.values >= np.float32(liked)]], known[train.users] = True, True
    returning = int((tested & known).sum())
    why = f"{returning:,} of the {int(tested.sum()):,} users tested under {_TIME} have history"
    if returning >= _ENOUGH_FOR_TIME and 2 * returning >= tested.sum():
        return _TIME, why
    why = f"only {why}, where it takes {_ENOUGH_FOR_TIME if returning < _ENOUGH_FOR_TIME else 'half'}"
    try:
        _LAST.apply(log, seed)
    except KonomiError:
        return _RANDOM, f"{why}, and no history is long enough for {_LAST}"
    return _LAST, why


def resembling(task: Task) -> Split:
    """The split that a given test set looks like. Only its times are read."""
    if task.times is None or task.train.times is None or not task.train.days:
        return _RANDOM
    if task.times.min() >= task.train.times.max():
        return _TIME
    last, users = np.maximum.reduceat(task.train.times, task.train.matrix.indptr[:-1]), task.users[task.test.rows]
    return _LAST if ((task.times >= last[users]) | (users < 0)).mean() > 0.95 else _RANDOM


def validations(split: Split) -> Iterator[Split]:
    """Splits to cut from the training rows: one of the same kind, then others in case that holds too few users."""
    if split.kind == "time":
        yield Split("time", split.share or 0.1)
    if split.kind == "last":
        yield Split("last", split.share or 0.5, split.count)
    if split.kind in ("time", "last"):
        yield _LAST
    yield _RANDOM
