"""Which models take part."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from konomi import models
from konomi.errors import KonomiError, unknown
from konomi.evaluation.metrics import Metric
from konomi.experiments.effort import allowance
from konomi.models import REGISTRY, Model, Training

_FOR_RANKING = (
    "popular",
    "trending",
    "buy-again",
    "item-knn",
    "user-knn",
    "rp3beta",
    "next-item",
    "content",
    "ials",
    "ease",
    "mf",
)
_FOR_RATINGS = ("popular", "bias", "top-rated", "item-knn", "user-knn", "mf", "bayes-fm")


class Entry(NamedTuple):
    """A row of the comparison. `blend` and `auto` have no model until the others are tuned."""

    label: str
    model: Model | None
    bare: bool  # to be tuned


class Pick(str):
    """A comparison's winner as a spec. It remembers how it was measured, so that `train` ships the same thing."""

    model: Model
    liked: float | None
    repeats: bool

    @classmethod
    def of(cls, model: Model, liked: float | None, repeats: bool) -> "Pick":
        pick = cls(model.spec)
        pick.model, pick.liked, pick.repeats = model, liked, repeats
        return pick

    @property
    def ours(self) -> bool:
        """Whether the text alone would do, as it would not for a model of the user's own."""
        return all(REGISTRY.get(each.name) is type(each) for each in (self.model, *getattr(self.model, "members", ())))


def entry(given: Any) -> Entry:
    """From a spec, a model or a model class. A bare name or a class is tuned; anything else is taken as it is."""
    given = given.model if isinstance(given, Pick) else given
    if isinstance(given, Model):
        return Entry(given.spec, given, False)
    if isinstance(given, type) and issubclass(given, Model):
        return Entry(given.name, given(), True)
    if not isinstance(given, str):
        raise KonomiError(f"A model is a spec such as 'ease:l2=300', or a konomi.models.Model; got {given!r}.")
    spec = given.strip()
    if spec.lower() in ("auto", "blend"):
        return Entry(spec.lower(), None, True)
    if (name := spec.partition(":")[0].strip().lower()) not in REGISTRY:
        if name == "auto":
            raise KonomiError("auto takes no settings. Shape it with --metric, --split, --trials and --budget.")
        raise unknown("model", name, [*REGISTRY, "auto"])
    model = models.parse(spec)
    return Entry(spec, model, False) if model.model_fields_set else Entry(name, model, True)


def baseline(metric: Metric) -> str:
    """`popular` estimates no ratings, so errors are measured against `bias`."""
    return "bias" if metric.is_error else "popular"


def named(given: Iterable[Any], metric: Metric) -> list[Entry]:
    """The user's choice after the baselines, with each label once."""
    chosen: dict[str, Entry] = {}
    for each in map(entry, ["popular", baseline(metric), *given]):
        if type(chosen.setdefault(each.label, each).model) is not type(each.model):
            raise KonomiError(f"Two different models are named {each.label}. Give your class a name of its own.")
    return list(chosen.values())


def suited(train: Training, metric: Metric) -> list[Entry]:
    """The models that suit this log, and whose fit its size can pay for."""
    usual = [REGISTRY[name]() for name in (_FOR_RATINGS if metric.is_error else _FOR_RANKING)]
    aimed = [model.initial_settings(train, metric.is_error) for model in usual if not model.unsuited(train)]
    return [Entry(model.name, model, True) for model in aimed if model.work(train) < 6 * allowance(train)]
