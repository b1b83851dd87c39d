"""The parts of a result that are for reading: the protocol in words, sample users and the mapped items."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from konomi import text
from konomi.evaluation import evaluate
from konomi.evaluation.folds import Fold
from konomi.experiments.config import Experiment
from konomi.experiments.measure import MAP_ITEMS, Measured, often_repeats, sample_queries
from konomi.experiments.result import Sample
from konomi.recommender import likeness
from konomi.recommender.catalog import Catalog
from konomi.recommender.prepare import features
from konomi.recommender.rules import RuleOptions


def question(experiment: Experiment, fold: Fold, why: str | None) -> list[str]:
    """What was asked, and what was settled about the log."""
    split, config = fold.question, experiment.config
    if config.test is None:
        said = [f"Split {split}{' with --replay' if split.replay else ''}: {split.question}."]
    else:
        said = [
            f"The test rows were given{'. As under --replay,' if split.replay else ', and look like'} {split.question}."
        ]
    if why:
        said.append(f"It was chosen because {why}.")
    if config.validation is not None:
        said.append(f"Tuning is on the given validation rows{'' if config.test is None else ', which then train too'}.")
    return [*said, *experiment.dataset.notes]


def protocol(experiment: Experiment, fold: Fold, why: str | None, accounts: dict[str, int]) -> list[str]:
    """`fold` is the first, and `accounts` sums all folds."""
    said, split = question(experiment, fold, why), fold.question
    if split.in_order and not split.replay and (gap := fold.gap()) is not None and gap >= 0:
        said.append(f"Test rows typically come {text.duration(gap)} after the user's history.")
    return [*said, *_rows(fold, accounts), *_users(fold)]


def _rows(fold: Fold, accounts: dict[str, int]) -> Iterator[str]:
    """Where the rows went."""
    over = f", summed over {fold.question.folds} folds" if fold.question.folds > 1 else ""
    yield f"{accounts['training_rows']:,} rows train and {accounts['test_rows']:,} test{over}."
    if merged := accounts["training_rows_merged"] + accounts["test_rows_merged"]:
        yield f"Those figures count a user and item once, which merges {text.count(merged, 'repeated row')}."
    if filtered := accounts["training_rows_filtered"]:
        yield f"Training leaves out {text.count(filtered, 'row')} of users or items with too few training rows."
    if first := accounts["test_rows_with_nothing_before"]:
        yield f"Test events with none before them only serve as history, and there are {first:,}."
    if aside := accounts["test_rows_set_aside"]:
        hint = " (--repeats counts them)" if often_repeats(fold) else ""
        yield f"Testing leaves out {text.count(aside, 'row')} of items that the user already had{hint}."


def _users(fold: Fold) -> Iterator[str]:
    """Who is judged, and on what."""
    accounts, split = fold.accounts(), fold.question
    liked = "a test item"
    if fold.train.kind == "ratings":
        liked = "a test rating, however low"
        if split.kind != "leave-one-out":
            liked = f"a test rating of {fold.train.liked:.3g} or more"
    opening = "In the first fold, lists" if split.folds > 1 else "Lists"
    cold = f", {accounts['cold_users']:,} of them without history" if accounts["cold_users"] else ""
    others = accounts["users_with_nothing_liked"] + accounts["untested_users"]
    rest = f"; {text.count(others, 'other user')} had none" if others else ""
    yield f"{opening} are judged on the {text.count(accounts['tested_users'], 'user')} with {liked}{cold}{rest}."
    if fold.candidates is not None:
        yield f"Only the {text.count(int(fold.candidates.sum()), 'new item')} are ranked."
    elif (unreachable := accounts["unreachable_test_rows"] / max(accounts["liked_test_rows"], 1)) >= 0.001:
        yield f"{unreachable:.1%} of their test rows are of items with no training row."
    if split.replay:
        yield "Means are over events, and intervals resample users."


def rules(options: RuleOptions) -> dict[str, Any]:
    """The rules as JSON values. Lists of items may be long, so they are only counted."""
    found: dict[str, Any] = dict(options)
    for name in found.keys() & {"only", "exclude"}:
        found[name] = text.count(len(found[name]), "item")
    return json.loads(json.dumps(found, default=str))


def rules_in_words(options: RuleOptions) -> list[str]:
    said = [f"{name} {value}" for name, value in rules(options).items()]
    return [f"The lists that are tested keep these rules, which tuning did not see: {'; '.join(said)}."] if said else []


def samples(fold: Fold, measured: dict[str, Measured]) -> list[Sample]:
    catalog, relevant, found = Catalog(fold.log.item_ids, fold.log.item_names, None), fold.relevant(fold.view), []

    def label(item: int) -> str:
        return catalog.label(item) if item < fold.train.n_items else str(fold.item_ids[int(item)])

    for row, query in enumerate(sample_queries(fold)):
        one = fold.queries(np.array([query]))
        items, values = one.matrix.row(0)
        latest = np.argsort(-values if one.times is None else -one.times, kind="stable")[:10]
        lists = {}
        for name, each in measured.items():
            if each.sample_lists is not None:
                listed = each.sample_lists[row][each.sample_lists[row] >= 0]
                hits = evaluate.hits(relevant, np.array([query]), listed[None])[0].tolist()
                lists[name] = list(zip(map(label, listed), hits, strict=True))
        liked = [catalog.label(item) for item in relevant.row(query)[0][:10] if item < fold.train.n_items]
        history = [(catalog.label(items[at]), float(str(values[at]))) for at in latest]
        found.append(Sample(one.user_ids[0], len(items), history, liked, lists))
    return found


def mapped(fold: Fold, measured: dict[str, Measured]) -> tuple[pl.DataFrame, pl.DataFrame | None, dict[str, Any]]:
    """The most popular items, their attributes, and where each model puts them."""
    log, items = fold.log, np.argsort(-fold.train.counts, kind="stable")[:MAP_ITEMS]
    catalog = Catalog(log.item_ids, log.item_names, None)
    names = [catalog.label(item) for item in items]
    table = pl.DataFrame({"item_id": log.item_ids.gather(items), "name": names, "rows": fold.train.counts[items]})
    maps = {name: each.points for name, each in measured.items() if each.points is not None}
    if maps and (true := features(log.item_attributes, bins=False)):
        maps["attributes"] = likeness.attribute_map(true, items)
    return table, None if log.item_attributes is None else log.item_attributes[items], maps
