"""Scores for the items that the user already has."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from konomi.data.times import DAY, STEP
from konomi.kernels import purchases
from konomi.kernels.csr import Csr
from konomi.kernels.purchases import Purchases
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Shape

# `Rhythms.timing` has a column at each of these values of log2(time since the last purchase / period).
LATENESS = np.arange(-4, 4.1, 0.5)
TIMES_BOUGHT = 3  # and a row for an item bought once, twice, and more often
_USER_REPEATS = 3  # a user's habits start from this many repeats at their items' usual rates and periods


@dataclass(frozen=True, eq=False)
class RepeatScores(Scorer, tag="Habits"):
    """The user's own damped counts, halved for each `half_life` days before their latest row."""

    half_life: float

    @property
    def dense(self) -> bool:
        return False

    def score(self, block: Queries) -> Csr:
        matrix = block.matrix
        if block.times is None or not len(block.times):
            return matrix.holding(np.log2(1 + matrix.data))
        filled = matrix.lengths > 0
        latest = np.repeat(np.maximum.reduceat(block.times, matrix.indptr[:-1][filled]), matrix.lengths[filled])
        return matrix.holding(np.log2(1 + matrix.data) * np.exp2((block.times - latest) / (self.half_life * DAY)))

    def due(self, block: Queries) -> np.ndarray:
        """int64 per entry of `block.matrix`: when it is likely to be wanted again.

        Without a clock this is only an order. Here, what was taken most comes first.
        """
        return (STEP / (1 + block.matrix.data)).astype(np.int64)

    def contributions(self, one: Queries, items: np.ndarray) -> np.ndarray:
        return (items[:, None] == one.matrix.indices) * self.score(one).data


class Habit(NamedTuple):
    """Per entry of a block's matrix. Durations are in days or in baskets."""

    bought: Purchases
    usual: np.ndarray  # its chance per basket, from the item's rate and how much this user repeats
    period: np.ndarray  # the usual gap between this user's purchases of it

    def log_odds(self, patience: float) -> np.ndarray:
        """Per basket, going by the user's own record with the item and `patience` baskets at the usual chance."""
        chance = (self.bought.repeats + patience * self.usual) / (self.bought.chances + patience)
        return np.log(chance / (1 - chance.clip(max=0.999)))

    def timing_at(self, waited: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`waited` after the user's latest basket: the row of `timing`, the column before, and the next one's share."""
        lateness = np.log2(np.maximum((self.bought.last + waited) / self.period, 1e-9))
        place = np.interp(lateness, LATENESS, np.arange(len(LATENESS)))
        column = np.minimum(place.astype(np.intp), len(LATENESS) - 2)
        return np.minimum(self.bought.gaps, TIMES_BOUGHT - 1).astype(np.intp), column, place - column


@dataclass(frozen=True, eq=False)
class Rhythms(RepeatScores, tag="Rhythms"):
    """score = the chance that the item is in a basket of this user now: its usual log odds, plus `timing`."""

    rates: Annotated[np.ndarray, Shape("items")]  # the share of a buyer's later baskets that hold it again
    periods: Annotated[np.ndarray, Shape("items")]  # the mean gap between purchases
    timing: Annotated[np.ndarray, Shape(f"{TIMES_BOUGHT} {len(LATENESS)}")]
    patience: float
    in_days: bool  # or else gaps are counted in baskets
    start: float  # when the log starts and ends, which may be before 1970
    end: float
    weighted: bool  # a purchase counts by the weight of its events

    def __post_init__(self) -> None:
        if min(self.half_life, self.patience, self.periods.min(initial=1)) <= 0:
            raise ValueError("a duration is not above 0")

    def score(self, block: Queries) -> Csr:
        matrix, habit = block.matrix, self.habit(block)
        row, column, share = habit.timing_at(self.waited(block, block.now(int(self.end))))
        timing = (1 - share) * self.timing[row, column] + share * self.timing[row, column + 1]
        scores = 1 / (1 + np.exp(-habit.log_odds(self.patience) - timing))
        if self.weighted:
            scores *= np.log2(1 + matrix.data / (habit.bought.gaps + 1))
        return matrix.holding(scores)

    def due(self, block: Queries) -> np.ndarray:
        """The latest purchase plus the period. Where that is in baskets, they are taken to come one step apart."""
        habit = self.habit(block)
        ahead = (habit.period - habit.bought.last).astype(np.float64) * (DAY if self.in_days else STEP)
        return self._latest(block)[block.matrix.rows] + ahead.astype(np.int64)

    def habit(self, block: Queries) -> Habit:
        matrix, bought = block.matrix, self.purchases(block)
        rates, periods, rows = self.rates[matrix.indices], self.periods[matrix.indices], matrix.rows

        def against_usual(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
            return ((matrix.row_sums(seen) + _USER_REPEATS) / (matrix.row_sums(expected) + _USER_REPEATS))[rows]

        usual = np.minimum(rates * against_usual(bought.repeats, rates * bought.chances), 1)
        span = bought.first - bought.last
        period = (span + periods * against_usual(span / periods, bought.gaps)) / (bought.gaps + 1)
        return Habit(bought, usual, period)

    def purchases(self, block: Queries) -> Purchases:
        """Ages count back from each user's latest basket."""
        events = block.events
        starts = np.flatnonzero(events.basket_starts)
        baskets = Csr(np.append(starts, len(events.items)).astype(np.int32), events.items, events.values, 0)
        counts = np.diff(np.searchsorted(starts, events.indptr))
        owners, latest = np.repeat(np.arange(len(block)), counts), np.repeat(np.cumsum(counts) - 1, counts)
        times = np.zeros(len(starts)) if events.times is None else np.maximum(events.times[starts], int(self.start))
        days = ((times[latest] - times) / DAY).astype(np.float32)
        ages = days if self.in_days else latest - np.arange(len(starts))
        return purchases.tally(block.matrix, baskets, owners, ages, np.exp2(-days / np.float32(self.half_life)))

    def waited(self, block: Queries, now: np.ndarray) -> np.ndarray:
        """Per entry: the days from its user's latest basket until `now`, or else one basket."""
        waits = (now - self._latest(block)) / DAY if self.in_days else np.ones(len(block))
        return waits[block.matrix.rows]

    def _latest(self, block: Queries) -> np.ndarray:
        return block.now(int(self.end if block.times is None else self.start))
