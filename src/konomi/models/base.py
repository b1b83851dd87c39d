"""A model is its settings."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from konomi.errors import KonomiError, unknown
from konomi.models.scorers.base import Scorer
from konomi.models.training import Context, Input, Training

Cost = Literal["trivial", "light", "heavy"]
COSTS: tuple[Cost, ...] = ("trivial", "light", "heavy")
_INPUTS = {"ratings": ("ratings", "presence", "liked"), "events": ("presence", "counts", "liked")}


@dataclass(frozen=True)
class Search:
    """Where tuning looks: between `low` and `high`, on a log scale unless `low` is 0, or among `choices`."""

    low: float = 0
    high: float = 0
    choices: tuple[Any, ...] = ()
    needs: Literal["times", "attributes", "ratings"] | None = None
    per_span: bool = False  # the bounds are shares of the log's span, and the setting is in days
    start: Any = None  # where tuning starts, if not at the default
    early: bool = False  # it often matters most, so it is tried before the others
    costly: bool = False  # the work grows with it, so the range shrinks where a log cannot pay for its top
    off_at_high: bool = False  # the setting's None is the limit beyond `high`

    def on(self, train: Training) -> "Search | None":
        """This range for one log, or None where the setting makes no difference."""
        has = {
            "times": train.ordered,
            "attributes": bool(train.item_features or train.user_features),
            "ratings": train.kind == "ratings",
        }
        if self.needs and not has[self.needs]:
            return None
        if self.per_span:
            return replace(self, low=self.low * train.days, high=self.high * train.days, per_span=False)
        return self


def setting(default: Any, help: str, **bounds: Any) -> Any:
    """Declare a setting, with pydantic's bounds (`gt`, `ge`, `le`). Annotate it with a `Search` to have it tuned."""
    return Field(default, description=help, **bounds)


