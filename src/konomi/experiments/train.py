"""Fitting one model on everything."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Unpack

import numpy as np

from konomi import files, progress
from konomi.data import ids
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation.cache import SplitCache
from konomi.evaluation.cohorts import Cohort
from konomi.evaluation.dataset import DATA, VALIDATION
from konomi.evaluation.folds import Fold
from konomi.evaluation.metrics import OVERALL
from konomi.execution.jobs import Workspace, failure
from konomi.experiments import guard
from konomi.experiments.config import Config, Experiment, Options
from konomi.experiments.result import Winner
from konomi.models import Model
from konomi.recommender import defaults, prepare
from konomi.recommender.catalog import Catalog
from konomi.recommender.histories import Feedback, Fresh, Histories, cells
from konomi.recommender.item_updates import stated_availability
from konomi.recommender.recommender import Recommender
from konomi.tuning.lineup import Candidate
from konomi.tuning.search import Tuned
from konomi.tuning.selection import Selection, select
from konomi.tuning.validation import Validation


def train(
    data: Any,
    model: Any = "auto",
    *,
    out: str | os.PathLike[str] | None = None,
    if_better: bool = False,
    force: bool = False,
    **options: Unpack[Options],
) -> Recommender:
    """Fit a model on all of `data`, ready to recommend, save and serve.

    `model` is a spec, a model, a model class, or `result.best`. A bare name or a class is tuned first. "auto" tunes
    every model that suits the log, and takes their blend or the best of them, as validation decides.

    The options are those of `konomi.compare`. `split`, `replay`, `validation` and `metric` shape the validation, whose
    scores are in `info`. `result.best` brings its comparison's `liked`, `repeats` and `seed` with it.

    With `out`, the model is saved there. A model that is there already is kept, and `konomi.Kept` raised, if the log
    has under half of its rows or users, unless `force`; and with `if_better`, unless the new one is shown to be no
    worse on rows that neither has seen.
    """
    if isinstance(model, Winner):
        options = model.options | {name: value for name, value in options.items() if value is not None}  # type: ignore[assignment]
    config, candidate = Config.of(data, options, None, ["out", "if_better", "force"]), Candidate.of(model)
    if out is not None:
        files.check(out, "a model file", force=force, inputs=[data] if isinstance(data, str | os.PathLike) else [])
    elif if_better:
        raise KonomiError("if_better compares with the model in a file. Name that file with out.")
    experiment = Experiment.of(data, config)
    for line in experiment.dataset.notes:
        progress.note(line)
    log, rows = experiment.cache.everything()
    old = guard.in_use(out, config.threads) if out is not None and (if_better or not force) else None
    if old is not None and not force:
        guard.check_size(old, log, out)
    if candidate.model and (reason := candidate.model.unsuited(rows)):
        raise KonomiError(f"{candidate.label} {reason}.")
    if old is not None and if_better:
        chosen, facts = _chosen_against(old, experiment, candidate, out)
    else:
        del old  # it may be as large as the new one
        chosen, facts = _chosen(experiment, candidate)
    trained = _fitted(experiment, chosen, facts)
    if out is not None:
        trained.save(out, force=force)
    return trained


def _chosen_against(
    old: Recommender, experiment: Experiment, candidate: Candidate, out: object
) -> tuple[Model, dict[str, Any]]:
    """`_chosen`, without the rows that it is then judged on beside the old model."""
    config, dataset = experiment.config, experiment.dataset
    held = guard.held_out(old, dataset.log, config.seed, out)
    fold = guard.fold_to_judge(dataset, held, config.metric, config.split.replay, out)
    roles = None if dataset.roles is None else dataset.roles[~held]
    earlier = replace(dataset, log=Fold.without_tags_on(dataset.log.take(~held), dataset.log.take(held)), roles=roles)
    trial = replace(experiment, workspace=Workspace(SplitCache(earlier), config.threads))
    chosen, facts = _chosen(trial, candidate)
    found = guard.check_score(old, _fitted(trial, chosen, {}), fold, config.metric, out)
    return chosen, facts | {"if_better": found}


def _fitted(experiment: Experiment, chosen: Model, facts: dict[str, Any]) -> Recommender:
    config, (log, rows) = experiment.config, experiment.cache.everything()
    with progress.bar(f"Training {chosen.name}") as show:
        try:
            fit = experiment.workspace.fit(chosen, None, config.seed, lambda done, total, _=None: show(done, total))
        except (KonomiError, MemoryError) as error:
            raise KonomiError(f"{chosen.name} {failure(error)}.") from error
    facts = facts | chosen.facts(rows) | {"settings": chosen.model_dump(mode="json"), "source": log.source}
    if log.stores:
        facts["stores"] = log.stores
    catalog = replace(Catalog.of(log), available=stated_availability(log.item_attributes))
    ranker = defaults.settled(fit.system.ranker, log, rows)
    histories = _completed(Histories(log.user_ids, rows.queries, Feedback.of(rows)), log, experiment.dataset.crawlers)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Recommender(chosen.pinned().spec, ranker, histories, catalog, facts, now, config.threads)


def _chosen(experiment: Experiment, candidate: Candidate) -> tuple[Model, dict[str, Any]]:
    """The model to fit, and what is worth telling of how it was chosen."""
    config = experiment.config
    to_tune = not candidate.model or (candidate.tunable and config.effort.trials != 0)
    asked = config.split.kind != "auto" or config.split.replay or config.validation is not None or config.metrics[1:]
    if candidate.model and not (to_tune or asked):
        return candidate.model, {}

    question, why = experiment.question(Cohort(), VALIDATION)
    if config.split.kind != "auto" and config.validation is None:
        # A split that cannot work is the user's to mend, not ours to replace.
        question.apply(experiment.dataset.rows(None, DATA), config.seed)
    if candidate.model and not to_tune:
        tuned = Tuned(candidate.model)
        validation = Validation.find(experiment.cache, None, question, config.metric, config.seed)
    else:
        if why:
            progress.note(f"Validating by {question}{' with --replay' if question.replay else ''}, because {why}.")
        with experiment.executor() as executor:
            selection = Selection(None, question, [candidate])
            [outcome] = select(executor, [selection], config.metric, config.effort, config.seed)
        tuned, validation = outcome.tuned, outcome.validation

    facts: dict[str, Any] = {} if validation is None else {"validation": _validated(experiment, tuned, validation)}
    if tuned.remark:
        facts["remark"] = f"{candidate.label} {tuned.remark}."
        progress.note(facts["remark"])
    experiment.workspace.forget()
    return tuned.model, facts


def _validated(experiment: Experiment, tuned: Tuned, validation: Validation) -> dict[str, Any]:
    """The model's scores on the validation rows. Having been chosen on those, it looks a little better than it is."""
    config, question, values = experiment.config, validation.key.question, {}
    if tuned.gain is not None:
        values[config.metric] = abs(tuned.gain)
    if wanted := [each for each in config.metrics if each not in values]:
        fold = validation.fold(experiment.workspace)
        try:
            system = experiment.workspace.fit(tuned.model, validation.key, config.seed).system
        except (KonomiError, MemoryError) as error:
            raise KonomiError(f"{tuned.model.name} {failure(error)}.") from error
        hits, errors = system.listed(fold, max(each.k for each in wanted))[1], system.errors(fold)
        for each in wanted:
            if each.name in OVERALL:
                values[each] = hits.overall(each)
            elif found := errors if each.is_error else hits:
                values[each] = float(each.finish(np.array(found.metric(each).mean)))
    return {
        "split": "given" if config.validation is not None else str(question),
        **({"replay": True} if question.replay else {}),
        "metric": str(config.metric),
        "value": values.get(config.metric),
        **{str(each): values.get(each) for each in config.metrics[1:]},
    }


def _completed(histories: Histories, log: Interactions, crawlers: Interactions | None) -> Histories:
    """With what was not learned from: the histories of outsized users, and what users saw and did not like."""
    if crawlers is not None:
        theirs = prepare.compact(replace(crawlers, item_attributes=None, tags=None))
        events = prepare.events(replace(theirs, items=ids.positions(log.item_ids, theirs.item_ids)[theirs.items]))
        histories = histories.plus(theirs.user_ids.to_list(), Fresh(events.where(events.items >= 0)))
    if log.dismissed is not None and log.dismissed.height:
        user_ids, users = ids.index(log.dismissed["user_id"])
        dismissed = cells(
            users, ids.positions(log.item_ids, log.dismissed["item_id"]), (len(user_ids), len(log.item_ids))
        )
        nothing = histories.queries.events.take(np.full(len(user_ids), -1))
        histories = histories.plus(user_ids.to_list(), Fresh(nothing, dismissed))
    return histories
