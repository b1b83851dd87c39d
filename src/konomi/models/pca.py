"""Principal components of the ratings."""

from typing import Annotated, ClassVar

import numpy as np

from konomi.models.base import Factor, Model, Search
from konomi.models.scorers.factors import Factors, with_biases
from konomi.models.svd import decomposition_memory, decomposition_work, leading
from konomi.models.training import Context, Training


class PCA(Model):
    """Principal components of the ratings less each item's mean, with zeros in the empty cells.

    Items are the samples. The estimate is m_i + c_u + the reconstruction, where c_u is PCA's own centre: the mean of
    the user's column. `explained_variance` is the share that all the factors explain together.
    """

    kinds: ClassVar[tuple[str, ...]] = ("ratings",)

    factors: Annotated[Factor, Search(2, 48, costly=True)] = 5

    def work(self, train: Training) -> float:
        return decomposition_work(train, self.factors)

    def memory(self, train: Training) -> int:
        return decomposition_memory(train, self.factors)

    def fit(self, train: Training, context: Context) -> Factors:
        from scipy.sparse.linalg import aslinearoperator

        matrix, rated = train.matrix, train.counts > 0
        means = np.where(rated, matrix.column_sums(matrix.data) / np.maximum(train.counts, 1), train.mean)
        shifted = matrix._replace(data=matrix.data - means[matrix.indices])
        centre = shifted.row_sums(shifted.data) / rated.sum()
        # Taking the centre off would fill the matrix, so it stays a product of two vectors.
        offset = aslinearoperator(centre[:, None]) @ aslinearoperator(rated[None] * 1.0)
        users, strengths, items = leading(aslinearoperator(shifted.scipy()) - offset, self.factors, context.rng)
        total = shifted.data @ shifted.data - rated.sum() * centre @ centre
        explained = float(min(strengths @ strengths / total, 1)) if len(strengths) and total > 0 else 1.0
        prior = np.append(np.zeros(len(strengths) + 1), 1)
        penalty = np.diag([*strengths**2, rated.sum(), 1e18])
        p, q = map(np.ascontiguousarray, with_biases(users, items * strengths, centre, means))
        return Factors(p, q, len(strengths), prior, penalty, "zeros", facts={"explained_variance": explained})
