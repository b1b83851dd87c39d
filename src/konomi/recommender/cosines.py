"""How alike items are without any model: some items x all of them."""

from typing import NamedTuple

import numpy as np

from konomi.kernels import products
from konomi.kernels.csr import Csr
from konomi.models import Training


class Cosines(NamedTuple):
    """Items as rows of users, attributes or words. Making it takes a pass over them all, so it is worth keeping."""

    rows: Csr
    columns: Csr
    norms: np.ndarray

    @classmethod
    def of(cls, rows: Csr) -> "Cosines":
        return cls(rows, rows.transpose(), np.sqrt(rows.row_sums(rows.data**2)))

    @classmethod
    def of_users(cls, train: Training) -> "Cosines":
        """By the items' sets of users."""
        columns = train.matrix.holding(1)
        return cls(columns.transpose(), columns, np.sqrt(train.counts))

    def __call__(self, items: np.ndarray) -> Csr:
        """An item past the last row is like no other."""
        dots = products.times_sparse(self.rows.take(np.where(items < len(self.norms), items, -1)), self.columns)
        return dots.holding(dots.data / self.norms[items[dots.rows]] / self.norms[dots.indices])
