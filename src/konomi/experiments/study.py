"""Where does the winner change? Vary one thing and hold the rest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from konomi import text
from konomi.data import ids
from konomi.data.summary import summarize
from konomi.errors import KonomiError, unknown
from konomi.evaluation import protocol
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.evaluation.task import Task
from konomi.experiments import checks, describe, jobs, lineup, points
from konomi.experiments.axes import Axis, Thin
from konomi.experiments.compare import versions
from konomi.experiments.contest import Heat, contest
from konomi.experiments.curves import Curves, Findings
from konomi.experiments.effort import Effort
from konomi.experiments.jobs import Bench, Executor, Job, Part
from konomi.experiments.lineup import Entry
from konomi.models import REGISTRY, Training
from konomi.models.base import as_text
from konomi.recommender.catalog import listed

_MOST_JUDGED = 3000  # users per sample
_USUAL = {False: ("item-knn", "user-knn", "ials", "ease"), True: ("item-knn", "user-knn", "mf")}  # by `is_error`
_HELD = {
    "history": "Each user keeps at most that many training items, drawn at random. Those judged have enough for all.",
    "users": "Those judged are in training at every point, with their whole histories; others are added at random.",
    "share": "Training rows are kept at random, and every user keeps at least one.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The outcome of `konomi.study`. Bands are 95%, and allow for both the users judged and the samples drawn."""

    axis: str  # history, users, share, or a setting such as ease.l2
    axis_title: str
    metric: Metric
    table: pl.DataFrame  # x, model, value, low, high. x is text for a setting that is not a number.
    verdict: str
    protocol: list[str]
    user_scores: pl.DataFrame  # x, model, user_id, and the metric as the mean over the samples that judged the user
    data: dict[str, Any]  # the summary of the log
    settings: dict[str, Any]  # what it takes to repeat the study

    def to_dict(self) -> dict[str, Any]:
        """Everything but the per-user scores, as JSON values. It holds no user ids."""
        plain = {key: value for key, value in vars(self).items() if key != "user_scores"}
        return plain | {"metric": str(self.metric), "table": self.table.to_dicts()}

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=4, tbl_hide_dataframe_shape=True):
            return f"{self.verdict}\n\n{self.metric.title}\n{self.table.pivot('x', index='model', values='value')}"

    def _repr_html_(self) -> str:
        # The report layer is above this one, and only a notebook comes this way.
        return import_module("konomi.report.notebook").html(self)


class _Sample(NamedTuple):
    parts: list[Part]  # per point
    seed: int
    testers: np.ndarray  # the test users who are judged
    user_ids: pl.Series  # theirs


