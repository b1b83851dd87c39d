"""Fitting one model on everything."""

from typing import Any

import numpy as np

from konomi import progress
from konomi.errors import KonomiError
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.experiments import checks, jobs, lineup
from konomi.experiments.contest import Heat, contest
from konomi.experiments.effort import Effort
from konomi.experiments.jobs import Part
from konomi.experiments.tune import Tuned, plan
from konomi.models import Context
from konomi.recommender import ranker
from konomi.recommender.catalog import Catalog
from konomi.recommender.prepare import compact, training
from konomi.recommender.recommender import Recommender


def train(
    data: Any,
    model: Any = "auto",
    *,
    split: str = "auto",
    metric: str = "ndcg@10",
    liked: float | None = None,
    trials: int | None = None,
    budget: float | None = None,
    repeats: bool | None = None,
    seed: int = 0,
    threads: int | None = None,
    cluster: Any = None,
) -> Recommender:
    """Fit a model on all of `data`, ready to recommend, save and serve.

    `model` is a spec, a model, a model class, or `result.best`. A bare name or a class is tuned first. "auto" tunes
    every model that suits the log, and takes their blend or the best of them, as validation decides. `split` and
    `metric` shape that validation. The other arguments are those of `konomi.compare`; `result.best` brings its
    comparison's `liked` and `repeats` with it.
    """
    if isinstance(model, lineup.Pick):
        liked, repeats = model.liked if liked is None else liked, model.repeats if repeats is None else repeats
    main, cut, effort, entry = Metric.parse(metric), Split.parse(split), Effort(trials, budget), lineup.entry(model)
    bench = checks.bench(data, None, main, liked, bool(repeats), seed, threads)
    log = compact(bench.log)
    rows = training(log, liked, bench.repeats)
    if entry.model and (reason := entry.model.unsuited(rows)):
        raise KonomiError(f"{entry.label} {reason}.")
    tuned, facts = entry.model and Tuned(entry.model), dict[str, Any]()
    if not tuned or (entry.bare and trials != 0):
        like = checks.resolved(cut, bench, Cohort(), int(seed))[0]
        if cut.kind != "auto":
            like.apply(log, int(seed))  # a split that cannot work is the user's to mend, not ours to replace
        with jobs.executor(bench, cluster) as executor:
            [outcome] = contest(executor, [Heat(Part(int(seed)), like, [entry])], main, effort)
        tuned = outcome.tuned
        if tuned.gain is not None and (used := plan(bench, Part(int(seed)), like, main)):
            facts = {"validation": {"split": str(used.part.validation), "metric": str(main), "value": abs(tuned.gain)}}
        bench.forget()
    with progress.bar(f"Training {tuned.model.name}") as show:
        context = Context(np.random.default_rng(seed), bench.threads, lambda done, total, _=None: show(done, total))
        try:
            fitted = ranker.fit(tuned.model, rows, context, bench.free_memory)
        except (KonomiError, MemoryError) as error:
            raise KonomiError(f"{tuned.model.name} {jobs.failure(error)}.") from error
    facts |= {"settings": tuned.model.model_dump(mode="json"), "source": log.source}
    catalog = Catalog(log.item_ids, log.item_names, log.item_attributes)
    return Recommender(tuned.model.pinned().spec, fitted, log.user_ids, catalog, facts, bench.threads)
