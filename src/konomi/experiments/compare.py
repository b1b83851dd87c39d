"""The main job: which recommender works best on this log, for whom and how surely."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack, cast

import polars as pl

from konomi import text
from konomi.data.summary import summarize
from konomi.errors import KonomiError
from konomi.evaluation.cache import SplitKey
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.folds import Fold
from konomi.evaluation.foreign import GivenLists
from konomi.evaluation.segments import TestUsers
from konomi.execution.jobs import Job
from konomi.experiments import config, describe, outside
from konomi.experiments.config import Config, Experiment
from konomi.experiments.measure import Measured, Measures, fit_and_measure, measure
from konomi.experiments.outside import Outside
from konomi.experiments.result import CohortResult, Result, Run
from konomi.experiments.scoreboard import Scoreboard
from konomi.models import Model
from konomi.models.base import COSTS
from konomi.recommender.catalog import Catalog, listed
from konomi.recommender.rules import RuleOptions, Rules
from konomi.tuning import lineup
from konomi.tuning.lineup import Candidate
from konomi.tuning.selection import Outcome, Selection, select


class Options(config.Options, RuleOptions, total=False):
    pass


class _Group(NamedTuple):
    """One cohort."""

    keys: list[SplitKey]  # one per fold
    why: str | None
    candidates: list[Candidate]
    baseline: str


def compare(
    data: Any,
    models: Iterable[Any] | None = None,
    *,
    test: Any = None,
    cohorts: Iterable[str] = ("all",),
    encoding: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Tune each model on the training rows, rank the whole catalogue for every test user, and give a verdict.

    Args:
        data: What `konomi.load` returns or accepts.
        models: Specs such as "ease" or "ease:l2=300", models, or model classes. A bare name or a class is tuned.
            Outside systems are "lists:file=PATH", "saved:file=PATH" or a `Recommender`. By default, and beside outside
            systems alone, the line-up that suits the log and their blend. `popular` always takes part.
        split: "time:0.1", "time:2024-06-01", "last:20", "last:10,share=0.2", "leave-one-out", "last-basket",
            "new-items:0.2", "random:0.2", "folds:5" or, by default, "auto".
        replay: Predict each test event from all that its user did before it.
        test: A second log to test on, instead of a split.
        validation: A log to tune on, instead of a cut of the training rows.
        cohorts: Each of "all", "random:N" or "active:N": the users who are both trained on and tested.
        encoding: Of the files that "lists:file=" names. By default UTF-8.
        metric: One or several, of which the first decides: ndcg, recall, precision, map, hit, mrr or novelty with
            "@k", or rmse or mae. By default "ndcg@10".
        liked: The lowest rating that counts as liked. By default, the top quarter of the scale.
        repeats: Whether lists may hold items that the user already has. By default, if the log often has repeats.
        only, exclude, where, max_per, diversity: Rules for the lists that are tested, as `Recommender.recommend`
            takes them.
        trials: Tuning trials per model; 0 takes the defaults. By default it follows the log's shape.
        budget: A cap in seconds on tuning. Results then depend on the machine's speed.
        seed: Fixes every random choice.
        threads: A cap on the cores to use.
        cluster: "tcp://host:8786", "local:N" or a Dask `Client`, to run the jobs there.
    """
    asked = Config.of(data, options, test, ["test", "cohorts", "encoding", *RuleOptions.__optional_keys__])
    chosen = list(dict.fromkeys(Cohort.parse(each) for each in listed(cohorts) or ["all"]))
    given = config.as_list(models)
    candidates = [Candidate.of(each) for each in given if not outside.is_outside(each)]
    systems = outside.opened([each for each in given if outside.is_outside(each)], asked.threads, encoding)
    experiment = Experiment.of(data, asked)
    measures = Measures(asked.metrics, _rules(options, experiment))
    groups = [_group(experiment, cohort, candidates, systems) for cohort in chosen]

    def final(key: SplitKey, model: Model) -> Job:
        return Job(partial(fit_and_measure, measures, key, model), model.memory(experiment.cache.training(key)))

    selections = [Selection(key, key.question, group.candidates) for group in groups for key in group.keys]
    effort, interrupted = replace(asked.effort, share=1 / asked.split.folds), False
    outcomes: dict[tuple[SplitKey | None, str], Outcome] = {}
    try:
        with experiment.executor() as executor:
            for outcome in select(executor, selections, asked.metric, effort, asked.seed, final):
                outcomes[outcome.key, outcome.label] = outcome
    except KeyboardInterrupt:
        groups = [group for group in groups if all((key, group.baseline) in outcomes for key in group.keys)]
        if not groups:
            raise
        interrupted = True

    results, *tables = zip(
        *(_conclude(experiment, group, outcomes, systems, measures) for group in groups), strict=True
    )
    table, segments, users = (pl.concat(each, how="diagonal") for each in tables)
    labels = [*(each.label for each in candidates), *systems]
    settings = {"models": labels or None, "cohorts": list(map(str, chosen)), **experiment.settings()}
    settings["rules"] = describe.rules(measures.rules)
    summary = summarize(experiment.data, asked.liked)
    return Result(asked.metrics, list(results), table, segments, users, summary, settings, interrupted)


