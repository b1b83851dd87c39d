"""Pure jobs, and running them on this machine.

A job names the rows that it needs rather than holding them, so only the log itself is large, and a cluster has to
move it only once.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from konomi import machine, progress
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError, to_install
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.splits import Split
from konomi.evaluation.task import Task
from konomi.kernels import pool
from konomi.models import Context, Model, Training
from konomi.recommender import ranker
from konomi.recommender.prepare import compact, training

Done = TypeVar("Done")
SMALL_JOB = 150e6  # bytes
_ROWS_KEPT = 12_000_000  # in cached tasks, though a test task and its validation are always kept


@dataclass(frozen=True)
class Part:
    """Which rows to train on and which to judge by."""

    seed: int
    cohort: Cohort = field(default_factory=Cohort)
    split: Split | None = None  # None: all of the cohort's rows train, and the test set, if any, was given
    fold: int = 0
    thin: Callable[[Interactions], Interactions] | None = None  # applied to the training rows; must be hashable
    validation: Split | None = None  # judge by a cut of the training rows instead of the test rows
    for_ratings: bool = False  # with a validation: judge users with any held-out row, not only a liked one


@dataclass
class Bench:
    """What the jobs in one process share: the log, and the tasks most lately cut from it."""

    log: Interactions
    test: Interactions | None
    liked: float | None
    repeats: bool
    threads: int
    free_memory: Callable[[], int] = machine.free_memory
    step: Callable[[int, int], None] = lambda done, total: None
    _tasks: dict[Part, Task] = field(default_factory=dict)
    _derived: dict[Part, dict[Hashable, Any]] = field(default_factory=dict)
    _cutting: dict[Part, Any] = field(default_factory=dict)
    _lock: Any = field(default_factory=threading.RLock)

    def task(self, part: Part) -> Task:
        with self._cutting.setdefault(part, threading.Lock()):  # only those who want the same task wait
            task = self._tasks.get(part) or self._cut(part)
            with self._lock:
                self._tasks.pop(part, None)
                self._tasks[part] = task
                for old in list(self._tasks)[: -max(2, min(_ROWS_KEPT // len(self.log), 64))]:
                    del self._tasks[old]
            return task

    def training_log(self, part: Part) -> Interactions:
        if part.split or self.test:
            return self.task(replace(part, validation=None, for_ratings=False)).log
        return compact(part.cohort.of(self.log, part.seed))

    def training(self, part: Part) -> Training:
        """Everything that a model may learn from, validation rows included."""
        if part.split or self.test:
            return self.task(part).train
        return training(self.training_log(part), self.liked, self.repeats)

    def fit(self, model: Model, part: Part, step: Callable[..., None] | None = None) -> ranker.Ranker:
        with self._lock:
            if part not in self._derived:  # only tuning trials share arrays, and they are freed when it ends
                self._derived.clear()
            cache = self._derived.setdefault(part, {}) if part.validation else None
        tick = step or (lambda done, total, scorer=None: self.step(done, total))
        context = Context(np.random.default_rng(part.seed), self.threads, tick, cache)
        return ranker.fit(model, self.task(part).train, context, self.free_memory)

    def forget(self) -> None:
        with self._lock:
            self._tasks.clear()
            self._derived.clear()

    def _cut(self, part: Part) -> Task:
        if part.validation:
            sides = part.validation.apply(self.training_log(part), part.seed + 1, repeats=self.repeats)
            task = Task.of(*sides, self.liked, self.repeats)
            testers = np.flatnonzero(task.judged(part.for_ratings) & (task.users >= 0))
            most = int(np.clip(4e7 / task.train.n_items, 2000, 5000))
            return task.among(np.sort(np.random.default_rng(part.seed).permutation(testers)[:most]))
        log = part.cohort.of(self.log, part.seed)
        if part.split:
            train, test = part.split.apply(log, part.seed, part.fold, self.repeats)
        else:
            assert self.test
            train, test = log, part.cohort.tests(log, self.test)
        return Task.of(part.thin(train) if part.thin else train, test, self.liked, self.repeats)


class Job(NamedTuple):
    work: Callable[[Bench], Any]  # a module-level function, or a `partial` of one
    memory: int = 0  # bytes


class Executor(Protocol):
    """Runs jobs. A procedure is plain code that hands it one batch of jobs after another."""

    bench: Bench  # on this machine, for planning
    width: int  # how many procedures make progress at once

    def map(self, jobs: list[Job], doing: str = "") -> list[Any]:
        """The jobs' results, in order."""

    def each(self, procedures: list[tuple[str, Callable[[], Done]]]) -> Iterator[tuple[int, Done]]:
        """Run labelled procedures, and yield the position and result of each as it ends."""


class Local:
    width = 1

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self._show: Callable[[str], None] = lambda detail: None

    def map(self, jobs: list[Job], doing: str = "") -> list[Any]:
        # Small jobs run side by side, which beats sharing each among threads. Either way gives the same results.
        together = min(len(jobs), self.bench.threads) if all(job.memory < SMALL_JOB for job in jobs) else 1
        interrupted = threading.Event()

        def step(done: int, total: int) -> None:
            if interrupted.is_set():
                raise KeyboardInterrupt
            self._show(doing if together > 1 else f"{doing} {done / max(total, 1):.0%}")

        def run(job: Job) -> Any:
            try:
                return job.work(replace(self.bench, threads=self.bench.threads // together, step=step))
            except KeyboardInterrupt:
                interrupted.set()
                raise

        self._show(doing)
        with pool.serial_blas():
            return pool.run(run, jobs, together)

    def each(self, procedures: list[tuple[str, Callable[[], Done]]]) -> Iterator[tuple[int, Done]]:
        with progress.bar("") as show:
            for at, (label, procedure) in enumerate(procedures):
                self._show = lambda detail, at=at, label=label: show(at, len(procedures), f"{label[:30]}: {detail}")  # type: ignore[misc]
                yield at, procedure()
        self._show = lambda detail: None


@contextmanager
def executor(bench: Bench, cluster: Any) -> Iterator[Executor]:
    if cluster is None:
        yield Local(bench)
        return
    if not find_spec("distributed"):
        raise KonomiError(f"A cluster needs Dask; {to_install('cluster')}.")
    from konomi.experiments.cluster import connected

    with connected(bench, cluster) as remote:
        yield remote


def failure(error: Exception) -> str:
    """Why a model failed, as the rest of a sentence that starts with its name."""
    if isinstance(error, KonomiError):
        return str(error)
    return "ran out of memory" if isinstance(error, MemoryError) else f"failed with {type(error).__name__}: {error}"
