"""What a model learns from, and what it is handed while it learns."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from konomi.kernels.csr import Csr

Input = Literal["ratings", "presence", "liked", "counts"]
Shared = TypeVar("Shared")
DAY = 86_400_000_000  # times are microseconds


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


class Histories(NamedTuple):
    """What some users have rated or done: one row each, items ascending, repeated pairs merged."""

    matrix: Csr  # users x items
    times: np.ndarray | None  # int64 per entry
    users: np.ndarray  # each one's row in training, or -1 if this is not the history that was trained on

    def take(self, users: np.ndarray) -> "Histories":
        """These rows of the training histories. User -1 has an empty one."""
        indptr, entries = self.matrix.entries(users)
        matrix = Csr(indptr, self.matrix.indices[entries], self.matrix.data[entries], self.matrix.width)
        return Histories(matrix, None if self.times is None else self.times[entries], users)


class Features(NamedTuple):
    """Encoded attributes of users or items."""

    matrix: Csr
    groups: np.ndarray  # per feature: features made from one attribute in one way share a group
    numeric: np.ndarray  # per feature: a standardised number, not a category


@dataclass(frozen=True, eq=False)
class Training:
    """Training rows as arrays. Every user has a row; an item without one is here for its attributes."""

    kind: Literal["ratings", "events"]
    matrix: Csr  # users x items: the latest rating, or the summed counts
    times: np.ndarray | None  # int64 per entry
    scale: tuple[float, float]
    liked: float  # the lowest value that counts as liked
    repeats: bool = False  # lists may hold what the user already has
    user_features: Features | None = None
    item_features: Features | None = None

    @property
    def n_users(self) -> int:
        return self.matrix.height

    @property
    def n_items(self) -> int:
        return self.matrix.width

    @property
    def n_rows(self) -> int:
        return len(self.matrix.data)

    @property
    def histories(self) -> Histories:
        return Histories(self.matrix, self.times, np.arange(self.n_users, dtype=np.int32))

    @cached_property
    def counts(self) -> np.ndarray:
        """Training rows per item."""
        return self.matrix.column_sums().astype(np.int32)

    @cached_property
    def mean(self) -> float:
        return float(self.matrix.data.mean(dtype=np.float64))

    @cached_property
    def days(self) -> float:
        """From the first row to the last: 0 without times, or if they are all the same."""
        return 0.0 if self.times is None else float(np.ptp(self.times)) / DAY

    @property
    def unit(self) -> float:
        """One star, were the scale 1 to 5. Models that take steps work in it, so their defaults suit any scale."""
        return (self.scale[1] - self.scale[0]) / 4 or 1.0

    def read(self, input: Input) -> Csr:
        return read(self.matrix, input, self.liked)

    def faded(self, half_life: float) -> np.ndarray:
        """Per entry, 1 for the latest and half as much for each `half_life` days before it."""
        if self.times is None:
            return np.ones(self.n_rows, np.float32)
        return np.exp2((self.times - self.times.max()) / (half_life * DAY)).astype(np.float32)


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
