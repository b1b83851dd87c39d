"""Reorders."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np

from konomi.data import extremes
from konomi.data.events import Events
from konomi.data.times import DAY
from konomi.models.base import Cost, Model, Search, setting
from konomi.models.queries import Queries
from konomi.models.scorers.repeats import LATENESS, TIMES_BOUGHT, Habit, RepeatScores, Rhythms
from konomi.models.training import Context, Training

_ITEM_REPEATS = 3  # an item's rate and period start from this many repeats at the pooled values
_PATIENCES = (2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_TRIAL_BASKETS = 3  # each user's last few are predicted from those before them
_CELLS = TIMES_BOUGHT * len(LATENESS)
_TRIAL_EVENTS = 150_000  # enough for that many numbers
_LONGEST_TRIED = _TRIAL_EVENTS // 20  # a longer history would be most of the sample
_SMOOTHNESS = 5  # the penalty on the squared difference between neighbours among them
_LOG_ODDS = np.arange(-12, 7, 0.125)  # the trials are counted in these bins, so that fitting costs next to nothing


class BuyAgain(Model):
    """The user's own items, those most likely to be due first. It needs --repeats.

    An item's chance per basket is (repeats + m p) / (baskets since it was first bought + m), both faded by
    `half_life`, where p is the item's rate of repeats times the user's. Its period is the user's mean gap between
    purchases, shrunk towards the item's times the user's pace. A curve over time since the last purchase / period
    is added to the chance's log odds. The curve and m are learned by predicting users' last baskets (after Bhagat et
    al. 2018). Without a clock, time is counted in baskets; without any order, items go by their counts.
    """

    name: ClassVar[str] = "buy-again"
    kinds: ClassVar[tuple[str, ...]] = ("events",)
    cost: ClassVar[Cost] = "trivial"

    half_life: Annotated[float | None, Search(0.02, 3, needs="times", per_span=True)] = setting(
        None, "In days. By default a quarter of the log's span.", gt=0
    )

    def unsuited(self, train: Training) -> str | None:
        reason = None if train.repeats else "only recommends what the user already has; add --repeats"
        return super().unsuited(train) or reason

    def work(self, train: Training) -> float:
        return 60 * len(train.events.items) + 800 * min(train.n_rows, _TRIAL_EVENTS)

    def memory(self, train: Training) -> int:
        tried = min(int(train.events.lengths[train.events.lengths <= _LONGEST_TRIED].sum()), _TRIAL_EVENTS)
        return 30 * (train.n_rows + len(train.events.items)) + 150 * tried + 100 * train.n_items

    def fit(self, train: Training, context: Context) -> RepeatScores:
        return rhythms(train, self.half_life)


def rhythms(train: Training, half_life: float | None = None) -> RepeatScores:
    """What `buy-again` learns, in linear time and from any log. Its `due` says when each of a user's items is due."""
    half_life = (half_life or train.days / 4 or 1.0) * train.day / DAY
    if not train.ordered:
        return RepeatScores(half_life)
    events = train.events
    assert events.times is not None
    # `train.period` goes by each pair's latest time, so where people reorder it starts late.
    ends = events.times[np.concatenate([events.indptr[:-1], events.indptr[1:] - 1])]
    start, end = extremes.usual_times(np.tile(np.arange(train.n_users), 2), ends)[0], train.period[1]
    events = events._replace(times=np.minimum(events.times, end))
    ones, flat = np.ones(train.n_items, np.float32), np.zeros((TIMES_BOUGHT, len(LATENESS)), np.float32)
    in_days = train.clock and train.timeline
    blank = Rhythms(half_life, ones, ones, flat, _PATIENCES[0], in_days, float(start), float(end), train.weighted)
    totals = _totals(blank, replace(train.queries, fetch_events=lambda: events))
    return _timed(_with_items(blank, totals, train.counts), totals, train, events)


def _totals(scorer: Rhythms, block: Queries) -> np.ndarray:
    """4 x items: the repeats and the chances for them, the time between purchases and the number of such gaps."""
    bought, matrix = scorer.purchases(block), block.matrix
    again = np.flatnonzero(bought.gaps)
    repeats, span, gaps = (
        np.bincount(matrix.indices[again], each, matrix.width)
        for each in (bought.repeats[again], bought.first[again] - bought.last[again], bought.gaps[again])
    )
    return np.stack([repeats, matrix.column_sums(bought.chances), span, gaps])


