"""How alike items are without any model: some items x all of them."""

import numpy as np

from konomi.kernels import products
from konomi.kernels.csr import Csr


def by_users(matrix: Csr, items: np.ndarray) -> Csr:
    """The cosine of their sets of users in `matrix`, which is users x items."""
    wanted = np.zeros(matrix.width, bool)
    wanted[items] = True
    holders = matrix.where(wanted[matrix.indices]).holding(1).transpose().take(items)
    return _cosine(holders, matrix.holding(1), np.sqrt(matrix.column_sums()))


def by_rows(matrix: Csr, items: np.ndarray) -> Csr:
    """The cosine of their rows in `matrix`, such as attributes or words."""
    return _cosine(matrix.take(items), matrix.transpose(), np.sqrt(matrix.row_sums(matrix.data**2)))


def _cosine(rows: Csr, columns: Csr, norms: np.ndarray) -> Csr:
    dots = products.times_sparse(rows, columns)
    return dots.holding(dots.data / np.sqrt(rows.row_sums(rows.data**2))[dots.rows] / norms[dots.indices])
