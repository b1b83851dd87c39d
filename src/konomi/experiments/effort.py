"""How much work a log deserves. This follows its shape and never a clock, so results repeat on any machine."""

import math
from dataclasses import dataclass

from konomi.errors import KonomiError
from konomi.models import Model, Search, Training

MOST_TRIALS = 24


def allowance(train: Training) -> float:
    """The work, as `Model.work` counts it, that tuning one model may take."""
    return 4e9 * (max(train.n_rows, 30_000) / 1e5) ** 0.7


def trial_work(model: Model, train: Training, judged: int) -> float:
    return model.work(train) + 15e6 + judged * (15_000 + 8 * train.n_items)


def affordable(model: Model, ranges: dict[str, Search], train: Training) -> dict[str, Search]:
    """The ranges, narrowed towards the defaults until their dearest corner leaves room for several trials."""
    ranges = dict(ranges)
    sizes = [key for key in ("factors", "epochs") if key in ranges]
    while model.with_settings(**{key: int(ranges[key].high) for key in sizes}).work(train) > allowance(train) / 3:
        spare = [key for key in sizes if ranges[key].high > getattr(model, key)]
        if not spare:
            break
        for key in spare:
            ranges[key] = Search(ranges[key].low, max(int(ranges[key].high * 0.8), getattr(model, key)))
    return ranges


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
