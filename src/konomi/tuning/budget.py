"""How much tuning a log deserves. This follows its shape and never a clock, so results repeat on any machine."""

import math
from dataclasses import dataclass, replace

from konomi.errors import KonomiError
from konomi.models import Model, Search, Training
from konomi.models.scorers.index import is_wide
from konomi.tuning.validation import Validation

MOST_TRIALS = 24
BATCH = 4
_INDEXED = 25_000  # a list from a wide catalogue takes about as long as scoring this many items


@dataclass(frozen=True)
class Effort:
    """What the user asked for: trials per model (None follows the log), and a cap in seconds on all tuning."""

    trials: int | None = None
    budget: float | None = None
    share: float = 1.0  # of the usual allowance, where a model is tuned several times over

    def __post_init__(self) -> None:
        if self.trials is not None and (not isinstance(self.trials, int) or not 0 <= self.trials <= 100_000):
            raise KonomiError(f"trials must be a whole number from 0 to 100,000; got {self.trials!r}.")
        if self.budget is not None and not (isinstance(self.budget, int | float) and 0 < self.budget < math.inf):
            raise KonomiError(f"budget must be a number of seconds above 0; got {self.budget!r}.")


@dataclass(frozen=True)
class Budget:
    """What tuning one model may search and spend."""

    ranges: dict[str, Search]
    trials: int
    work: float  # as `Model.work` counts it
    train: Training
    queries: int  # that each trial is judged on

    @classmethod
    def of(cls, model: Model, train: Training, validation: Validation, effort: Effort) -> "Budget":
        for_ratings = validation.metric.is_error
        ranges, work = {} if effort.trials == 0 else model.search(train, for_ratings), math.inf
        if effort.trials is None:
            ranges, work = _affordable(model, ranges, train), allowance(train) * effort.share
            if model.estimates(train) and not for_ratings and "input" not in ranges:
                work /= 3  # however it is tuned, a rating model seldom ranks well
        return cls(ranges, min(effort.trials or MOST_TRIALS, _variety(ranges, effort)), work, train, validation.sampled)

    def next_batch(self, tried: list[Model], start: Model) -> int:
        """How many trials to run next; 0 when the budget is spent."""
        left = self.work - sum(map(self._trial_work, tried))
        if tried and left <= 0:
            return 0
        if not tried and self._trial_work(start) > self.work:
            return 1
        return min(self.trials - len(tried), max(2, int(min(left / self._trial_work(start), BATCH))))

    def _trial_work(self, model: Model) -> float:
        scored = _INDEXED if is_wide(self.train.n_items) else self.train.n_items
        return model.work(self.train) + 15e6 + self.queries * (15_000 + 8 * scored)


def allowance(train: Training) -> float:
    """The work, as `Model.work` counts it, that tuning one model may take."""
    return 4e9 * (max(train.n_rows, 30_000) / 1e5) ** 0.7


def _affordable(model: Model, ranges: dict[str, Search], train: Training) -> dict[str, Search]:
    """The ranges, narrowed towards the defaults until their dearest corner leaves room for several trials."""
    ranges = dict(ranges)
    costly = [key for key, each in ranges.items() if each.costly]
    while model.with_settings(**{key: int(ranges[key].high) for key in costly}).work(train) > allowance(train) / 3:
        spare = [key for key in costly if ranges[key].high > getattr(model, key)]
        if not spare:
            break
        for key in spare:
            ranges[key] = replace(ranges[key], high=max(int(ranges[key].high * 0.8), getattr(model, key)))
    return ranges


def _variety(ranges: dict[str, Search], effort: Effort) -> int:
    """The trials beyond which a space this small has little left to show."""
    if all(each.choices for each in ranges.values()):
        return 1 + math.prod(len(each.choices) for each in ranges.values()) if ranges else 1
    return effort.trials or 8 * len(ranges)