def study(
    data: Any,
    models: Iterable[Any] | None = None,
    *,
    vary: Any,
    samples: int | None = None,
    split: str = "auto",
    test: Any = None,
    cohort: str = "all",
    metric: str = "ndcg@10",
    liked: float | None = None,
    trials: int | None = None,
    budget: float | None = None,
    repeats: bool = False,
    seed: int = 0,
    threads: int | None = None,
    cluster: Any = None,
) -> Study:
    """Draw each model's curve along one axis, with the same users judged on the same test rows at every point.

    Args:
        vary: "history", "users", "share" or a setting such as "ease.l2". Values may follow, as in "history=5,10,20"
            or {"ease.l2": [10, 100]}; by default they come from the log.
        samples: How often to repeat the study with other rows kept and other seeds for the models. By default 5;
            3 above a million rows, and one per fold under `folds`.
        models: As for `compare`. By default a few of different families, or the one whose setting is varied.
            A bare name is tuned at each point, on the first sample's training rows.
        cohort: "all", "random:N" or "active:N": the users to start from.

    The other arguments are those of `konomi.compare`.
    """
    axis, main, cut, effort = Axis.parse(vary), Metric.parse(metric), Split.parse(split), Effort(trials, budget)
    if samples is not None and not (isinstance(samples, int | np.integer) and 1 <= samples <= 50):
        raise KonomiError(f"samples must be a whole number from 1 to 50; got {samples!r}.")
    if test is not None and cut.kind != "auto":
        raise KonomiError("Give either a split or a test set, not both.")
    given = [] if models is None else [models] if hasattr(models, "fit") else listed(models)
    entries, who = lineup.named(given, main), Cohort.parse(cohort)
    bench, seed = checks.bench(data, test, main, liked, repeats, seed, threads), int(seed)
    chosen, why = (None, None) if bench.test else checks.resolved(cut, bench, who, seed)
    folds = [Part(seed, who, chosen, fold) for fold in range(cut.folds)]
    task = bench.task(folds[0])
    if axis.is_setting:
        entries, varied = _with_owners(axis, entries)
        axis = axis.on_model(next(iter(varied.values())), task.train, main.is_error)
        settings = [{name: each.with_settings(**{axis.key: x}) for name, each in varied.items()} for x in axis.values]
    else:
        entries += (
            [] if given else [each for each in lineup.suited(task.train, main) if each.label in _USUAL[main.is_error]]
        )
        axis = axis.on_log(task.train, task.train.matrix.lengths[task.users[_testers(task, main)]])
        settings = [{} for _ in axis.values]
    entries = [each for each in entries if not (main.is_error and each.label == "popular")]
    names, samples = [each.label for each in entries], int(samples or _usual_samples(task.train, cut))
    drawn = [_sample(bench, fold, at, axis, main) for fold in folds for at in range(samples)]
    tuned_on = list(dict.fromkeys(part for each in drawn[::samples] for part in each.parts))
    free = [each for each in entries if each.label not in settings[0]]
    with jobs.executor(bench, cluster) as executor:
        heats = [Heat(part, chosen or protocol.resembling(task), free) for part in tuned_on]
        outcomes = contest(executor, heats, main, replace(effort, share=1 / len(heats)))
        tuned = {(tuned_on[each.heat], each.label): each.tuned.model for each in outcomes}
        # points x models x samples
        grid = [
            [
                [fixed.get(name) or tuned[drawn[at - at % samples].parts[point], name] for at in range(len(drawn))]
                for name in names
            ]
            for point, fixed in enumerate(settings)
        ]
        measured = _measured(executor, grid, drawn, main)
    problems = list(_problems(measured, names, axis, needed={lineup.baseline(main), *settings[0]}))
    curves, user_ids = _curves(measured, drawn, main)
    baseline = names.index(lineup.baseline(main))
    findings = Findings(curves, axis, names, baseline, [names.index(name) for name in settings[0]])
    said = describe.protocol(task, chosen, why, task.accounts())[: 2 if why else 1]
    said += _design(axis, curves, [each[baseline][0].rows for each in measured])
    if trials != 0 and any(not each.model or (each.bare and each.model.searched()) for each in free):
        said.append(f"Bare names were tuned {'once' if axis.is_setting else 'at each point'}, on training rows only.")
    repeat = {
        **{"models": names if given else None, "vary": f"{axis}={','.join(map(as_text, axis.values))}"},
        **{"samples": samples, "split": None if test is not None else str(cut), "cohort": str(who)},
        **{"metric": str(main), "liked": liked, "trials": trials, "budget": budget, "repeats": bench.repeats},
        **{"seed": seed, "versions": versions()},
        "specs": {name: [each[at][0].pinned().spec for each in grid] for at, name in enumerate(names)},
    }
    table, users = _tables(curves, axis, names, user_ids)
    summary = summarize(bench.log, liked)
    return Study(str(axis), axis.title, main, table, str(findings), said + problems, users, summary, repeat)


def _usual_samples(train: Training, split: Split) -> int:
    return 1 if split.folds > 1 else 3 if train.n_rows > 1_000_000 else 5


def _with_owners(axis: Axis, entries: list[Entry]) -> tuple[list[Entry], dict[str, Any]]:
    """The entries, and by label the models among them whose setting is varied. One that is named is added."""
    if axis.model and not any(each.model and each.model.name == axis.model for each in entries):
        if axis.model not in REGISTRY:
            raise unknown("model", axis.model, REGISTRY)
        entries = [*entries, lineup.entry(axis.model)]
    owners = {
        each.label: each.model
        for each in entries
        if each.model and (each.model.name == axis.model if axis.model else axis.key in type(each.model).model_fields)
    }
    if not owners:
        if having := [name for name, model in REGISTRY.items() if axis.key in model.model_fields]:
            raise KonomiError(f"Say whose {axis.key} to vary: write {having[0]}.{axis.key}, or add a --model.")
        raise unknown("axis", axis.key, ["history", "users", "share", "MODEL.SETTING"])
    return entries, owners


def _testers(task: Task, metric: Metric, history: int = 1) -> np.ndarray:
    lengths = np.append(task.train.matrix.lengths, 0)[task.users]
    if not len(testers := np.flatnonzero(task.judged(metric.is_error) & (lengths >= history))):
        raise KonomiError(
            "No user has both enough history and a test row to be judged by. "
            "Choose another --split, lower --liked, or add --repeats."
        )
    return testers


