"""Where does the winner change? Vary one thing and hold the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from konomi import text
from konomi.data import ids
from konomi.data.summary import summarize
from konomi.errors import KonomiError, unknown
from konomi.evaluation.cache import SplitCache, SplitKey
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.folds import Fold
from konomi.evaluation.metrics import OVERALL, Metric
from konomi.execution.jobs import Executor, Job
from konomi.experiments import describe, outside
from konomi.experiments.config import Config, Experiment, Options, as_list
from konomi.experiments.study import points
from konomi.experiments.study.curves import Curves, Findings
from konomi.experiments.study.result import Study
from konomi.experiments.study.variables import Thin, Variable
from konomi.models import REGISTRY
from konomi.models.base import as_text
from konomi.tuning import lineup
from konomi.tuning.lineup import Candidate
from konomi.tuning.selection import Outcome, Selection, select

_MOST_JUDGED = 3000  # users per sample
_USUAL = {False: ("item-knn", "user-knn", "ials", "ease"), True: ("item-knn", "user-knn", "mf")}  # by `is_error`
_HELD = {
    "history": "Each user keeps at most that many training items, drawn at random. Those judged have enough for all.",
    "users": "Those judged are in training at every point, with their whole histories; others are added at random.",
    "share": "Training rows are kept at random, and every user keeps at least one.",
}


class _Sample(NamedTuple):
    keys: list[SplitKey]  # per point
    seed: int
    judged: np.ndarray  # positions among the test users
    user_ids: pl.Series  # theirs


def study(
    data: Any,
    models: Iterable[Any] | None = None,
    *,
    vary: Any,
    samples: int | None = None,
    test: Any = None,
    cohort: str = "all",
    **options: Unpack[Options],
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
    axis, config = Variable.parse(vary), Config.of(data, options, test, ["vary", "samples", "test", "cohort"])
    main, who, given = config.metric, Cohort.parse(cohort), as_list(models)
    _check(samples, given, config.metrics)
    named = [Candidate.of(each) for each in given]
    experiment = Experiment.of(data, config)
    folds, why = experiment.keys(who)
    fold = experiment.cache.fold(folds[0])

    candidates, baseline = lineup.with_baselines(named, main, fold.question), lineup.baseline(main, fold.question)
    if axis.is_setting:
        candidates, varied = _with_owners(axis, candidates)
        axis = axis.on_model(next(iter(varied.values())), fold.train, main.is_error)
        settings = [{name: each.with_settings(**{axis.key: x}) for name, each in varied.items()} for x in axis.values]
    else:
        candidates += [] if given else _usual(fold, main)
        axis = axis.on_log(fold.train, _history_lengths(fold)[_judgeable(fold, main, 0)])
        settings = [{} for _ in axis.values]
    candidates = [each for each in candidates if not (main.is_error and each.label == "popular")]
    names = [each.label for each in candidates]
    samples = int(samples or (1 if len(folds) > 1 else 3 if fold.train.n_rows > 1_000_000 else 5))

    drawn = [_sample(experiment.cache, key, at, axis, main) for key in folds for at in range(samples)]
    tuned_on = list(dict.fromkeys(key for each in drawn[::samples] for key in each.keys))
    free = [each for each in candidates if each.label not in settings[0]]
    with experiment.executor() as executor:
        selections = [Selection(key, key.question, free) for key in tuned_on]
        effort = replace(config.effort, share=1 / len(tuned_on))
        outcomes = list(select(executor, selections, main, effort, config.seed))
        tuned = {(each.key, each.label): each.tuned.model for each in outcomes}
        # points x models x samples
        grid = [
            [
                [fixed.get(name) or tuned[drawn[at - at % samples].keys[point], name] for at in range(len(drawn))]
                for name in names
            ]
            for point, fixed in enumerate(settings)
        ]
        measured = _measured(executor, grid, drawn, config.metrics)

    problems = list(_problems(measured, names, axis, needed={baseline, *settings[0]}))
    user_ids, curves = _curves(measured, drawn, config.metrics)
    findings = Findings(curves[0], axis, names, names.index(baseline), [names.index(name) for name in settings[0]])
    said = describe.question(experiment, fold, why)
    said += _design(axis, curves[0], [each[names.index(baseline)][0].rows for each in measured])
    if config.effort.trials != 0 and any(not each.model or each.tunable for each in free):
        said.append(f"Bare names were tuned {'once' if axis.is_setting else 'at each point'}, never on test rows.")
    said += _tuning_remarks(outcomes)
    repeat = {
        "models": names if given else None,
        "vary": f"{axis}={','.join(map(as_text, axis.values))}",
        "samples": samples,
        "cohort": str(who),
        **experiment.settings(),
        "specs": {name: [each[at][0].pinned().spec for each in grid] for at, name in enumerate(names)},
    }
    table, users = _tables(curves[0], axis, names, user_ids)
    others = {str(each.metric): _tables(each, axis, names, user_ids)[0] for each in curves[1:]}
    summary = summarize(experiment.data, config.liked)
    return Study(str(axis), axis.title, main, table, str(findings), said + problems, users, summary, repeat, others)


def _check(samples: Any, models: list[Any], metrics: tuple[Metric, ...]) -> None:
    if samples is not None and not (isinstance(samples, int | np.integer) and 1 <= samples <= 50):
        raise KonomiError(f"samples must be a whole number from 1 to 50; got {samples!r}.")
    if any(map(outside.is_outside, models)):
        raise KonomiError(
            "A study trains each model at every point, which it cannot do for an outside system. Use compare."
        )
    for each in metrics:
        if each.name in OVERALL:
            raise KonomiError(f"{each.name} has no value per user, so a study cannot draw its band. Leave it out.")


def _usual(fold: Fold, metric: Metric) -> list[Candidate]:
    suited = lineup.suited(fold.train, metric, fold.question)
    if fold.question.kind == "new-items":
        return suited
    usual = _USUAL[metric.is_error] + (("next-item",) if fold.question.replay else ())
    return [each for each in suited if each.label in usual]


def _with_owners(axis: Variable, candidates: list[Candidate]) -> tuple[list[Candidate], dict[str, Any]]:
    """The candidates, and by label the models among them whose setting is varied. One that is named is added."""
    if axis.model and not any(each.model and each.model.name == axis.model for each in candidates):
        if axis.model not in REGISTRY:
            raise unknown("model", axis.model, REGISTRY)
        candidates = [*candidates, Candidate.of(axis.model)]
    owners = {
        each.label: each.model
        for each in candidates
        if each.model and (each.model.name == axis.model if axis.model else axis.key in type(each.model).model_fields)
    }
    if not owners:
        if having := [name for name, model in REGISTRY.items() if axis.key in model.model_fields]:
            raise KonomiError(f"Say whose {axis.key} to vary: write {having[0]}.{axis.key}, or add a --model.")
        raise unknown("axis", axis.key, ["history", "users", "share", "MODEL.SETTING"])
    return candidates, owners


def _history_lengths(fold: Fold) -> np.ndarray:
    """Per test user."""
    return np.append(fold.train.matrix.lengths, 0)[fold.users]


def _judgeable(fold: Fold, metric: Metric, history: int) -> np.ndarray:
    """The test users who have something to be judged by, and this many training items."""
    users = np.unique(fold.owners[fold.judged(metric.is_error) & fold.warm])
    if not len(users := users[_history_lengths(fold)[users] >= history]):
        raise KonomiError(
            "No user has both enough history and a test row to be judged by. "
            "Choose another --split, lower --liked, or add --repeats."
        )
    return users


def _sample(cache: SplitCache, key: SplitKey, number: int, axis: Variable, metric: Metric) -> _Sample:
    """The split is the same in every sample, so that what is tuned on one never saw the test rows of another."""
    rng, fold = np.random.default_rng([key.seed, key.fold, number]), cache.fold(key)
    varied, seed, first = "" if axis.is_setting else axis.key, int(rng.integers(2**62)), b""
    judged = _judgeable(fold, metric, axis.values[-1] if varied == "history" else 0)
    most = min(_MOST_JUDGED, axis.values[0]) if varied == "users" else _MOST_JUDGED
    judged = np.sort(rng.permutation(judged)[:most])
    user_ids = fold.user_ids.gather(judged)
    if varied == "users":
        first = ids.positions(cache.dataset.log.user_ids, user_ids).astype(np.int32).tobytes()
    keys = [replace(key, thin=Thin(varied, x, seed, first)) if varied else key for x in axis.values]
    return _Sample(keys, seed, judged, user_ids)


def _measured(executor: Executor, grid: list, drawn: list[_Sample], metrics: tuple[Metric, ...]) -> list:
    """What each model of the grid scores. Jobs on the same rows go out together, and none runs twice."""
    batches: dict[tuple[int, SplitKey], dict[int, Job]] = {}
    for at, sample in enumerate(drawn):
        train = executor.cache.training(replace(sample.keys[0], thin=None))
        for key, row in zip(sample.keys, grid, strict=True):
            for model in (each[at] for each in row):
                work = partial(points.measure, key, model, metrics, sample.judged, sample.seed)
                batches.setdefault((at, key), {})[id(model)] = Job(work, model.memory(train))
    places = list(batches)
    procedures = [
        (f"sample {at + 1}", partial(executor.map, [*batches[at, key].values()], "testing")) for at, key in places
    ]
    done = {places[at]: dict(zip(batches[places[at]], found, strict=True)) for at, found in executor.each(procedures)}  # type: ignore[arg-type]
    return [
        [[done[at, drawn[at].keys[point]][id(model)] for at, model in enumerate(each)] for each in row]
        for point, row in enumerate(grid)
    ]


def _problems(measured: list, names: list[str], axis: Variable, needed: set[str]) -> Iterator[str]:
    for model, name in enumerate(names):
        found = [next((each.problem for each in row[model] if each.problem), None) for row in measured]
        if name in needed and all(found):
            raise KonomiError(f"{name} {found[0]}.")
        for problem in dict.fromkeys(filter(None, found)):
            where = [x for x, each in zip(axis.values, found, strict=True) if each == problem]
            yield f"{name} {problem}." if where == list(axis.values) else f"At {axis.words(where)}, {name} {problem}."


def _tuning_remarks(outcomes: list[Outcome]) -> list[str]:
    """Where tuning did not go as asked, such as at a point with too few rows to validate on."""
    runs = Counter(each.label for each in outcomes)
    remarks = Counter((each.label, each.tuned.remark) for each in outcomes if each.tuned.remark)
    return [
        f"{'At some points, ' if times < runs[name] else ''}{name} {remark}."
        for (name, remark), times in sorted(remarks.items())
    ]


def _curves(measured: list, drawn: list[_Sample], metrics: tuple[Metric, ...]) -> tuple[pl.Series, list[Curves]]:
    """Everyone who was judged, and the curves for each metric."""
    user_ids, at = ids.index(pl.concat([each.user_ids for each in drawn]))
    places = np.split(at, np.cumsum([len(each.judged) for each in drawn])[:-1])
    sums = np.zeros((len(metrics), len(measured), len(measured[0]), len(drawn), len(user_ids)))
    weights = np.zeros((len(metrics), len(drawn), len(user_ids)))
    for metric, point, model, sample in np.ndindex(sums.shape[:4]):
        scores = measured[point][model][sample].scores
        if scores and scores[metric].weights.any():
            sums[metric, point, model, sample, places[sample]], weights[metric, sample, places[sample]] = scores[metric]
        else:
            sums[metric, point, model] = np.nan
    return user_ids, [Curves(*each) for each in zip(sums, weights, metrics, strict=True)]


def _design(axis: Variable, curves: Curves, rows: list[int]) -> list[str]:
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


def _tables(curves: Curves, axis: Variable, names: list[str], user_ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    xs, metric = axis.values if axis.ordered else [as_text(x) for x in axis.values], curves.metric
    rows = [(xs[at[0]], names[at[1]], float(value), *curves.band(at)) for at, value in np.ndenumerate(curves.values)]
    table = pl.DataFrame(rows, ["x", "model", "value", "low", "high"], orient="row")
    table = table.with_columns(pl.col("value", "low", "high").fill_nan(None))
    weights = curves.weights.sum(axis=0)
    scores = metric.finish(curves.sums.sum(axis=2) / np.where(weights > 0, weights, np.nan)).ravel()
    users = table.select("x", "model").join(user_ids.to_frame("user_id"), how="cross", maintain_order="left_right")
    return table, users.with_columns(pl.Series(str(metric), scores, pl.Float32).fill_nan(None))
