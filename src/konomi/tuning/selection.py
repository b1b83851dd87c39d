"""Tuning every candidate on every set of training rows, and handing each tuned model on."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from konomi.evaluation.cache import SplitKey
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.execution.jobs import Executor, Job
from konomi.models import Model
from konomi.tuning import blending, lineup, scouting
from konomi.tuning.budget import Effort
from konomi.tuning.lineup import Candidate
from konomi.tuning.search import Tuned, tune
from konomi.tuning.validation import Validation

_NO_VALIDATION = "was not tuned: there are too few rows to hold any out for validation"


class Selection(NamedTuple):
    """One set of training rows, and who competes on it."""

    key: SplitKey | None  # None stands for all rows
    question: Split
    candidates: list[Candidate]


class Outcome(NamedTuple):
    key: SplitKey | None
    label: str
    tuned: Tuned
    validation: Validation | None  # where it was judged, if it was
    result: Any  # of the final job, if there was one


def select(
    executor: Executor,
    selections: list[Selection],
    metric: Metric,
    effort: Effort,
    seed: int,
    final: Callable[[SplitKey, Model], Job] | None = None,
) -> Iterator[Outcome]:
    """Yield each candidate's outcome as it ends. `blend` and `auto` come last, since they are made from the others."""
    members = [_members(executor, each, metric) for each in selections]
    entered = [
        (at, each)
        for at, selection in enumerate(selections)
        for each in {each.label: each for each in members[at] + selection.candidates if each.model}.values()
    ]
    seconds = (effort.budget or math.inf) * min(1, executor.width / (sum(each.tunable for _, each in entered) or 1))

    @cache
    def validation(at: int) -> Validation | None:  # on demand, so that a cluster has jobs while later ones are cut
        return Validation.find(executor.cache, selections[at].key, selections[at].question, metric, seed)

    def shown(at: int, label: str) -> bool:
        return any(each.label == label for each in selections[at].candidates)

    def finish(at: int, label: str, tuned: Tuned) -> Outcome:
        key, result = selections[at].key, None
        if final and key and shown(at, label):
            [result] = executor.map([final(key, tuned.model)], "testing")
        return Outcome(key, label, tuned, None if tuned.gain is None else validation(at), result)

    floors: dict[int, float] = {}

    def single(at: int, each: Candidate) -> Outcome:
        assert each.model
        tuned, mine = Tuned(each.model), effort if each.tune else replace(effort, trials=0)
        to_tune = each.tunable and mine.trials != 0
        if to_tune or each.label in [member.label for member in members[at]]:
            if (found := validation(at)) is None:
                tuned = Tuned(each.model, remark=_NO_VALIDATION if to_tune else None)
            elif not each.model.unsuited(executor.cache.training(found.key)):
                tuned = tune(executor, each.model, found, mine, seconds, floors.get(at))
        return finish(at, each.label, tuned)

    done: list[dict[str, Tuned]] = [{} for _ in selections]

    def run(singles: list[tuple[int, Candidate]]) -> Iterator[Outcome]:
        for number, outcome in executor.each([(each.label, partial(single, at, each)) for at, each in singles]):
            done[at := singles[number][0]][outcome.label] = outcome.tuned
            if shown(at, outcome.label):
                yield outcome

    def briefed(at: int, each: Candidate) -> Candidate | None:
        return scouting.briefed(each, done[at], executor.cache.training(selections[at].key), effort)

    # On a large log the charts go first, to set a floor for the others.
    if effort.trials is None and not metric.is_error and len(executor.cache.dataset.log) > scouting.LARGE:
        yield from run([(at, each) for at, each in entered if each.label in scouting.CHARTS])
        floors |= {at: scouting.floor(charts) for at, charts in enumerate(done)}
    yield from run([(at, each) for at, each in entered if not each.scouts and each.label not in done[at]])
    yield from run([(at, found) for at, each in entered if each.scouts and (found := briefed(at, each))])

    def together(at: int, blend: Candidate) -> Outcome:
        tuned = [done[at][each.label] for each in members[at] if each.label in done[at]]
        if blend.members:
            found = validation(at)
            tuned = [tune(executor, each, found, Effort(0)) for each in blend.members if found]
        learned = blending.combine(executor, tuned, validation(at), metric, blend.label, bool(blend.members))
        return finish(at, blend.label, learned)

    last = [(at, each) for at, one in enumerate(selections) for each in one.candidates if not each.model]
    for _, outcome in executor.each([(each.label, partial(together, at, each)) for at, each in last]):
        yield outcome


def _members(executor: Executor, selection: Selection, metric: Metric) -> list[Candidate]:
    """A blend draws on the other candidates if there are several. Otherwise, and for `auto`, on the usual line-up."""
    others = [each for each in selection.candidates if each.model]
    if all(each.model or each.members for each in selection.candidates):
        return []
    baselines = "popular", lineup.baseline(metric, selection.question)
    wants_auto = any(each.label == "auto" for each in selection.candidates)
    if sum(each.label not in baselines for each in others) >= 2 and not wants_auto:
        return others
    return lineup.suited(executor.cache.training(selection.key), metric, selection.question)
