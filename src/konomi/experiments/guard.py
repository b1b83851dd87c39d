"""Checks before a new model takes the place of the one that is in use."""

import os
from dataclasses import replace

import numpy as np

from konomi import text
from konomi.data import ids
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation import questions
from konomi.evaluation.dataset import Dataset
from konomi.evaluation.folds import Fold
from konomi.evaluation.foreign import Trained
from konomi.evaluation.metrics import FEWEST_USERS, Metric
from konomi.progress import note
from konomi.recommender.recommender import Recommender, load_model
from konomi.recommender.tensors import is_model_file

_MOST_HELD_OUT = 0.1  # of the log, so that the settings are still chosen on nearly all of it
_ANYWAY = "To replace it anyway, train without --if-better."


class Kept(KonomiError):
    """The old model file was left as it is."""

    status: int  # of the command


class LogShrank(Kept):
    """The log has lost most of the rows or users that the old model was trained on."""

    status = 3


class NotBetter(Kept):
    """The new model is worse than the old one, or that cannot be told."""

    status = 4


def in_use(path: str | os.PathLike[str], threads: int) -> Recommender | None:
    """The model in this file, if there is one that opens."""
    if not os.path.isfile(os.path.expanduser(path)) or not is_model_file(path):
        return None
    try:
        return load_model(path, threads=threads)
    except KonomiError as error:
        note(f"The new model cannot be checked against the old one. {error}")
        return None


def check_size(old: Recommender, log: Interactions, path: object) -> None:
    """`log` holds the rows that the new model would be trained on."""
    rows = old.ranker.fetch_rows()
    sizes = [("rows", len(rows.events.items), len(log)), ("users", rows.n_users, len(log.user_ids))]
    if lost := [f"{now:,} {noun} where it had {before:,}" for noun, before, now in sizes if 2 * now < before]:
        raise LogShrank(
            f"Kept {path}: the log has {text.series(lost)}. Was the export cut off? To replace it anyway, add --force."
        )


def held_out(old: Recommender, log: Interactions, seed: int, path: object) -> np.ndarray:
    """Per row: both models are to be judged on it. That is the later half of the rows that the old one has not seen.

    The new one learns from the earlier half, so that what is wrong with those, or right, shows in its score.
    """
    known = old.histories.queries
    users, items = ids.positions(old.user_ids, log.user_ids), ids.positions(old.catalog.ids, log.item_ids)
    entries = known.matrix.find(users[log.users], items[log.items])
    unseen = entries < 0
    if log.times is not None and known.times is not None:
        unseen |= log.times > known.times[entries]
    rows = np.flatnonzero(unseen)
    if not len(rows):
        raise NotBetter(f"Kept {path}: it has seen every row of this log, so none can tell which is better. {_ANYWAY}")
    wanted, held = max(min(len(rows) // 2, int(_MOST_HELD_OUT * len(log))), 1), np.zeros(len(log), bool)
    if log.times is not None and log.timeline:
        held[rows] = log.times[rows] >= np.sort(log.times[rows])[-wanted]  # baskets stay whole
    else:  # whole users' fresh rows, so that none is judged on what came before its training rows
        order = np.random.default_rng(seed).permutation(len(log.user_ids))[log.users[rows]]
        held[rows] = order >= np.sort(order)[-wanted]
    if held.all():
        raise NotBetter(f"Kept {path}: this log cannot be split to judge the new model by. {_ANYWAY}")
    return held


def fold_to_judge(dataset: Dataset, held: np.ndarray, metric: Metric, replay: bool, path: object) -> Fold:
    earlier, later = dataset.log.take(~held), dataset.log.take(held)
    question = questions.resembling(earlier, later, replay)
    if question.kind == "new-items" or metric.is_error:
        question = replace(question, kind="random", replay=False)
    fold = Fold.of(dataset, earlier, later, question, len(earlier))
    if (users := len(np.unique(fold.owners[fold.judged(metric.is_error)]))) < FEWEST_USERS:
        raise NotBetter(
            f"Kept {path}: the rows that neither model has seen can judge {text.count(users, 'user')}, and it takes "
            f"{FEWEST_USERS} to tell which is better. {_ANYWAY}"
        )
    return fold


def check_score(old: Recommender, new: Recommender, fold: Fold, metric: Metric, path: object) -> dict[str, object]:
    """What was found. A loss within one standard error is noise: refusing that would keep a stale model by chance."""
    if metric.is_error and not (old.ranker.estimates and new.ranker.estimates):
        raise NotBetter(f"Kept {path}: {metric} cannot compare them, since one estimates no ratings. {_ANYWAY}")
    before, after = (Trained.of(model, model.threads).evaluate(fold, metric) for model in (old, new))
    judged, lead = before.weights > 0, metric.sign * (after.mean - before.mean)
    spread = (metric.sign * (after.sums - before.sums) - lead * before.weights)[judged]
    error = np.sqrt((spread**2).sum()) / before.weights.sum()
    was, now = (float(metric.finish(np.array(each.mean))) for each in (before, after))
    found = (
        f"on {text.count(len(fold.held_out), 'row')} that neither had seen, the new model's {metric.title} is "
        f"{text.score(now, max(now, was))} and the old one's {text.score(was, max(now, was))}"
    )
    if lead < -error:
        raise NotBetter(f"Kept {path}: {found}. {_ANYWAY}")
    note(f"Replacing {path}: {found}{', which is the same within noise' if lead < error else ''}.")
    return {"metric": str(metric), "old": was, "new": now, "rows": len(fold.held_out), "users": int(judged.sum())}
