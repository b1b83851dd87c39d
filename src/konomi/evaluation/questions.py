"""What to ask of a log: the split that `auto` stands for, whether repeats count, and the validation for a test."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from konomi.data import extremes
from konomi.data.events import repeated
from konomi.data.interactions import Interactions
from konomi.errors import KonomiError
from konomi.evaluation.metrics import FEWEST_USERS
from konomi.evaluation.splits import NO_ORDER, Split
from konomi.recommender.prepare import events

_TIME, _LAST, _RANDOM = Split("time", 0.1), Split("last", 0.2, 10), Split("random", 0.2)
_NEXT_ITEM, _NEXT_BASKET, _NEW_ITEMS = Split("leave-one-out"), Split("last-basket"), Split("new-items", 0.2)
_ENOUGH_FOR_TIME = 500
_FEW_RETURN = 0.1  # of the users tested under a time cut: below this, "users" are visits
_OFTEN_REPEATS = 0.1  # the public grocery and click logs have 0.13 and up, logs of reviews none
_SAMPLE_ROWS = 300_000


def automatic(log: Interactions, liked: float, seed: int, replay: bool) -> tuple[Split, str]:
    """The split that suits this log, and why."""
    if not ordered(log):
        return _RANDOM, "the log has no times" if log.times is None else "the rows have the same time"
    if replay:
        return replace(_TIME if log.timeline else _LAST, replay=True), "--replay was asked for"
    if log.kind == "events" and (size := _basket_size(_sample(log))):
        return _NEXT_BASKET, f"the log holds baskets, of {size:.1f} rows on average"
    if not log.timeline:
        return _NEXT_ITEM, "the log puts each user's rows in order, and does not say when they happened"

    held = _TIME.held(log, seed)
    tested = np.bincount(log.users[held & (log.values >= np.float32(liked))], minlength=len(log.user_ids))
    known = np.bincount(log.users[~held], minlength=len(log.user_ids)) > 0
    n_tested, returning = np.count_nonzero(tested), np.count_nonzero(tested[known])
    why = f"{returning:,} of the {n_tested:,} users tested under {_TIME} have history"
    if returning >= _ENOUGH_FOR_TIME and 2 * returning >= n_tested:
        return _TIME, why
    if log.kind == "events" and returning < _FEW_RETURN * n_tested and np.count_nonzero(tested > 1) >= FEWEST_USERS:
        return replace(_TIME, replay=True), f"the log holds anonymous sessions: only {why}"
    why = f"only {why}, and that split needs {_ENOUGH_FOR_TIME if returning < _ENOUGH_FOR_TIME else 'half'}"
    if not _LAST.held(log, seed).any():
        return _RANDOM, f"{why}, and no history is long enough for {_LAST}"
    return _LAST, why


def resembling(train: Interactions, test: Interactions, replay: bool) -> Split:
    """The question that given test rows ask. Both logs have the same ids.

    It reads who the test rows belong to, when they happened, and whether training has any of their items.
    """
    if train.times is None or test.times is None or not ordered(train):
        return _NEW_ITEMS if _all_new(train, test) else _RANDOM
    known = np.bincount(train.users, minlength=len(train.user_ids))[test.users] > 0
    visits = train.kind == "events" and known.mean() < _FEW_RETURN and len(np.unique(test.users)) < len(test)
    if replay or visits:
        return replace(_TIME if train.timeline else _LAST, replay=True)
    if _all_new(train, test):
        return _NEW_ITEMS
    last = np.full(len(train.user_ids), train.times.min())
    np.maximum.at(last, train.users, train.times)
    if (test.times >= last[test.users]).mean() <= 0.95:
        return _RANDOM
    if train.timeline and np.quantile(test.times, 0.01) >= np.quantile(train.times, 0.99):
        return _TIME
    theirs = events(test)
    if (theirs.lengths[theirs.lengths > 0] == 1).mean() > 0.95:
        # Leave-one-out counts a low rating as a hit, which only someone who names it can be taken to mean.
        return _NEXT_ITEM if train.kind == "events" else Split("last", count=1)
    return _NEXT_BASKET if train.kind == "events" and (theirs.baskets_back == 0).mean() > 0.95 else _LAST


def ordered(log: Interactions) -> bool:
    """Whether the times put the rows in any order, a few strays apart."""
    if log.times is None:
        return False
    first, last = extremes.usual_times(log.users, log.times)
    return first < last


def check_replay(log: Interactions) -> None:
    if not ordered(log):
        raise KonomiError(f"--replay {NO_ORDER}.")
    if np.bincount(log.users).max() == 1:
        raise KonomiError("No user has two events, so there is nothing to replay. Check the user or session column.")


def validations(question: Split) -> Iterator[Split]:
    """Splits to cut from the training rows: the same question, then others in case that holds too few users."""
    if question.kind == "time":
        yield Split("time", question.share or 0.1, replay=question.replay)
    elif question.kind == "last":
        yield replace(question, share=question.share or 0.5)
    elif question.kind not in ("random", "folds"):
        yield question
    if question.in_order:
        yield replace(_LAST, replay=question.replay)
    if question.kind != "new-items":
        yield _RANDOM


def repeated_share(log: Interactions) -> float:
    """Of the events that have any before them, the share whose user had that item already."""
    if log.kind != "events" or log.times is None:
        return 0.0
    log = _sample(log)
    assert log.times is not None
    # A view that leads to a purchase is no repeat, so each of a user's types of event is a history of its own.
    n_types = max(len(log.event_weights), 1)
    owners = log.users if log.event_types is None else log.users.astype(np.int64) * n_types + log.event_types
    distinct, histories = np.unique(owners, return_inverse=True)
    again = repeated(histories, log.items, log.times, (len(distinct), len(log.item_ids)))
    later = repeated(histories, np.zeros_like(log.items), log.times, (len(distinct), 1))
    if not later.any():
        return 0.0
    sizes = np.bincount(histories)
    weights = np.minimum(sizes, np.quantile(sizes[sizes > 1], 0.95)) / sizes  # so that the busiest few do not decide
    return float(np.average(again[later], weights=weights[histories[later]]))


def usual_repeats(log: Interactions) -> tuple[bool, str | None]:
    """Whether lists for this log should hold what a user already has, and if so a sentence that says it."""
    if (share := repeated_share(log)) < _OFTEN_REPEATS:
        return False, None
    return True, (
        f"{share:.0%} of later events are of an item that the user had before, so lists may hold such items "
        "(--no-repeats leaves them out)."
    )


def _basket_size(log: Interactions) -> float | None:
    """The mean size of a basket, if most rows share their time with another and enough users have several baskets."""
    timed = events(replace(log, sessions=None))
    sizes = np.diff(np.append(np.flatnonzero(timed.basket_starts), len(log)))
    baskets = np.bincount(timed.rows[events(log).basket_starts])
    returning = np.count_nonzero(baskets > 1)
    enough = returning >= FEWEST_USERS and returning >= _FEW_RETURN * np.count_nonzero(baskets)
    return len(log) / baskets.sum() if enough and 2 * sizes[sizes > 1].sum() > len(log) else None


def _all_new(train: Interactions, test: Interactions) -> bool:
    return not np.bincount(train.items, minlength=len(train.item_ids))[test.items].any()


def _sample(log: Interactions) -> Interactions:
    """The whole histories of enough users to tell what kind of log this is."""
    if len(log) <= _SAMPLE_ROWS:
        return log
    chosen = np.zeros(len(log.user_ids), bool)
    chosen[:: len(log) // _SAMPLE_ROWS + 1] = True
    return log.take(np.flatnonzero(chosen[log.users])) if chosen[log.users].any() else log
