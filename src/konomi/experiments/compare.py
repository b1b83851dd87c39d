"""The main job: which recommender works best on this log, for whom and how surely."""

import platform
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import polars as pl

from konomi import __version__
from konomi.data.summary import summarize
from konomi.errors import KonomiError
from konomi.evaluation import protocol
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.metrics import Metric
from konomi.evaluation.panel import Panel
from konomi.evaluation.splits import Split
from konomi.experiments import checks, describe, jobs, lineup, measure
from konomi.experiments.contest import Heat, Outcome, contest
from konomi.experiments.effort import Effort
from konomi.experiments.jobs import Bench, Part
from konomi.experiments.lineup import Entry
from konomi.experiments.result import CohortResult, Result, Run
from konomi.experiments.tabulate import Scoreboard
from konomi.models.base import COSTS
from konomi.recommender.catalog import listed


class _Group(NamedTuple):
    """One cohort: a heat per fold."""

    heats: list[Heat]
    why: str | None


def compare(
    data: Any,
    models: Iterable[Any] | None = None,
    *,
    split: str = "auto",
    test: Any = None,
    cohorts: Iterable[str] = ("all",),
    metric: str = "ndcg@10",
    liked: float | None = None,
    trials: int | None = None,
    budget: float | None = None,
    repeats: bool = False,
    seed: int = 0,
    threads: int | None = None,
    cluster: Any = None,
) -> Result:
    """Tune each model on the training rows, rank the whole catalogue for every test user, and give a verdict.

    Args:
        data: What `konomi.load` returns or accepts.
        models: Specs such as "ease" or "ease:l2=300", models, or model classes. A bare name or a class is tuned.
            By default, the line-up that suits the log and their blend. `popular` always takes part.
        split: "time:0.1", "time:2024-06-01", "last:20", "last:10,share=0.2", "random:0.2", "folds:5" or "auto".
        test: A second log to test on, instead of a split.
        cohorts: Each of "all", "random:N" or "active:N": the users who are both trained on and tested.
        metric: What decides: ndcg, recall, precision, map, hit, mrr or novelty with "@k", or rmse or mae.
        liked: The lowest rating that counts as liked. By default, the top quarter of the scale.
        trials: Tuning trials per model; 0 takes the defaults. By default it follows the log's shape.
        budget: A cap in seconds on tuning. Results then depend on the machine's speed.
        repeats: Whether lists may hold items that the user already has.
        seed: Fixes every random choice.
        threads: A cap on the cores to use.
        cluster: "tcp://host:8786", "local:N" or a Dask `Client`, to run the jobs there.
    """
    main, cut, effort = Metric.parse(metric), Split.parse(split), Effort(trials, budget)
    chosen = list(dict.fromkeys(Cohort.parse(each) for each in listed(cohorts) or ["all"]))
    given = (
        []
        if models is None
        else [models]
        if not isinstance(models, Iterable) or hasattr(models, "fit")
        else listed(models)
    )
    entries = lineup.named(given, main) if given else None
    if test is not None and cut.kind != "auto":
        raise KonomiError("Give either a split or a test set, not both.")
    bench = checks.bench(data, test, main, liked, repeats, seed, threads)
    groups = [_group(bench, cohort, cut, entries, main, int(seed)) for cohort in chosen]
    heats = [heat for group in groups for heat in group.heats]
    outcomes: dict[tuple[Part, str], Outcome] = {}
    interrupted = False
    try:
        with jobs.executor(bench, cluster) as executor:
            final = partial(measure.job, bench, main, True)
            for outcome in contest(executor, heats, main, replace(effort, share=1 / cut.folds), final):
                outcomes[heats[outcome.heat].part, outcome.label] = outcome
    except KeyboardInterrupt:
        groups = [each for each in groups if all((heat.part, lineup.baseline(main)) in outcomes for heat in each.heats)]
        if not groups:
            raise
        interrupted = True
    results, *tables = zip(*(_conclude(bench, group, outcomes, main) for group in groups), strict=True)
    settings = {
        "models": [each.label for each in entries] if entries else None,
        "split": None if test is not None else str(cut),
        "cohorts": list(map(str, chosen)),
        **{"metric": str(main), "liked": liked, "trials": trials, "budget": budget, "repeats": bench.repeats},
        **{"seed": int(seed), "versions": versions()},
    }
    table, segments, users = (pl.concat(each, how="diagonal") for each in tables)
    return Result(main, list(results), table, segments, users, summarize(bench.log, liked), settings, interrupted)


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "polars", "optuna")}
    return {"konomi": __version__, "python": platform.python_version(), **libraries}


