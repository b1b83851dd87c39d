"""What a model learns from, and what it is handed while it learns."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from konomi.data import extremes
from konomi.data.events import Events
from konomi.data.times import DAY, STEP
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries

Input = Literal["ratings", "presence", "liked", "counts"]
Shared = TypeVar("Shared")


def read(matrix: Csr, input: Input, liked: float) -> Csr:
    """The values that a model with this `input` sees: as they are, all 1, 1 where liked, or counts damped by a log."""
    match input:
        case "ratings":
            return matrix
        case "counts":
            return matrix.holding(np.log2(1 + matrix.data))
        case "liked":
            return matrix.where(matrix.data >= np.float32(liked)).holding(1)
    return matrix.holding(1)


class Features(NamedTuple):
    """Encoded attributes of users or items."""

    matrix: Csr
    groups: np.ndarray  # per feature: features made from one attribute in one way share a group
    numeric: np.ndarray  # per feature: a standardised number, not a category


@dataclass(frozen=True, eq=False)
class Training:
    """Training rows as arrays. Every user has a row; an item without one is here for its attributes or its text."""

    kind: Literal["ratings", "events"]
    queries: Queries  # every user with their whole history
    scale: tuple[float, float]
    liked: float  # the lowest value that counts as liked
    repeats: bool = False  # lists may hold what the user already has
    user_features: Features | None = None
    item_features: Features | None = None
    item_ids: Any = ()  # the log's own, by row
    item_texts: Callable[[], list[str]] | None = None  # per item: its name and description, or ""
    clock: bool = True  # times are real ones, not just an order
    timeline: bool = False  # different users' times compare, as positions within each history do not
    event_weights: Mapping[str, float] = field(default_factory=dict)  # by type of event, in the order of their numbers
    weighted: bool = False  # the user gave those weights

    _derived: dict[Callable[["Training"], Any], Any] = field(default_factory=dict, init=False, repr=False)

    def derived(self, make: Callable[["Training"], Shared]) -> Shared:
        """`make(self)`, computed once however many models ask."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return self._derived[make]

    @property
    def matrix(self) -> Csr:
        """users x items: the latest rating, or the summed counts."""
        return self.queries.matrix

    @property
    def times(self) -> np.ndarray | None:
        """The latest time of each entry of `matrix`."""
        return self.queries.times

    @property
    def events(self) -> Events:
        return self.queries.events

    @property
    def user_ids(self) -> list[Any]:
        return self.queries.user_ids

    @property
    def n_users(self) -> int:
        return self.matrix.height

    @property
    def n_items(self) -> int:
        return self.matrix.width

    @property
    def n_rows(self) -> int:
        return len(self.matrix.data)

    @cached_property
    def counts(self) -> np.ndarray:
        """Training rows per item."""
        return self.matrix.column_sums().astype(np.int32)

    @cached_property
    def mean(self) -> float:
        return float(self.matrix.data.mean(dtype=np.float64))

    @cached_property
    def period(self) -> tuple[int, int]:
        """When the log starts and ends, whatever a few stray times say."""
        return (0, 0) if self.times is None else extremes.usual_times(self.matrix.rows, self.times)

    @property
    def day(self) -> int:
        """The unit of settings that are in days. Without a clock, it is one step of the order."""
        return DAY if self.clock else STEP

    @property
    def days(self) -> float:
        """The length of `period`: 0 without times, or if they are all the same."""
        return (self.period[1] - self.period[0]) / self.day

    @property
    def ordered(self) -> bool:
        """Whether the times put the events in any order."""
        return self.days > 0

    @property
    def unit(self) -> float:
        """One star, were the scale 1 to 5. Models that take steps work in it, so their defaults suit any scale."""
        return (self.scale[1] - self.scale[0]) / 4 or 1.0

    @property
    def usual_input(self) -> Input:
        """What a ranking model reads unless it is told otherwise."""
        return "counts" if self.weighted else "presence"

    @property
    def has_attributes(self) -> np.ndarray:
        """Per item: it has any."""
        return self.item_features.matrix.lengths > 0 if self.item_features else np.zeros(self.n_items, bool)

    def read(self, input: Input) -> Csr:
        return read(self.matrix, input, self.liked)

    def faded(self, half_life: float) -> np.ndarray:
        """Per entry, 1 at the end of the log and half as much for each `half_life` days before it."""
        if self.times is None:
            return np.ones(self.n_rows, np.float32)
        return np.exp2(np.minimum(self.times - self.period[1], 0) / (half_life * self.day)).astype(np.float32)


def _carry_on(done: int, total: int, scorer: Callable[[], Any] | None = None) -> None:
    pass


@dataclass(frozen=True)
class Context:
    """`step(done, total, scorer)` is to be called after each epoch, with a function that builds the scorer so far.

    It shows progress, and raises to end a hopeless tuning trial.
    """

    rng: np.random.Generator
    threads: int = 1
    step: Callable[..., None] = _carry_on
    cache: dict[Hashable, Any] | None = field(default=None, repr=False)
    fitted: Callable[[Any], Any] = lambda model: None  # the scorer of a model already fitted to these rows, or None

    def seed(self) -> int:
        return int(self.rng.integers(2**62))

    def shared(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """`make()`, computed once for successive fits on the same rows. Only the latest is kept: they can be large."""
        if self.cache is None:
            return make()
        found = self.cache.get(key)
        if found is None:
            self.cache.clear()
            found = self.cache[key] = make()
        return found
