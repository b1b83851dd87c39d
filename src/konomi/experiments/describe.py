"""The parts of a result that are for reading: the protocol in words, sample users and the mapped items."""

from typing import Any

import numpy as np
import polars as pl

from konomi import text
from konomi.evaluation import judge
from konomi.evaluation.splits import Split
from konomi.evaluation.task import Task
from konomi.experiments.measure import MAP_ITEMS, Measured, often_repeats, sample_users
from konomi.experiments.result import Sample
from konomi.recommender import likeness
from konomi.recommender.catalog import Catalog
from konomi.recommender.prepare import features


def protocol(task: Task, split: Split | None, why: str | None, accounts: dict[str, int]) -> list[str]:
    """`task` is the first fold's, and `accounts` sums all folds."""
    said = [f"Split {split}: {split.question}." if split else "The test rows were given."]
    if why:
        said.append(f"It was chosen because {why}.")
    if (gap := task.gap()) is not None and gap >= 0 and (not split or split.kind in ("time", "last")):
        said.append(f"Test rows typically come {text.duration(gap)} after the user's history.")
    merged, over = accounts["training_rows_merged"] + accounts["test_rows_merged"], ""
    if split and split.folds > 1:
        over = f", summed over {split.folds} folds"
    said.append(f"{accounts['training_rows']:,} rows train and {accounts['test_rows']:,} test{over}.")
    if merged:
        said.append(f"{text.count(merged, 'repeated row')} were merged within their side.")
    if aside := accounts["test_rows_set_aside"]:
        hint = " (--repeats counts them)" if often_repeats(task) else ""
        said.append(f"{text.count(aside, 'test row')} that the user already had were set aside{hint}.")
    liked = f"a test rating of {task.train.liked:.3g} or more" if task.train.kind == "ratings" else "a test item"
    accounts, opening = task.accounts(), "In the first fold, lists" if over else "Lists"
    said.append(f"{opening} are judged on the {text.count(accounts['tested_users'], 'user')} with {liked}")
    said[-1] += f", {accounts['cold_users']:,} of them without history." if accounts["cold_users"] else "."
    if left := accounts["users_with_nothing_liked"] + accounts["untested_users"]:
        said.append(f"{text.count(left, 'other user')} had none.")
    if unreachable := accounts["unreachable_test_rows"]:
        said.append(
            f"{unreachable / accounts['liked_test_rows']:.1%} of those test rows are of items with no training row."
        )
    return said


def samples(task: Task, measured: dict[str, Measured]) -> list[Sample]:
    catalog, relevant, found = Catalog(task.log.item_ids, task.log.item_names, None), task.relevant(task.view), []
    for row, tester in enumerate(sample_users(task)):
        one = task.train.histories.take(task.users[[tester]])
        items, values = one.matrix.row(0)
        latest = np.argsort(-values if one.times is None else -one.times, kind="stable")[:10]
        lists = {}
        for name, each in measured.items():
            if each.sample_lists is not None:
                listed = each.sample_lists[row][each.sample_lists[row] >= 0]
                hits = judge.hits(relevant, np.array([tester]), listed[None])[0].tolist()
                lists[name] = list(zip(map(catalog.label, listed), hits, strict=True))
        liked = [catalog.label(item) for item in relevant.row(tester)[0][:10] if item < task.train.n_items]
        history = [(catalog.label(items[at]), float(str(values[at]))) for at in latest]
        found.append(Sample(task.user_ids[int(tester)], len(items), history, liked, lists))
    return found


def mapped(task: Task, measured: dict[str, Measured]) -> tuple[pl.DataFrame, pl.DataFrame | None, dict[str, Any]]:
    """The most popular items, their attributes, and where each model puts them."""
    log, items = task.log, np.argsort(-task.train.counts, kind="stable")[:MAP_ITEMS]
    catalog = Catalog(log.item_ids, log.item_names, None)
    names = [catalog.label(item) for item in items]
    table = pl.DataFrame({"item_id": log.item_ids.gather(items), "name": names, "rows": task.train.counts[items]})
    maps = {name: each.points for name, each in measured.items() if each.points is not None}
    if maps and (true := features(log.item_attributes, bins=False)):
        maps["attributes"] = likeness.attribute_map(true, items)
    return table, None if log.item_attributes is None else log.item_attributes[items], maps