def _with_items(scorer: Rhythms, totals: np.ndarray, counts: np.ndarray) -> Rhythms:
    """Each item's rate, shrunk towards that of items about as popular, and its period, shrunk towards the log's."""
    repeats, chances, span, gaps = totals.clip(0)
    overall, band = (repeats.sum() + 1) / (chances.sum() + 2), np.log2(counts + 1).astype(np.intp)
    pooled = ((np.bincount(band, repeats) + _ITEM_REPEATS) / (np.bincount(band, chances) + _ITEM_REPEATS / overall))[
        band
    ]
    rates = (repeats + _ITEM_REPEATS) / (chances + _ITEM_REPEATS / pooled)
    periods = (span + _ITEM_REPEATS * (span.sum() + 1) / (gaps.sum() + 1)) / (gaps + _ITEM_REPEATS)
    return replace(scorer, rates=rates.astype(np.float32), periods=periods.astype(np.float32))


def _timed(scorer: Rhythms, totals: np.ndarray, train: Training, events: Events) -> Rhythms:
    """With the patience and the timing that best tell what some users' last baskets held."""
    users = np.flatnonzero(events.lengths <= _LONGEST_TRIED)[:: len(events.items) // _TRIAL_EVENTS + 1]
    events, nobody = events.take(users), train.queries.take(np.full(len(users), -1))

    def queries(events: Events) -> Queries:
        return nobody.plus(events, add=True)

    others, back = totals - _totals(scorer, queries(events)), events.baskets_back
    counts = np.zeros((len(_PATIENCES), 2, _CELLS, len(_LOG_ODDS)))
    for held in range(_TRIAL_BASKETS):
        before, basket = queries(events.where(back > held)), queries(events.where(back == held))
        # Rates that had seen the basket would seem to foretell it.
        earlier = _with_items(scorer, others + _totals(scorer, before), train.counts)
        waited = scorer.waited(before, basket.now(int(scorer.start)))
        habit, bought = earlier.habit(before), basket.matrix.find(before.matrix.rows, before.matrix.indices) >= 0
        counts += _binned(habit, waited, bought)
    fits = [_timing(*each) for each in counts]
    best = int(np.argmax([likelihood for _, likelihood in fits]))
    return replace(scorer, patience=_PATIENCES[best], timing=fits[best][0])


def _binned(habit: Habit, waited: np.ndarray, bought: np.ndarray) -> np.ndarray:
    """patiences x 2 x cells of `timing` x `_LOG_ODDS`: the chances to buy again, and those that were taken."""
    row, column, share = habit.timing_at(waited)
    cells, size = row * len(LATENESS) + column, _CELLS * len(_LOG_ODDS)
    tables = []
    for patience in _PATIENCES:
        bins = np.rint((habit.log_odds(patience) - _LOG_ODDS[0]) / (_LOG_ODDS[1] - _LOG_ODDS[0]))
        at = cells * len(_LOG_ODDS) + bins.clip(0, len(_LOG_ODDS) - 1).astype(np.intp)
        for places, onwards in ((at, share), (at[bought], share[bought])):
            tables.append(np.bincount(places, 1 - onwards, size) + np.bincount(places + len(_LOG_ODDS), onwards, size))
    return np.reshape(tables, (len(_PATIENCES), 2, _CELLS, len(_LOG_ODDS)))


def _timing(chances: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, float]:
    """The smooth curves that logistic regression adds to the log odds, and the log likelihood with them."""
    differences = np.kron(np.eye(TIMES_BOUGHT), np.diff(np.eye(len(LATENESS)), axis=0))
    penalty, timing = _SMOOTHNESS * differences.T @ differences + 0.01 * np.eye(_CELLS), np.zeros(_CELLS)
    for _ in range(12):  # Newton's method, in short steps so that it cannot overshoot
        chance = 1 / (1 + np.exp(-_LOG_ODDS - timing[:, None]))
        slope = (taken - chances * chance).sum(axis=1) - penalty @ timing
        curvature = np.diag((chances * chance * (1 - chance)).sum(axis=1)) + penalty
        timing += np.linalg.solve(curvature, slope).clip(-1, 1)
    log_odds = _LOG_ODDS + timing[:, None]
    likelihood = (taken * log_odds - chances * np.logaddexp(0, log_odds)).sum()
    return timing.reshape(TIMES_BOUGHT, -1).astype(np.float32), float(likelihood)