class Model(BaseModel):
    """Subclass this, declare the settings and write `fit`. The first line of the docstring is the model's summary."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]] = ("ratings", "events")
    cost: ClassVar[Cost] = "light"  # to train and to serve; the verdict offers a cheaper class where that is safe
    # Settings that `fit` only hands on to the scorer's fields of the same name, so that a change needs no new fit.
    scoring_settings: ClassVar[tuple[str, ...]] = ()

    min_item_count: int | None = setting(
        None,
        "Items with fewer training rows are not recommended. By default 1; for a model that ranks by estimated rating, "
        "2% of the users, but at most 100 and at most the count of the 100th most popular item.",
        ge=0,
    )

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "name" not in cls.__dict__:
            cls.name = cls.__name__.lower()

    def __init__(self, /, **settings: Any) -> None:
        for key in settings.keys() - type(self).model_fields.keys():
            raise unknown(f"{self.name} setting", key, type(self).model_fields)
        try:
            super().__init__(**settings)
        except ValidationError as error:
            problem = error.errors()[0]
            rule = problem["msg"].replace("Input should", "it should").removeprefix("Value error, ")
            given = f"{problem['loc'][0]}={problem['input']}" if problem["loc"] else "these settings"
            raise KonomiError(f"{self.name} cannot take {given}: {rule}.") from None

    @abstractmethod
    def fit(self, train: Training, context: Context) -> Scorer:
        """Learn from `train` and return what was learned."""

    def unsuited(self, train: Training) -> str | None:
        """Why this model cannot learn from this log, if it cannot."""
        if train.kind not in self.kinds:
            return f"needs {self.kinds[0]}, and this log holds {train.kind}"
        if getattr(self, "input", None) not in (None, *_INPUTS[train.kind]):
            return (
                f"cannot read input={self.reads(train)} from {train.kind}; use {' or '.join(_INPUTS[train.kind][:2])}"
            )
        return None

    def reads(self, train: Training) -> Input:
        """What the model takes from each row: its `input` setting, if it has one and that is set."""
        return getattr(self, "input", None) or ("ratings" if self.kinds == ("ratings",) else train.usual_input)

    def estimates(self, train: Training) -> bool:
        """Whether the scores are estimated ratings."""
        return self.reads(train) == "ratings"

    def described(self, train: Training) -> np.ndarray:
        """Per item: the model scores it from its attributes or text, so that it needs no training rows."""
        return np.zeros(train.n_items, bool)

    def floor(self, train: Training) -> int:
        """`min_item_count`, with its default worked out."""
        if self.min_item_count is not None:
            return self.min_item_count
        if not self.estimates(train):
            return 1
        hundredth = np.sort(train.counts[train.counts > 0])[-100:][0]
        return min(math.ceil(train.n_users / 50), 100, int(hundredth))

    def memory(self, train: Training) -> int:
        """The bytes that `fit` needs at its peak, beyond the training rows."""
        return 16 * train.n_rows + 8 * (train.n_users + train.n_items) * getattr(self, "factors", 1)

    def work(self, train: Training) -> float:
        """Roughly the nanoseconds of one core that a fit takes. Line-ups and trial counts follow this, not a clock."""
        return train.n_rows * {"trivial": 20, "light": 300, "heavy": 1000}[self.cost]

    @classmethod
    def searched(cls) -> dict[str, Search]:
        """The declared ranges."""
        fields = cls.model_fields.items()
        return {key: each for key, field in fields for each in field.metadata if isinstance(each, Search)}

    def search(self, train: Training, for_ratings: bool) -> dict[str, Search]:
        """The ranges to tune on this log, for estimating ratings or for ranking."""
        ranges = {key: found for key, declared in self.searched().items() if (found := declared.on(train))}
        if "input" in ranges:
            usable = _inputs_to_try(train, for_ratings)
            choices = [each for each in ranges["input"].choices if each in usable] or [self.reads(train)]
            ranges["input"] = replace(ranges["input"], choices=tuple(choices), early=True)
        return ranges

    def initial_settings(self, train: Training, for_ratings: bool) -> Self:
        """Where tuning starts: each range's `start`, and an `input` that it would consider for this purpose."""
        ranges = self.search(train, for_ratings)
        starts = {key: each.start for key, each in ranges.items() if each.start is not None}
        if "input" in ranges and self.reads(train) not in ranges["input"].choices:
            starts["input"] = ranges["input"].choices[0]
        return self.with_settings(**starts)

    def resolved(self, train: Training) -> Self:
        """With the defaults that follow the log worked out."""
        return self.with_settings(input=self.reads(train)) if "input" in type(self).model_fields else self

    def facts(self, train: Training) -> dict[str, Any]:
        """What the user should know of how it reads this log."""
        if train.weighted and self.reads(train) != "counts" and "input" not in self.model_fields_set:
            return {"ignores": "the weights of events"}
        return {}

    def same_as(self, other: "Model", train: Training) -> bool:
        """Whether both would learn the same from these rows, however their settings were written."""
        return type(self) is type(other) and dict(self.resolved(train)) == dict(other.resolved(train))

    def reused(self, other: "Model", scorer: Scorer, train: Training) -> Scorer | None:
        """What `fit` would give, made from the `scorer` of another fit to these rows; None if that cannot be done."""
        if self.same_as(other, train):
            return scorer
        mine = {key: getattr(self, key) for key in self.scoring_settings}
        if mine and type(self) is type(other) and self.same_as(other.with_settings(**mine), train):
            return replace(scorer, **mine)
        return None

    def companions(self, train: Training) -> "list[Model]":
        """Variants that see the log differently enough to be worth a place beside this one in a blend."""
        return []

    def with_settings(self, **settings: Any) -> Self:
        """A copy with some settings changed."""
        return type(self)(**{key: getattr(self, key) for key in self.model_fields_set} | settings)

    @property
    def spec(self) -> str:
        """The model as text: `name`, or `name:key=value,...` with the settings that were given."""
        given = [f"{key}={as_text(value)}" for key, value in self if key in self.model_fields_set]
        return f"{self.name}:{','.join(given)}" if given else self.name

    def __str__(self) -> str:
        return self.spec

    def pinned(self) -> Self:
        """The same model with a spec that is not a bare name, which would be tuned."""
        tunable = list(self.searched())
        shown = [key for key in tunable if getattr(self, key) is not None] or tunable
        return self if self.model_fields_set else self.with_settings(**{key: getattr(self, key) for key in shown})


def _inputs_to_try(train: Training, for_ratings: bool) -> tuple[str, ...]:
    if train.kind == "ratings":
        return ("ratings",) if for_ratings else _INPUTS["ratings"]
    if train.weighted:
        return ("counts",)
    return ("presence", "counts") if np.ptp(train.matrix.data) else ("presence",)


def as_text(value: Any) -> str:
    """A setting's value as a spec writes it."""
    if isinstance(value, tuple):
        return f"[{'|'.join(map(as_text, value))}]"
    if isinstance(value, Model):
        return value.spec
    if value is None or isinstance(value, bool):
        return {None: "auto", True: "true", False: "false"}[value]
    return str(value).removesuffix(".0")


# Settings that several models share.
Sets = Annotated[
    Literal["presence", "liked", "counts"] | None,
    Search(choices=("presence", "liked", "counts")),
    Field(description="What to learn from: every row alike, liked ratings only, or the events' damped counts."),
]
Recency = Annotated[
    float | None,
    Search(2, 300, needs="times", early=True, off_at_high=True),
    Field(gt=0, description="A history item weighs exp(-steps back / recency). By default all weigh the same."),
]
Factor = Annotated[int, Field(ge=1, le=4096, description="The length of each user's and each item's vector.")]
Epochs = Annotated[int, Field(ge=1, le=100_000, description="Passes over the training rows.")]
Rate = Annotated[float, Field(gt=0, description="The size of each step.")]
Penalty = Annotated[float, Field(ge=0, description="The penalty on large weights.")]
