"""The job of a study: one model at one point, judged as if no training row had been taken away."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from konomi.data import ids
from konomi.evaluation import judge
from konomi.evaluation.judge import Tally
from konomi.evaluation.metrics import Metric
from konomi.evaluation.task import Task
from konomi.experiments.jobs import Bench, Part, failure
from konomi.kernels.csr import merge
from konomi.models import Context, Queries, Model, Scorer, Training
from konomi.models.scorers.base import Scores
from konomi.recommender import ranker


class Measured(NamedTuple):
    tally: Tally | None
    rows: int  # trained on
    problem: str | None = None


def measure(part: Part, model: Model, metric: Metric, testers: np.ndarray, seed: int, bench: Bench) -> Measured:
    """`testers` are positions among the test users, and `seed` is the model's own."""
    whole, task = bench.task(replace(part, thin=None)), bench.task(part)
    context = Context(np.random.default_rng(seed), bench.threads, lambda done, total, _=None: bench.step(done, total))
    try:
        fitted = ranker.fit(model, task.train, context, bench.free_memory)
        if metric.is_error and not fitted.estimates:
            return Measured(None, task.train.n_rows, "estimates no ratings")
        if task is not whole:
            task, everything = _as_whole(task, whole)
            if not metric.is_error:
                fitted = replace(fitted, scorer=_Forgetful(fitted.scorer, fitted.histories), train=everything)
        return Measured(judge.tally(fitted, task.among(testers), metric, bench.threads), task.train.n_rows)
    except Exception as error:
        return Measured(None, task.train.n_rows, failure(error))


def _as_whole(task: Task, whole: Task) -> tuple[Task, Training]:
    """`task` with the test entries that count in `whole`, and its users' whole histories.

    A row that was taken away must not turn a repeat into a new item, nor put an item that the user has back in the
    running for their list, where it could never be a hit. Either would bend every curve for no fault of a model's.
    """
    n_items, width = task.train.n_items, whole.test.width
    columns = n_items + np.arange(width, dtype=np.int32)
    columns[ids.positions(whole.log.item_ids, task.log.item_ids)] = np.arange(n_items)
    counted = whole.counted(whole.view)
    test, times = whole.test.where(counted), None if whole.times is None else whole.times[counted]
    test, times = merge(test.rows, columns[test.indices], test.data, times, (test.height, n_items + width), False)
    had = whole.train.matrix.take(ids.positions(whole.log.user_ids, task.log.user_ids))
    had = had._replace(indices=columns[had.indices], width=n_items)
    return replace(task, test=test, times=times), replace(
        task.train, matrix=had.where(had.indices < n_items), times=None
    )


@dataclass(frozen=True, eq=False)
class _Forgetful(Scorer):
    """Scores from the histories that were trained on, whichever ones the ranker holds."""

    scorer: Scorer
    histories: Queries

    @property
    def dense(self) -> bool:
        return self.scorer.dense

    def score(self, block: Queries) -> Scores:
        return self.scorer.score(self.histories.take(block.users))
