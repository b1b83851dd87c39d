"""Tuning every entry on every part, then doing something with each tuned model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.experiments import blending, lineup
from konomi.experiments.effort import Effort
from konomi.experiments.jobs import Executor, Job, Part
from konomi.experiments.lineup import Entry
from konomi.experiments.tune import Plan, Tuned, plan, tune
from konomi.models import Model


class Heat(NamedTuple):
    """One set of training rows, and who competes on it."""

    part: Part
    like: Split  # what the validation split should resemble
    entries: list[Entry]


class Outcome(NamedTuple):
    heat: int
    label: str
    tuned: Tuned
    result: Any  # of the final job, if there was one


def contest(
    executor: Executor,
    heats: list[Heat],
    metric: Metric,
    effort: Effort,
    final: Callable[[Part, Model], Job] | None = None,
) -> Iterator[Outcome]:
    """Yield each entry's outcome as it ends. `blend` and `auto` come last, since they are made from the others."""
    members = [[] if all(each.model for each in heat.entries) else _members(executor, heat, metric) for heat in heats]
    entrants = [
        (at, each)
        for at, heat in enumerate(heats)
        for each in {each.label: each for each in heat.entries + members[at] if each.model}.values()
    ]
    seconds = (effort.budget or math.inf) * min(1, executor.width / (sum(_tunable(each) for _, each in entrants) or 1))

    @cache
    def planned(at: int) -> Plan | None:  # on demand, so that a cluster has jobs while later heats are being cut
        return plan(executor.bench, heats[at].part, heats[at].like, metric)

    def finish(at: int, label: str, tuned: Tuned) -> Outcome:
        shown = final and label in [each.label for each in heats[at].entries]
        return Outcome(
            at,
            label,
            tuned,
            executor.map([final(heats[at].part, tuned.model)], "testing")[0] if final and shown else None,
        )

    def single(at: int, each: Entry) -> Outcome:
        assert each.model
        tuned, mine = Tuned(each.model), effort if each.bare else replace(effort, trials=0)
        validation = planned(at) if (mine.trials != 0 and _tunable(each)) or each in members[at] else None
        if validation and not each.model.unsuited(validation.train):
            tuned = tune(executor, each.model, validation, metric, mine, seconds)
        return finish(at, each.label, tuned)

    done: dict[tuple[int, str], Tuned] = {}
    for _, outcome in executor.each([(each.label, partial(single, at, each)) for at, each in entrants]):
        done[outcome.heat, outcome.label] = outcome.tuned
        if outcome.label in [each.label for each in heats[outcome.heat].entries]:
            yield outcome

    def together(at: int, label: str) -> Outcome:
        candidates = [done[at, each.label] for each in members[at]]
        return finish(at, label, blending.combine(executor, candidates, planned(at), metric, always=label == "blend"))

    last = [(at, each.label) for at, heat in enumerate(heats) for each in heat.entries if not each.model]
    for _, outcome in executor.each([(label, partial(together, at, label)) for at, label in last]):
        yield outcome


def _tunable(each: Entry) -> bool:
    return each.bare and each.model is not None and bool(each.model.searched())


def _members(executor: Executor, heat: Heat, metric: Metric) -> list[Entry]:
    """A blend draws on the other entries if there are several. Otherwise, and for `auto`, on the usual line-up."""
    others = [each for each in heat.entries if each.model]
    if sum(each.label not in ("popular", lineup.baseline(metric)) for each in others) >= 2 and not any(
        each.label == "auto" for each in heat.entries
    ):
        return others
    return lineup.suited(executor.bench.training(heat.part), metric)
