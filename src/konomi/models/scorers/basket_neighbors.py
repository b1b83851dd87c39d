"""Scores from a user's faded baskets, and from those of the users who buy most alike."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from konomi.data.events import Events
from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models.queries import Queries
from konomi.models.scorers.base import Scorer, Shape
from konomi.models.training import Input, read


def frequencies(events: Events, n_items: int, input: Input, groups: int, decays: tuple[float, float]) -> Csr:
    """users x items: each user's baskets averaged within groups and then over groups, with these two decays.

    Where the baskets do not divide evenly, the later groups have one more.
    """
    starts = np.flatnonzero(events.basket_starts)
    contents = Events(np.append(starts, len(events.items)).astype(np.int32), events.items, events.values)
    baskets, owners = read(contents.merged(n_items, add=True)[0], input, 0), events.rows[starts]
    counts = np.bincount(owners, minlength=events.n_users)
    back, total = np.cumsum(counts)[owners] - 1 - np.arange(len(owners)), counts[owners]
    n_groups = np.minimum(total, max(groups, 1))
    size, larger = np.divmod(total, n_groups)
    early = back >= larger * (size + 1)
    size = np.where(early, size, size + 1)
    group, place = np.divmod(np.where(early, back - larger, back), size)
    weights = np.maximum(decays[0] ** place * decays[1] ** group, 1e-12) / (size * n_groups)
    indptr = baskets.indptr[np.append(0, np.cumsum(counts))]
    values = (baskets.data * weights[baskets.rows]).astype(np.float32)
    return Events(indptr, baskets.indices, values).merged(n_items, add=True)[0]


@dataclass(frozen=True, eq=False)
class BasketNeighbors(Scorer, tag="BasketNeighbors"):
    """score = alpha times the user's `frequencies`, plus 1 - alpha times the mean of the k nearest other users'."""

    rows: Annotated[Csr, Shape("users items")]
    columns: Annotated[Csr, Shape("terms users")]  # rowsᵀ, and then a row of (a constant - squared length) / 2
    k: int
    alpha: float
    groups: int
    decays: tuple[float, float]
    input: Input

    def __post_init__(self) -> None:
        if self.columns.height != self.rows.width + 1:
            raise ValueError("the columns do not match the items")

    @property
    def dense(self) -> bool:
        return False

    def score(self, block: Queries) -> Csr:
        own = frequencies(block.events, block.matrix.width, self.input, self.groups, self.decays)
        nearest = self._nearest(own, block.users)
        theirs = products.times_sparse(nearest.holding((1 - self.alpha) / nearest.lengths[nearest.rows]), self.rows)
        return _sum(theirs, own.holding(self.alpha * own.data))

    def _nearest(self, own: Csr, users: np.ndarray) -> Csr:
        """With a last term of 1, the product is u·v - |v|² / 2 plus a constant: the larger, the nearer v is to u."""
        ends, ones = own.indptr[1:], (np.ones(own.height, np.float32), np.ones(self.rows.height, np.float32))
        terms = Csr.of(own.lengths + 1, np.insert(own.indices, ends, own.width), np.insert(own.data, ends, 1), 0)
        return products.nearest(terms, self.columns, ones, max(self.k, 1), own=users)


def _sum(many: Csr, few: Csr) -> Csr:
    """many + few, without sorting `many`. The columns of `few` must ascend."""
    places = few.find(many.rows, many.indices)
    both, data = places >= 0, few.data.copy()
    data[places[both]] += many.data[both]
    stacked = Csr.stack([many.where(~both), few.holding(data)])
    paired = stacked.take(np.arange(2 * few.height).reshape(2, -1).T.ravel())
    return paired._replace(indptr=paired.indptr[::2].copy())
