"""Whether a costly model is worth running, judged by how cheap models did."""

from functools import cache

from konomi import progress, text
from konomi.models import Training
from konomi.models.ials import IALS
from konomi.models.sasrec import SASRec
from konomi.models.torch import missing_pytorch
from konomi.tuning.budget import Effort
from konomi.tuning.lineup import Candidate
from konomi.tuning.search import Tuned

_NEAR = 0.72  # of the best score so far. A costly model seldom gains more on its scouts than would close that gap.
CHARTS = "popular", "trending", "random"
LARGE = 1_500_000  # rows, from which tuning a hopeless model wastes a noticeable time
_HOPELESS = 0.4  # of the best chart's score. Where a log is dense enough for a model at all, it is well above a chart.


def briefed(candidate: Candidate, done: dict[str, Tuned], train: Training, effort: Effort) -> Candidate | None:
    """The candidate, starting from the `recency` and `input` of its best scout; or None if it will not pay."""
    model = candidate.model
    assert model
    scouts = [done[label] for label in candidate.scouts if label in done and done[label].gain is not None]
    scout = max(scouts, key=lambda each: each.gain or 0, default=None)
    promising = scout is not None and (scout.gain or 0) >= _NEAR * max(each.gain or 0 for each in done.values())
    if isinstance(model, SASRec):
        wanted = promising and effort.trials != 0 and effort.budget is None
        return candidate if wanted and _announced(model, train) else None
    if scout is None or (isinstance(model, IALS) and (scout.gain or 0) < _best_chart(done)):
        return candidate  # factors can pool what is too sparse for any neighbours
    if not promising:
        _say_once(f"{model.name} is left out: it is slow on this many items, and {scout.model.name} trails by far.")
        return None
    ranges = model.search(train, for_ratings=False)
    found = {key: value for key in ("recency", "input") if key in ranges and (value := getattr(scout.model, key))}
    return candidate._replace(model=model.with_settings(**found))


def floor(done: dict[str, Tuned]) -> float:
    """The gain below which a model is hopeless."""
    return _HOPELESS * _best_chart(done)


def _best_chart(done: dict[str, Tuned]) -> float:
    return max((each.gain or 0 for each in done.values() if each.model.name in CHARTS), default=0)


def _announced(model: SASRec, train: Training) -> bool:
    """Say what the transformer will cost, or what it would take. Returns whether it can run."""
    if missing := missing_pytorch():
        _say_once(f"Order matters in this log, so {model.name} might add a few percent. It {missing}.")
        return False
    if model.unsuited(train):
        return False
    cost = text.duration(max(2 * model.work(train) / 1e9, 2))
    _say_once(f"Order matters in this log, so {model.name} takes part. Its two fits take about {cost} of one core.")
    return True


@cache
def _say_once(message: str) -> None:
    progress.note(message)
