"""Which models take part."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from konomi import models
from konomi.errors import KonomiError, unknown
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.models import REGISTRY, Model, Training
from konomi.models.blend import Blend
from konomi.tuning.budget import allowance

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


class Candidate(NamedTuple):
    """A row of the comparison. `blend` and `auto` have no model until the others are tuned."""

    label: str
    model: Model | None
    tune: bool

    @classmethod
    def of(cls, given: Any) -> "Candidate":
        """From a spec, a model or a model class. A bare name or a class is tuned; anything else is taken as it is."""
        given = getattr(given, "model", given) if isinstance(given, str) else given  # `result.best` holds its model
        if isinstance(given, Model):
            return cls(given.spec, given, False)
        if given is Blend:
            return cls("blend", None, True)
        if isinstance(given, type) and issubclass(given, Model):
            return cls(given.name, given(), True)
        if not isinstance(given, str):
            raise KonomiError(f"A model is a spec such as 'ease:l2=300', or a konomi.models.Model; got {given!r}.")
        name, _, settings = (part.strip() for part in given.partition(":"))
        name = name.lower()
        if name in ("auto", "blend") and not settings:
            return cls(name, None, True)
        if name == "auto":
            raise KonomiError("auto takes no settings. Shape it with --metric, --split, --trials and --budget.")
        if name not in REGISTRY:
            raise unknown("model", name, [*REGISTRY, "auto"])
        return cls(given.strip() if settings else name, models.parse(given), not settings)

    @property
    def tunable(self) -> bool:
        return self.tune and self.model is not None and bool(self.model.searched())


def baseline(metric: Metric, question: Split) -> str:
    """What a model has to beat. `popular` estimates no ratings, and knows nothing of new items."""
    if metric.is_error:
        return "bias"
    return "random" if question.kind == "new-items" else "popular"


def with_baselines(candidates: Iterable[Candidate], metric: Metric, question: Split) -> list[Candidate]:
    """The candidates after the baselines, with each label once."""
    baselines = ["popular"] if question.kind != "new-items" else []
    chosen: dict[str, Candidate] = {}
    for each in [*map(Candidate.of, [*baselines, baseline(metric, question)]), *candidates]:
        if type(chosen.setdefault(each.label, each).model) is not type(each.model):
            raise KonomiError(f"Two different models are named {each.label}. Give your class a name of its own.")
    return list(chosen.values())


def suited(train: Training, metric: Metric, question: Split) -> list[Candidate]:
    """The models that suit this log and this question, and whose fit the log's size can pay for."""
    usual = [REGISTRY[name]() for name in (_FOR_RATINGS if metric.is_error else _FOR_RANKING)]
    usual = [model.initial_settings(train, metric.is_error) for model in usual if not model.unsuited(train)]
    if question.kind == "new-items" and not metric.is_error:
        usual = [model for model in usual if model.described(train).any()]
    return [Candidate(model.name, model, True) for model in usual if model.work(train) < 6 * allowance(train)]
