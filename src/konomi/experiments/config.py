"""What the user asked for, checked once before any work starts, and the experiment that it sets up."""

import platform
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, TypedDict

import numpy as np

from konomi import __version__, machine
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError, to_install, unknown
from konomi.evaluation import questions
from konomi.evaluation.cache import SplitCache, SplitKey
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.dataset import DATA, TEST, VALIDATION, Dataset
from konomi.evaluation.metrics import OVERALL, Metric
from konomi.evaluation.splits import Split
from konomi.execution.jobs import Executor, Workspace
from konomi.execution.local import Local
from konomi.io.load import given_test, given_validation, load, load_test
from konomi.recommender.catalog import listed
from konomi.tuning.budget import Effort


class Options(TypedDict, total=False):
    """What `compare`, `study` and `train` all take. `compare` describes them."""

    split: str
    replay: bool
    validation: Any
    metric: str | Iterable[str]
    liked: float | None
    repeats: bool | None
    trials: int | None
    budget: float | None
    seed: int
    threads: int | None
    cluster: Any


@dataclass(frozen=True)
class Config:
    split: Split
    metrics: tuple[Metric, ...]  # the first decides
    liked: float | None
    repeats: bool | None
    effort: Effort
    seed: int
    threads: int
    cluster: Any
    validation: Any
    test: Any

    @classmethod
    def of(cls, data: Any, options: Options, test: Any = None, others: Collection[str] = ()) -> "Config":
        """`others` names the options that the caller takes itself."""
        for name in options.keys() - {*Options.__optional_keys__, *others}:
            raise unknown("option", name, sorted([*Options.__optional_keys__, *others]))
        split, seed = Split.parse(options.get("split", "auto"), bool(options.get("replay"))), options.get("seed", 0)
        metrics = tuple(dict.fromkeys(map(Metric.parse, listed(options.get("metric") or "ndcg@10"))))
        if metrics[0].name in OVERALL:
            raise KonomiError(
                f"{metrics[0].name} has no value per user, so it cannot decide. Give another metric first."
            )
        if split.replay and (errors := [each for each in metrics if each.is_error]):
            raise KonomiError(f"--replay measures lists, and {errors[0]} estimated ratings. Leave one of them out.")
        test, validation = given_in(data, split.kind, test, options.get("validation"))
        test = test if "test" in others else None
        if test is not None and split.kind != "auto":
            raise KonomiError("Give either a split or a test set, not both.")
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
            raise KonomiError(f"seed must be a whole number from 0 to 4,294,967,295; got {seed!r}.")
        if not isinstance(repeats := options.get("repeats"), bool | np.bool_ | None):
            if repeats not in ("never", "allow"):
                raise KonomiError(f"repeats must be True, False, or None to follow the log; got {repeats!r}.")
            repeats = repeats == "allow"
        effort, threads = Effort(options.get("trials"), options.get("budget")), machine.threads(options.get("threads"))
        liked, cluster = options.get("liked"), options.get("cluster")
        return cls(split, metrics, liked, repeats, effort, int(seed), threads, cluster, validation, test)

    @property
    def metric(self) -> Metric:
        return self.metrics[0]


@dataclass(frozen=True)
class Experiment:
    """A config with its log."""

    config: Config
    data: Interactions
    workspace: Workspace

    @classmethod
    def of(cls, data: Any, config: Config) -> "Experiment":
        log = data if isinstance(data, Interactions) else load(data)
        _check(log, config)
        validation, test = (None if each is None else load_test(each, log) for each in (config.validation, config.test))
        dataset = Dataset.of(log, validation, test, config.liked, config.repeats)
        if config.split.replay:
            questions.check_replay(dataset.log)
        return cls(config, log, Workspace(SplitCache(dataset), config.threads))

    @property
    def cache(self) -> SplitCache:
        return self.workspace.cache

    @property
    def dataset(self) -> Dataset:
        return self.cache.dataset

    def question(self, cohort: Cohort, given: int = TEST) -> tuple[Split, str | None]:
        """The split that was asked for, that the `given` rows resemble, or that `auto` stands for; and why."""
        dataset, config = self.dataset, self.config
        if config.split.kind != "auto":
            return config.split, None
        if dataset.has(given):
            before = (DATA, VALIDATION) if given == TEST else (DATA,)
            train, test = dataset.rows(None, *before), dataset.rows(None, given)
            return questions.resembling(train, test, config.split.replay), None
        log = dataset.rows(cohort.users(dataset.rows(None, DATA), config.seed), DATA)
        return questions.automatic(log, dataset.liked, config.seed, config.split.replay)

    def keys(self, cohort: Cohort) -> tuple[list[SplitKey], str | None]:
        """A key for each fold of a cohort's test, and why the split was chosen."""
        question, why = self.question(cohort)
        return [SplitKey(self.config.seed, question, cohort, fold) for fold in range(question.folds)], why

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        if self.config.cluster is None:
            yield Local(self.workspace)
            return
        if not find_spec("distributed"):
            raise KonomiError(f"A cluster needs the cluster extra; {to_install('cluster')}.")
        from konomi.execution.cluster import connected

        with connected(self.workspace, self.config.cluster) as remote:
            yield remote

    def settings(self) -> dict[str, Any]:
        """What it takes to repeat it."""
        config, metrics = self.config, list(map(str, self.config.metrics))
        libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "polars", "optuna")}
        return {
            "split": None if config.test is not None else str(config.split),
            "replay": config.split.replay,
            "validation": config.validation is not None,
            "metric": metrics if metrics[1:] else metrics[0],
            "liked": config.liked,
            "trials": config.effort.trials,
            "budget": config.effort.budget,
            "repeats": self.dataset.repeats,
            "seed": config.seed,
            "versions": {"konomi": __version__, "python": platform.python_version(), **libraries},
        }


def given_in(data: Any, split: str, test: Any, validation: Any) -> tuple[Any, Any]:
    """The test and validation sets: as given, or else those in a folder of given splits, unless a split is named."""
    if split != "auto":
        return test, validation
    return given_test(data) if test is None else test, given_validation(data) if validation is None else validation


def as_list(models: Any) -> list[Any]:
    """One model or several."""
    if models is None:
        return []
    return [models] if not isinstance(models, Iterable) or hasattr(models, "fit") else listed(models)


def _check(log: Interactions, config: Config) -> None:
    if log.kind != "ratings" and (errors := [each for each in config.metrics if each.is_error]):
        raise KonomiError(
            f"{errors[0]} needs ratings, and this log holds events. Use a ranking metric such as ndcg@10."
        )
    if config.liked is None:
        return
    if log.kind == "events":
        raise KonomiError(
            "--liked is for ratings, and this log holds events, which all count. Leave it out, or give --kind ratings."
        )
    if np.float32(log.liked(config.liked)) > log.values.max():
        low, high = log.scale
        raise KonomiError(f"No rating reaches --liked {config.liked:g}: they run from {low:g} to {high:g}.")
