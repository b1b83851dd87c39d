"""Pure jobs, and the one place where a fit is set up.

A job names the rows that it needs rather than holding them, so only the log itself is large.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from konomi import machine, text
from konomi.errors import KonomiError
from konomi.evaluation.cache import Key, SplitCache, ValidationKey
from konomi.evaluation.systems import Fitted
from konomi.kernels import pool
from konomi.models import Context, Model, Scorer, Training
from konomi.recommender.ranker import Ranker

Done = TypeVar("Done")

SMALL_JOB = 150e6  # bytes
_KEPT_BYTES = 1.2e9  # of scorers held for a blend
_ROOMY_ROWS = 4_000_000  # a longer log keeps fewer in proportion, so that a default comparison of 10M fits in 4 GB
_WORTH_CHECKING = 50e6  # bytes; asking what is free takes longer than a smaller fit


class Fit(NamedTuple):
    system: Fitted
    seconds: float  # with those of any members that had been fitted before


class _Kept(NamedTuple):
    model: Model
    scorer: Scorer
    seconds: float
    gain: float
    size: int


@dataclass
class Memo:
    """What successive fits on the same rows share. It only saves time: no result depends on what it holds."""

    arrays: dict[Key | None, dict[Hashable, Any]] = field(default_factory=dict)  # for the latest key only
    fits: dict[Key | None, dict[str, _Kept]] = field(default_factory=dict)  # by key and model's name, the best so far
    lock: Any = field(default_factory=threading.RLock)

    def of(self, key: Key | None) -> tuple[dict[Hashable, Any], dict[str, _Kept]]:
        with self.lock:
            if key not in self.arrays:
                self.arrays = {key: {}}
            self.fits[key] = self.fits.pop(key, {})
            self.fits = dict(list(self.fits.items())[-2:])  # a test fold and its validation
            return self.arrays[key], self.fits[key]


@dataclass(frozen=True)
class Workspace:
    """What a job is given."""

    cache: SplitCache
    threads: int
    free_memory: Callable[[], int] = machine.free_memory
    step: Callable[[int, int], None] = lambda done, total: None
    memo: Memo = field(default_factory=Memo)

    def fit(self, model: Model, key: Key | None, seed: int, step: Callable[..., None] | None = None) -> Fit:
        """Train on the rows of `key`, or on all. A `KonomiError` goes on from the model's name, as a sentence."""
        train, (arrays, fits) = self.cache.training(key), self.memo.of(key)
        started, earlier = time.perf_counter(), []

        def fitted(member: Model) -> Scorer | None:
            kept = fits.get(member.name)
            if kept is None or (scorer := member.reused(kept.model, kept.scorer, train)) is None:
                return None
            earlier.append(kept.seconds)
            return scorer

        self._check(model, train)
        if not (trial := step is not None and isinstance(key, ValidationKey)):
            arrays.clear()
        context = Context(
            np.random.default_rng(seed),
            self.threads,
            step or (lambda done, total, scorer=None: self.step(done, total)),
            arrays if trial else None,  # only trials share arrays, which costs a copy
            fitted,
        )
        # A `step` may judge a fit part of the way through, which those that have scoring settings never offer.
        reusable = step is None or model.scoring_settings
        with pool.serial_blas():
            scorer = (fitted(model) if reusable else None) or model.fit(train, context)
        if not isinstance(scorer, Scorer):
            raise KonomiError(f"returned {type(scorer).__name__} from fit; return a Scorer, such as Chart or Factors")
        system = Fitted(Ranker.of(model, train, scorer), self.threads, self.step)
        return Fit(system, time.perf_counter() - started + sum(earlier))

    def keep(self, model: Model, key: Key, fit: Fit, gain: float = 0.0) -> None:
        """Hold on to a fit that a blend may want, unless one with a higher `gain` is held.

        Where there is no room for all, those go first that are quickest to fit again for their size.
        """
        fits, scorer = self.memo.of(key)[1], fit.system.ranker.scorer
        room = min(_KEPT_BYTES * min(_ROOMY_ROWS / len(self.cache.dataset.log), 1), self.free_memory() / 4)
        with self.memo.lock:
            if model.name not in fits or gain > fits[model.name].gain:
                fits[model.name] = _Kept(model, scorer, fit.seconds, gain, scorer.nbytes)
            held = [(each, kept) for each in self.memo.fits.values() for kept in each.values()]
            for each, kept in sorted(held, key=lambda pair: -pair[1].seconds / (pair[1].size + 1)):
                if kept.size <= room:
                    room -= kept.size
                else:
                    del each[kept.model.name]

    def forget(self) -> None:
        """Free whatever can be made again."""
        self.cache.forget()
        self.memo.arrays, self.memo.fits = {}, {}

    def _check(self, model: Model, train: Training) -> None:
        if reason := model.unsuited(train):
            raise KonomiError(reason)
        if (needed := model.memory(train)) > _WORTH_CHECKING and needed > (free := self.free_memory()):
            smaller = [key for key in ("max_items", "factors", "k") if key in type(model).model_fields]
            way_out = f"lower its {smaller[0]}, or leave" if smaller else "leave"
            raise KonomiError(
                f"needs about {text.size(needed)} of memory and {text.size(free)} is free; "
                f"{way_out} out rare users and items, or choose a lighter model"
            )


class Job(NamedTuple):
    work: Callable[[Workspace], Any]  # a module-level function, or a `partial` of one
    memory: int = 0  # bytes


class Executor(Protocol):
    """Runs jobs. A procedure is plain code that hands it one batch of jobs after another."""

    cache: SplitCache  # on this machine, for planning
    width: int  # how many procedures make progress at once

    def map(self, jobs: list[Job], doing: str = "") -> list[Any]:
        """The jobs' results, in order."""

    def each(self, procedures: list[tuple[str, Callable[[], Done]]]) -> Iterator[tuple[int, Done]]:
        """Run labelled procedures, and yield the position and result of each as it ends."""


def failure(error: BaseException) -> str:
    """Why a model failed, as the rest of a sentence that starts with its name."""
    if isinstance(error, KonomiError):
        return str(error)
    return "ran out of memory" if isinstance(error, MemoryError) else f"failed with {type(error).__name__}: {error}"