def _sample(bench: Bench, fold: Part, number: int, axis: Axis, metric: Metric) -> _Sample:
    """The split is the same in every sample, so that what is tuned on one never saw the test rows of another."""
    rng, task = np.random.default_rng([fold.seed, fold.fold, number]), bench.task(fold)
    key, seed, first = "" if axis.is_setting else axis.key, int(rng.integers(2**62)), b""
    testers = _testers(task, metric, axis.values[-1] if key == "history" else 1)
    testers = np.sort(rng.permutation(testers)[: min(_MOST_JUDGED, axis.values[0]) if key == "users" else _MOST_JUDGED])
    user_ids = task.user_ids.gather(testers)
    if key == "users":
        first = ids.positions(bench.log.user_ids, user_ids).astype(np.int32).tobytes()
    parts = [replace(fold, thin=Thin(key, x, seed, first)) if key else fold for x in axis.values]
    return _Sample(parts, seed, testers, user_ids)


def _measured(executor: Executor, grid: list, drawn: list[_Sample], metric: Metric) -> list:
    """What each model of the grid scores. Jobs on the same rows go out together, and none runs twice."""
    batches: dict[tuple[int, Part], dict[int, Job]] = {}
    for at, sample in enumerate(drawn):
        train = executor.bench.task(replace(sample.parts[0], thin=None)).train
        for part, row in zip(sample.parts, grid, strict=True):
            for model in (each[at] for each in row):
                work = partial(points.measure, part, model, metric, sample.testers, sample.seed)
                batches.setdefault((at, part), {})[id(model)] = Job(work, model.memory(train))
    keys = list(batches)
    procedures = [(f"sample {key[0] + 1}", partial(executor.map, [*batches[key].values()], "testing")) for key in keys]
    done = {keys[at]: dict(zip(batches[keys[at]], found, strict=True)) for at, found in executor.each(procedures)}  # type: ignore[arg-type]
    return [
        [[done[at, drawn[at].parts[point]][id(model)] for at, model in enumerate(each)] for each in row]
        for point, row in enumerate(grid)
    ]


def _problems(measured: list, names: list[str], axis: Axis, needed: set[str]) -> Iterator[str]:
    for model, name in enumerate(names):
        found = [next((each.problem for each in row[model] if each.problem), None) for row in measured]
        if name in needed and all(found):
            raise KonomiError(f"{name} {found[0]}.")
        for problem in dict.fromkeys(filter(None, found)):
            where = [x for x, each in zip(axis.values, found, strict=True) if each == problem]
            yield f"{name} {problem}." if where == list(axis.values) else f"At {axis.words(where)}, {name} {problem}."


def _curves(measured: list, drawn: list[_Sample], metric: Metric) -> tuple[Curves, pl.Series]:
    user_ids, at = ids.index(pl.concat([each.user_ids for each in drawn]))
    places = np.split(at, np.cumsum([len(each.testers) for each in drawn])[:-1])
    sums = np.zeros((len(measured), len(measured[0]), len(drawn), len(user_ids)))
    weights = np.zeros(sums.shape[2:])
    for point, model, sample in np.ndindex(sums.shape[:3]):
        if tally := measured[point][model][sample].tally:
            sums[point, model, sample, places[sample]], weights[sample, places[sample]] = tally
        else:
            sums[point, model] = np.nan
    return Curves(sums, weights, metric), user_ids


def _design(axis: Axis, curves: Curves, rows: list[int]) -> list[str]:
    samples, users = curves.weights.shape
    said = [
        f"{text.count(users, 'user')} with history {'is' if users == 1 else 'are'} judged over "
        f"{text.count(samples, 'sample')}: within a sample, the same users on the same test rows at every point."
    ]
    if axis.is_setting:
        said.append(f"{rows[0]:,} rows train at every point, and the samples differ in the models' seeds.")
    else:
        said += [_HELD[axis.key], f"That leaves from {rows[0]:,} to {rows[-1]:,} training rows."]
    sources = "both users and samples" if samples > 1 else "the users only, since there is one sample"
    return [*said, f"Bands are 95% and allow for {sources}; the sentences rest on paired differences."]


def _tables(curves: Curves, axis: Axis, names: list[str], user_ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    xs, metric = axis.values if axis.ordered else [as_text(x) for x in axis.values], curves.metric
    rows = [(xs[at[0]], names[at[1]], float(value), *curves.band(at)) for at, value in np.ndenumerate(curves.values)]
    table = pl.DataFrame(rows, ["x", "model", "value", "low", "high"], orient="row")
    table = table.with_columns(pl.col("value", "low", "high").fill_nan(None))
    scores = metric.finish(curves.sums.sum(axis=2) / curves.weights.sum(axis=0)).ravel()
    users = table.select("x", "model").join(user_ids.to_frame("user_id"), how="cross", maintain_order="left_right")
    return table, users.with_columns(pl.Series(str(metric), scores, pl.Float32).fill_nan(None))