def _rules(options: Options, experiment: Experiment) -> RuleOptions:
    """The rules among the options, checked now and in a form that can be read more than once."""
    rules = {
        name: listed(value) if name in ("only", "exclude") and not hasattr(value, "columns") else value
        for name, value in options.items()
        if name in RuleOptions.__optional_keys__ and value is not None
    }
    log = experiment.dataset.log
    Rules.of(Catalog(log.item_ids, log.item_names, log.item_attributes), cast(RuleOptions, rules))
    return cast(RuleOptions, rules)


def _group(experiment: Experiment, cohort: Cohort, candidates: list[Candidate], systems: dict[str, Outside]) -> _Group:
    metric = experiment.config.metric
    try:
        keys, why = experiment.keys(cohort)
        fold = experiment.cache.fold(keys[0])
    except KonomiError as error:
        raise error if cohort == Cohort() else KonomiError(f"With only the users of {cohort}: {error}") from None
    if not fold.judged(metric.is_error).any():
        raise KonomiError(_why_nothing_is_judged(fold))
    for key in keys if systems else ():
        for label, system in systems.items():
            outside.check(label, system, experiment.cache.fold(key))
    candidates = candidates or [*lineup.suited(fold.train, metric, fold.question), Candidate.of("blend")]
    return _Group(
        keys, why, lineup.with_baselines(candidates, metric, fold.question), lineup.baseline(metric, fold.question)
    )


def _why_nothing_is_judged(fold: Fold) -> str:
    if not fold.asked.any():
        return "No test event has any before it, so there is nothing to replay. Check the user or session column."
    if fold.counted(fold.view).any():
        return f"No test row is rated {fold.train.liked:g} or more. Lower --liked, or hold out more rows."
    return "Every test row is a pair that training has too. Hold out other rows, or add --repeats."


def _conclude(
    experiment: Experiment,
    group: _Group,
    outcomes: dict[tuple[SplitKey | None, str], Outcome],
    systems: dict[str, Outside],
    measures: Measures,
) -> tuple[CohortResult, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    cache, keys = experiment.cache, group.keys
    ended = {
        each.label: [outcomes[key, each.label] for key in keys]
        for each in group.candidates
        if all((key, each.label) in outcomes for key in keys)
    }
    measured = {name: [each.result for each in folds] for name, folds in ended.items()}
    measured |= {name: [measure(measures, system, cache.fold(key)) for key in keys] for name, system in systems.items()}
    accounts: Counter[str] = Counter()
    for key in keys:
        accounts.update(cache.fold(key).accounts())
    fold = cache.fold(keys[0])

    runs = [_run(name, folds, measured[name]) for name, folds in ended.items()]
    for name, system in systems.items():
        remarks = tuple(system.remarks(fold, measures.asked[0].k))
        if isinstance(system, GivenLists) and (unkept := sorted({"max_per", "diversity"} & measures.rules.keys())):
            remarks += (f"keeps its own order, and is not held to {text.series(unkept)}",)
        runs.append(
            Run(name, name, "heavy", rank_seconds=sum(each.rank_seconds for each in measured[name]), remarks=remarks)
        )
    measured = {run.name: measured[run.name] for run in runs if not run.problem}
    if group.baseline not in measured:
        raise KonomiError(f"{group.baseline} {next(run.problem for run in runs if run.name == group.baseline)}.")

    metrics = measures.all(fold.train.kind == "ratings")
    board = Scoreboard(TestUsers.of(map(cache.fold, keys)), measured, metrics, experiment.config.seed)
    costs = {run.name: COSTS.index(run.cost) for run in runs}
    verdict = board.verdict(costs, group.baseline, list(systems), failed=len(measured) < len(runs))
    verdict = verdict.adding(*(f"No result: {run.name} {run.problem}." for run in runs if run.problem))
    verdict = verdict.adding(*(_remarks(run) for run in runs if run.remarks and not run.problem))

    name, given = str(keys[0].cohort), experiment.config.test is not None
    first = {model: folds[0] for model, folds in measured.items()}
    result = CohortResult(
        name,
        "given" if given else str(fold.question),
        fold.question,
        group.baseline,
        describe.protocol(experiment, fold, group.why, accounts) + describe.rules_in_words(measures.rules),
        dict(accounts),
        runs,
        verdict,
        {model: folds[0].tuned.model.pinned() for model, folds in ended.items()},
        describe.samples(fold, first),
        *describe.mapped(fold, first),
    )
    table, segments, users = (
        each.select(pl.lit(name).alias("cohort"), pl.all())
        for each in (board.table(), board.segments(), board.user_scores())
    )
    return result, table, segments, users


def _remarks(run: Run) -> str:
    """As sentences that name the run once, since a spec can be long."""
    first, *rest = run.remarks
    return " ".join([f"{run.name} {first}.", *(f"It {remark}." for remark in rest)])


def _run(name: str, folds: list[Outcome], measured: list[Measured]) -> Run:
    model = folds[0].tuned.model
    return Run(
        name,
        model.pinned().spec,
        model.cost,
        next((each.problem for each in measured if each.problem), None),
        sum(each.fit_seconds for each in measured),
        sum(each.rank_seconds for each in measured),
        sum(each.tuned.seconds for each in folds),
        sum(each.tuned.trials for each in folds),
        sum(each.tuned.stopped for each in folds),
        sum(each.tuned.failed for each in folds),
        sum(each.fallback_users for each in measured),
        measured[0].facts,
        tuple(dict.fromkeys(each.tuned.remark for each in folds if each.tuned.remark)),
    )
