"""What a recommender has to beat."""

from typing import Annotated, ClassVar, Self

import numpy as np

from konomi.models.base import Cost, Model, Search, setting
from konomi.models.scorers.plain import Chart, Noise
from konomi.models.training import Context, Training


class Random(Model):
    """Seeded noise: the floor that any model must clear."""

    cost: ClassVar[Cost] = "trivial"

    def described(self, train: Training) -> np.ndarray:
        return np.ones(train.n_items, bool)

    def memory(self, train: Training) -> int:
        return 0

    def fit(self, train: Training, context: Context) -> Noise:
        return Noise(context.seed())


class Popular(Model):
    """The items that most users have: the baseline of every verdict."""

    cost: ClassVar[Cost] = "trivial"

    def memory(self, train: Training) -> int:
        return super().memory(train) if train.weighted else 4 * train.n_items

    def fit(self, train: Training, context: Context) -> Chart:
        sums = train.matrix.column_sums(train.read("counts").data) if train.weighted else train.counts
        return Chart(sums.astype(np.float32))


class Trending(Model):
    """What is popular lately: each user counts for half as much with every half-life that has passed."""

    cost: ClassVar[Cost] = "trivial"

    half_life: Annotated[float | None, Search(0.002, 0.3, needs="times", per_span=True)] = setting(
        None, "In days. By default 3% of the log's span.", gt=0
    )

    def unsuited(self, train: Training) -> str | None:
        if train.times is None:
            return "needs times, and this log has none"
        return None if train.timeline else "needs times that all users share, and this log only numbers each one's rows"

    def resolved(self, train: Training) -> Self:
        return self.with_settings(half_life=self.half_life or float(f"{0.03 * train.days:.3g}") or 1)

    def memory(self, train: Training) -> int:
        return 20 * train.n_rows + 25 * train.n_items

    def fit(self, train: Training, context: Context) -> Chart:
        weights = train.faded(self.resolved(train).half_life or 1) * train.read(train.usual_input).data
        return Chart(train.matrix.column_sums(weights).astype(np.float32))


class TopRated(Model):
    """The highest mean ratings: (sum r + shrinkage mu) / (n_i + shrinkage)."""

    name: ClassVar[str] = "top-rated"
    kinds: ClassVar[tuple[str, ...]] = ("ratings",)
    cost: ClassVar[Cost] = "trivial"

    shrinkage: Annotated[float, Search(1, 1000)] = setting(0, "Ratings at the overall mean added to each item.", ge=0)

    def fit(self, train: Training, context: Context) -> Chart:
        return Chart(item_means(train, self.shrinkage))


def item_means(train: Training, shrinkage: float = 0) -> np.ndarray:
    """Each item's mean rating, or the overall mean where it has none."""
    excess = train.matrix.column_sums(train.matrix.data) - train.mean * train.counts
    return (train.mean + excess / np.maximum(train.counts + shrinkage, 1)).astype(np.float32)