def _group(bench: Bench, cohort: Cohort, cut: Split, entries: list[Entry] | None, metric: Metric, seed: int) -> _Group:
    split, why = (None, None) if bench.test else checks.resolved(cut, bench, cohort, seed)
    parts = [Part(seed, cohort, split, fold) for fold in range(cut.folds)]
    try:
        task = bench.task(parts[0])
    except KonomiError as error:
        raise error if cohort == Cohort() else KonomiError(f"With only the users of {cohort}: {error}") from None
    if not task.judged(metric.is_error).any():
        if task.counted(task.view).any():
            raise KonomiError(
                f"No test row is rated {task.train.liked:g} or more. Lower --liked, or hold out more rows."
            )
        raise KonomiError("Every test row is a pair that training has too. Hold out other rows, or add --repeats.")
    entries = entries or [*lineup.suited(task.train, metric), lineup.entry("blend")]
    return _Group([Heat(part, split or protocol.resembling(task), entries) for part in parts], why)


def _conclude(
    bench: Bench, group: _Group, outcomes: dict[tuple[Part, str], Outcome], metric: Metric
) -> tuple[CohortResult, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    parts = [heat.part for heat in group.heats]
    ended = {
        each.label: [outcomes[part, each.label] for part in parts]
        for each in group.heats[0].entries
        if all((part, each.label) in outcomes for part in parts)
    }
    runs = [_run(name, folds) for name, folds in ended.items()]
    measured = {run.name: [each.result for each in ended[run.name]] for run in runs if not run.problem}
    if (baseline := lineup.baseline(metric)) not in measured:
        raise KonomiError(f"{baseline} {next(run.problem for run in runs if run.name == baseline)}.")
    accounts: Counter[str] = Counter()
    for part in parts:
        accounts.update(bench.task(part).accounts())
    board = Scoreboard(Panel.of(map(bench.task, parts)), measured, metric, bench.log.kind == "ratings", parts[0].seed)
    task, name, split = bench.task(parts[0]), str(parts[0].cohort), parts[0].split
    first = {model: folds[0] for model, folds in measured.items()}
    result = CohortResult(
        name,
        str(split or "given"),
        describe.protocol(task, split, group.why, accounts),
        dict(accounts),
        runs,
        board.verdict({run.name: COSTS.index(run.cost) for run in runs}),
        {model: folds[0].tuned.model.pinned() for model, folds in ended.items()},
        describe.samples(task, first),
        *describe.mapped(task, first),
    )
    table, segments, users = (
        each.select(pl.lit(name).alias("cohort"), pl.all())
        for each in (board.table(), board.segments(), board.user_scores())
    )
    return result, table, segments, users


def _run(name: str, folds: list[Outcome]) -> Run:
    model = folds[0].tuned.model
    return Run(
        name,
        model.pinned().spec,
        model.cost,
        next((each.result.problem for each in folds if each.result.problem), None),
        sum(each.result.fit_seconds for each in folds),
        sum(each.result.rank_seconds for each in folds),
        sum(each.tuned.seconds for each in folds),
        sum(each.tuned.trials for each in folds),
        sum(each.tuned.stopped for each in folds),
        sum(each.tuned.failed for each in folds),
        sum(each.result.fallback_users for each in folds),
        folds[0].result.facts,
    )
