"""A filter on the graph of users and items."""

from typing import Annotated

import numpy as np

from konomi.kernels import products, walks
from konomi.kernels.csr import Csr
from konomi.models.base import Model, Recency, Search, Sets, setting
from konomi.models.knn import co_occurrences, sparse_work, weights_kept
from konomi.models.scorers.weights import SparseWeights
from konomi.models.training import Context, Training

_WALKED = 60  # the weights per item from which the square is taken: the cost goes with the square of this


class Graph(Model):
    """A filter on the normalised graph of users and items. It needs no training, and suits wide catalogues.

    With R = Du^-1/2 X Di^-1/2 and P = RᵀR, keeping each row's k largest, the weights are
    Di^-beta (P - sharpen P²) Di^beta where that is positive: a polynomial form of the linear filter in GF-CF (Shen et
    al. 2021). Taking off P² discounts what two items share only through their neighbours, as `ease` does. An `alpha`
    other than 1 first multiplies each user's row by Du^(1 - alpha).
    """

    scoring_settings = ("recency",)

    input: Sets = None
    k: int = setting(300, "The number of weights kept per item.", ge=1, le=1_000_000)
    alpha: Annotated[float, Search(0.4, 1.3)] = setting(1, "The power of the penalty on long histories.", ge=0, le=4)
    beta: Annotated[float, Search(0, 0.5)] = setting(0.3, "The power that favours popular items.", ge=-2, le=2)
    sharpen: Annotated[float, Search(0, 1)] = setting(0.4, "How much of the second power is taken off.", ge=0, le=1)
    recency: Recency = None

    def work(self, train: Training) -> float:
        met = min(train.n_items * _WALKED, co_occurrences(train) / 4)
        return co_occurrences(train) + sparse_work(train, self.k) + 2 * _WALKED * met

    def memory(self, train: Training) -> int:
        return 26 * train.n_rows + 28 * weights_kept(train, self.k)

    def fit(self, train: Training, context: Context) -> SparseWeights:
        key = self.name, self.reads(train), train.liked, self.k, self.alpha
        links, squared, degrees = context.shared(key, lambda: self._powers(train, context.threads))
        scales, rows = (degrees**self.beta).astype(np.float32), links.rows
        weights = links.holding((links.data - self.sharpen * squared) * scales[links.indices] / scales[rows])
        kept = weights.where((weights.data > 0) & (rows != links.indices))
        return SparseWeights(self.reads(train), train.liked, self.recency, kept)

    def _powers(self, train: Training, threads: int) -> tuple[Csr, np.ndarray, np.ndarray]:
        """P with its diagonal, P² at the same cells, and Di."""
        matrix = train.read(self.reads(train))
        sizes = matrix.row_sums(matrix.data)[matrix.rows]
        degrees = matrix.column_sums(matrix.data * sizes ** (1 - self.alpha))
        degrees[degrees == 0] = 1
        onwards, roots = matrix.holding(matrix.data * sizes**-self.alpha), np.sqrt(degrees)
        links = products.nearest(
            matrix.transpose(), onwards, (roots, roots), self.k + 1, own=np.full(train.n_items, -1), threads=threads
        )
        return links, walks.squared_at_cells(links, _WALKED, threads), degrees
