"""Which models take part."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from konomi import models
from konomi.errors import KonomiError, unknown
from konomi.evaluation.metrics import Metric
from konomi.evaluation.splits import Split
from konomi.models import REGISTRY, Model, Training
from konomi.models.blend import Blend
from konomi.models.sasrec import SASRec
from konomi.tuning.budget import allowance

_FOR_RANKING = (
    "popular",
    "trending",
    "buy-again",
    "tifu-knn",
    "item-knn",
    "user-knn",
    "rp3beta",
    "graph",
    "next-item",
    "session-knn",
    "content",
    "text",
    "ials",
    "ease",
    "mf",
)
_ONLY_FOR: dict[str, Callable[[Training, Split], bool]] = {
    "tifu-knn": lambda train, question: train.repeats and question.kind == "last-basket",
    "session-knn": lambda train, question: question.in_order and question.kind != "last-basket",
    "content": lambda train, question: train.item_features is not None or question.kind == "new-items",
    "text": lambda train, question: question.kind == "new-items",
    "graph": lambda train, question: train.n_items > _WIDE,
    "rp3beta": lambda train, question: train.n_items <= _WIDE or not question.in_order,
}
_WIDE = 5000  # items, from which `graph` is worth having beside `ease`
_SCOUTS = dict.fromkeys(["ease", "ials"], ("item-knn", "graph", "rp3beta"))  # on a wide catalogue, where they are dear
_TRANSFORMER_EVENTS = 50_000  # with fewer, it trails the counts of what follows what
_FOR_RATINGS = ("popular", "bias", "top-rated", "item-knn", "user-knn", "mf", "bayes-fm")


class Candidate(NamedTuple):
    """A row of the comparison. `blend` and `auto` have no model until the others are tuned."""

    label: str
    model: Model | None
    tune: bool
    members: tuple[Model, ...] = ()  # of a blend that is to be learned, where they were given
    scouts: tuple[str, ...] = ()  # cheap models of its kind. It runs after them, and only if one of them did well.

    @classmethod
    def of(cls, given: Any) -> "Candidate":
        """From a spec, a model or a model class. A bare name or a class is tuned; anything else is taken as it is."""
        given = getattr(given, "model", given) if isinstance(given, str) else given  # `result.best` holds its model
        if isinstance(given, Model):
            return cls._as_given(given.spec, given)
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
        return cls._as_given(given.strip(), models.parse(given)) if settings else cls(name, models.parse(name), True)

    @classmethod
    def _as_given(cls, label: str, model: Model) -> "Candidate":
        if isinstance(model, Blend) and not model.learned:
            return cls(label, None, True, model.members)
        return cls(label, model, False)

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
    names = _FOR_RATINGS if metric.is_error else _FOR_RANKING
    usual = [REGISTRY[name]() for name in names if name not in _ONLY_FOR or _ONLY_FOR[name](train, question)]
    usual = [model.initial_settings(train, metric.is_error) for model in usual if not model.unsuited(train)]
    if question.kind == "new-items" and not metric.is_error:
        usual = [model for model in usual if model.described(train).any()]
    scouts = _SCOUTS if train.n_items > _WIDE and not metric.is_error else {}
    affordable = [model for model in usual if model.work(train) < 6 * allowance(train)]
    found = [Candidate(model.name, model, True, scouts=scouts.get(model.name, ())) for model in affordable]
    next_in_line = question.replay or question.kind in ("leave-one-out", "last")
    if next_in_line and not metric.is_error and train.ordered and train.n_rows >= _TRANSFORMER_EVENTS:
        # With a fixed number of passes, no rows are held out to stop by, and the validation fit serves the blend too.
        transformer = SASRec(side=train.item_features is not None)
        transformer = transformer.with_settings(epochs=max(3 * transformer.most_epochs(train) // 4, 3))
        found.append(Candidate(transformer.name, transformer, False, scouts=("next-item",)))
    return found
